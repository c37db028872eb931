from typing import NamedTuple

import numpy as np
import pytest

from enumsr.selection.findings import Layout
from enumsr.selection.rivals import disagreements, probabilities


class Entry(NamedTuple):
    description_length: float


def test_rivals_share_the_probability_and_a_clear_winner_has_none():
    assert probabilities([10, 10 + np.log(3), 20]) == pytest.approx([0.75, 0.25])
    assert probabilities([10, 20]) == []


def test_rivals_disagree_most_at_the_far_end_and_beyond_it():
    inside, near = disagreements(
        lambda points: np.array([points[0], points[0] ** 2]),
        lambda _, level: np.ones_like(level),
        [0.5, 0.5],
        np.linspace(1, 3, 21)[None],
        {0: "x"},
    )
    assert (inside.inside, inside.at, inside.low, inside.high) == (True, {"x": 3}, 3, 9)
    assert (near.inside, near.at) == (False, {"x": 3.5})


def test_rows_are_numbered_along_the_front_and_a_given_formula_is_always_ranked():
    best, second, _, small, given = ranked = [Entry(n) for n in (0, 10, 20, 30, 40)]
    layout = Layout(ranked, front=[small, best], given=[given], rivals=[], top=2)
    assert layout.numbered == [(small, 1), (best, 2), (second, 3), (given, 4)]
    assert layout.fields(None, "budget")["ranked_rows"] == [2, 3, 4]
