import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.integrate import solve_ivp

from enumsr import InputError, SymbolicODE


def measured(rates, start, times, noise=0.0, additive=0.0):
    span, generator = times[[0, -1]], np.random.default_rng(0)
    clean = solve_ivp(rates, span, start, "LSODA", times, rtol=1e-11, atol=1e-13).y.T
    return clean + generator.normal(size=clean.shape) * (noise * clean + additive)


def fit(X, t, **settings):
    return SymbolicODE(**{"budget": 3000, "n_jobs": 1} | settings).fit(X, t)


def assert_system(model, expected, tolerance):
    """Check that the rates have exactly these terms, with about these coefficients."""
    for rate, text in zip(model.sympy().values(), expected, strict=True):
        truth = sympy.parse_expr(text, {s: sympy.Symbol(s) for s in model.result_.chosen.symbols})
        found, wanted = (
            {str(term): float(c) for term, c in sympy.expand(e).as_coefficients_dict().items()}
            for e in (rate, truth)
        )
        assert found == pytest.approx(wanted, rel=tolerance)


def predation(_, state):
    return [1.1 * state[0] - 0.4 * state[0] * state[1], 0.1 * state[0] * state[1] - 0.5 * state[1]]


PREDATION = ["1.1*x0 - 0.4*x0*x1", "0.1*x0*x1 - 0.5*x1"]
TIMES = np.linspace(0, 30, 100)


def test_lotka_volterra():
    model = fit(measured(predation, [10, 4], TIMES, 0.02), TIMES)
    assert_system(model, PREDATION, 0.03)
    assert model.result_.chosen.noise == pytest.approx([0.02, 0.02], rel=0.25)


def test_an_epidemic_that_is_mostly_at_rest():
    def rates(_, state):
        infections = 9e-4 * state[0] * state[1]
        return [-infections, infections - 0.3 * state[1], 0.3 * state[1]]

    times = np.linspace(0, 150, 151)
    model = fit(measured(rates, [999, 1, 0], times, additive=3), times, budget=9000)
    assert_system(model, ["-9e-4*x0*x1", "9e-4*x0*x1 - 0.3*x1", "0.3*x1"], 0.05)
    assert model.result_.conserved == ["x0 + x1 + x2"]


@pytest.mark.slow
def test_lorenz():
    def rates(_, s):
        return [10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]]

    times = np.linspace(0, 20, 1000)
    model = fit(measured(rates, [-8, 7, 27], times, additive=0.15), times, budget=6000)
    assert_system(model, ["10*x1 - 10*x0", "28*x0 - x0*x2 - x1", "x0*x1 - 8*x2/3"], 0.03)


def test_a_pendulum_seen_through_its_angle():
    times = np.linspace(0, 12, 200)
    angle = measured(
        lambda _, s: [s[1], -4 * np.sin(s[0]) - 0.3 * s[1]], [2.4, 0.5], times, additive=0.02
    )
    model = fit(angle[:, 0], times)
    assert_system(model, ["x0_dot", "-4*sin(x0) - 0.3*x0_dot"], 0.03)
    assert model.score(angle[:, 0], times) > 0.98


def test_a_stiff_system_is_exact():
    times = np.r_[0, np.geomspace(1e-5, 10, 80)]
    values = measured(lambda _, s: [-1000 * s[0] + 500 * s[1], s[0] - s[1]], [3, 1], times)
    model = fit(values, times)
    assert_system(model, ["500*x1 - 1000*x0", "x0 - x1"], 1e-5)
    assert model.result_.chosen.exact


def test_shuffled_trajectories_with_gaps_and_uneven_times():
    generator, parts = np.random.default_rng(1), []
    for label, start in {"a": [10, 4], "b": [3, 1], "c": [6, 6]}.items():
        times = np.sort(generator.uniform(0, 15, 40))
        values = measured(predation, start, times, 0.02)
        values[generator.random(values.shape) < 0.15] = np.nan
        parts.append(pd.DataFrame(values, columns=["x0", "x1"]).assign(t=times, run=label))
    table = pd.concat(parts).sample(frac=1, random_state=0)
    assert_system(fit(table[["run", "x0", "x1"]], table["t"], by="run"), PREDATION, 0.05)


