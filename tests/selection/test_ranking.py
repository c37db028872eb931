from operator import attrgetter
from typing import NamedTuple

from enumsr.selection.ranking import distinct, front_through_best, leading, merge_given


class Entry(NamedTuple):
    name: str
    description_length: float
    size: int = 1
    error: float = 0.0


size, error = attrgetter("size"), attrgetter("error")


def same_letter(first, second):
    return first.name.lower() == second.name.lower()


def names(entries):
    return "".join(entry.name for entry in entries)


def test_the_best_spelling_of_each_function_stays():
    entries = [Entry("a", 3), None, Entry("b", 2), Entry("A", 1)]
    assert names(distinct(entries, same_letter)) == "Ab"


def test_a_given_formula_that_was_also_found_appears_once_with_the_shorter_length():
    found, given = [Entry("a", 1), Entry("b", 2), Entry("c", 9)], [Entry("A", 5), Entry("C", 3)]
    assert merge_given(found, given, same_letter) == [Entry("A", 1), Entry("b", 2), Entry("C", 3)]


def test_the_front_passes_through_the_best_even_where_another_dominates_it():
    ranking = [
        Entry("c", 0, size=5, error=3.0),
        Entry("x", 1, size=4, error=2.0),
        Entry("y", 2, size=5, error=1.0),
        Entry("d", 3, size=7, error=2.9),
        Entry("e", 4, size=9, error=1.0),
        Entry("b", 5, size=3, error=4.0),
        Entry("z", 6, size=2, error=9.5),
        Entry("a", 7, size=1, error=9.0),
    ]
    assert names(front_through_best(ranking, size, error)) == "abcde"
    assert names(front_through_best(ranking, size, error, least_gain=0.5)) == "abce"


def test_the_leading_entries_include_small_ones_from_far_down():
    ranking = [
        Entry(name, 0, size) for name, size in zip("abcdef", (9, 9, 9, 7, 5, 1), strict=True)
    ]
    assert names(leading(ranking, size, best=2, small=2)) == "abdf"
