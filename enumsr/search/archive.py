"""The best few sentences of each size: all that a search hands on."""

import math
from bisect import insort
from collections.abc import Mapping
from operator import itemgetter

from enumsr.fitting.constraints import Constraints
from enumsr.fitting.fits import Fit
from enumsr.search.scoring import quick_score, spelling_adjustment

_MOST_ADJUSTMENT = 10.0  # nats that `spelling_adjustment` is taken to save at most
_KEPT_AGAINST = 1  # fits of each size that break the constraints


class Archive:
    """Keeps fits by their quick score, with one fit of each sentence.

    Under constraints, fits that break them take no place from those that do not. A few are kept
    beside them, to show what the constraints cost.
    """

    def __init__(
        self,
        rows: int,
        per_size: int,
        bars: Mapping[int, float] | None = None,
        constraints: Constraints | None = None,
    ) -> None:
        """`bars` are those of an archive that this one will be merged into."""
        self._rows, self.per_size = rows, per_size
        self._constraints = constraints
        self._by_size: dict[int, list[tuple[float, Fit]]] = {}  # a negative size if it breaks them
        self.bars = dict(bars or {})  # by size, the score that a newcomer has to beat
        self.best: Fit | None = None
        self._best_rank = math.inf, 0

    @property
    def best_score(self) -> float:
        """The best fit's score, which is infinite while there is none."""
        return self._best_rank[0]

    def offer(self, fit: Fit) -> bool:
        """Keep a fit if it is among the best of its size, and return whether it is."""
        score, size = quick_score(fit, self._rows), fit.shape.size
        to_beat = self.bars.get(size, math.inf)
        if not score - _MOST_ADJUSTMENT < to_beat:
            return False
        if (score := score + spelling_adjustment(fit.shape)) >= to_beat:
            return False
        is_allowed = self._constraints is None or self._constraints.nearly_hold(fit.tree())
        kept = self._by_size.setdefault(size if is_allowed else -size, [])
        if not is_allowed and len(kept) == _KEPT_AGAINST and score >= kept[-1][0]:
            return False
        for position, (other_score, other) in enumerate(kept):
            if other.shape.key == fit.shape.key:
                if other_score <= score:
                    return False
                del kept[position]
                break
        insort(kept, (score, fit), key=itemgetter(0))
        del kept[self.per_size if is_allowed else _KEPT_AGAINST :]
        if is_allowed and len(kept) == self.per_size:
            self.bars[size] = kept[-1][0]
        if (score, size) < self._best_rank:
            self._best_rank, self.best = (score, size), fit
        return True

    def ranked(self, per_size: int | None = None) -> list[Fit]:
        """Return the fits, or so many of each size, with the best score first."""
        sizes = sorted(self._by_size)
        entries = [entry for size in sizes for entry in self._by_size[size][:per_size]]
        return [fit for _, fit in sorted(entries, key=itemgetter(0))]

    def allowed(self) -> list[Fit]:
        """Return the fits that meet the constraints, with the best score first."""
        entries = [
            entry for size, kept in sorted(self._by_size.items()) if size > 0 for entry in kept
        ]
        return [fit for _, fit in sorted(entries, key=itemgetter(0))]

    def front(self) -> list[Fit]:
        """Return, by growing size, each sentence that fits better than all before it."""
        front: list[Fit] = []
        for size in sorted(size for size in self._by_size if size > 0):
            for _, fit in self._by_size[size]:
                if not front or fit.loss < front[-1].loss:
                    front.append(fit)
        return front
