import numpy as np
import pytest
from scipy import stats

from enumsr import InputError, SymbolicDensity
from enumsr.density.integration.panels import gauss_rule
from enumsr.density.recording import Draws, recording_of

LIFETIMES = stats.weibull_min(1.5, scale=10)


def censored_sample(rows, seed=0):
    generator = np.random.default_rng(seed)
    lives, ends = LIFETIMES.rvs(rows, random_state=generator), generator.uniform(2, 25, rows)
    return np.minimum(lives, ends), lives > ends


def values_of(model):
    return [entry["value"] for entry in model.coefficients_.values()]


def recording(values, weights=None):
    return recording_of(Draws(np.atleast_2d(values) * 1.0, weights), "x", "auto", "auto")


def test_censored_values_give_scipys_fit_as_a_family_and_as_a_form():
    x, censored = censored_sample(300)
    shape, _, scale = stats.weibull_min.fit(stats.CensoredData.right_censored(x, censored), floc=0)
    family = SymbolicDensity(family="Weibull").fit(x, censored=censored)
    form = SymbolicDensity(form="x0**(k - 1)*exp(-(x0/s)**k)").fit(x, censored=censored)
    assert values_of(family) == pytest.approx([shape, scale], rel=1e-3)
    assert values_of(form) == pytest.approx([shape, scale], rel=1e-3)
    likelihoods = [model.result_.chosen.log_likelihood for model in (family, form)]
    assert likelihoods[0] == pytest.approx(likelihoods[1], abs=0.02)


def test_a_search_sees_through_censoring():
    x, censored = censored_sample(1000)
    model = SymbolicDensity(budget=500).fit(x, censored=censored)
    ((low, high),) = model.ppf_interval(0.5)
    assert np.median(x) < low < LIFETIMES.median() < high
    assert model.result_.recording.censored == pytest.approx(censored.mean())


def test_uneven_and_open_classes_give_scipys_fit():
    edges = np.array([-np.inf, 2, 3, 5, 10, 20, np.inf])
    counts = np.histogram(LIFETIMES.rvs(500, random_state=0), edges)[0]
    bins = np.column_stack([edges[:-1], edges[1:]])
    model = SymbolicDensity(family="Weibull").fit(None, sample_weight=counts, bins=bins)
    data = stats.CensoredData(interval=np.repeat(bins.clip(0), counts, axis=0))
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert values_of(model) == pytest.approx([shape, scale], rel=1e-3)
    assert model.result_.goodness.freedom == 3


@pytest.mark.slow
def test_the_middles_of_classes_give_no_wider_a_density():
    middles, counts = np.unique(
        np.round(stats.norm(0.3).rvs(20_000, random_state=0)), return_counts=True
    )
    model = SymbolicDensity(budget=300).fit(middles, sample_weight=counts)
    assert (model.family_, model.result_.recording.step) == ("normal", 1)
    assert values_of(model) == pytest.approx([0.3, 1], abs=0.015)


@pytest.mark.parametrize("form", [None, "(x0 + a)**-4"])
def test_the_probabilities_of_counts_sum_to_one(form):
    model = SymbolicDensity(budget=500, form=form).fit(
        stats.nbinom(2, 0.3).rvs(400, random_state=0)
    )
    for row in model.result_.formulas:
        chosen = model.select(row)
        total = np.exp(chosen.score_samples(np.arange(5000.0))).sum() + chosen.sf(4999)[0]
        assert total == pytest.approx(1, abs=1e-6)
    assert model.score_samples([2.5, -1]).tolist() == [-np.inf] * 2
    draws = model.sample(20_000, random_state=0)
    assert not (draws % 1).any()
    assert np.mean(draws <= 2) == pytest.approx(model.cdf(2)[0], abs=0.015)


@pytest.mark.parametrize("count", [1, 2, 6, 7, 40, 5000])
def test_the_discrete_gauss_rule_sums_polynomials(count):
    nodes, weights = gauss_rule(np.array([2.5]), np.array([2.5 + count]), True)
    for degree in (0, 1, 11):
        assert np.sum(weights * nodes**degree) == pytest.approx(
            np.sum(np.arange(3.0, 3 + count) ** degree)
        )


