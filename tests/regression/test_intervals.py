"""Intervals and probabilities that allow for the doubt about the formula."""

import numpy as np
import pytest
from scipy import stats

from enumsr import SymbolicRegressor, load
from enumsr.expression.tree import coefficient
from enumsr.regression.intervals import Band, Member, averaged_interval

X = np.linspace(1, 2, 15)[:, None]
Y = np.random.default_rng(0).normal(1.7 * X[:, 0] ** 1.5, 0.1)


@pytest.fixture(scope="module")
def model():
    return SymbolicRegressor(budget=3000, n_jobs=1).fit(X, Y)


@pytest.mark.parametrize("freedom", [None, 4])
def test_the_interval_is_that_of_the_mixture(freedom):
    weights, centres, errors = [0.7, 0.25, 0.05], [1.0, 1.5, -4.0], [0.1, 1.0, 0.3]
    members = [
        Member(weight, Band(coefficient(centre), np.array([[error]])))
        for weight, centre, error in zip(weights, centres, errors, strict=True)
    ]
    ends = averaged_interval(members, np.ones((1, 1)), 0.95, freedom, in_logs=False)
    shares = stats.t(freedom or np.inf, centres, errors).cdf(ends) @ weights
    assert shares == pytest.approx([0.025, 0.975], abs=1e-6)


def test_a_search_is_less_sure_than_its_formula_beyond_the_rows(model):
    alone = SymbolicRegressor(form=model.result_.estimates.form).fit(X, Y)
    assert np.ptp(model.predict_interval([[4]])) > 1.5 * np.ptp(alone.predict_interval([[4]]))
    assert alone.result_.average == []


def test_a_saved_model_has_the_same_intervals(model, tmp_path):
    model.save(tmp_path / "model.json")
    points = np.c_[0.5:4:9j]
    for noise in (False, True):
        ends = load(tmp_path / "model.json").predict_interval(points, noise=noise)
        np.testing.assert_array_equal(ends, model.predict_interval(points, noise=noise))
        assert ((ends[:, 0] < model.predict(points)) & (model.predict(points) < ends[:, 1])).all()


def test_some_probability_is_kept_for_laws_that_were_missed(model):
    result = model.result_
    assert result.probability == result.rivals[0].probability < 0.9
    assert 0 < result.none_of_these <= 1 - sum(rival.probability for rival in result.rivals)


def test_a_formula_with_structure_in_its_residual_is_improbable():
    x = np.linspace(0, 1, 200)
    y = np.random.default_rng(0).normal(np.abs(x % 0.3 - 0.1) + x, 0.003)
    result = SymbolicRegressor(budget=500, max_size=7).fit(x[:, None], y).result_
    assert result.chosen.structure == ["x0"]
    assert result.probability < 0.1


def test_a_fixed_exponent_keeps_its_error():
    x = np.geomspace(1, 50, 30)
    y = 2.3 * x**1.5 * np.random.default_rng(3).normal(1, 0.01, 30)
    chosen = SymbolicRegressor(budget=1000, laws="off").fit(x[:, None], y).result_.chosen
    assert chosen.formula.endswith("x0**1.5")
    expected = stats.linregress(np.log(x), np.log(y))
    assert chosen.unsnapped.stderrs[1] == pytest.approx(expected.stderr, rel=0.05)
