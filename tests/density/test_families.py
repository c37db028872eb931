import re

import numpy as np
import pytest
from scipy import stats

from enumsr import InputError, SymbolicDensity
from enumsr.forms.families import catalogue
from tests.reference import with_slow

# For each family: SciPy's member with the same usual parameters, and their true values.
MEMBERS = {
    "normal": (lambda mean, sd: stats.norm(mean, sd), (170, 8)),
    "log-normal": (lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)), (1, 0.6)),
    "exponential": (lambda scale: stats.expon(0, scale), (3,)),
    "gamma": (lambda shape, scale: stats.gamma(shape, 0, scale), (0.4, 2)),
    "Weibull": (lambda shape, scale: stats.weibull_min(shape, 0, scale), (1.7, 4)),
    "beta": (lambda a, b: stats.beta(a, b), (0.6, 3)),
    "uniform": (lambda low, high: stats.uniform(low, high - low), (2.37, 5.81)),
    "Gumbel": (lambda location, scale: stats.gumbel_r(location, scale), (4, 0.2)),
    "Gumbel for minima": (lambda location, scale: stats.gumbel_l(location, scale), (4, 2)),
    "generalised extreme value": (
        lambda location, scale, xi: stats.genextreme(-xi, location, scale),
        (4, 2, 0.2),
    ),
    "Fréchet": (lambda shape, scale: stats.invweibull(shape, 0, scale), (3, 2)),
    "Pareto": (lambda shape, low: stats.pareto(shape, 0, low), (1.5, 2)),
    "generalised Pareto": (lambda scale, xi, low: stats.genpareto(xi, low, scale), (2, -0.2, 10)),
    "Lomax": (lambda shape, scale: stats.lomax(shape, 0, scale), (2.5, 3)),
    "Student's t": (lambda location, scale, df: stats.t(df, location, scale), (1, 2, 3)),
    "Cauchy": (lambda location, scale: stats.cauchy(location, scale), (1, 2)),
    "Laplace": (lambda location, scale: stats.laplace(location, scale), (1, 2)),
    "logistic": (lambda location, scale: stats.logistic(location, scale), (1, 2)),
    "hyperbolic secant": (lambda location, scale: stats.hypsecant(location, scale), (1, 2)),
    "generalised normal": (
        lambda location, scale, shape: stats.gennorm(shape, location, scale),
        (1, 2, 3),
    ),
    "skew-normal": (
        lambda location, scale, shape: stats.skewnorm(shape, location, scale),
        (1, 2, -3),
    ),
    "exponentially modified normal": (
        lambda mu, sigma, tau: stats.exponnorm(tau / sigma, mu, sigma),
        (400, 40, 90),
    ),
    "Moyal": (lambda location, scale: stats.moyal(location, scale), (1, 2)),
    "log-logistic": (lambda shape, scale: stats.fisk(shape, 0, scale), (3, 2)),
    "Burr": (lambda c, k, scale: stats.burr12(c, k, 0, scale), (3, 0.7, 2)),
    "Rayleigh": (lambda scale: stats.rayleigh(0, scale), (2,)),
    "Maxwell": (lambda scale: stats.maxwell(0, scale), (2,)),
    "half-normal": (lambda scale: stats.halfnorm(0, scale), (2,)),
    "chi-squared": (lambda df: stats.chi2(df), (5,)),
    "Nakagami": (lambda m, omega: stats.nakagami(m, 0, omega**0.5), (2, 3)),
    "inverse gamma": (lambda shape, scale: stats.invgamma(shape, 0, scale), (3, 2)),
    "inverse Gaussian": (lambda mean, shape: stats.invgauss(mean / shape, 0, shape), (2, 3)),
    "generalised gamma": (lambda d, p, scale: stats.gengamma(d / p, p, 0, scale), (2, 3, 4)),
    "Gompertz": (lambda shape, scale: stats.gompertz(shape, 0, scale), (0.01, 10)),
    "Birnbaum-Saunders": (lambda shape, scale: stats.fatiguelife(shape, 0, scale), (0.7, 2)),
    "triangular": (
        lambda mode, low, high: stats.triang((mode - low) / (high - low), low, high - low),
        (3.1, 2.37, 5.81),
    ),
    "beta on an interval": (
        lambda a, b, low, high: stats.beta(a, b, low, high - low),
        (2, 3, 2.37, 5.81),
    ),
    "shifted gamma": (lambda shape, scale, low: stats.gamma(shape, low, scale), (3, 2, 7.3)),
    "Poisson": (lambda mean: stats.poisson(mean), (3.5,)),
    "negative binomial": (lambda mean, size: stats.nbinom(size, size / (size + mean)), (40, 1.5)),
    "geometric": (lambda p: stats.geom(p, -1), (0.2,)),
    "binomial": (lambda p, trials: stats.binom(int(trials), p), (0.7, 10)),
    "beta-binomial": (lambda a, b, trials: stats.betabinom(int(trials), a, b), (2, 1, 12)),
    "discrete uniform": (lambda low, high: stats.randint(int(low), int(high) + 1), (1, 6)),
    "logarithmic": (lambda p: stats.logser(p), (0.8,)),
    "Zipf": (lambda exponent: stats.zipf(exponent), (2.5,)),
    "Yule-Simon": (lambda shape: stats.yulesimon(shape), (2.5,)),
}


