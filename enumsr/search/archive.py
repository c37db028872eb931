"""The best few sentences of each size: all that a search hands on."""

from bisect import insort
from operator import itemgetter

from enumsr.fitting.fits import Fit
from enumsr.search.scoring import quick_score, spelling_adjustment

_MOST_ADJUSTMENT = 10.0


class Archive:
    def __init__(self, rows: int, per_size: int) -> None:
        self._rows, self._per_size = rows, per_size
        self._by_size: dict[int, list[tuple[float, Fit]]] = {}
        self.best: Fit | None = None
        self._best_score = float("inf")

    def offer(self, fit: Fit) -> None:
        score = quick_score(fit.shape, fit.loss, self._rows)
        kept = self._by_size.setdefault(fit.shape.size, [])
        to_beat = kept[-1][0] if len(kept) == self._per_size else float("inf")
        if not score - _MOST_ADJUSTMENT < to_beat:
            return
        if (score := score + spelling_adjustment(fit.shape)) >= to_beat:
            return
        for at, (other_score, other) in enumerate(kept):
            if other.shape.key == fit.shape.key:
                if other_score <= score:
                    return
                del kept[at]
                break
        insort(kept, (score, fit), key=itemgetter(0))
        del kept[self._per_size :]
        if score < self._best_score:
            self._best_score, self.best = score, fit

    def ranked(self) -> list[Fit]:
        """Everything, best score first."""
        entries = [entry for size in sorted(self._by_size) for entry in self._by_size[size]]
        return [fit for _, fit in sorted(entries, key=itemgetter(0))]

    def front(self) -> list[Fit]:
        """By growing size, each sentence that fits better than all before it."""
        front: list[Fit] = []
        for size in sorted(self._by_size):
            for _, fit in self._by_size[size]:
                if not front or fit.loss < front[-1].loss:
                    front.append(fit)
        return front
