"""What the search on one transformed target has fitted, so that it repeats nothing."""

import math
from typing import NamedTuple

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit
from enumsr.search.scoring import complexity

_MOST_TRIES = 4  # of one sentence, from different starting values
_BETTER_START = 0.7  # of the loss so far


class Child(NamedTuple):
    """A sentence with starting values, and the loss that screening expects of it."""

    tree: Node
    expected_loss: float = math.inf


class History:
    """Remembers sentences by their structure before a fit, and by their semantic hash after it."""

    def __init__(self) -> None:
        self._tried: dict[bytes, tuple[float, int]] = {}  # the least loss, and the tries
        self._least_complexity: dict[float, float] = {}
        self._best_scores = [math.inf]  # of anything up to each complexity

    def claim_fit(self, child: Child) -> bool:
        """Return whether a child is new, or starts where it promises a much better fit.

        If so, this counts as one of its tries.
        """
        loss, tries = self._tried.get(child.tree.key, (math.inf, 0))
        if tries and not (tries < _MOST_TRIES and child.expected_loss < _BETTER_START * loss):
            return False
        self._tried[child.tree.key] = min(loss, child.expected_loss), tries + 1
        return True

    def note(self, fit: Fit) -> None:
        """Record the loss that a sentence has reached."""
        self._tried[fit.shape.key] = fit.loss, self._tried.get(fit.shape.key, (0, 1))[1]

    def record_if_shortest(self, semantic_hash: float, complexity: float) -> bool:
        """Return whether this is the shortest spelling of its function so far, and record it."""
        if self._least_complexity.get(semantic_hash, math.inf) <= complexity:
            return False
        self._least_complexity[semantic_hash] = complexity
        return True

    def takes_lead(self, fit: Fit, score: float) -> bool:
        """Return whether nothing as short has scored as well, and record the score."""
        scores, level = self._best_scores, complexity(fit.shape)
        scores += scores[-1:] * (level + 1 - len(scores))
        if score >= scores[level]:
            return False
        scores[level:] = [min(score, other) for other in scores[level:]]
        return True
