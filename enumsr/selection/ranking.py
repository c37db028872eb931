"""Ranking by description length, for any kind of model.

The caller says when two entries are the same function, and what an entry's size and error are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Protocol, Self, TypeVar


class Ranked(Protocol):
    """A named tuple with a description length, in nats."""

    @property
    def description_length(self) -> float: ...

    def _replace(self, *, description_length: float) -> Self: ...


Entry = TypeVar("Entry", bound=Ranked)
by_description_length = attrgetter("description_length")


def distinct(
    entries: Iterable[Entry | None], is_same: Callable[[Entry, Entry], bool]
) -> list[Entry]:
    """Return the entries best first, each function once. None, a failed fit, is left out."""
    kept: list[Entry] = []
    for entry in sorted(filter(None, entries), key=by_description_length):
        if not any(is_same(entry, better) for better in kept):
            kept.append(entry)
    return kept


def merge_given(
    found: Sequence[Entry], given: Sequence[Entry], is_same: Callable[[Entry, Entry], bool]
) -> list[Entry]:
    """Return one ranking of the search's formulas and the user's, all of which stay.

    One that is in both appears as given, with the shorter description length of the two.
    """

    def credited(form: Entry) -> Entry:
        equals = [entry for entry in found if is_same(form, entry)]
        return form._replace(description_length=min(map(by_description_length, [form, *equals])))

    new = [entry for entry in found if not any(is_same(form, entry) for form in given)]
    return sorted([*map(credited, given), *new], key=by_description_length)


def front_through_best(
    ranking: Sequence[Entry],
    size: Callable[[Entry], int],
    error: Callable[[Entry], float],
    least_gain: float = 0.0,
) -> list[Entry]:
    """Return the front of size against error that passes through `ranking[0]`, smallest first.

    Past that entry, each must lower the error by more than `least_gain`.
    """
    best = ranking[0]
    best_size, smaller, larger = size(best), list[Entry](), [best]
    for entry in sorted(ranking, key=lambda entry: (size(entry), error(entry))):
        if size(entry) < best_size:
            if error(best) < error(entry) < (error(smaller[-1]) if smaller else math.inf):
                smaller.append(entry)
        elif size(entry) > best_size and error(entry) < error(larger[-1]) - least_gain:
            larger.append(entry)
    return smaller + larger


def leading(
    ranking: Sequence[Entry], size: Callable[[Entry], int], best: int, small: int
) -> list[Entry]:
    """Return a ranking's first `best` entries, and some that are smaller than all before them.

    Of the latter, the first `small` and the very smallest are kept.
    """
    shrinking: list[int] = []
    for rank, entry in enumerate(ranking):
        if not shrinking or size(entry) < size(ranking[shrinking[-1]]):
            shrinking.append(rank)
    kept = {*range(best), *shrinking[:small], *shrinking[-1:]}
    return [entry for rank, entry in enumerate(ranking) if rank in kept]
