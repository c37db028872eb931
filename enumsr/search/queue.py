"""The priority queue of phrases.

The phrases of one fitted sentence share an entry, since one matrix product screens them all. A
single score that mixed size and error would starve one of the two. Here an entry waits for as long
as others that are both shorter and better have been served, so the best of each size take turns.
Turns come less often for those that are costly to expand, or fit poorly for their size.
"""

import heapq
import itertools
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from enumsr.fitting.fits import Fit, fitted_values
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.fitting.weighted import Data
from enumsr.search import tuning
from enumsr.search.scoring import complexity, quick_score

_OTHER_TRANSFORM = 0.3  # what a better entry counts for, if its target is transformed otherwise
_TRANSFORM_PRICE = 1.5
_MOST_WAITING = 40  # in one heap; more would never be served
_NORM_STEP, _DIRECTION_STEP = 5e-5, 0.25  # about as far as two fits of one function may differ


class QueueEntry(NamedTuple):
    """The phrases of one fitted sentence, to be expanded at one breadth."""

    fit: Fit
    transform: int  # of the target
    breadth: int
    semantic_hash: int


def semantic_hashes(fits: Sequence[Fit], data: Data) -> list[int]:
    """Return a hash of the function that each fit computes on the rows, however it is spelled.

    It holds the residual's direction, as three random projections, and its norm. All exact fits
    are one function.
    """
    if not fits:
        return []
    residuals = data.weights * (data.target - fitted_values(fits, data.columns))
    losses = np.array([max(fit.loss, EXACT_LOSS) for fit in fits])
    directions = residuals * ((losses > EXACT_LOSS) / np.sqrt(losses))[:, None]
    projections = np.nan_to_num(directions @ _random_directions(len(data.target))).clip(-60, 60)
    digits = np.column_stack([np.log(losses) / _NORM_STEP, projections / _DIRECTION_STEP])
    return list((digits.round() @ 512.0 ** np.arange(3, -1, -1)).astype(np.int64).tolist())


@cache
def _random_directions(rows: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, 3))


class Visits(NamedTuple):
    """Queue entries without their trees, as one array for each trait."""

    transform: np.ndarray
    complexity: np.ndarray
    breadth: np.ndarray
    score: np.ndarray
    loss: np.ndarray
    semantic_hash: np.ndarray

    @classmethod
    def of(cls, entries: Sequence[QueueEntry], rows: int) -> "Visits":
        traits = [
            (transform, complexity(fit.shape), breadth, quick_score(fit, rows), fit.loss, hashed)
            for fit, transform, breadth, hashed in entries
        ]
        return cls(*np.array(traits, float).reshape(-1, len(cls._fields)).T)

    @property
    def size(self) -> int:
        return len(self.score)

    def take(self, which: slice | np.ndarray | list[int]) -> "Visits":
        return Visits(*[trait[which] for trait in self])

    def plus(self, later: "Visits") -> "Visits":
        return Visits(*map(np.concatenate, zip(self, later, strict=True)))

    def identities(self) -> list[tuple[float, float, float, float]]:
        """Return what makes each a different set of phrases."""
        traits = self.transform, self.semantic_hash, self.complexity, self.breadth
        return list(zip(*[trait.tolist() for trait in traits], strict=True))


NO_VISITS = Visits.of([], 1)


