"""Parameter maps, the optimiser and noise models."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from enumsr import SymbolicRegressor
from enumsr.expression.canonical import add, apply, multiply
from enumsr.expression.editing import coefficient_values
from enumsr.expression.operators import EXP, SIN
from enumsr.expression.tree import coefficient, variable
from enumsr.fitting import likelihoods
from enumsr.fitting.fits import FINAL, fit_trees
from enumsr.fitting.kernels.least_squares import FIXED
from enumsr.fitting.objective import LeastSquares, TableObjective, minimise
from enumsr.fitting.parameters import FreeCoefficients
from enumsr.fitting.weighted import weighted_rows

X = np.linspace(0, 10, 60)
DECAY = "a*exp(-b*x0)"


def term(function, rate, amplitude=1.0):
    inner = multiply(variable(0), coefficient(rate))
    return multiply(apply(function, inner), coefficient(amplitude))


def fit(y, form, loss, x=X):
    return SymbolicRegressor(form=form, loss=loss, n_jobs=1).fit(x[:, None], y).result_


def test_the_kernel_fits_a_coefficient_that_two_terms_share():
    y = 5 * np.exp(0.3 * X) - 20 * np.sin(0.4 * X)
    tree, data = add(term(EXP, 0.35), term(SIN, 0.35)), weighted_rows(X[None], y, np.ones(60))
    fitted = fit_trees([tree], data, FINAL, np.array([0, 1, 0, 2]))[0].tree()
    (rate, a, b), _ = optimize.curve_fit(
        lambda x, k, a, b: a * np.exp(k * x) + b * np.sin(k * x), X, y, (0.35, 1, 1), xtol=1e-14
    )
    assert sorted(coefficient_values(fitted)) == pytest.approx(sorted([rate, rate, a, b]), 1e-4)


def test_the_kernel_keeps_a_fixed_coefficient():
    data = weighted_rows(X[None], y := 3 * np.exp(-0.5 * X), np.ones(60))
    fitted = fit_trees([term(EXP, -1, 2.0)], data, FINAL, np.array([0, FIXED]))[0].tree()
    (rate,), _ = optimize.curve_fit(lambda x, k: 2 * np.exp(k * x), X, y, -1)
    assert coefficient_values(fitted) == pytest.approx([rate, 2], 1e-4)


def test_a_linear_map_of_the_rows_fits_a_rate_to_its_running_sums():
    sums = np.tril(np.ones((60, 60)))[5::6]
    rows = likelihoods.Observations(X[None], sums @ (3 * np.exp(-0.5 * X)), np.ones(10))
    objective = TableObjective(rows, likelihoods.Gaussian(), sums)
    best, _ = minimise(objective, FreeCoefficients(term(EXP, -1)), 100, 1e-9)
    assert coefficient_values(best.parameters.tree) == pytest.approx([-0.5, 3])


def test_stray_counts_in_a_tail_leave_the_maximum_likelihood_fit():
    y = np.random.default_rng(0).poisson(200 * np.exp(-2 * X))
    y[[50, 58]] = 1
    assert fit(y, DECAY, "poisson").estimates.values == pytest.approx([187.9, 1.844], 3e-4)


def test_a_fit_with_relative_noise_maximises_its_likelihood():
    y = 7 * np.exp(-0.4 * X) * np.random.default_rng(0).normal(1, 0.2, 60)

    def cost(values):
        mean = values[0] * np.exp(-values[1] * X)
        return -stats.norm.logpdf(y, mean, values[2] * mean).sum()

    best = optimize.minimize(cost, (7, 0.4, 0.2), method="Nelder-Mead", tol=1e-9).x
    assert fit(y, DECAY, "relative").estimates.values == pytest.approx(best[:2], 1e-5)


def test_overdispersion_shows_among_rows_that_expect_few_counts():
    x = np.arange(400.0)
    y = np.random.default_rng(0).poisson(np.where(x % 2, 2.0, 0))
    result, pearson = fit(y, "a", "poisson", x), np.sum((y - y.mean()) ** 2) / y.mean()
    assert result.chosen.chi2[:2] == pytest.approx((pearson, 399))
    assert result.estimates.stderrs == pytest.approx([stats.sem(y)], 1e-6)


def test_the_manuals_noise_model_can_be_fitted(monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    code = re.search(r"# Adding a noise model\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    monkeypatch.setitem(likelihoods.LOSSES, "exponential", None)  # to remove it afterwards
    exec(code, {})
    y = np.random.default_rng(0).exponential(7 * np.exp(-0.4 * X))

    def cost(values):
        return -stats.expon.logpdf(y, scale=values[0] * np.exp(-values[1] * X)).sum()

    best = optimize.minimize(cost, (7, 0.4), method="Nelder-Mead", tol=1e-9).x
    result = fit(y, DECAY, "exponential")
    assert result.loss == "exponential"
    assert result.estimates.values == pytest.approx(best, 1e-5)
    assert result.estimates.stderrs[1] == pytest.approx(1 / (X.std() * np.sqrt(60)))


def test_a_small_gain_under_heavy_damping_is_not_taken_for_convergence():
    y = 3 * X + np.random.default_rng(0).normal(0, 0.1, len(X))
    start = FreeCoefficients(multiply(variable(0), coefficient(1.0)))
    objective = LeastSquares(weighted_rows(X[None], y, np.ones(len(X))))
    best, _ = minimise(objective, start, steps=50, tolerance=1e-2, damping=1e4)
    assert coefficient_values(best.parameters.tree) == pytest.approx([X @ y / (X @ X)], rel=1e-3)
