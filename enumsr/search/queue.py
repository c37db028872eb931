"""The queue of fitted sentences that wait to be reopened.

One score mixing size and error starves one of the two. Here a sentence waits for as long as
others that are both shorter and better have been served, so the best of each size take turns.
Turns come less often for those that are costly to reopen or fit poorly for their length.
"""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from enumsr.fitting.fits import Fit
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.search.breadth import BREADTHS
from enumsr.search.scoring import complexity

_OTHER_LANE = 0.3  # what a better sentence counts for if it has another outer function
_OUTER_PRICE = 1.5
_MOST_WAITING = 400  # of one kind; more could not be served in any likely run

_LANE, _COMPLEXITY, _SCORE, _LOSS, _PRICE, _AHEAD = range(6)


class Ticket(NamedTuple):
    score: float
    tie: int
    fit: Fit
    lane: int
    visits: int


class Queue:
    def __init__(self, baseline: float) -> None:
        self._baseline = baseline  # the loss of a constant
        self._ties = itertools.count()
        self._slots: dict[tuple[int, int, int], int] = {}
        self._heaps: list[list[Ticket]] = []
        self._changed: dict[int, None] = {}
        # A column for each heap's first ticket, and for each ticket that was served.
        self._heads = np.empty((6, 0))
        self._served = np.empty((6, 0))
        self._least_loss = math.inf

    def push(self, fit: Fit, score: float, lane: int, visits: int = 0) -> None:
        length = complexity(fit.shape)
        if (lane, length, visits) not in self._slots:
            self._slots[lane, length, visits] = len(self._heaps)
            self._heaps.append([])
            price = BREADTHS[visits].price * (10 + length) ** 4 * (_OUTER_PRICE if lane else 1)
            self._heads = np.column_stack([self._heads, (lane, length, np.inf, 1, price, np.inf)])
        slot = self._slots[lane, length, visits]
        heap, ticket = self._heaps[slot], Ticket(score, next(self._ties), fit, lane, visits)
        heapq.heappush(heap, ticket)
        if heap[0] is ticket:
            self._changed[slot] = None
        if len(heap) > 2 * _MOST_WAITING:
            heap[:] = heapq.nsmallest(_MOST_WAITING, heap)
        if not lane:
            self._least_loss = min(self._least_loss, fit.loss)

    def pop(self) -> Ticket | None:
        heads = self._heads
        for slot in self._changed:
            heads[_AHEAD, slot] = np.inf
            if self._heaps[slot]:
                first = self._heaps[slot][0]
                heads[_SCORE, slot], heads[_LOSS, slot] = first.score, first.fit.loss
                heads[_AHEAD, slot] = _precedence(self._served, heads[:, slot]).sum()
        self._changed.clear()
        waiting = np.flatnonzero(heads[_AHEAD] < np.inf)
        if not len(waiting):
            return None
        slot = int(waiting[np.argmin(self._waits(heads[:, waiting]))])
        self._served = np.column_stack([self._served, heads[:, slot]])
        heads[_AHEAD] += _precedence(heads[:, slot], heads)
        self._changed[slot] = None
        return heapq.heappop(self._heaps[slot])

    def _waits(self, heads: np.ndarray) -> np.ndarray:
        # What the best fit leaves is mostly noise, which nothing can remove.
        floor = self._least_loss
        misfit = np.maximum(heads[_LOSS] - 0.97 * floor, 0.03 * floor + EXACT_LOSS)
        # Long formulas can fit anything, so length is priced far more steeply than error.
        digits = 1.5 + np.log(np.maximum(self._baseline / misfit, 1.0))
        waits = (1 + heads[_AHEAD]) * heads[_PRICE] / digits**2
        # The shortest exact fit goes first, as it may have spare parts.
        return np.where((heads[_LOSS] <= EXACT_LOSS) & (heads[_AHEAD] < 1), -1 / waits, waits)


def _precedence(served: np.ndarray, waiting: np.ndarray) -> np.ndarray:
    better = (served[_COMPLEXITY] <= waiting[_COMPLEXITY]) & (served[_SCORE] <= waiting[_SCORE])
    return better * np.where(served[_LANE] == waiting[_LANE], 1.0, _OTHER_LANE)
