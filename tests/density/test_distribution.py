import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import enumsr
from enumsr import InputError, SymbolicDensity


def fitted(source, rows=500, seed=0, **settings):
    x = source.rvs(rows, random_state=seed)
    return SymbolicDensity(**{"budget": 300, "n_jobs": 1} | settings).fit(x)


def test_the_tails_of_a_formula_are_its_integrals():
    model = fitted(stats.t(5), form="1/(cosh(a*x0) + b)")
    for place in (-40.0, -1.0, 0.3, 25.0):

        def density(x):
            return np.exp(model.score_samples([x])[0])

        tail = integrate.quad(density, abs(place), np.inf, epsabs=0)[0]
        assert (model.sf if place > 0 else model.cdf)(place) == pytest.approx([tail], rel=1e-5)
    assert model.cdf([-np.inf, np.inf, np.nan]) == pytest.approx([0, 1, np.nan], nan_ok=True)
    assert model.ppf([0, 1]).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize(("df", "finite"), [(0.8, 0), (1.5, 1), (3.4, 3), (12, 4)])
def test_moments_exist_as_far_as_the_tails_allow(df, finite):
    model = fitted(stats.t(df, 3, 2), 5000, family="t")
    location, scale, df = (entry["value"] for entry in model.parameters_.values())
    mean, variance, skewness, kurtosis = stats.t(df, location, scale).stats("mvsk")
    expected, found = [mean, variance**0.5, skewness, kurtosis], [*model.moments().values()]
    assert found[:finite] == pytest.approx(expected[:finite], rel=1e-4, abs=1e-6)
    assert found[finite:] == [None] * (4 - finite)


@pytest.mark.parametrize("source", [stats.gamma(2), stats.poisson(4)])
def test_the_scipy_distribution_is_the_model(source):
    model = fitted(source)
    frozen, x = model.to_scipy(), np.array([[1.0, 2], [3, 7]])
    density = frozen.pmf if model.result_.recording.is_discrete else frozen.pdf
    assert density(x).ravel() == pytest.approx(np.exp(model.score_samples(x.ravel())))
    assert frozen.sf(x).ravel() == pytest.approx(model.sf(x.ravel()))
    assert frozen.median() == model.ppf(0.5)[0]
    assert frozen.std() == pytest.approx(model.moments()["sd"])
    assert frozen.rvs(5000, random_state=1).mean() == pytest.approx(frozen.mean(), rel=0.04)
    assert pickle.loads(pickle.dumps(frozen)).cdf(x) == pytest.approx(frozen.cdf(x))


def test_a_quantile_of_one_family_has_the_textbook_error():
    model = fitted(stats.norm(5, 2), 2000, family="normal")
    sd, z = model.parameters_["sd"]["value"], stats.norm.ppf([0.5, 0.99])
    errors = sd * np.sqrt((1 + z**2 / 2) / 2000)
    assert np.ptp(model.ppf_interval([0.5, 0.99]), axis=1) == pytest.approx(3.92 * errors, rel=0.02)


def test_a_far_quantile_includes_the_doubt_about_the_family():
    model = fitted(stats.gumbel_r(10), 60)
    alone = fitted(stats.gumbel_r(10), 60, family=model.family_)
    assert np.ptp(model.ppf_interval(0.999)) > 1.3 * np.ptp(alone.ppf_interval(0.999))


@pytest.mark.parametrize("kind", ["exact", "censored", "counts", "classes", "edges"])
@pytest.mark.slow
def test_the_p_value_of_the_true_family_is_uniform(kind):
    def p_value(seed):
        generator = np.random.default_rng(seed)
        x, ends, family, marks = (
            generator.gamma(3, size=200),
            generator.uniform(1, 9, 200),
            "gamma",
            None,
        )
        if kind == "censored":
            x, marks = np.minimum(x, ends), x > ends
        elif kind == "counts":
            x, family = generator.poisson(x), "negative binomial"
        elif kind == "classes":
            x = np.floor(x) + 0.5
        elif kind == "edges":
            x, family = 1.137 * ends, "uniform"
        return SymbolicDensity(family=family).fit(x, censored=marks).result_.goodness.p_value

    assert stats.kstest([*map(p_value, range(40))], "uniform").pvalue > 0.005


def test_a_wrong_family_is_rejected():
    assert not fitted(stats.gamma(4), family="normal").result_.goodness.adequate


@pytest.mark.slow
def test_marginals_and_boxes_of_several_columns():
    source = stats.multivariate_normal([1, -2], [[1, 1.2], [1.2, 4]])
    model = fitted(source, 3000)
    assert model.ppf([0.1, 0.9], column="x1") == pytest.approx([-4.563, 0.563], abs=0.15)
    assert model.cdf(model.ppf(0.3, column=0), column=0) == pytest.approx(0.3)
    assert np.ptp(model.ppf_interval(0.5, column=1)) == pytest.approx(3.92 * 2 / 3000**0.5, rel=0.2)
    truth = source.cdf([2, np.inf], lower_limit=[0, -1])
    assert model.probability({"x0": (0, 2), 1: (-1, None)}) == pytest.approx(truth, abs=0.015)
    with pytest.raises(InputError, match="pass one as `column`"):
        model.ppf(0.5)


def test_a_saved_model_keeps_its_quantiles_and_its_table(tmp_path):
    model = fitted(stats.nbinom(2, 0.3))
    model.save(tmp_path / "model.json")
    loaded = enumsr.load(tmp_path / "model.json")
    assert loaded.result_.as_json() == model.result_.as_json()
    assert loaded.ppf_interval(0.9).tolist() == model.ppf_interval(0.9).tolist()


def test_a_format_1_density_has_quantiles():
    model = enumsr.load(Path(__file__).parents[1] / "data/density-1.json")
    assert model.cdf(model.ppf([0.01, 0.7], column=0), column=0) == pytest.approx([0.01, 0.7])
    assert (model.family_, model.families_) == (None, [])


def test_a_level_beyond_one_is_refused():
    with pytest.raises(InputError, match=r"between 0 and 1, such as 0.99, not 99"):
        fitted(stats.norm(), family="normal").ppf(99)
