import itertools
from functools import cache

import numpy as np
import pytest
import sympy
from scipy import integrate, stats

from benchmarks.densities import DEVELOPMENT, THESIS, frozen, mixture, on_box
from enumsr import InputError, SymbolicDensity
from enumsr.density.model import factors_of
from tests.reference import with_slow

SOURCES = {
    **{name: DEVELOPMENT[name] for name in ("gamma", "student", "arcsine-like", "peak-on-decay")},
    **{name: DEVELOPMENT[name] for name in ("banana", "annulus", "dirichlet")},
    **{name: THESIS[name] for name in ("mixture", "product-4")},
    "beta": frozen(stats.beta(2, 5)),
    "levy": frozen(stats.levy()),
    "blocks": mixture((0.3, stats.uniform(0, 1)), (0.7, stats.expon(3))),
    "touches-zero": on_box(lambda x, y: x**2 + y**2, [-1, -1], [1, 1], 2),
}
ROWS = 12_000


@cache
def fitted(name):
    X = SOURCES[name].draw(ROWS, np.random.default_rng(1))
    return SymbolicDensity(budget=2500, top=4).fit(X), X


def quick(X, sample_weight=None, **settings):
    return SymbolicDensity(**{"budget": 300, "top": 3, **settings}).fit(
        X, sample_weight=sample_weight
    )


def normal(rows, columns=1):
    return np.random.default_rng(2).normal(size=(rows, columns))


def integral_on_line(log_density, X):
    breaks = np.unique(
        [-np.inf, 0, 1, 3, *10.0 ** np.arange(2, 25), *np.quantile(X, np.linspace(0, 1, 9)), np.inf]
    )

    def density(x):
        with np.errstate(all="ignore"):
            return np.exp(log_density(np.array([[x]]))[0])

    return sum(integrate.quad(density, *ends)[0] for ends in itertools.pairwise(breaks))


@pytest.mark.xdist_group("fitted")
@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("name", with_slow(SOURCES, SOURCES.keys() - {"gamma", "banana"}))
class TestKnownDensity:
    def test_is_close_to_the_truth(self, name):
        (model, _), source = fitted(name), SOURCES[name]
        fresh = source.draw(50_000, np.random.default_rng(5))
        logs = model.score_samples(fresh)
        inside = np.isfinite(logs)
        assert inside.mean() > 0.999
        assert np.mean((source.logpdf(fresh) - logs)[inside]) < 0.004
        assert model.result_.held_out.adequate

    def test_every_row_integrates_to_one(self, name):
        model, X = fitted(name)
        if X.shape[1] == 1:
            for row in model.front_ + model.ranking_:
                assert integral_on_line(row.density.log_density, X) == pytest.approx(1, abs=1e-3)
            return
        # A box well beyond the samples, by Sobol points of another seed than the product's.
        for factor in factors_of(model.result_.chosen.density):
            columns = X[:, factor.columns]
            low, high = (
                columns.min(axis=0) - np.ptp(columns, axis=0) / 3,
                columns.max(axis=0) + np.ptp(columns, axis=0) / 3,
            )
            if name == "dirichlet":
                low, high = np.zeros(3), np.ones(3)
            points = np.zeros((X.shape[1], 2**21))
            unit = stats.qmc.Sobol(len(low), rng=99).random_base2(21)
            points[factor.columns] = (low + (high - low) * unit).T
            with np.errstate(all="ignore"):
                total = np.exp(factor.log_density(points)).mean() * np.prod(high - low)
            assert total == pytest.approx(1, abs=1e-3)

    def test_draws_follow_it(self, name):
        model, _ = fitted(name)
        draws = model.sample(4000, random_state=3)
        truth = SOURCES[name].draw(4000, np.random.default_rng(6))
        assert np.isfinite(model.score_samples(draws)).all()
        pairs = [*zip(draws.T, truth.T, strict=True), (draws.prod(axis=1), truth.prod(axis=1))]
        assert min(stats.ks_2samp(*pair).pvalue for pair in pairs) > 1e-3
        np.testing.assert_array_equal(draws, model.sample(4000, random_state=3))

    def test_the_printed_formula_is_the_density(self, name):
        model, X = fitted(name)
        symbols = {symbol: sympy.Symbol(symbol) for symbol in model.result_.variables}
        expected = np.exp(model.score_samples(X[:200]))
        texts = (model.formula_, 1e-9), (model.result_.chosen.rounded, 0.02)
        parsed = [(sympy.parse_expr(text, symbols), tolerance) for text, tolerance in texts]
        for expression, tolerance in (*parsed, (model.sympy(), 1e-9)):
            values = sympy.lambdify(list(symbols.values()), expression)(*X[:200].T)
            np.testing.assert_allclose(values, expected, rtol=tolerance)


