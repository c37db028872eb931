"""The search for the inside of one outer function: what it may try, and what it has tried."""

import math
from typing import NamedTuple

from enumsr.expression.canonical import add
from enumsr.expression.tree import Node, coefficient
from enumsr.fitting.fits import Fit
from enumsr.search.context import SearchContext
from enumsr.search.queue import fingerprint
from enumsr.search.scoring import complexity
from enumsr.search.transforms import Outer

_MOST_TRIES = 4  # of one sentence, from different starting values


class Child(NamedTuple):
    tree: Node
    expected_loss: float = math.inf


class Lane:
    def __init__(self, number: int, outer: Outer, bench: SearchContext) -> None:
        self.number, self.outer, self._bench = number, outer, bench
        self._tried: dict[bytes, tuple[float, int]] = {}
        self._shortest_by_loss: dict[int, int] = {}
        self._best_scores = [math.inf]  # of anything up to each complexity

    def sentence(self, inner: Node) -> Node | None:
        tree = self._bench.membership.admit(self.outer.around(inner))
        return tree if tree is not None and self._bench.has_room(tree) else None

    def admit(self, inner: Node) -> Node | None:
        """The tree, with a zero intercept if need be, if the grammar takes it in this lane."""
        if self.outer.function is None:
            return self.sentence(inner)
        if self.sentence(inner) is not None:
            return inner
        shifted = add(inner, coefficient(0.0))
        return shifted if self.sentence(shifted) is not None else None

    def is_worth_fitting(self, child: Child) -> bool:
        """A known sentence gets another try only from a start that promises a better fit."""
        loss, tries = self._tried.get(child.tree.key, (math.inf, 0))
        if tries and not (tries < _MOST_TRIES and child.expected_loss < 0.7 * loss):
            return False
        self._tried[child.tree.key] = min(loss, child.expected_loss), tries + 1
        return True

    def is_new(self, fit: Fit) -> bool:
        """Note a fit. One with the loss of a shorter one is that same function in disguise."""
        self._tried[fit.shape.key] = fit.loss, self._tried.get(fit.shape.key, (0, 1))[1]
        if fit.loss == math.inf:
            return False
        return self.is_shortest(fingerprint(fit.loss), complexity(fit.shape))

    def is_shortest(self, fingerprint: int, length: int) -> bool:
        """Of all fits with this fingerprint so far. If so, it is now the one to beat."""
        if self._shortest_by_loss.get(fingerprint, math.inf) <= length:
            return False
        self._shortest_by_loss[fingerprint] = length
        return True

    def takes_lead(self, fit: Fit, score: float) -> bool:
        """Whether nothing as short has scored as well. If so, this is now the score to beat."""
        scores, own = self._best_scores, complexity(fit.shape)
        scores += scores[-1:] * (own + 1 - len(scores))
        if score >= scores[own]:
            return False
        scores[own:] = [min(score, other) for other in scores[own:]]
        return True
