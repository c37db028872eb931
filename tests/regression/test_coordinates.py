"""Columns far from zero, or of extreme scale, keep their law."""

import numpy as np
import pytest
import sympy

from enumsr import SymbolicRegressor, load
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names
from enumsr.fitting.observations import observe
from enumsr.regression.discovery import discover
from enumsr.regression.options import Options

YEARS = np.arange(1995.0, 2019)
STEPS = np.arange(40.0)
STAMPS = 1.6e9 + 3600 * STEPS


def fit(x, y, **options):
    return SymbolicRegressor(**({"budget": 12_000, "n_jobs": 1} | options)).fit(x[:, None], y)


def printed_values(model, x):
    return sympy.lambdify(sympy.Symbol("x0"), sympy.parse_expr(model.formula_, evaluate=False))(x)


def test_growth_by_calendar_year_is_written_from_an_origin(tmp_path):
    model = fit(YEARS, 7 * np.exp(0.5 * (YEARS - 1995)))
    assert model.formula_ in ("7*exp(0.5*(x0 - 1995))", "7*exp((x0 - 1995)/2)")
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").predict([[2030]]) == pytest.approx(7 * np.exp(17.5))


@pytest.mark.slow
def test_a_noisy_wave_on_timestamps_extrapolates_and_keeps_its_errors():
    y = np.random.default_rng(0).normal(3 * np.sin(STEPS / 3 + 1) + 20, 0.03)
    far, near = fit(STAMPS, y), fit(STEPS, y)
    later = np.arange(40.0, 60)
    stamps = 1.6e9 + 3600 * later
    np.testing.assert_allclose(far.predict(stamps[:, None]), 3 * np.sin(later / 3 + 1) + 20, 0.01)
    np.testing.assert_allclose(printed_values(far, stamps), far.predict(stamps[:, None]))
    widths = [m.result_.chosen.band.stderr(x[None]) for m, x in ((far, stamps), (near, later))]
    np.testing.assert_allclose(*widths, 0.02)
    assert far.law_["name"] == "Sine wave about a level"


@pytest.mark.slow
def test_a_noisy_wave_from_zero_is_kept_where_the_rows_can_count_its_turns():
    x = np.sort(np.random.default_rng(3).uniform(100, 108, 60))
    model = fit(x, np.random.default_rng(0).normal(x * np.sin(2 * x), 1))
    assert model.formula_.endswith("*x0*sin(2*x0)")


def test_a_wave_in_a_hole_keeps_its_errors_on_timestamps():
    y = np.random.default_rng(0).normal(3 * np.sin(STEPS / 3 + 1) + 20, 0.03)
    far = fit(STAMPS, y, form="a + <expr>", budget=6000)
    near = fit(STEPS, y, form="a + b*sin(c*x0 + d)")
    intervals = far.predict_interval([[1.6e9 + 3600 * 200]]), near.predict_interval([[200]])
    np.testing.assert_allclose(*map(np.diff, intervals), 0.05)


@pytest.mark.parametrize("order", [1, -1])
def test_a_timestamp_is_centred_while_a_temperature_stays_in_kelvin(order):
    kelvin, seconds = np.random.default_rng(2).uniform(290, 310, 200), 60 * np.arange(200)
    columns = np.transpose([kelvin, 1.7e9 + seconds][::order])
    model = SymbolicRegressor(budget=5000, n_jobs=1)
    chosen = model.fit(columns, kelvin**2 * np.exp(-2e-4 * seconds)).result_.chosen
    assert chosen.exact
    assert chosen.size <= 11


@pytest.mark.parametrize("max_size", [6, 8])
def test_the_size_limit_counts_the_nodes_of_an_origin(max_size):
    result = fit(YEARS, 7 * np.exp(0.5 * (YEARS - 1995)), max_size=max_size).result_
    assert max(formula.size for formula in result.formulas) <= max_size
    assert result.chosen.exact == (max_size == 8) == (result.stop_reason == "exact")


def test_an_exact_fit_that_its_origins_make_too_large_does_not_end_the_search():
    offsets = np.random.default_rng(0).uniform(0, 20, (40, 2))
    model = SymbolicRegressor(budget=5000, max_size=7, n_jobs=1)
    result = model.fit(2000 + offsets, 3 * offsets.prod(axis=1)).result_
    assert result.chosen.size <= 7
    assert (result.stop_reason, result.exhaustive_size) == ("exhausted", 7)


def test_the_best_formula_so_far_may_come_from_the_centred_search():
    growth, shown = 7 * np.exp(0.5 * (YEARS - 1995)), []
    rows, options = observe(YEARS[None], growth), Options(budget=5000, n_jobs=1)
    discover(rows, Names(["year"], "y"), options, on_step=lambda task: shown.append(task.best))
    np.testing.assert_allclose(evaluate(shown[-1], YEARS[None]), growth)


def test_a_law_from_zero_is_still_found_in_a_narrow_range():
    kelvin = np.linspace(293, 303, 30)
    assert fit(kelvin, 3e7 * np.exp(-5000 / kelvin)).result_.chosen.rounded == "3e+07*exp(-5000/x0)"


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1e300])
@pytest.mark.slow
def test_the_scale_of_a_column_changes_only_the_coefficients(unit):
    line = fit(unit * (STEPS + 1), 2 * STEPS + 5)
    assert line.result_.chosen.exact
    assert line.result_.chosen.size == 5
    y = 3 * np.exp(-STEPS / 7) * np.random.default_rng(0).normal(1, 0.01, 40)
    scaled, plain = fit(unit * STEPS, y, budget=3000), fit(STEPS, y, budget=3000)
    np.testing.assert_allclose(
        scaled.predict_interval([[50 * unit]]), plain.predict_interval([[50]]), 0.01
    )


def test_a_polynomial_form_on_timestamps_keeps_the_origin():
    model = fit(STAMPS, STEPS**3 - STEPS, form="a + b*x0 + c*x0^2 + d*x0^3")
    assert model.result_.chosen.exact
    assert "d*(x0 - 1600000000)^3" in model.result_.estimates.form
    assert model.coefficients_["d"]["value"] == pytest.approx(3600.0**-3)


def test_a_form_stays_as_written_where_its_values_can_be_represented():
    y = np.random.default_rng(0).normal(4 * np.exp(-((STEPS - 17.3) ** 2) / 18), 0.02)
    form = "a*exp(-(x0 - m)**2/(2*w**2))"
    far, near = fit(STAMPS, y, form=form), fit(STEPS, y, form=form)
    assert far.result_.estimates.form == form
    a, m, w = near.result_.estimates.values
    assert far.result_.estimates.values == pytest.approx([a, 1.6e9 + 3600 * m, 3600 * w], 1e-7)


def test_a_form_that_a_shift_would_change_is_not_centred():
    model = fit(YEARS, 2 * YEARS**1.5, form="a*x0**b")
    assert model.result_.estimates.values == pytest.approx([2, 1.5])