def values_of(model):
    return {name: entry["value"] for name, entry in model.parameters_.items()}


def quick(x, **settings):
    return SymbolicDensity(budget=300, n_jobs=1, **settings).fit(x)


def test_the_catalogue_has_both_kinds():
    plain = [family for family in catalogue() if len(family.starts) == 1]
    assert sum(family.is_discrete for family in plain) >= 10
    assert len(plain) >= 50


@pytest.mark.parametrize("name", MEMBERS)
def test_a_family_is_scipys_with_its_usual_parameters(name):
    member, truth = MEMBERS[name]
    model = SymbolicDensity(family=name).fit(x := member(*truth).rvs(1000, random_state=0))
    fitted = member(**values_of(model))
    assert model.family_ == name
    for entry, value in zip(model.parameters_.values(), truth, strict=True):
        assert entry["value"] == pytest.approx(value, abs=4 * (entry["stderr"] or 0) + 1e-9)
    is_discrete = hasattr(fitted.dist, "pmf")
    logs = fitted.logpmf(x) if is_discrete else fitted.logpdf(x)
    assert model.score_samples(x) == pytest.approx(logs, abs=1e-6)
    assert model.result_.chosen.log_likelihood == pytest.approx(logs.sum(), abs=1e-3)
    levels = np.array([1e-12, 1e-7, 0.01, 0.5, 0.99, 1 - 1e-7, 1 - 1e-12])
    if is_discrete:
        places = model.ppf(levels[:-2])
        assert places == pytest.approx(fitted.ppf(levels[:-2]))
    else:
        places = model.ppf(levels)
        assert model.cdf(places) == pytest.approx(levels, abs=1e-9)
        # So near a bound that is not zero, floats hold no six digits of the distance.
        places = places[[not np.isclose(p, fitted.support(), 1e-8, 0).any() for p in places]]
    # Some of SciPy's tails are one less the other, and have no digits below 1e-16.
    assert model.cdf(places) == pytest.approx(fitted.cdf(places), rel=1e-6, abs=0)
    slack = 5e-16 * (name in ("log-logistic", "triangular") or is_discrete)
    assert model.sf(places) == pytest.approx(fitted.sf(places), rel=1e-6, abs=slack)


def test_a_fit_is_the_maximum_of_the_likelihood_with_its_errors():
    x = stats.gamma(2.5, scale=3).rvs(400, random_state=1)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    model = SymbolicDensity(family="gamma").fit(x)
    assert values_of(model) == pytest.approx({"shape": shape, "scale": scale}, rel=1e-3)
    normal = SymbolicDensity(family="Gaussian").fit(x).parameters_
    assert normal["mean"]["stderr"] == pytest.approx(x.std() / 20, rel=0.01)


@pytest.mark.parametrize(
    "name",
    with_slow(
        ["normal", "log-normal", "Gumbel", "beta", "Pareto", "Poisson", "negative binomial"],
        slow=("log-normal", "Gumbel", "beta"),
    ),
)
def test_the_true_family_is_chosen_and_heads_the_table(name):
    member, truth = MEMBERS[name]
    model = quick(member(*truth).rvs(600, random_state=3))
    assert model.family_ == model.families_[0]["family"] == name
    assert model.families_[0]["nats"] == 0 < model.families_[1]["nats"]


def test_a_formula_in_no_catalogue_beats_every_family():
    x = stats.maxwell().rvs(1000, random_state=0) * np.resize([1, -1], 1000)
    model = SymbolicDensity(n_jobs=1).fit(x)
    assert model.family_ is model.parameters_ is None
    assert min(row["nats"] for row in model.families_) > 5


