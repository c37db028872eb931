"""The queue of fitted sentences that wait to be reopened.

One score mixing size and error starves one of the two. Here a sentence waits for as long as
others that are both shorter and better have been served, so the best of each size take turns.
"""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from enumsr.fitting.fits import Fit
from enumsr.search.scoring import complexity

import os
T = lambda k, d: float(os.environ.get(k, d))
_OTHER_LANE = T("OL", 0.3)  # what a better sentence counts for if it has another outer function
_VISIT_COSTS = (1.0, T("V1", 6.0), T("V2", 60.0))
_ALPHA = T("AL", 1.5)
_MOST_WAITING = 400  # of one kind; more could not be served in any likely run


class Ticket(NamedTuple):
    score: float
    tie: int
    fit: Fit
    lane: int
    visits: int


class Queue:
    def __init__(self) -> None:
        self._ties = itertools.count()
        self._slots: dict[tuple[int, int, int], int] = {}
        self._heaps: list[list[Ticket]] = []
        # For each heap's first ticket, and for each served one: lane, complexity and score.
        self._heads = np.empty((3, 0))
        self._served = np.empty((3, 0))
        self._ahead = np.empty(0)
        self._prices = np.empty(0)
        self._changed: dict[int, None] = {}

    def push(self, fit: Fit, score: float, lane: int, visits: int = 0) -> None:
        key = lane, complexity(fit.shape), visits
        if key not in self._slots:
            self._slots[key] = len(self._heaps)
            self._heaps.append([])
            self._heads = np.column_stack([self._heads, (lane, key[1], np.inf)])
            self._ahead = np.append(self._ahead, np.inf)
            self._prices = np.append(self._prices, _VISIT_COSTS[visits] * (10 + key[1]) ** _ALPHA)
        slot = self._slots[key]
        heap, ticket = self._heaps[slot], Ticket(score, next(self._ties), fit, lane, visits)
        heapq.heappush(heap, ticket)
        if heap[0] is ticket:
            self._changed[slot] = None
        if len(heap) > 2 * _MOST_WAITING:
            heap[:] = heapq.nsmallest(_MOST_WAITING, heap)

    def pop(self) -> Ticket | None:
        for slot in self._changed:
            self._ahead[slot] = np.inf
            if self._heaps[slot]:
                self._heads[2, slot] = self._heaps[slot][0].score
                self._ahead[slot] = _precedence(self._served, self._heads[:, slot]).sum()
        self._changed.clear()
        waits = (1 + self._ahead) * self._prices
        if not len(waits) or waits[slot := int(np.argmin(waits))] == np.inf:
            return None
        self._served = np.column_stack([self._served, self._heads[:, slot]])
        self._ahead += _precedence(self._heads[:, slot], self._heads)
        self._changed[slot] = None
        return heapq.heappop(self._heaps[slot])


def _precedence(served: np.ndarray, waiting: np.ndarray) -> np.ndarray:
    better = (served[1] <= waiting[1]) & (served[2] <= waiting[2])
    return better * np.where(served[0] == waiting[0], 1.0, _OTHER_LANE)
