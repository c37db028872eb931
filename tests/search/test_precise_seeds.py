"""Kinds of law that precise rows give away within a small budget."""

import numpy as np
import pytest
from numpy import arccos, arctan, cos, exp, log, sqrt, tan

from enumsr import SymbolicRegressor
from enumsr.search.seeds.factoring import log_model

LAWS = {
    "a wave in a denominator": lambda a, b, c: a / (3 + b * cos(c)),
    "a wave of a difference under a root": lambda a, b, c: sqrt(5 + a * cos(b - c)),
    "a tangent": lambda a, b, c: a - b / tan(c),
    "a logarithm in a denominator": lambda a, b, c: a / log(b * 4 / c),
    "a pole among the rows": lambda a, b, c: a / (b - c) ** 2,
    "a magnitude": lambda a, b, c: a * abs(b - c),
    "a function of one monomial": lambda a, b, c: a**2 / (exp(0.7 * b * c / a) - 1),
    "an exponential over many decades": lambda a, b, c: sqrt(a) * exp(-9 * b**2 / c),
    "an arc cosine": lambda a, b, c: arccos((a - b) / (a + c + 2)),
    "an arc tangent": lambda a, b, c: arctan(a * b / c - 2),
}


def assert_recovered(law, low, high):
    X, beyond = np.split(np.random.default_rng(0).uniform(low, high, (400, len(low))), [300])
    model = SymbolicRegressor(budget=4000, n_jobs=1).fit(X, law(*X.T))
    beyond *= 1.1
    np.testing.assert_allclose(model.predict(beyond), law(*beyond.T), rtol=1e-8)
    assert model.result_.chosen.size <= 24


@pytest.mark.parametrize("kind", LAWS)
def test_a_law_comes_back(kind):
    assert_recovered(LAWS[kind], [0.5] * 3, [1.5, 2.5, 1.5])


def test_an_angle_may_be_in_degrees():
    assert_recovered(lambda a, t: 1 / sqrt(2 + a * cos(np.radians(t))), [0.2, 10], [1.5, 170])


def test_a_slight_bend_gets_its_root_and_no_series():
    assert_recovered(lambda m, v: m / sqrt(1 - (v / 340) ** 2), [1, 1], [9, 60])


def test_terms_of_x_log_x_are_found():
    assert_recovered(lambda a, p: a * (2 * p * log(p) + (1 - p) * log(1 - p)), [1, 0.05], [3, 0.9])


def test_a_kink_that_no_row_shows_is_dropped():
    X = np.random.default_rng(0).uniform(1, 5, (80, 2))
    model = SymbolicRegressor(guess="a*x0*max(x1, b)", budget=500, n_jobs=1).fit(X, 2 * X[:, 0])
    assert model.formula_ == "2*x0"


def test_the_log_model_tells_factors_from_bends():
    a, b, c = columns = np.random.default_rng(0).uniform(1, 4, (3, 200))
    model = log_model(columns, a**1.5 * (b + c**2))
    assert model.factor.tolist() == [1.5, 0, 0]
    assert model.is_sure.tolist() == [True, False, False]


def test_a_tangent_in_degrees_is_printed_as_one():
    angle = np.linspace(5, 80, 25)
    height = np.array([float(f"{value:.5g}") for value in 2.5 * tan(np.radians(angle))])
    model = SymbolicRegressor(budget=3000, n_jobs=1).fit(angle[:, None], height)
    assert "tan(pi*x0/180)" in model.formula_


def test_a_term_that_patches_one_row_does_not_make_a_law():
    X = np.sort(np.random.default_rng(0).uniform(0, 3, (20, 2)), axis=1)
    X[0] = 2.9, 2.6
    model = SymbolicRegressor(budget=6000, n_jobs=1).fit(X, 2 / (1 + abs(X[:, 0] - X[:, 1])))
    assert model.predict([[3, 0]]) == pytest.approx(0.5)


def test_a_polynomial_in_logarithms_is_found_in_few_rows():
    p = np.random.default_rng(0).uniform(0.05, 0.95, 20)
    model = SymbolicRegressor(budget=1500, n_jobs=1).fit(p[:, None], 3 * p * log(p / (1 - p)) + p)
    assert model.predict([[0.999]]) == pytest.approx(3 * 0.999 * log(999) + 0.999)


def test_a_product_with_a_tangent_is_found_under_noise():
    generator = np.random.default_rng(0)
    force, angle = generator.uniform([1, 8], [6, 78], (40, 2)).T
    y = 0.7 * force**2 / tan(np.radians(angle)) * generator.normal(1, 0.01, 40)
    model = SymbolicRegressor(budget=1500, n_jobs=1).fit(np.c_[force, angle], y)
    assert "tan(" in model.formula_
    assert model.predict([[10, 135]]) == pytest.approx(-70, rel=0.05)
