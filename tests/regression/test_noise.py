import numpy as np
import pytest
from scipy import optimize

from enumsr import InputError, SymbolicRegressor
from tests.reference import with_slow

X = np.linspace(0, 10, 200)[:, None]
SEEDS = with_slow(range(4), slow=(1, 2, 3))


def with_outliers(seed):
    generator = np.random.default_rng(seed)
    y = 3 * np.exp(-0.5 * X[:, 0]) + 1
    y += 0.01 * np.sqrt(np.mean(y**2)) * generator.normal(size=200)
    wild = np.sort(generator.choice(200, 10, replace=False))
    y[wild] += generator.choice([-1, 1], 10) * generator.uniform(1, 20 ** (seed % 2) * 3, 10)
    return y, wild.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_robust_loss_sees_through_outliers(seed):
    model = SymbolicRegressor(loss="robust", budget=8000).fit(X, with_outliers(seed)[0])
    far = np.linspace(-3, 40, 30)
    np.testing.assert_allclose(model.predict(far[:, None]), 3 * np.exp(-far / 2) + 1, rtol=0.02)
    assert model.result_.chosen.size == 8


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("loss", ["auto", "robust"])
def test_outliers_are_pointed_at(seed, loss):
    y, wild = with_outliers(seed)
    result = SymbolicRegressor(loss=loss, budget=4000).fit(X, y).result_
    assert sorted(own.row for own in result.outliers) == wild


def test_neither_noise_nor_misfit_passes_for_outliers():
    generator, x = np.random.default_rng(0), X[:, 0]
    for y in (x + generator.normal(size=200), x + x**2 * generator.normal(size=200), np.exp(x)):
        assert not SymbolicRegressor(form="a*x0 + b", loss="squared").fit(X, y).result_.outliers


def test_the_poisson_loss_is_maximum_likelihood_at_low_counts():
    x = X[:, 0]
    y = np.random.default_rng(0).poisson(9.3 * np.exp(-0.47 * x))
    best = optimize.minimize(
        lambda p: np.sum(p[0] * np.exp(p[1] * x) - y * (np.log(p[0]) + p[1] * x)),
        (9, -0.5),
        method="Nelder-Mead",
        tol=1e-10,
    ).x
    form = SymbolicRegressor(loss="poisson", form="a*exp(b*x0)").fit(X, y)
    assert form.result_.estimates.values == pytest.approx(best, rel=1e-4)
    mean = form.predict(X)
    information = (slopes := np.array([np.ones(200) / best[0], x])) * mean @ slopes.T
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    assert form.result_.estimates.stderrs == pytest.approx(errors, rel=1e-3)
    found = SymbolicRegressor(loss="poisson", budget=5000).fit(X, y)
    np.testing.assert_allclose(found.predict(X), mean, rtol=0.2)


def test_the_poisson_loss_takes_only_counts():
    with pytest.raises(InputError, match="counts, but the target holds -1"):
        SymbolicRegressor(loss="poisson").fit(X[:4], [3, 1, -1, 2])


@pytest.mark.slow
def test_with_error_bars_the_front_falls_in_chi_squared():
    x = np.geomspace(1.5, 8, 40)
    law = 900 * (1 - x / 13) ** 7 / x**5
    sigma = 0.002 * np.sqrt(law * law[0])
    y = np.random.default_rng(0).normal(law, sigma)
    front = SymbolicRegressor(budget=15_000).fit(x[:, None], y, sigma=sigma).front_
    assert np.all(np.diff([row.chi2.value for row in front]) < 0)
    assert min(row.chi2.value for row in front if row.n_coefficients <= 4) < 45


def test_rivals_differ_most_where_there_are_no_data():
    x = np.linspace(1, 2, 15)
    y = np.random.default_rng(0).normal(1.7 * x**1.5, 0.1)
    result = SymbolicRegressor(budget=5000, top=1).fit(x[:, None], y).result_
    rows = [result.formulas[own.row - 1] for own in result.rivals]
    shares = [own.probability for own in result.rivals]
    assert shares == sorted(shares, reverse=True)
    assert len({row.size for row in rows}) < len(rows)
    inside, near = result.disagreements
    assert 1 <= inside.at["x0"] <= 2
    assert not 1 <= near.at["x0"] <= 2
    there = [result.with_row(row.row).predict(np.array([[near.at["x0"]]]))[0] for row in rows]
    assert (near.low, near.high) == pytest.approx((min(there), max(there)))


def test_snapped_constants_keep_their_uncertainty():
    y = np.random.default_rng(0).normal(2 * X[:, 0], 0.1)
    model = SymbolicRegressor(budget=1000).fit(X, y)
    error = 0.1 / np.linalg.norm(X)
    assert model.formula_ == "2*x0"
    assert model.result_.chosen.unsnapped.stderrs == pytest.approx([error], rel=0.1)
    assert np.ptp(model.predict_interval([[7]])) == pytest.approx(2 * 1.97 * 7 * error, rel=0.2)


def test_held_out_rows_are_not_fitted():
    y = np.random.default_rng(0).normal(1.37 * X[:, 0], 1)
    model = SymbolicRegressor(budget=500, holdout=0.25).fit(X, y)
    assert (model.result_.rows, model.result_.test_rows) == (150, 50)
    for row in model.front_:
        total = np.sum((model.select(row).predict(X) - y) ** 2)
        assert 150 * row.rmse**2 + 50 * row.test_rmse**2 == pytest.approx(total)
    assert SymbolicRegressor(budget=500, holdout=0.25).fit(X[::-1], y[::-1]).front_ == model.front_


def test_a_rate_whose_best_fit_touches_zero():
    x = np.arange(6.0)[:, None]
    model = SymbolicRegressor(form="a + b*x0", loss="poisson").fit(x, [0, 0, 1, 3, 4, 6])
    assert model.result_.estimates.values == pytest.approx([0, 14 / 15], abs=1e-3)
    assert model.predict_interval(x, noise=True).min() == 0


def test_a_background_with_no_counts_is_not_known_to_be_zero():
    x, form = np.linspace(0, 10, 60), "a*exp(-(x0 - m)**2/(2*s**2)) + b"
    for seed in range(12):
        y = np.random.default_rng(seed).poisson(10 * np.exp(-((x - 5) ** 2) / 0.72) + 0.03)
        b = SymbolicRegressor(form=form, loss="poisson").fit(x[:, None], y).coefficients_["b"]
        assert abs(b["value"] - 0.03) < 3 * b["stderr"]


def test_a_constant_is_not_said_to_match_a_step():
    model = SymbolicRegressor(form="a").fit(X[:10], [0] * 5 + [1] * 5)
    assert not model.result_.chosen.matches_digits
