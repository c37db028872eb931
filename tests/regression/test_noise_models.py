"""The default loss finds the noise model and the outliers, for searches and forms alike."""

import numpy as np
import pytest
from scipy import optimize, special

from enumsr import InputError, SymbolicRegressor, load

X = np.linspace(0.5, 8, 120)
LAW = 300 * np.exp(-0.55 * X)
BOTH = pytest.mark.parametrize("options", [{"budget": 4000}, {"form": "a*exp(-b*x0)"}])


def fit(x, y, options, **arguments):
    return SymbolicRegressor(n_jobs=1, **options).fit(x[:, None], y, **arguments)


@BOTH
@pytest.mark.parametrize(
    ("loss", "draw"),
    [
        ("squared", lambda generator: generator.normal(LAW, 2)),
        ("lognormal", lambda generator: LAW * generator.lognormal(0, 0.7, 120)),
        ("poisson", lambda generator: generator.poisson(LAW)),
    ],
)
def test_the_noise_model_is_found(options, loss, draw):
    model = fit(X, draw(np.random.default_rng(0)), options)
    assert (model.result_.loss, model.result_.outliers) == (loss, [])
    np.testing.assert_allclose(model.predict(X[:, None]), LAW, rtol=0.25)


def test_log_normal_noise_is_a_regression_in_logarithms():
    y = LAW * np.random.default_rng(0).lognormal(0, 0.7, 120)
    model = fit(X, y, {"form": "exp(a + b*x0)", "loss": "lognormal"})
    (slope, level), covariance = np.polyfit(X, np.log(y), 1, cov=True)
    assert model.result_.estimates.values == pytest.approx([level, slope], rel=1e-4)
    assert model.result_.estimates.stderrs[1] == pytest.approx(np.sqrt(covariance[0, 0]), rel=1e-3)
    assert model.result_.chosen.r2 == pytest.approx(np.corrcoef(X, np.log(y))[0, 1] ** 2)
    low, high = model.predict_interval(X[:, None], noise=True).T
    np.testing.assert_allclose(np.sqrt(low * high), model.predict(X[:, None]))
    assert 0.9 < np.mean((low < y) & (y < high)) < 0.99


@BOTH
@pytest.mark.parametrize("factor", [10, 0.1, -1])
def test_mistyped_values_are_set_aside_and_named(options, factor):
    y = np.random.default_rng(1).normal(LAW, 1)
    y[[7, 40]] *= factor
    model = fit(X, y, options)
    assert sorted(outlier.row for outlier in model.result_.outliers) == [7, 40]
    assert model.result_.chosen.rmse < 1.2
    np.testing.assert_allclose(model.predict(X[:, None]), LAW, rtol=0.02)


def test_an_exact_law_is_exact_apart_from_a_typo():
    y = 3 * X**2 + 1
    y[50] = 7
    model = fit(X, y, {"budget": 8000})
    assert (model.formula_, model.result_.outliers_set_aside) == ("3*x0**2 + 1", 1)


def test_normal_noise_seldom_has_outliers():
    generator = np.random.default_rng(0)
    tables = (generator.normal(2 * X[::6], 1) for _ in range(100))
    assert sum(bool(fit(X[::6], y, {"form": "a*x0 + b"}).result_.outliers) for y in tables) <= 2


def test_another_loss_names_outliers_and_keeps_them():
    y = np.random.default_rng(1).normal(2 * X, 0.1)
    y[9] += 30
    result = fit(X, y, {"form": "a*x0 + b", "loss": "squared"}).result_
    assert ([outlier.row for outlier in result.outliers], result.outliers_set_aside) == ([9], 0)
    assert result.estimates.values == pytest.approx(np.polyfit(X, y, 1))


@BOTH
def test_scatter_beyond_the_error_bars(options):
    generator = np.random.default_rng(2)
    sigma = generator.uniform(0.2, 3, 120)
    assert fit(X, generator.normal(LAW, sigma), options, sigma=sigma).result_.scatter is None
    y = generator.normal(LAW, np.hypot(sigma, 2))
    scatter = fit(X, y, options, sigma=sigma).result_.scatter
    assert not scatter.relative
    assert abs(scatter.value - 2) < 3 * scatter.stderr < 0.8


