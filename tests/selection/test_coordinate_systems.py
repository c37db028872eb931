import numpy as np
import pytest

from enumsr.expression.canonical import add, multiply
from enumsr.expression.evaluation import evaluate
from enumsr.expression.printing import to_text
from enumsr.expression.tree import coefficient, number, variable
from enumsr.selection.coordinates import coordinates_for

STEPS = np.arange(21.0)
KELVIN, STAMPS = 290 + STEPS, 1.7e9 + 60 * STEPS


@pytest.mark.parametrize(
    ("columns", "origins"),
    [
        ([STEPS], [[0]]),
        ([STEPS, KELVIN], [[0, 0], [0, 290]]),
        ([KELVIN, KELVIN + 50], [[0, 0], [290, 340]]),
        ([STAMPS, STEPS, KELVIN], [[0, 0, 0], [1.7e9, 0, 290], [1.7e9, 0, 0]]),
    ],
)
def test_far_columns_are_centred_together_and_the_farthest_alone(columns, origins):
    assert [system.origins.tolist() for system in coordinates_for(np.array(columns))] == origins


def test_a_tree_keeps_its_values_in_the_users_columns():
    columns = np.array([KELVIN, 1e-200 * STEPS])
    centred = coordinates_for(columns)[1]
    tree = multiply(add(variable(0), coefficient(3)), variable(1), coefficient(2))
    values = evaluate(centred.tree_in_users_columns(tree), columns)
    np.testing.assert_allclose(values, (STEPS + 3) * STEPS / 10 * 2)


def test_a_constant_that_cancels_the_origin_leaves_no_zero():
    centred = coordinates_for(KELVIN[None])[1]
    assert to_text(centred.tree_in_users_columns(add(variable(0), number(290))), ["T"]) == "T"