@pytest.mark.parametrize(
    ("source", "are_counts"),
    [
        (stats.poisson(0.3), True),
        (stats.poisson(60), True),
        (stats.nbinom(1, 0.06), True),
        (stats.binom(8, 0.5), True),
        (stats.norm(170, 7), False),
        (stats.expon(0, 400), False),
        (stats.norm(0, 3), False),
    ],
)
def test_counts_are_told_from_rounded_measurements(source, are_counts):
    assert recording(np.round(source.rvs(300, random_state=0))).is_discrete == are_counts


@pytest.mark.parametrize("decimals", [12, 1, 0])
def test_survey_weights_are_told_from_counts(decimals):
    generator = np.random.default_rng(0)
    values, weights = generator.normal(50, 10, 300).round(decimals), generator.integers(5, 30, 300)
    assert recording(values, weights * 1.0).weights_are == "relative"
    levels, counts = np.unique(
        generator.normal(50, 10, 5000).round(min(decimals, 1)), return_counts=True
    )
    assert recording(levels, counts * 1.0).weights_are == "counts"


@pytest.mark.slow
def test_a_pile_at_the_upper_limit_is_called_possible_censoring():
    x = LIFETIMES.rvs(400, random_state=0).clip(None, 15)
    with pytest.raises(InputError, match=r"may be censored.*--censored 'x0=15'"):
        SymbolicDensity().fit(x)
    model = SymbolicDensity(budget=300).fit(x, censored=x == 15)
    assert model.sf(15) == pytest.approx(LIFETIMES.sf(15), abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"censored": np.arange(50) % 3}, "holds both 0 and 2"),
        ({"censored": np.arange(50) > 3}, "only 4 value.s. of 'x0' are not censored"),
        ({"censored": [True]}, "censored has the shape"),
        ({"bins": np.ones((50, 3))}, r"shape \(rows, 2\)"),
        ({"bins": np.tile([2, 1], (50, 1))}, "runs from 2 to 1"),
        ({"bins": np.tile([1, 2], (50, 1))}, "only 1 distinct"),
        ({"bins": np.tile([1, 2], (50, 1)), "censored": False}, "either bins or censored"),
    ],
)
def test_a_faulty_record_names_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        SymbolicDensity().fit(LIFETIMES.rvs(50, random_state=0), **arguments)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.slow
def test_tied_lifetimes_are_rounded_ones(step):
    x, censored = censored_sample(500)
    model = SymbolicDensity(budget=300).fit(step * np.round(x / step), censored=censored)
    unrounded = SymbolicDensity(family="Weibull").fit(x, censored=censored)
    assert model.ppf(0.5) == pytest.approx(unrounded.ppf(0.5), rel=0.05)
    assert model.result_.recording.step == step
    assert model.result_.goodness.adequate


def test_a_top_category_of_counts_is_censored():
    x = stats.poisson(3).rvs(400, random_state=0)
    assert SymbolicDensity(budget=300).fit(x.clip(0, 6), censored=x >= 6).family_ == "Poisson"


@pytest.mark.slow
def test_classes_with_whole_number_ends_have_no_gaps():
    counts = np.histogram(
        stats.gamma(3, 0, 8).rvs(2000, random_state=0).round(), range(0, 101, 10)
    )[0]
    bins = [(low, low + 9) for low in range(0, 100, 10)]
    model = SymbolicDensity(budget=300).fit(None, sample_weight=counts, bins=bins)
    assert model.ppf(0.5) == pytest.approx(stats.gamma(3, 0, 8).median(), rel=0.04)


def test_a_rounded_zero_rules_out_no_family():
    x = stats.gamma(1.2, 0, 3).rvs(1000, random_state=0).round(1)
    assert x.min() == 0
    assert values_of(SymbolicDensity(family="gamma").fit(x)) == pytest.approx([1.2, 3], rel=0.1)


def test_survey_weights_on_a_few_levels_are_relative():
    generator = np.random.default_rng(0)
    values, weights = generator.poisson(1.2, 120), generator.integers(50, 3000, 120) * 1.0
    assert recording(values, weights).weights_are == "relative"