def test_a_mixture_has_weights_that_sum_to_one():
    generator = np.random.default_rng(0)
    x = np.r_[
        generator.normal(0, 1, 300), generator.normal(4, 0.5, 500), generator.normal(8, 1, 200)
    ]
    values = values_of(quick(x))
    assert [values[f"weight{k}"] for k in "123"] == pytest.approx([0.3, 0.5, 0.2], abs=0.02)
    assert [values[f"mean{k}"] for k in "123"] == pytest.approx([0, 4, 8], abs=0.2)


@pytest.mark.parametrize("bounds", with_slow([None, {"x0": (1, None)}], slow=[None]))
def test_a_truncated_family_has_the_parameters_of_the_whole(bounds):
    model = quick(stats.truncnorm(-0.5, np.inf, 2, 2).rvs(3000, random_state=0), bounds=bounds)
    assert (model.family_, model.support_) == ("truncated normal", "x0 >= 1")
    assert [values_of(model)[name] for name in ("mean", "sd")] == pytest.approx([2, 2], abs=0.3)


@pytest.mark.parametrize("unit", [1e-200, 1e9])
def test_parameters_are_in_the_tables_units(unit):
    x = stats.lognorm(0.5).rvs(300, random_state=0)
    plain, scaled = (values_of(SymbolicDensity(family="lognorm").fit(v)) for v in (x, unit * x))
    assert scaled == pytest.approx({"mu": plain["mu"] + np.log(unit), "sigma": plain["sigma"]})


def test_a_steep_family_is_printed_without_overflow():
    model = SymbolicDensity(family="gamma").fit(x := stats.norm(170, 4).rvs(200, random_state=0))
    printed = eval(model.formula_, vars(np) | {"x0": x})
    assert printed == pytest.approx(np.exp(model.score_samples(x)))


def test_a_form_gets_the_table_of_families_beside_it():
    model = SymbolicDensity(form="exp(-a*x0**2)").fit(stats.laplace().rvs(500, random_state=0))
    assert model.family_ is None
    assert model.families_[0]["family"] == "Laplace"
    assert model.families_[0]["nats"] < 0


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("gama", "unknown family 'gama'. Known: normal"),
        ("gamma", "'gamma' cannot be fitted: it takes values above 0"),
        ("Poisson", "counts are whole"),
        (["normal", "Poisson"], "all continuous or all discrete"),
        ("shifted normal", "only a density on x > 0"),
        ("uniform + normal", "a mixture takes"),
        (3, "must be a name"),
    ],
)
def test_a_family_that_cannot_be_fitted_names_the_cause(family, message):
    with pytest.raises(InputError, match=message):
        SymbolicDensity(family=family).fit(stats.norm().rvs(100, random_state=0))


@pytest.mark.parametrize("mean", [50, 1e6])
def test_no_family_gains_by_losing_its_digits(mean):
    model = quick(stats.poisson(mean).rvs(300, random_state=0))
    assert model.family_ == "Poisson"
    assert (
        max(row["log_likelihood"] for row in model.families_)
        < model.families_[0]["log_likelihood"] + 4
    )


def test_unknown_trials_widen_the_error_of_the_chance():
    x = stats.binom(1000, 0.5).rvs(3000, random_state=0)
    parameters = SymbolicDensity(family="binomial").fit(x).parameters_
    for name, truth in (("p", 0.5), ("trials", 1000)):
        assert abs(parameters[name]["value"] - truth) < 3 * parameters[name]["stderr"] < truth / 4


def test_one_outlier_gets_no_peak_of_its_own():
    model = SymbolicDensity(n_jobs=1).fit(np.r_[stats.norm(10).rvs(200, random_state=0), 9999])
    assert model.score_samples([9999]) < -20


@pytest.mark.parametrize("seed", [0, 1])
def test_a_density_that_rises_to_its_end_gets_no_spike_on_the_last_value(seed):
    truth = stats.beta(1, 0.5, 2.3, 3.17)
    x = truth.rvs(100, random_state=seed)
    model = SymbolicDensity(family=["GPD", "GEV", "beta on an interval"]).fit(x)
    assert model.family_ == "beta on an interval"
    assert np.isfinite(model.score_samples(truth.ppf([0.001, 0.999]))).all()
    assert re.fullmatch(r"x0 >= 2\.\d{1,4} and x0 <= 5\.\d{1,4}", model.support_)