@pytest.mark.xdist_group("fitted")
@pytest.mark.parametrize(
    ("name", "kind", "family", "support"),
    [
        ("gamma", "formula", "gamma (shape 2.", "x0 >= 0"),
        ("student", "formula", "Student's t", ""),
        ("arcsine-like", "formula", "beta (a 0.", "x0 >= 0 and x0 <= 1"),
        ("mixture", "mixture", "", ""),
        ("product-4", "product", "", ""),
        ("blocks", "mixture", "", "((x0 >= 0 and x0 <= 1) or (x0 >= 3))"),
    ],
)
@pytest.mark.slow
def test_the_structure_is_named(name, kind, family, support):
    model, _ = fitted(name)
    part = model.result_.decomposition
    assert (part.kind, part.family[: len(family)], model.support_) == (kind, family, support)


def test_draws_on_a_line_follow_the_formula_itself():
    model = quick(np.random.default_rng(0).gamma(3, size=500))
    grid = np.linspace(0, 40, 40_001)
    cumulative = integrate.cumulative_trapezoid(np.exp(model.score_samples(grid)), grid, initial=0)
    draws = model.sample(100_000, random_state=0)[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, grid, cumulative)).pvalue > 1e-3


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (3, 1.7e9)])
@pytest.mark.slow
def test_any_scale_and_origin(scale, shift):
    X = normal(3000)
    plain, other = quick(X), quick(scale * X + shift)
    logs = other.score_samples(scale * X + shift) + np.log(scale)
    assert np.abs(logs - plain.score_samples(X)).mean() < 0.03
    assert other.result_.decomposition.family.startswith("normal")


@pytest.mark.parametrize("source", [stats.norm(170, 8), stats.expon(0, 12)])
@pytest.mark.slow
def test_rounded_values_give_the_smooth_density(source):
    X = 2 * np.round(source.rvs(30_000, random_state=0) / 2)
    model = quick(X, budget=2000)
    grid = source.ppf(np.linspace(0.01, 0.99, 99))
    np.testing.assert_allclose(model.score_samples(grid), source.logpdf(grid), atol=0.05)
    assert np.isfinite(model.score_samples(X)).all()


def test_counts_stand_for_repeated_rows_in_any_order():
    X, generator = normal(300), np.random.default_rng(0)
    counts = generator.integers(0, 4, 300)
    rows = generator.permutation(np.repeat(np.arange(300), counts))
    assert quick(X, counts, weights_are="counts").formula_ == quick(X[rows]).formula_


def test_weights_reshape_the_density():
    X = normal(20_000)
    draws = quick(X, np.exp(0.5 * X[:, 0])).sample(50_000, random_state=0)
    assert (draws.mean(), draws.std()) == pytest.approx((0.5, 1), abs=0.04)


def test_known_bounds_are_kept():
    model = quick(np.random.default_rng(0).uniform(0.11, 0.93, 400), bounds={"x0": (0.1, None)})
    assert model.support_.startswith("x0 >= 0.1 and")


@pytest.mark.slow
def test_a_small_sample_rarely_gives_a_fresh_draw_zero_density():
    for source in (stats.uniform(2.37, 5), stats.beta(2, 2), stats.lognorm(0.5), stats.norm()):
        model = quick(source.rvs(100, random_state=0))
        assert np.isfinite(model.score_samples(source.rvs(20_000, random_state=1))).mean() > 0.998


@pytest.mark.parametrize("support", ["hull", "level-set"])
@pytest.mark.slow
def test_a_chosen_kind_of_support(support):
    source = on_box(lambda x, y: 1.0 * (x**2 + y**2 < 1), [-1, -1], [1, 1], 1)
    model = quick(source.draw(10_000, np.random.default_rng(0)), support=support)
    logs = model.score_samples(source.draw(20_000, np.random.default_rng(1)))
    assert np.isfinite(logs).mean() > 0.999
    assert np.median(logs) == pytest.approx(-np.log(np.pi), abs=0.08)
    assert support.replace("-", " ") in model.support_
    assert model.score_samples([[0.9, 0.9]])[0] == -np.inf


def test_the_kde_objective_still_gives_a_density():
    X = normal(3000)
    model = quick(X, objective="kde")
    assert integral_on_line(model.result_.predict, X) == pytest.approx(1, abs=1e-3)
    assert model.score(X) / len(X) == pytest.approx(stats.norm.logpdf(X).mean(), abs=0.02)


def test_an_inadequate_formula_is_called_so():
    X = mixture((0.5, stats.norm(-2, 0.5)), (0.5, stats.norm(2, 0.5))).draw(
        3000, np.random.default_rng(0)
    )
    assert not quick(X, clusters="off", max_size=6).result_.held_out.adequate


