import re

import numpy as np
import pytest
import sympy
from scipy import stats

import enumsr
from enumsr import InputError, SymbolicDensity

MOVES = [(1e-300, 0), (1e300, 0), (1, 1000), (1, 1.7e9)]


def draw(distribution, rows=500):
    return distribution.rvs(rows, random_state=1)


def assert_same_density(X, scale, shift, tmp_path, **settings):
    """Return the fits of the sample and of the moved one, having checked that they agree."""
    moved = X * scale + shift
    plain, model = [SymbolicDensity(n_jobs=1, top=2, **settings).fit(rows) for rows in (X, moved)]
    log_volume = np.sum(np.log(scale * np.ones(X[0].size)))
    logs = model.score_samples(moved)
    assert logs + log_volume == pytest.approx(plain.score_samples(X), abs=1e-3)
    assert model.result_.chosen.log_likelihood == pytest.approx(logs.sum(), abs=0.01)
    # A shift changes which families on x > 0 are rivals.
    tolerance = 0.2 if np.any(shift) and not settings.get("form") else 1e-3
    assert model.score_interval(moved) + log_volume == pytest.approx(
        plain.score_interval(X), abs=tolerance
    )
    draws = (model.sample(2000, random_state=0) - shift) / scale
    assert draws.mean(axis=0) == pytest.approx(X.mean(axis=0), abs=0.15)
    model.save(tmp_path / "model.json")
    loaded = enumsr.load(tmp_path / "model.json")
    assert np.array_equal(loaded.score_interval(moved), model.score_interval(moved))
    columns = dict(zip(model.result_.variables, np.atleast_2d(moved.T), strict=True))
    printed = eval(model.result_.chosen.rounded, vars(np) | columns)
    assert np.log(printed) == pytest.approx(logs, abs=0.03)
    symbolic = sympy.lambdify(list(columns), model.sympy())(*columns.values())
    assert np.log(symbolic) == pytest.approx(logs, abs=1e-3)
    return plain, model


@pytest.mark.parametrize(("scale", "shift"), MOVES)
@pytest.mark.slow
def test_a_search_gives_the_same_density_anywhere(scale, shift, tmp_path):
    assert_same_density(draw(stats.laplace()), scale, shift, tmp_path, budget=1)


@pytest.mark.slow
def test_two_dependent_columns_of_extreme_scales(tmp_path):
    X = draw(stats.multivariate_normal([1, 2], [[1, 0.6], [0.6, 1]]), 200)
    form = "exp(-((x0 - a)/s)**2 - ((x1 - b)/t)**2 + r*(x0 - a)*(x1 - b)/(s*t))"
    assert_same_density(X, np.array([1e-300, 1e250]), np.array([0, 1e256]), tmp_path, form=form)


@pytest.mark.parametrize(("scale", "shift"), MOVES)
@pytest.mark.parametrize(
    ("form", "source"),
    [("exp(-x0/s)", stats.expon(0, 0.5)), ("(x0 - a)**k*exp(-x0/s)", stats.gamma(3))],
)
@pytest.mark.slow
def test_a_form_gives_the_same_density_anywhere(form, source, scale, shift, tmp_path):
    plain, model = assert_same_density(draw(source), scale, shift, tmp_path, form=form)
    for key in ("value", "stderr"):
        expected = plain.coefficients_["s"][key]
        assert model.coefficients_["s"][key] / scale == pytest.approx(expected, rel=1e-3)


def test_a_form_is_printed_from_a_round_origin():
    x = 1000 + draw(stats.expon(0, 0.5))
    rate = f"{1 / (x.mean() - 1000):.4g}"
    row = SymbolicDensity(form="exp(-x0/s)").fit(x).result_.chosen
    assert (row.rounded, row.rounded_support) == (f"{rate}*exp(-{rate}*(x0 - 1000))", "x0 >= 1000")


def test_a_polynomial_exponent_far_from_zero_has_errors():
    x = draw(stats.norm(1.7e9, 2))
    b = SymbolicDensity(form="exp(a*x0 + b*x0**2)").fit(x).coefficients_["b"]
    assert b["value"] == pytest.approx(-0.5 / x.var(), rel=1e-3)
    assert b["stderr"] == pytest.approx(-b["value"] * np.sqrt(2 / len(x)), rel=0.01)


def test_a_rounded_edge_keeps_its_place_among_timestamps():
    low = 1700000012.345
    model = SymbolicDensity(form="exp(-x0/s)", bounds={0: (low, None)}).fit(draw(stats.expon(low)))
    assert float(model.result_.chosen.rounded_support.split()[-1]) == pytest.approx(low, abs=1e-3)


@pytest.mark.slow
def test_samples_on_a_known_bound_stay_inside_it():
    x = 3e-160 * draw(stats.truncexpon(2, 0.3))
    model = SymbolicDensity(form="exp(-x0/s)", bounds={0: (x.min(), x.max())}).fit(x)
    assert np.isfinite(model.score(x))


def test_what_no_float_can_hold_is_refused():
    with pytest.raises(InputError, match=r"order of 1e-400.*another unit"):
        SymbolicDensity().fit(1e200 * draw(stats.norm(), (100, 2)))
    with pytest.raises(InputError, match=r"v in .* is beyond 1e±308"):
        SymbolicDensity(form="exp(-x0**2/v)").fit(1e200 * draw(stats.norm()))


def test_only_the_location_gets_the_digits_that_it_needs():
    x = draw(stats.norm(1700000012.3, 2))
    rounded = SymbolicDensity(form="exp(-a*(x0 - m)**2)").fit(x).result_.chosen.rounded
    height, rate, location = re.fullmatch(
        r"(.+)\*exp\(-(.+)\*\(x0 - (.+)\)\*\*2\)", rounded
    ).groups()
    assert (height, rate) == (f"{stats.norm.pdf(0, 0, x.std()):.4g}", f"{0.5 / x.var():.4g}")
    assert float(location) == pytest.approx(x.mean(), abs=0.01)
