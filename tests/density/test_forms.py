import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.densities import mixture, normal
from enumsr import InputError, SymbolicDensity
from enumsr.density.uncertainty import printed_coefficients
from tests.reference import text_values

ROWS = 4000


def draw(distribution):
    return distribution.rvs(ROWS, random_state=1)


@pytest.mark.parametrize(("mean", "sd"), [(3, 0.7), (2e6, 5), (0, 1e-12)])
def test_a_normal_form_gives_the_textbook_estimates(mean, sd):
    x = draw(stats.norm(mean, sd))
    model = SymbolicDensity(form="exp(-(x0 - m)**2/(2*s**2))/s").fit(x)
    estimates, error = model.result_.estimates, x.std() / np.sqrt(ROWS)
    assert estimates.values == pytest.approx([x.mean(), x.std()], abs=0.02 * error, rel=0)
    assert estimates.stderrs == pytest.approx([error, error / np.sqrt(2)], rel=0.01)
    assert model.score(x) == pytest.approx(stats.norm(x.mean(), x.std()).logpdf(x).sum())


def test_a_form_in_two_variables():
    X = normal([0, 0], 0.6).draw(ROWS, np.random.default_rng(0))
    form = "exp(-(x0**2 - 2*r*x0*x1 + x1**2)/(2*(1 - r**2)))"
    (r,) = SymbolicDensity(form=form).fit(X).coefficients_.values()
    assert r["stderr"] == pytest.approx(0.64 / np.sqrt(1.36 * ROWS), rel=0.05)
    assert abs(r["value"] - 0.6) < 3 * r["stderr"]


def test_a_density_has_errors_for_its_normalising_constant_too():
    x = draw(stats.expon(0, 2.3))
    model = SymbolicDensity(family="exponential").fit(x)
    estimates, rate = printed_coefficients(model.result_.chosen.density, ["x"]), 1 / x.mean()
    assert estimates.values == pytest.approx([rate, -rate], rel=1e-2)
    assert estimates.stderrs == pytest.approx([rate / np.sqrt(ROWS)] * 2, rel=0.02)
    assert estimates.correlations[0][1] == pytest.approx(-1, abs=1e-4)
    widths = np.ptp(model.score_interval([0, 9]), axis=1)
    assert widths == pytest.approx(
        3.92 * np.abs(1 - rate * np.array([0, 9])) / np.sqrt(ROWS), rel=0.03
    )


@pytest.mark.slow
def test_the_weights_of_clusters_are_uncertain_too():
    X = mixture((0.3, stats.uniform(0, 1)), (0.7, stats.uniform(3, 1))).draw(
        ROWS, np.random.default_rng(0)
    )
    width = np.ptp(SymbolicDensity(budget=300).fit(X).score_interval([0.5]))
    assert width == pytest.approx(3.92 * np.sqrt(0.7 / 0.3 / ROWS), rel=0.05)


def test_a_hole_is_filled_and_normalised():
    x = draw(stats.maxwell(0, 1.3))
    model = SymbolicDensity(form="x0**2*exp(<expr>)", budget=3000).fit(x)
    assert integrate.quad(lambda at: np.exp(model.score([at])), 0, 20)[0] == pytest.approx(1)
    assert model.result_.estimates.form == "x0**2*exp(c0*x0**2)"


@pytest.mark.slow
def test_guesses_and_test_rows():
    x, test = draw(stats.gamma(2.25)), [1.0, 2.0, -1.0]
    guesses = ["x0**(k - 1)*exp(-x0/s)", "exp(-x0/s)"]
    model = SymbolicDensity(guess=guesses, budget=500, top=2).fit(x, test=test)
    assert [row.guess for row in model.ranking_ if row.guess] == guesses
    for row in model.front_:
        logs = model.select(row).score_samples(test)
        assert (row.test_log_density, row.test_outside) == pytest.approx((logs[:2].mean(), 1))
    assert SymbolicDensity(budget=100, holdout=0.25).fit(x).result_.rows == 3000


def test_a_form_that_is_no_density_is_refused():
    with pytest.raises(InputError, match="a\\*x0 \\+ b is no density"):
        SymbolicDensity(form="a*x0 + b").fit(draw(stats.norm()))


def test_a_form_far_from_zero_prints_as_it_predicts():
    x = 100 + draw(stats.expon())
    model = SymbolicDensity(form="exp(-x0/s)").fit(x)
    np.testing.assert_allclose(
        text_values(model.formula_, ["x0"], [x]), np.exp(model.score_samples(x))
    )


@pytest.mark.parametrize(
    ("form", "source", "truth"),
    [
        ("(x0 - a)**k*exp(-x0/s)", stats.gamma(3, 5, 2), {"a": 5, "k": 2, "s": 2}),
        ("sqrt(r**2 - x0**2)", stats.semicircular(0, 2), {"r": 2}),
        ("exp(k*cos(x0 - m))", stats.vonmises(0.8, 1), {"k": 0.8, "m": 1}),
    ],
)
def test_textbook_densities_in_few_rows(form, source, truth):
    found = SymbolicDensity(form=form).fit(source.rvs(600, random_state=0)).coefficients_
    assert {name: entry["value"] for name, entry in found.items()} == pytest.approx(truth, rel=0.25)


def test_a_peak_on_a_background_far_from_zero():
    source = mixture((0.7, stats.expon(100, 2)), (0.3, stats.norm(105, 0.3)))
    X = source.draw(700, np.random.default_rng(0))
    model = SymbolicDensity(form="exp(-x0/t) + w*exp(-(x0 - m)**2/s)").fit(X)
    assert model.score(X) > source.logpdf(X).sum() - 5
