"""What the search on one transformed target has fitted, so that it repeats nothing."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit
from enumsr.search.scoring import complexity

_MOST_TRIES = 4  # of one sentence, from different starting values
_BETTER_START = 0.7  # of the loss so far


class Child(NamedTuple):
    """A sentence with starting values, and the loss that screening expects of it."""

    tree: Node
    expected_loss: float = math.inf


class FitLog(NamedTuple):
    """Sentences that were fitted, and the losses that they reached, in the order of their fits."""

    names: np.ndarray  # hashes of a sentence and its transform, short enough for a float
    losses: np.ndarray

    @classmethod
    def of(cls, histories: Iterable["History"]) -> "FitLog":
        """Return the fits of these histories."""
        entries = [entry for history in histories for entry in history.losses.items()]
        return cls(*np.array(entries, float).reshape(-1, 2).T)

    @property
    def size(self) -> int:
        return len(self.names)

    def take(self, which: slice) -> "FitLog":
        return FitLog(self.names[which], self.losses[which])

    def plus(self, later: "FitLog") -> "FitLog":
        return FitLog(*map(np.concatenate, zip(self, later, strict=True)))

    def as_dict(self) -> dict[float, float]:
        """Return each sentence's latest loss."""
        return dict(zip(self.names.tolist(), self.losses.tolist(), strict=True))


NO_FITS = FitLog.of([])


class History:
    """Remembers sentences by their structure before a fit, and by their semantic hash after it."""

    def __init__(self, transform: int, earlier_losses: Mapping[float, float]) -> None:
        self._transform, self._earlier_losses = transform, earlier_losses  # of other jobs
        self.losses: dict[float, float] = {}  # by a sentence's name: reached, or else expected
        self._tries: Counter[float] = Counter()
        self._least_complexity: dict[float, float] = {}
        self._best_scores = [math.inf]  # of anything up to each complexity

    def _name(self, tree: Node) -> int:
        return int.from_bytes(tree.key[:6]) + self._transform

    def claim_fit(self, child: Child) -> bool:
        """Return whether a child is new, or starts where it promises a much better fit.

        If so, this counts as one of its tries.
        """
        name = self._name(child.tree)
        if (loss := self.losses.get(name, self._earlier_losses.get(name))) is None:
            loss = math.inf
        elif self._tries[name] >= _MOST_TRIES or not child.expected_loss < _BETTER_START * loss:
            return False
        self.losses[name] = min(loss, child.expected_loss)
        self._tries[name] += 1
        return True

    def note(self, fit: Fit) -> None:
        """Record the loss that a sentence has reached."""
        self.losses[self._name(fit.shape)] = fit.loss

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
