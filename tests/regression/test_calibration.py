"""P-values and intervals are as often right as they say."""

import numpy as np
import pytest
from scipy import stats

from enumsr import SymbolicRegressor


def fit(x, y, form, loss):
    return SymbolicRegressor(form=form, loss=loss, n_jobs=1).fit(x[:, None], y)


def test_an_estimated_noise_of_one_is_not_taken_for_a_known_one():
    x = np.arange(1.0, 5)
    y = 2 * x + [1, -1, -1, 1]
    estimates = fit(x, y, "a*x0 + b", "squared").result_.estimates
    assert estimates.stderrs[0] == pytest.approx(stats.linregress(x, y).stderr)
    assert estimates.freedom == 2


@pytest.mark.parametrize(
    ("form", "mean"),
    [("a*exp(-b*x0)", lambda x: 40 * np.exp(-0.9 * x)), ("a", lambda x: 0.6 + 0 * x)],
)
def test_poisson_p_values_are_uniform_among_near_empty_rows(form, mean):
    x, generator = np.linspace(0, 15, 150), np.random.default_rng(0)
    chosen = [
        fit(x, generator.poisson(mean(x)), form, "poisson").result_.chosen for _ in range(100)
    ]
    assert stats.kstest([row.chi2.p_value for row in chosen], "uniform").pvalue > 0.01
    assert sum(row.noise != 1 for row in chosen) <= 2


def test_overdispersion_is_pearsons_chi_squared_over_the_degrees_of_freedom():
    x = np.linspace(0, 3, 25)
    y = np.random.default_rng(0).negative_binomial(2, 2 / (2 + 60 * np.exp(-0.5 * x)))
    model = fit(x, y, "exp(a + b*x0)", "poisson")
    mean = model.predict(x[:, None])
    dispersion = np.sum((y - mean) ** 2 / mean) / 23
    design = np.array([np.ones(25), x])
    errors = np.sqrt(dispersion * np.diag(np.linalg.inv(design * mean @ design.T)))
    assert model.result_.chosen.noise**2 == pytest.approx(dispersion)
    assert model.result_.estimates.stderrs == pytest.approx(errors, 1e-3)


def test_intervals_for_new_counts_are_poisson_quantiles():
    x = np.linspace(0, 6, 4000)
    model = fit(x, np.random.default_rng(0).poisson(20 * np.exp(-x)), "a*exp(-b*x0)", "poisson")
    new = np.array([[1.0], [3.0], [4.5]])
    expected = np.transpose(stats.poisson.interval(0.99, model.predict(new)))
    np.testing.assert_array_equal(model.predict_interval(new, 0.99, noise=True), expected)


def test_a_new_count_is_no_better_known_than_its_mean_where_that_nears_zero():
    x, new = np.arange(15.0), np.arange(16.0, 30)[:, None]
    model = fit(x, np.random.default_rng(0).poisson(20 - x), "a*x0 + b", "poisson")
    mean, count = model.predict_interval(new), model.predict_interval(new, noise=True)
    assert (count[:, 0] <= mean[:, 0]).all()
    assert (count[:, 1] >= mean[:, 1]).all()
    generator, value = np.random.default_rng(1), model.predict([[22]])[0]
    means = generator.normal(value, (mean[6, 1] - value) / 1.96, 10_000)
    assert count[6, 1] == pytest.approx(np.quantile(generator.poisson(means.clip(0)), 0.975), abs=1)


@pytest.mark.parametrize("freedom", [1.5, 3, 1000])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_robust_intervals_hold_their_share_of_new_rows(freedom, level):
    x, generator, held = np.linspace(0, 5, 150), np.random.default_rng(1), []
    for _ in range(25):
        model = fit(x, 2 * x + 0.3 * generator.standard_t(freedom, 150), "a*x0 + b", "robust")
        ends = (model.predict_interval(x[:, None], level, noise=True).T - 2 * x) / 0.3
        held.append(np.diff(stats.t.cdf(ends, freedom), axis=0).mean())
    assert np.mean(held) == pytest.approx(level, abs=0.015)
