"""Forms on columns that are far from zero, or of extreme scale."""

import numpy as np
import pytest
from scipy import stats

from enumsr import SymbolicDensity, SymbolicRegressor

STEPS = np.arange(31.0)
NOISE = np.random.default_rng(0).normal(1, 0.01, 31)


def fit(x, y, form, **options):
    return SymbolicRegressor(form=form, n_jobs=1, **options).fit(x[:, None], y)


def test_the_origin_stays_where_a_factor_would_be_huge():
    y = 50 * np.exp(-0.35 * STEPS) * NOISE
    far, near = [fit(x, y, "a*exp(b*x0)").result_.estimates for x in (1990 + STEPS, STEPS)]
    assert far.form == "a*exp(b*(x0 - 1990))"
    assert far.values + far.stderrs == pytest.approx(near.values + near.stderrs, 1e-5)


def test_an_origin_that_the_user_wrote_is_left_alone():
    model = fit(1990 + STEPS, 2 + (STEPS - 10) ** 3, "a + b*(x0 - 2000)^3 + c*(x0 - 2000)^2")
    assert model.result_.estimates.values == pytest.approx([2, 1, 0], abs=1e-9)


@pytest.mark.parametrize(
    ("form", "law", "values"),
    [
        ("a*exp(-E/x0)", lambda x: 3e7 * np.exp(-5000 / x), [3e7, 5000]),
        ("a + b*x0 + c*x0^2 + d*sin(x0/90)", lambda x: x + 99 * np.sin(x / 90), [0, 1, 0, 99]),
    ],
)
def test_a_form_that_a_shift_would_change_stays_as_written(form, law, values):
    x = 9000 + 20 * STEPS
    estimates = fit(x, law(x), form).result_.estimates
    assert estimates.form == form
    assert estimates.values == pytest.approx(values, abs=1e-4, rel=1e-6)


def test_the_unit_stays_where_no_float_holds_a_value():
    model = fit(1e-200 * STEPS, 3 * STEPS**2 + 1, "a*x0^2 + b")
    assert model.predict([[40e-200]]) == pytest.approx(4801)
    assert model.result_.estimates.form == "a*(1e+199*x0)^2 + b"
    assert model.result_.estimates.values == pytest.approx([300, 1])


@pytest.mark.parametrize("unit", [1e-160, 1e300])
@pytest.mark.parametrize(
    ("form", "powers"), [("a*exp(-x0/t)", [0, 1]), ("a*exp(-(x0 - m)**2/w**2)", [0, 1, 1])]
)
def test_values_and_errors_follow_the_unit(form, powers, unit):
    y = 3 * np.exp(-STEPS / 7 - (STEPS / 20) ** 2) * NOISE
    scaled, plain = fit(unit * STEPS, y, form), fit(STEPS, y, form)
    estimates, expected = scaled.result_.estimates, plain.result_.estimates
    assert estimates.form == form
    units = unit ** np.array(powers, float)
    assert estimates.values / units == pytest.approx(expected.values, 1e-5)
    assert estimates.stderrs / units == pytest.approx(expected.stderrs, 1e-5)
    assert scaled.predict_interval([[9 * unit]]) == pytest.approx(plain.predict_interval([[9]]))


def test_the_factor_of_a_power_takes_up_the_error_of_its_exponent():
    y, form = 3 * (STEPS + 1) ** 1.5 * NOISE, "a*x0**b"
    estimates = fit(1e60 * (STEPS + 1), y, form).result_.estimates
    logarithmic = fit(np.log(1e60 * (STEPS + 1)), y, "exp(c + b*x0)").result_.estimates
    assert np.log(estimates.values[0]) == pytest.approx(logarithmic.values[0])
    assert estimates.stderrs[0] / estimates.values[0] == pytest.approx(logarithmic.stderrs[0], 1e-4)


def test_redundant_weights_of_a_density_keep_their_ratio_in_any_unit():
    x, form = stats.gamma(2).rvs(300, random_state=1), "(a*x0 + b*x0**2)*exp(-x0/s)"
    plain, scaled = [SymbolicDensity(form=form).fit(unit * x).coefficients_ for unit in (1, 1e-9)]
    ratios = [fit["a"]["value"] / fit["b"]["value"] for fit in (plain, scaled)]
    assert ratios[1] / 1e-9 == pytest.approx(ratios[0], 0.02)


def test_a_hole_is_filled_on_timestamps():
    def law(steps):
        return 2.2 * np.exp(-0.004 * steps**2) + 1.3

    model = fit(1.6e9 + 3600 * STEPS, law(STEPS), "a*exp(<expr>) + b", budget=6000)
    assert model.result_.chosen.exact
    assert model.predict([[1.6e9 + 3600 * 35]]) == pytest.approx(law(35))


@pytest.mark.parametrize("shape", [600, 1e5])
def test_a_density_that_a_shift_would_change_is_fitted_far_from_zero(shape):
    x = stats.gamma(shape, scale=0.3).rvs(500, random_state=1)
    best, _, scale = stats.gamma.fit(x, floc=0)
    estimates = SymbolicDensity(form="x0**(k - 1)*exp(-x0/s)").fit(x).result_.estimates
    assert estimates.values == pytest.approx([best, scale], 0.02)
