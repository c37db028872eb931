"""A formula claims what the rows show, and no more."""

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from enumsr import SymbolicRegressor
from enumsr.fitting.evidence import waves_in
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.regression.support import well_supported
from enumsr.regression.waves import has_wave_as_bend
from enumsr.report.sentences import verdict
from enumsr.selection.assessment import Assessor
from tests.reference import tree, with_slow


def fit(x, y, **options):
    options = {"budget": 4000} | options
    return SymbolicRegressor(n_jobs=1, **options).fit(x.reshape(len(y), -1), y)


@pytest.mark.parametrize("loss", ["auto", "squared"])
@pytest.mark.parametrize("row", with_slow([0, 8, 19], slow=[0]))
def test_one_wild_row_gets_no_term_of_its_own(row, loss):
    x = np.arange(1.0, 21)
    y = np.random.default_rng(row).normal(2 * x + 1, 0.2)
    y[row] += 25
    result = fit(x, y, loss=loss).result_
    assert [outlier.row for outlier in result.outliers] == [row]
    assert abs(result.predict(x[None, [row]])[0] - y[row]) > 12


def test_a_pole_that_the_rows_show_is_chosen_and_named():
    x = np.linspace(0, 6, 40)
    result = fit(x, np.random.default_rng(0).normal(1.7 / (x - 2.4), 0.05)).result_
    (pole,) = result.chosen.singularities
    assert (pole.inside, pole.at["x0"]) == (True, pytest.approx(2.4, abs=0.01))
    assert any("singularity inside the data's range" in line for line in verdict(result))


@pytest.mark.parametrize("sign", ["-", ""])
def test_an_essential_singularity_near_the_range_is_named(sign):
    x = np.linspace(1, 10, 30)
    form = f"a*exp({sign}0.007/(x0 - 10.003))"
    (place,) = fit(x, 2 + np.sin(x), form=form).result_.chosen.singularities
    assert (place.inside, place.at["x0"]) == (False, pytest.approx(10.003))


def test_a_run_at_one_end_is_structure():
    x, generator = np.linspace(0, 1, 2000), np.random.default_rng(0)
    noise = generator.normal(size=2000)
    assert fit(x, x + noise, form="a*x0 + b").result_.chosen.structure == []
    noise[-15:] = np.abs(noise[-15:]) + 0.2
    assert fit(x, x + noise, form="a*x0 + b").result_.chosen.structure == ["x0"]


def test_noise_seldom_passes_for_structure():
    x, generator = np.linspace(0, 1, 60), np.random.default_rng(0)
    tables = (generator.normal(x) for _ in range(200))
    found = [fit(x, y, form="a*x0 + b", loss="squared").result_.chosen.structure for y in tables]
    assert sum(map(bool, found)) <= 2


def test_the_front_has_no_waves_through_noise():
    x = np.geomspace(0.4, 30, 9)
    model = fit(x, x**1.5 * np.random.default_rng(0).normal(1, 0.001, 9), budget=10_000)
    assert not any("sin" in row.formula or "cos" in row.formula for row in model.front_)


def test_a_narrow_dip_in_a_long_table_is_found():
    x = np.linspace(0, 100, 60_000)
    law = 3 + 0.01 * x - 1.5 * np.exp(-(((x - 61.3) / 0.02) ** 2))
    model = fit(x, np.random.default_rng(0).normal(law, 0.1), budget=1500)
    assert np.abs(model.predict(x[:, None]) - law).max() < 0.15
    assert not model.result_.outliers


def test_many_small_effects_are_all_found():
    generator = np.random.default_rng(0)
    X = np.c_[generator.uniform(1, 5, 1500), generator.integers(0, 2, (1500, 12))]
    law = 2 * np.log(X[:, 0]) + X[:, 1:] @ np.linspace(0.1, 0.3, 12)
    model = fit(X, generator.normal(law, 0.2))
    assert model.result_.columns_used == list(range(13))
    assert np.std(model.predict(X) - law) < 0.035


@pytest.mark.slow
def test_a_steep_step_is_written_by_its_midpoint():
    x = np.linspace(5, 20, 60)
    y = np.random.default_rng(0).normal(4.3 / (1 + (13.1 / x) ** 17.4), 0.01)
    for laws in ("off", "default"):
        values = np.abs(fit(x, y, laws=laws, budget=10_000).result_.estimates.values)
        assert np.abs(values - 13.1).min() < 0.05
        assert 1 < values.min() < values.max() < 20


def test_many_weak_effects_in_few_rows_get_a_ridge_regression():
    generator = np.random.default_rng(0)
    X = generator.normal(5, np.geomspace(0.1, 10, 12), (40, 12))
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    y = generator.normal(scaled @ generator.choice([-0.4, 0.4], 12), 1)
    model = fit(X, y, budget=1000, loss="squared")
    assert verdict(model.result_)[0].startswith("A regression, not a law")
    ridge = BayesianRidge().fit(scaled, y)
    np.testing.assert_allclose(model.predict(X), ridge.predict(scaled), atol=0.1)
    errors = np.sqrt(np.diag(ridge.sigma_)) / X.std(axis=0)
    assert sorted(model.result_.estimates.stderrs[:12]) == pytest.approx(sorted(errors), rel=0.15)


def test_the_edge_of_a_logarithm_near_the_range_is_named():
    x = np.linspace(1.05, 5, 30)
    (place,) = fit(x, np.log(x - 1), form="a*log(x0 - b)").result_.chosen.singularities
    assert (place.inside, place.at["x0"]) == (False, pytest.approx(1))


def test_replicates_show_a_lack_of_fit_in_few_rows():
    x = np.repeat([1.0, 2, 3, 4, 5], 3)
    y = np.random.default_rng(0).normal(2 * x, 0.05)
    assert fit(x, y, form="a*x0 + b").result_.chosen.structure is None
    assert fit(x, y - 0.1 * x**2, form="a*x0 + b").result_.chosen.structure == ["x0"]


def assessed(y, x, *texts):
    assess = Assessor(observe(x[None], y), Gaussian())
    fits = [assess(tree(text)) for text in texts]
    return sorted(fits, key=lambda fit: fit.description_length), assess


@pytest.mark.parametrize(("rate", "is_bend"), [(1, False), (np.pi / 180, False), (0.13, True)])
def test_a_quarter_turn_is_a_wave_only_at_the_rate_of_an_angle(rate, is_bend):
    x = np.linspace(0.1, 1.5, 40) / rate
    y = np.random.default_rng(0).normal(3 * np.sin(rate * x), 0.01)
    (wave,), _ = assessed(y, x, "c*sin(c*x)")
    assert has_wave_as_bend(wave, x[None]) == is_bend


@pytest.mark.parametrize(("noise", "stays"), [(1e-4, True), (0.1, False)])
def test_a_slow_wave_stays_only_if_nothing_else_comes_near(noise, stays):
    x = np.linspace(0.2, 1.6, 60)
    y = np.random.default_rng(0).normal(np.sin(x**2), noise)
    ranking, assess = assessed(y, x, "c*sin(c*x*x)", "c*x + c*x*x + c*x*x*x + c")
    assert waves_in(ranking[0].tree)
    assert (well_supported(ranking, assess)[0] is ranking[0]) == stays


def test_a_phase_may_be_a_product_of_columns():
    generator = np.random.default_rng(0)
    X = generator.uniform(0.5, 2, (40, 2))
    model = fit(X, generator.normal(3 * np.cos(X[:, 0] * X[:, 1]), 0.03))
    assert model.predict([[3, 3]]) == pytest.approx(3 * np.cos(9), abs=0.1)
