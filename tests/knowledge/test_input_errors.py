import numpy as np
import pytest

from enumsr import InputError, SymbolicRegressor


def line(seed, rows, scatter=0.0):
    """Return x with errors of 1.5 beside a true spread of 3, and y with error bars of 1."""
    generator = np.random.default_rng(seed)
    x = generator.normal(5, 3, rows)
    y = 1 + 2 * x + generator.normal(0, np.hypot(1, scatter), rows)
    return (x + generator.normal(0, 1.5, rows))[:, None], y


def test_slopes_are_unbiased_and_their_errors_are_true():
    model, sigmas = SymbolicRegressor(form="a + b*x0"), []
    for seed in range(40):
        slope = model.fit(*line(seed, 100), sigma=1.0, sigma_x={0: 1.5}).coefficients_["b"]
        sigmas.append((slope["value"] - 2) / slope["stderr"])
    assert abs(np.mean(sigmas)) < 0.4 and 0.7 < np.std(sigmas) < 1.3
    assert model.fit(*line(0, 100), sigma=1.0).coefficients_["b"]["value"] < 1.75


def test_a_scatter_is_told_from_both_errors():
    model = SymbolicRegressor(form="a + b*x0").fit(*line(0, 3000, 3), sigma=1.0, sigma_x={0: 1.5})
    assert model.result_.scatter.value == pytest.approx(3, abs=0.25)


def test_a_search_finds_the_law_of_the_true_inputs():
    generator = np.random.default_rng(0)
    x = generator.normal(0, 2, 400)
    seen, y = x + generator.normal(0, 0.7, 400), 3 * x**2 + generator.normal(0, 0.5, 400)
    model = SymbolicRegressor(budget=2500, n_jobs=1)
    model.fit(seen[:, None], y, sigma=0.5, sigma_x={"x0": 0.7})
    np.testing.assert_allclose(model.predict([[0], [3]]), [0, 27], rtol=0.08, atol=0.4)


@pytest.mark.parametrize(
    ("errors", "message"), [({0: 50.0}, "whole spread"), ({0: -1.0}, "negative"), (1.5, "must map")]
)
def test_bad_errors_are_refused(errors, message):
    with pytest.raises(InputError, match=message):
        SymbolicRegressor(form="a + b*x0").fit(*line(0, 30), sigma_x=errors)
