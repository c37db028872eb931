"""The queue of fitted sentences that wait to be reopened.

One score mixing size and error starves one of the two. Here a sentence waits for as long as
others that are both shorter and better have been served, so the best of each size take turns.
Turns come less often for those that are costly to reopen or fit poorly for their length.
"""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from enumsr.fitting.fits import Fit
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.search.scoring import complexity, quick_score
from enumsr.search.tuning import BREADTHS

_OTHER_LANE = 0.3  # what a better sentence counts for if it has another outer function
_OUTER_PRICE = 1.5
_MOST_WAITING = 40  # of one kind; more could not be served by one queue

_LANE, _COMPLEXITY, _BREADTH, _SCORE, _LOSS, _PRICE, _AHEAD = range(7)
NO_VISITS = np.empty((_PRICE, 0))


class Ticket(NamedTuple):
    fit: Fit
    lane: int
    visits: int  # so far


def fingerprint(loss: float) -> int:
    """Two fits with the same one are the same function in disguise."""
    return round(2e4 * math.log(max(loss, EXACT_LOSS)))


def visits_to(tickets: Sequence[Ticket], rows: int) -> np.ndarray:
    """A column for each, as in `Queue.visits`."""
    columns = [
        (lane, complexity(fit.shape), visits, quick_score(fit.shape, fit.loss, rows), fit.loss)
        for fit, lane, visits in tickets
    ]
    return np.array(columns, float).reshape(-1, _PRICE).T


def identities(visits: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Each visit's lane, complexity, breadth and fingerprint."""
    kinds = visits[:_SCORE].astype(int).tolist()
    return list(zip(*kinds, map(fingerprint, visits[_LOSS].tolist()), strict=True))


class Queue:
    def __init__(
        self, rows: int, baseline: float, visits: np.ndarray = NO_VISITS, least_loss: float = 1.0
    ) -> None:
        self._rows, self._baseline = rows, baseline  # the loss of a constant
        self.visits, self.least_loss = visits, least_loss  # a column for each that was served
        self._ties = itertools.count()
        self._slots: dict[tuple[int, int, int], int] = {}
        self._heaps: list[list[tuple[float, int, Ticket]]] = []
        self._changed: dict[int, None] = {}
        self._heads = np.empty((_AHEAD + 1, 0))  # a column for each heap's first ticket

    def push(self, ticket: Ticket) -> None:
        fit = ticket.fit
        slot = self._slots.setdefault(
            (ticket.lane, complexity(fit.shape), ticket.visits), len(self._heaps)
        )
        if slot == len(self._heaps):
            self._heaps.append([])
        heap = self._heaps[slot]
        entry = quick_score(fit.shape, fit.loss, self._rows), next(self._ties), ticket
        heapq.heappush(heap, entry)
        if heap[0] is entry:
            self._changed[slot] = None
        if len(heap) > 2 * _MOST_WAITING:
            heap[:] = heapq.nsmallest(_MOST_WAITING, heap)
        if not ticket.lane:
            self.least_loss = min(self.least_loss, fit.loss)

    def pop(self) -> Ticket | None:
        heads = self._updated_heads()
        waiting = np.flatnonzero(heads[_AHEAD] < np.inf)
        if not len(waiting):
            return None
        slot = int(waiting[np.argmin(self._waits(heads[:, waiting]))])
        self.visits = np.column_stack([self.visits, heads[:_PRICE, slot]])
        heads[_AHEAD] += _precedence(heads[:, slot], heads)
        self._changed[slot] = None
        return heapq.heappop(self._heaps[slot])[2]

    def waiting(self, per_kind: int) -> list[Ticket]:
        return [entry[2] for heap in self._heaps for entry in sorted(heap)[:per_kind]]

    def _updated_heads(self) -> np.ndarray:
        if (known := self._heads.shape[1]) < len(self._slots):
            new = [
                (lane, length, visits, np.inf, 1, _price(lane, length, visits), np.inf)
                for lane, length, visits in itertools.islice(self._slots, known, None)
            ]
            self._heads = np.hstack([self._heads, np.transpose(new)])
        heads = self._heads
        heads[_AHEAD, list(self._changed)] = np.inf
        if slots := [slot for slot in self._changed if self._heaps[slot]]:
            firsts = [self._heaps[slot][0] for slot in slots]
            heads[_SCORE, slots] = [score for score, _, _ in firsts]
            heads[_LOSS, slots] = [ticket.fit.loss for _, _, ticket in firsts]
            heads[_AHEAD, slots] = _precedence(self.visits, heads[:, slots, None]).sum(axis=1)
        self._changed.clear()
        return heads

    def _waits(self, heads: np.ndarray) -> np.ndarray:
        # What the best fit leaves is mostly noise, which nothing can remove.
        floor = self.least_loss
        misfit = np.maximum(heads[_LOSS] - 0.97 * floor, 0.03 * floor + EXACT_LOSS)
        digits = 1.5 + np.log(np.maximum(self._baseline / misfit, 1.0))
        waits = (1 + heads[_AHEAD]) * heads[_PRICE] / digits**2
        # The shortest exact fit goes first, as it may have spare parts.
        return np.where((heads[_LOSS] <= EXACT_LOSS) & (heads[_AHEAD] < 1), -1 / waits, waits)


def _price(lane: int, length: int, visits: int) -> float:
    """Long formulas can fit anything, so length is priced far more steeply than error."""
    return BREADTHS[visits].price * (10 + length) ** 4 * (_OUTER_PRICE if lane else 1)


def _precedence(served: np.ndarray, waiting: np.ndarray) -> np.ndarray:
    better = (served[_COMPLEXITY] <= waiting[_COMPLEXITY]) & (served[_SCORE] <= waiting[_SCORE])
    return better * np.where(served[_LANE] == waiting[_LANE], 1.0, _OTHER_LANE)
