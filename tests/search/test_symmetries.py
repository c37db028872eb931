import numpy as np
import pytest

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.fitting.fits import CAREFUL, fit_trees
from enumsr.fitting.weighted import weighted_rows
from enumsr.search.seeds.symmetries import reductions_of
from tests.reference import tree

COLUMNS = np.random.default_rng(0).uniform(1, 2, (3, 200))


def rows_of(law):
    return weighted_rows(COLUMNS, evaluate(tree(law), COLUMNS), np.ones(200))


@pytest.mark.parametrize(
    ("law", "guide", "groups", "shape"),
    [
        ("z**2*exp(-x/y)", "1.0*z**2*(1.0*x/y + 1.0)**-3.0", [[0, 1]], "c*exp(c*x)"),
        ("z/(2 + (x - 2*y)**2)", "1.0*z*exp(-0.1*(1.0*x - 2.0*y)**2)", [[0, 1]], "c/(c + c*x**2)"),
        ("y*sqrt(3 + cos(x - z))", "1.0*y*(4.0 + cos(1.0*x - 1.0*z))", [[0, 2]], "sqrt(c + c*x)"),
    ],
)
def test_a_formula_that_imitates_a_law_shows_its_groups(law, guide, groups, shape):
    data = rows_of(law)
    reduction = reductions_of(tree(guide), data)[0]
    assert [columns_used(group) for group in reduction.groups] == groups
    shapes = [tree(shape), tree(shape.replace("c*x", "c/x"))]  # a ratio may come either way up
    inner = min(fit_trees(shapes, reduction.rows(data), CAREFUL), key=lambda fit: fit.loss)
    assert fit_trees(reduction.restored(inner.tree()), data, CAREFUL)[0].loss < 1e-20


def test_a_law_without_a_symmetry_keeps_its_variables():
    law = "1.0*x*y + 1.0*exp(1.0*z)*y**2 + 1.0*z*x**3"
    assert reductions_of(tree(law), rows_of(law)) == []


def test_a_long_part_in_its_own_variables_is_searched_apart():
    imitation = "1.0*exp(-1.0*z**2 + 0.1*x)*(1.0*x + 0.5*x**2 + 0.2*x**3 + 1.0)*(y + 3.0)"
    data = rows_of(imitation)
    apart = reductions_of(tree(imitation), data)[-1]
    assert [columns_used(group) for group in apart.groups] == [[0]]
    assert columns_used(apart.factor) == [1, 2]
