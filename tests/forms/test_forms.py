import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from benchmarks.forms import SIMULATED, coverage_of
from enumsr import InputError, SymbolicRegressor
from tests.reference import text_values


def table(law, low=0.5, high=4.0, rows=60, noise=0.0):
    generator = np.random.default_rng(3)
    X = pd.DataFrame(generator.uniform(low, high, (rows, 2)), columns=["x", "t"])
    y = text_values(law, ["x", "t"], X.to_numpy().T)
    return X, pd.Series(y + noise * y.std() * generator.normal(size=rows), name="y")


def values(model):
    return {name: entry["value"] for name, entry in model.coefficients_.items()}


@pytest.mark.parametrize(
    ("form", "truth", "low", "high"),
    [
        ("a*(1 - exp(-b*x))", {"a": 3e-20, "b": 4e-9}, 1e7, 1e9),
        ("1/sqrt(a + b*x**2)", {"a": 2e30, "b": 7e28}, 1, 20),
        ("exp(a - b/x)", {"a": 41.0, "b": 9000.0}, 280, 340),
        ("a/s*exp(-((x - m)/s)**2/2) + c", {"a": 5, "s": 0.9, "m": 531, "c": 1}, 500, 600),
        ("a*sin(2*pi*x/p + 1) + c", {"a": 2, "p": 0.031, "c": 7}, 0, 2),
        ("a*k/(k - j)*(exp(-j*x) - exp(-k*x)) + k", {"a": 9, "k": 2.2, "j": 0.3}, 0, 10),
        ("a*x**n/(k**n + x**n)", {"a": 80, "n": 2.7, "k": 3e-6}, 1e-7, 1e-5),
        ("a*exp(-x/d)*cos(w*x + t)", {"a": 3, "d": 4, "w": 7.7}, 0, 9),
        ("a*log(x - b) + c*t", {"a": 3, "b": 1999.2, "c": 0.1}, 2000, 2020),
    ],
)
def test_a_form_needs_no_starting_values(form, truth, low, high):
    X, _ = table("x", low, high, rows=300)
    known = [np.full(300, float(value)) for value in truth.values()]
    y = text_values(form, ["x", "t", *truth], [*X.to_numpy().T, *known])
    model = SymbolicRegressor(form=form).fit(X, y)
    assert values(model) == pytest.approx(truth, rel=1e-6, abs=0)
    assert model.result_.chosen.exact


@pytest.mark.parametrize("sigma", [None, 0.05])
def test_errors_and_correlations_of_shared_names_are_scipys(sigma):
    X, y = table("2.1/0.7*exp(-((x - 2)/0.7)**2/2)", noise=0.05)
    X, y = pd.concat([X, X[:9]]), pd.concat([y, y[:9]])  # replicates can agree
    form = "a/s*exp(-((x - m)/s)**2/2)"
    model = SymbolicRegressor(form=form, loss="squared").fit(X, y, sigma=sigma)
    best, covariance = curve_fit(
        lambda x, a, s, m: a / s * np.exp(-(((x - m) / s) ** 2) / 2),
        *(X["x"], y, (2, 1, 2), sigma, sigma is not None),
    )
    errors, estimates = np.sqrt(np.diag(covariance)), model.result_.estimates
    np.testing.assert_allclose([estimates.values, estimates.stderrs], [best, errors], rtol=1e-4)
    np.testing.assert_allclose(
        estimates.correlations, covariance / np.outer(errors, errors), atol=1e-4
    )
    if sigma:
        chi2 = model.result_.chosen.chi2
        assert chi2[:2] == pytest.approx((np.sum((model.predict(X) - y) ** 2) / sigma**2, 66))


@pytest.mark.slow
def test_intervals_cover_the_truth():
    shares = coverage_of(*SIMULATED[1], 300, np.random.default_rng(0))
    assert shares == pytest.approx(0.95, abs=0.03)


def test_coefficients_that_the_data_leave_free_are_flagged():
    model = SymbolicRegressor(form="a*b*x + c").fit(*table("2*x + 5", noise=0.01))
    assert model.result_.estimates.undetermined == ["a", "b"]
    assert model.coefficients_["a"]["stderr"] is None