class Queue:
    """Keeps a heap for each transform, complexity and breadth, and chooses among their heads."""

    def __init__(
        self, rows: int, constant_loss: float, visits: Visits = NO_VISITS, least_loss: float = 1.0
    ) -> None:
        self._rows, self._constant_loss = rows, constant_loss
        self.visits, self.least_loss = visits, least_loss  # of all that were served, and pushed
        self._ties = itertools.count()
        self._heap_numbers: dict[tuple[int, int, int], int] = {}
        self._heaps: list[list[tuple[float, int, QueueEntry]]] = []
        self._changed: dict[int, None] = {}  # the heaps that have a new head
        self._heads = NO_VISITS
        self._ahead = np.empty(0)  # for each head, how many better ones were served; inf if empty

    def push(self, entry: QueueEntry) -> None:
        """Add an entry. The worst of a crowded heap are forgotten."""
        kind = entry.transform, complexity(entry.fit.shape), entry.breadth
        number = self._heap_numbers.setdefault(kind, len(self._heaps))
        if number == len(self._heaps):
            self._heaps.append([])
        heap = self._heaps[number]
        heapq.heappush(heap, (quick_score(entry.fit, self._rows), next(self._ties), entry))
        if heap[0][2] is entry:
            self._changed[number] = None
        if len(heap) > 2 * _MOST_WAITING:
            heap[:] = heapq.nsmallest(_MOST_WAITING, heap)
        if not entry.transform:
            self.least_loss = min(self.least_loss, entry.fit.loss)

    def pop(self) -> QueueEntry | None:
        """Remove and return the entry whose turn it is, if there is any."""
        self._update_heads()
        if not len(waiting := np.flatnonzero(self._ahead < np.inf)):
            return None
        number = int(waiting[np.argmin(self._waits()[waiting])])
        served = self._heads.take([number])
        self.visits = self.visits.plus(served)
        self._ahead += _count_ahead(served, self._heads)
        self._changed[number] = None
        return heapq.heappop(self._heaps[number])[2]

    def waiting(self, per_heap: int) -> list[QueueEntry]:
        """Return the best few entries of each heap."""
        return [entry for heap in self._heaps for _, _, entry in sorted(heap)[:per_heap]]

    def _update_heads(self) -> None:
        """For each heap that changed, count the past visits that its first entry waits for."""
        if added := len(self._heaps) - self._heads.size:
            self._heads = self._heads.plus(Visits(*np.zeros((len(Visits._fields), added))))
            self._ahead = np.r_[self._ahead, np.zeros(added)]
        self._ahead[list(self._changed)] = np.inf
        if numbers := [number for number in self._changed if self._heaps[number]]:
            heads = Visits.of([self._heaps[number][0][2] for number in numbers], self._rows)
            for trait, values in zip(self._heads, heads, strict=True):
                trait[numbers] = values
            self._ahead[numbers] = _count_ahead(self.visits, heads)
        self._changed.clear()

    def _waits(self) -> np.ndarray:
        """Return how long each head has to wait: its turns so far, times its price, over its merit.

        Long formulas can fit anything, so size is priced far more steeply than error.
        """
        heads, least_loss = self._heads, self.least_loss
        prices = np.array([breadth.price for breadth in tuning.BREADTHS])[heads.breadth.astype(int)]
        prices = (
            prices
            * (tuning.COMPLEXITY_OFFSET + heads.complexity) ** tuning.COMPLEXITY_POWER
            * np.where(heads.transform, _TRANSFORM_PRICE, 1)
        )
        # What the best fit leaves is mostly noise, which nothing can remove.
        removable = tuning.REMOVABLE_SHARE * least_loss
        misfit = np.maximum(heads.loss - least_loss + removable, removable + EXACT_LOSS)
        merits = (tuning.LEAST_MERIT + np.log(np.maximum(self._constant_loss / misfit, 1.0))) ** 2
        waits = (1 + self._ahead) * prices / merits
        # The shortest exact fit goes first, as it may have spare parts.
        return np.where((heads.loss <= EXACT_LOSS) & (self._ahead < 1), -1 / waits, waits)


def _count_ahead(served: Visits, waiting: Visits) -> np.ndarray:
    """Return how many of the served are at least as short and as good as each that waits."""
    is_better = (served.complexity <= waiting.complexity[:, None]) & (
        served.score <= waiting.score[:, None]
    )
    counts = np.where(served.transform == waiting.transform[:, None], 1.0, _OTHER_TRANSFORM)
    return np.asarray((is_better * counts).sum(axis=1))