def test_trials_give_a_logistic_regression(tmp_path):
    x, trials = np.arange(8.0), np.array([20, 35, 50, 50, 40, 30, 25, 10])
    hits = np.random.default_rng(0).binomial(trials, special.expit(0.9 * x - 3.2))

    def cost(p):
        logit = p[0] + p[1] * x
        return np.sum(trials * np.logaddexp(0, logit) - hits * logit)

    best = optimize.minimize(cost, (0, 0), tol=1e-12).x
    chance, design = special.expit(best[0] + best[1] * x), np.array([np.ones(8), x])
    errors = np.sqrt(np.diag(np.linalg.inv(design * trials * chance * (1 - chance) @ design.T)))
    form = {"form": "1/(1 + exp(-a - b*x0))"}
    outcomes = np.concatenate([np.arange(n) < k for n, k in zip(trials, hits, strict=True)])
    for model in (fit(x, hits, form, trials=trials), fit(np.repeat(x, trials), outcomes, form)):
        assert model.result_.loss == "binomial"
        assert model.result_.estimates.values == pytest.approx(best, rel=1e-4)
        assert model.result_.estimates.stderrs == pytest.approx(errors, rel=0.02)
    fit(x, hits, {"budget": 2000}, trials=trials).save(tmp_path / "model.json")
    low, high = load(tmp_path / "model.json").predict_interval(np.c_[-3:12]).T
    assert ((low >= 0) & (low < high) & (high <= 1)).all()


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"trials": 3}, "row 3 has 4 successes in 3 trials"),
        ({}, {"trials": 9, "sigma": 1}, "drop the error bars"),
        ({"loss": "poisson"}, {"trials": 9}, "drop the poisson loss"),
        ({"loss": "binomial"}, {}, "give the trials too"),
        ({"loss": "lognormal"}, {}, "needs a positive target"),
    ],
)
def test_data_that_a_loss_cannot_describe_are_refused(options, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(X[:4], [0, 1, 2, 4], options, **arguments)


def test_replicates_are_evidence_and_a_table_pasted_twice_is_not():
    x = np.repeat([1.0, 2, 3, 4], 30)
    y = np.round(np.random.default_rng(0).normal(0.25 * x, 0.6)) + 0.5
    once, twice = (fit(np.tile(x, n), np.tile(y, n), {"budget": 500}).result_ for n in (1, 2))
    assert once.columns_used == [0]
    assert once.chosen.structure == []
    assert once.chosen.description_length == pytest.approx(twice.chosen.description_length)


@pytest.mark.parametrize("options", [{"budget": 3000}, {"form": "1/(1 + exp(a*x0 + b))"}])
def test_separated_outcomes_get_a_finite_slope(options):
    x = np.arange(1.0, 21)
    model = fit(x, x > 10, options)
    np.testing.assert_array_equal(model.predict(x[:, None]) > 0.5, x > 10)
    assert model.result_.is_separated
    assert not model.result_.chosen.exact
    assert np.ptp(model.predict_interval([[10.5]])) > 0.3


@pytest.mark.parametrize(("copies", "rows"), [(1, [-2, -1]), (3, [-3, -2, -1]), (3, [9, 10, 11])])
def test_rows_that_miss_together_are_no_outliers(copies, rows):
    x = np.repeat(np.linspace(1, 10, 24 // copies), copies)
    y = np.random.default_rng(0).normal(2 * x + 1, 0.1)
    y[rows] -= 4
    assert not fit(x, y, {"form": "a*x0 + b"}).result_.outliers


def test_one_mixed_dose_does_not_bound_the_slope_either():
    form = {"form": "1/(1 + exp(-k*(x0 - m)))"}
    model = fit(np.arange(5.0), [0, 0, 4, 10, 10], form, trials=10)
    assert model.result_.is_separated
    assert model.coefficients_["m"]["value"] == pytest.approx(2.1, abs=0.1)
    assert 0.1 < model.coefficients_["m"]["stderr"] < 0.5


def test_a_slipped_decimal_point_among_few_rows_does_not_hide_the_law_from_the_search():
    x = np.repeat([0.1, 0.2, 0.5, 1, 2, 3, 5, 8, 12, 20, 35, 60], 2)
    y = 42 * x / (3.1 + x) * np.random.default_rng(1).normal(1, 0.04, 24)
    y[13] /= 10
    model = SymbolicRegressor(laws="off", budget=8000, n_jobs=1).fit(x[:, None], y)
    assert [outlier.row for outlier in model.result_.outliers] == [13]
    assert model.predict([[200.0]]) == pytest.approx(42 * 200 / 203.1, rel=0.03)