@pytest.mark.parametrize("drive", [lambda t: np.sin(t) + np.cos(2.3 * t), lambda t: t // 3 % 2])
def test_a_measured_input(drive):
    times = np.arange(200) / 8
    values = measured(lambda t, s: [2 * drive(t) - 0.7 * s[0]], [1], times, additive=0.02)
    model = fit(table := pd.DataFrame({"u": drive(times), "x": values[:, 0]}), times, inputs="u")
    assert_system(model, ["2*u - 0.7*x"], 0.03)
    assert np.std(model.simulate([1], times, table) - values) < 0.03
    np.testing.assert_allclose(
        model.predict(table[:2])[:, 0], (2 * table.u - 0.7 * table.x)[:2], atol=0.05
    )


@pytest.mark.slow
def test_a_long_series_is_searched_where_something_happens():
    times = np.arange(1500) / 8
    drive = np.where(times < 120, 0, times // 3 % 3)
    values = np.zeros(1500)
    for k in range(1, 1500):
        values[k] = 4 * drive[k - 1] + (values[k - 1] - 4 * drive[k - 1]) * np.exp(-1 / 16)
    X = np.c_[drive, values + np.random.default_rng(0).normal(0, 0.03, 1500)]
    assert_system(model := fit(X, times, inputs=0), ["2*x0 - 0.5*x1"], 0.02)
    assert model.predict([[1, 0]])[0, 0] == pytest.approx(2, rel=0.02)
    assert model.simulate([0], [0, 10, 20], [0, 1, 0])[:, 0] == pytest.approx([0, 0, 4], abs=0.1)


def test_replicates_and_a_gap_in_the_first_row():
    times = np.repeat(np.linspace(0, 20, 30), 3)
    values = measured(predation, [10, 4], times[::3]).repeat(3, axis=0)
    values *= np.random.default_rng(0).normal(1, 0.03, values.shape)
    values[:3, 1] = np.nan
    assert_system(model := fit(values, times), PREDATION, 0.04)
    assert model.score(values, times) > 0.9


def test_two_powers_that_cancel_do_not_stand_in_for_a_logarithm():
    times = np.linspace(0, 10, 100)
    values = measured(lambda _, s: [0.45 * s[0] * np.log(70 / s[0])], [2], times)
    model = fit(values, times, budget=6000)
    assert "log" in model.formula_ and model.result_.chosen.exact


def test_time_itself_may_enter():
    times = np.linspace(0, 6, 80)
    values = measured(lambda t, s: [0.8 * t - 1.5 * s[0], s[0] - s[1]], [3, 0], times)
    assert_system(model := fit(values, times), ["0.8*t - 1.5*x0", "x0 - x1"], 1e-5)
    with pytest.raises(InputError, match="depend on the time"):
        model.predict(values)


def test_a_form_shares_its_coefficients_and_a_hole_is_filled():
    values = measured(predation, [10, 4], TIMES, 0.02)
    model = fit(values, TIMES, form={"x0": "a*x0 - 4*b*x0*x1", "x1": "b*x0*x1 - c*x1"})
    assert {k: v["value"] for k, v in model.coefficients_.items()} == pytest.approx(
        {"a": 1.1, "b": 0.1, "c": 0.5}, rel=0.02
    )
    assert_system(fit(values, TIMES, form="dx0/dt = x0*(a - <expr>)"), PREDATION, 0.03)


def test_a_guess_is_ranked():
    values = measured(predation, [10, 4], TIMES, 0.02)
    guesses = ["x0' = a*x0 - b*x0*x1; x1' = c*x0*x1 - d*x1", "x0' = a*x1; x1' = b*x0"]
    right, *_, wrong = fit(values, TIMES, guess=guesses).ranking_
    assert "c*x0*x1" in right.guess and "b*x0" in wrong.guess and wrong.drifting


def test_a_blow_up_ends_the_integration():
    times = np.linspace(0, 0.5, 30)
    model = fit(1 / (1 - times), times, form="a*x0**2")
    with pytest.warns(UserWarning, match="fails before t = 1.5"):
        states = model.simulate([1], [0, 1.5, -1, 0.75])
    np.testing.assert_allclose(states[:, 0], [1, np.nan, 0.5, 4], rtol=1e-4)


@pytest.mark.parametrize(
    ("values", "times", "settings", "message"),
    [
        (np.arange(5.0), np.arange(5), {}, "too few points"),
        (np.arange(20.0), np.arange(20) % 10, {}, "the times come again"),
        (np.arange(20.0), pd.date_range("2020", periods=20), {}, "as elapsed time"),
        (np.arange(20.0), np.arange(20), {"form": "x0' = a*dx0/dt"}, "cannot hold dx0/dt"),
        (np.sin(2.2 * np.arange(50)), np.arange(50), {}, "sampling is too slow"),
        (np.ones(20), np.arange(20), {}, "never changes"),
        (np.arange(20.0), np.arange(20), {"form": "dz/dt = a"}, "no rate of a variable"),
        (np.arange(180.0).reshape(20, 9), np.arange(20), {}, "limits are 8"),
    ],
)
def test_bad_input_names_its_cause(values, times, settings, message):
    with pytest.raises(InputError, match=message):
        fit(values, times, **settings)


@pytest.mark.parametrize("rates", [(0.5, 0.5, 0.5), (0.485, 0.5, 0.515)])
def test_trajectories_that_do_not_share_a_coefficient_are_noticed(rates):
    times, run = np.tile(np.linspace(0, 5, 10), 3), np.repeat(np.arange(3), 10)
    x = 9 * np.exp(-np.take(rates, run) * times) + np.random.default_rng(0).normal(0, 0.05, 30)
    model = fit(pd.DataFrame({"x": x, "run": run}), times, by="run", form="dx/dt = -k*x")
    assert model.result_.as_json()["trajectories_differ"] == (rates[0] != rates[1])
    fixed = fit(pd.DataFrame({"x": x, "run": run}), times, by="run", form="dx/dt = -x/2")
    assert not fixed.result_.chosen.trajectories_differ