@pytest.mark.parametrize(
    ("typed", "law"),
    [
        ("y = 2·x^-2", "2/x**2"),
        ("−x**2**t", "-x**2**t"),
        ("e^(-x) + ln[t]", "exp(-x) + log(t)"),
        ("x/2/t - 1 - t", "x/(2*t) - 1 - t"),
        ("sinh(x) + cosh(t)*tan(x) + log10(t)", "sinh(x) + cosh(t)*tan(x) + log(t)/log(10)"),
        ("1.5e-1*pi*arctan(.5*x)", "0.15*pi*atan(x/2)"),
    ],
)
def test_formulas_are_read_as_people_write_them(typed, law):
    X, y = table(law, 0.5, 1.4)
    np.testing.assert_allclose(SymbolicRegressor(form=typed).fit(X, y).predict(X), y, rtol=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"form": "a*x + 2x"}, "with \\*.*\n  a\\*x \\+ 2x\n {9}\\^$"),
        ({"form": "a*(x + b"}, "ends too soon"),
        ({"form": ""}, "ends too soon"),
        ({"form": "a*X"}, "'X' is so like the column 'x'"),
        ({"form": "a*y"}, "'y' is not among the inputs"),
        ({"form": "a(x + 1)"}, "'a' is no function"),
        ({"form": "__import__('os')"}, "cannot go on"),
        ({"form": "a*x²"}, "write a power"),
        ({"form": "a*u + b"}, "uses none of the columns"),
        ({"form": "x + a - a"}, "'a' cancels"),
        ({"form": "a*log(-x)"}, "undefined on some row"),
        ({"form": "x*<nothing>"}, "no rule 'nothing'"),
        ({"form": "exp(" * 99 + "x" + ")" * 99}, "nests"),
        ({"guess": "x*<expr>"}, "guess cannot have a hole"),
        ({"form": 3}, "formula's text"),
        ({"form": "a*<expr>", "exhaustive": True, "max_size": 5}, "one hole and no coeff"),
    ],
)
def test_a_faulty_form_names_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        SymbolicRegressor(**settings).fit(*table("x"))


@pytest.mark.parametrize(
    ("form", "law", "named"),
    [
        ("x*exp(<expr>)", "x*exp(0.3*x - 0.7*t**2)", {}),
        ("a*exp(<expr>) + b", "2.2*exp(-0.4*x*t**2) + 1.3", {"a": 2.2, "b": 1.3}),
        ("<expr>*exp(-k*t)", "x*exp(-0.8*t)/(x + 2)", {"k": 0.8}),
        ("a*x**b*<factor>", "2*x**0.3*cos(t)", {"a": 2, "b": 0.3}),
    ],
)
def test_the_search_fills_a_hole(form, law, named):
    model = SymbolicRegressor(form=form, budget=20_000).fit(*table(law, high=3, rows=200))
    assert model.result_.stop_reason == "exact"
    assert model.result_.chosen.rounded == law
    assert values(model) == pytest.approx(named)


def test_a_timed_hole_search_replays_with_its_budget():
    data = table("x*exp(-0.61*t)", noise=0.05)
    timed = SymbolicRegressor(form="x*exp(<expr>)", time_limit=0.3).fit(*data)
    replayed = SymbolicRegressor(form="x*exp(<expr>)", budget=timed.result_.work).fit(*data)
    assert (replayed.front_, replayed.result_.work) == (timed.front_, timed.result_.work)


def test_guesses_are_ranked_once_each_however_poor():
    guesses = ["a*exp(-k*x)", "a*sin(t)"]
    model = SymbolicRegressor(guess=guesses, budget=2000, top=2)
    ranking = model.fit(*table("2.31*exp(-0.61*x)", noise=0.02)).ranking_
    assert [row.guess for row in ranking] == [guesses[0], None, guesses[1]]
    assert ranking[1].rmse != pytest.approx(ranking[0].rmse, rel=1e-9)


def test_a_guess_seeds_the_search():
    data = table("x*exp(-0.2*x*t)*sin(2.3*t + 1.1*x)/(1 + 0.7*x) + 0.002*t", rows=200)
    guess = "a*x*exp(-b*x*t)*sin(c*t + d*x)/(1 + f*x)"
    assert SymbolicRegressor(guess=guess, budget=1500).fit(*data).result_.chosen.exact
    assert not SymbolicRegressor(budget=1500).fit(*data).result_.chosen.exact


def test_a_guess_that_fails_costs_only_itself():
    model = SymbolicRegressor(guess="a*log(-x)").fit(*table("3*x"))
    assert model.formula_ == "3*x"
    assert "a*log(-x) is undefined" in model.result_.failed_guesses[0]


@pytest.mark.parametrize("phase", [0.4, -2.9, 2.0])
def test_a_wave_gets_a_positive_amplitude_and_a_small_phase(phase):
    model = SymbolicRegressor(form="a*sin(w*x + p)").fit(*table(f"3*sin(2*x + {phase})", 5, 20))
    assert values(model) == pytest.approx({"a": 3, "w": 2, "p": phase})


@pytest.mark.parametrize("grammar", ["trees", "default"])
@pytest.mark.parametrize(
    ("form", "law"),
    [
        ("sqrt(<expr>)", lambda x: 1e-9 * np.sqrt(2 + 3 * x)),
        ("1/<expr>", lambda x: 1e12 / (2 + 3 * x)),
        ("x0*exp(<expr>)", lambda x: x * np.exp(2 - 3 * x)),
        ("tan(<expr>)", lambda x: np.tan(0.3 * x + 0.1)),
    ],
)
def test_an_exhaustive_search_fills_a_hole_in_any_units(grammar, form, law):
    x = np.linspace(0.5, 3, 20)
    model = SymbolicRegressor(grammar, form=form, exhaustive=True, max_size=5, top=1)
    result = model.fit(x[:, None], law(x)).result_
    assert (result.chosen.exact, result.exhaustive_size) == (True, 5)