def test_given_groups_are_factorised():
    X = THESIS["normal-2"].draw(500, np.random.default_rng(0))
    assert quick(X, groups=[[0], [1]]).result_.decomposition.kind == "product"


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (normal(20), {}, "too few rows: 20"),
        (normal(200, 2) @ [[1, 0, 2], [0, 1, 1]], {}, "'x0', 'x1', 'x2' are collinear"),
        (np.hstack([normal(200), np.exp(normal(200))]), {}, "collinear"),
        (np.hstack([normal(200), normal(200) > 0]), {}, "'x1' is discrete"),
        (normal(400).clip(0), {}, "partly discrete: 5.% of its values are exactly 0"),
        (normal(900, 9) + normal(900) * 2, {}, "too many dependent dimensions: 9"),
        (normal(200), {"bounds": {"x0": (0, None)}}, "outside its bounds"),
        (normal(200), {"bounds": {"y": (0, 1)}}, "'y' is none of"),
        (normal(200), {"clusters": -1}, "clusters must be"),
        (normal(200, 2), {"groups": [0, 1]}, "lists of columns"),
        (normal(200), {"bounds": {"x0": (5, -5)}}, "must rise"),
        (normal(1000).clip(None, 1.7), {}, "partly discrete"),
    ],
)
def test_bad_input_names_the_cause(X, settings, message):
    with pytest.raises(InputError, match=message):
        quick(X, **settings)


@pytest.mark.parametrize(
    ("background", "family"),
    [(stats.expon(0, 3.1), "exponential + normal"), (stats.uniform(0, 9), None)],
)
@pytest.mark.slow
def test_a_broad_peak_is_told_from_its_background(background, family):
    source = mixture((0.75, background), (0.25, stats.norm(5.5, 0.4)))
    model = quick(source.draw(20_000, np.random.default_rng(3)))
    grid = np.linspace(0.1, 8.9, 50)[:, None]
    assert model.score_samples(grid) == pytest.approx(source.logpdf(grid), abs=0.06)
    assert model.family_ == family
    assert model.result_.chosen.n_coefficients == 3 + bool(family)


@pytest.mark.slow
def test_many_narrow_modes_are_not_called_adequate():
    generator = np.random.default_rng(1)
    centres = np.cumsum(generator.uniform(0.7, 1.3, 20))
    held = quick(
        generator.choice(centres, 1000) + 0.08 * generator.normal(size=1000)
    ).result_.held_out
    assert held.kde > -2.1
    assert not held.adequate


@pytest.mark.parametrize(
    "source", [stats.lognorm(1, scale=3), stats.poisson(6), stats.gamma(0.5, scale=40)]
)
@pytest.mark.slow
def test_values_rounded_onto_an_edge_have_a_density(source):
    X = source.rvs(2000, random_state=0).round()
    assert np.isfinite(quick(X).score(X))
    model = quick(X, discrete=False)
    assert model.cdf(source.median() + 0.5) == pytest.approx(
        np.mean(source.median() >= X), abs=0.07
    )


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("wild", [999_999, 1e12])
@pytest.mark.slow
def test_one_wild_row_spoils_neither_the_fit_nor_the_kde(columns, wild):
    held = quick(np.vstack([normal(499, columns), [wild] * columns])).result_.held_out
    assert held.kde > -2 * columns


@pytest.mark.slow
def test_a_ratio_of_polynomials_is_found_on_a_bounded_support():
    source = on_box(lambda x, y: (1 + 2 * y - 2 * y**2 - x) / (y + 0.3) ** 2, [0, 0], [1, 1], 12)
    model = quick(source.draw(8000, np.random.default_rng(0)), budget=1500)
    assert not any(name in model.formula_ for name in ("exp", "log", "sin", "cos", "tanh"))


@pytest.mark.slow
def test_overlapping_modes_get_no_hard_cut():
    generator = np.random.default_rng(4)
    X = np.r_[generator.normal(10, 1, (700, 2)), generator.normal([14.5, 10], 0.8, (300, 2))]
    assert "Piecewise" not in quick(X, groups="off").formula_
    assert quick(X[:, 0]).family_ == "normal + normal"


@pytest.mark.slow
def test_split_counts_are_counts():
    grid = np.array(list(itertools.product(np.linspace(-4, 4, 17), repeat=2)))
    counts = np.round(4 * 1000 * stats.multivariate_normal(cov=[[1, 0.2], [0.2, 1]]).pdf(grid)) / 4
    result = quick(grid, counts).result_
    assert result.effective_rows == pytest.approx(counts.sum(), abs=1)
    assert result.decomposition.kind == "formula"


def test_a_small_sample_gets_no_edge_that_its_formula_does_not_need():
    generator = np.random.default_rng(0)
    assert quick(generator.normal(size=60) + 8 * (generator.random(60) < 0.5)).support_ == ""
