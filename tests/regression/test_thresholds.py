import numpy as np
import pytest
from scipy import special

from enumsr import InputError, SymbolicRegressor
from enumsr.expression.evaluation import evaluate
from enumsr.expression.printing import to_text
from enumsr.expression.rewriting.identities import without_spare_scales
from enumsr.selection.readable import with_midpoints
from tests.reference import NAMES, tree

X = np.random.default_rng(0).uniform(0.1, 10, (60, 1))
NOISE = 1 + np.random.default_rng(2).normal(0, 0.02, 60)


def test_a_kink_is_found_with_an_error_on_its_place():
    y = (7 + 3 * np.maximum(X[:, 0] - 6.3, 0)) * NOISE
    law = SymbolicRegressor(budget=2500, n_jobs=1).fit(X, y).law_
    low, high = law["intervals"]["x0_"]
    assert law["name"] == "Threshold" and 6.1 < low < 6.3 < high < 6.5


@pytest.mark.parametrize(
    ("text", "spelled"),
    [
        ("4.5*max(0.5*x - 1.5, 0.5)", "2.25*max(x - 4, 0) + 2.25"),
        ("-1.5*z*max(-0.5*x, -1.5)", "0.75*z*min(x, 3)"),
    ],
)
def test_a_kink_is_spelled_by_its_place(text, spelled):
    points = np.tile(X.T, (3, 1))
    readable = with_midpoints(without_spare_scales(tree(text), points))
    assert to_text(readable, NAMES, 4) == spelled
    np.testing.assert_allclose(evaluate(readable, points), evaluate(tree(text), points))


@pytest.mark.parametrize(
    ("name", "function"),
    [("erf", special.erf), ("j0", special.j0), ("j1", special.j1), ("lgamma", special.gammaln)],
)
def test_special_functions_are_fitted_without_starting_values(name, function):
    model = SymbolicRegressor(form=f"a*{name}(b*x0)").fit(X, 3 * function(0.7 * X[:, 0]))
    assert abs(model.coefficients_["b"]["value"]) == pytest.approx(0.7)


def test_a_jump_is_placed_between_its_rows():
    y = (2 + 3 * (X[:, 0] > 6.3)) * NOISE
    place = SymbolicRegressor(form="a + b*step(x0 - c)").fit(X, y).coefficients_["c"]["value"]
    assert X[X < 6.3].max() <= place <= X[X > 6.3].min()


@pytest.mark.parametrize(
    ("left", "inverse"),
    [
        ("log(y)", np.exp),
        ("log10(y)", lambda v: 10**v),
        ("1/y", np.reciprocal),
        ("y**2", lambda v: -np.sqrt(v)),
        ("y**2 - 1", lambda v: np.sqrt(v + 1)),
    ],
)
def test_a_function_of_the_target_may_stand_on_the_left(left, inverse):
    model = SymbolicRegressor(form=f"{left} = a + b*x0").fit(X, inverse(0.5 + 0.25 * X[:, 0]))
    assert [model.coefficients_[name]["value"] for name in "ab"] == pytest.approx([0.5, 0.25])


def test_a_left_side_without_an_inverse_is_refused():
    with pytest.raises(InputError, match="must hold the target once"):
        SymbolicRegressor(form="y + log(y) = a*x0").fit(X, X[:, 0])
