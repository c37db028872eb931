import numpy as np
import pytest
from scipy import stats

from benchmarks.densities import THESIS, on_box
from enumsr.density.clusters import find_clusters
from enumsr.density.integration.importance import ImportanceSampler
from enumsr.density.integration.panels import Panels
from enumsr.density.integration.rule import FINE
from enumsr.density.kde import GridKde
from enumsr.density.normalisation import integrate
from enumsr.density.sample import prepare
from enumsr.density.structure import learn_structure
from enumsr.density.support.edges import lower_edge
from enumsr.expression.evaluation import evaluate, log_evaluate
from tests.reference import tree

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sample_of(X):
    return prepare(X.T, None, None, list("abcdef")[: X.shape[1]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_dependence_without_correlation_is_seen(rng):
    x, angle, z = rng.normal(size=1000), rng.uniform(0, 7, 1000), rng.normal(size=1000)
    ring = np.array([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.1, (2, 1000))
    X = np.vstack([x, ring[0], x**2 + rng.normal(size=1000), z, ring[1]]).T
    assert learn_structure(X.T) == ([[0, 2], [1, 4], [3]], [(0, 2), (1, 4)])


def test_a_chain_has_no_link_between_its_ends(rng):
    assert learn_structure(rng.normal(size=(3000, 3)).cumsum(axis=1).T)[1] == [(0, 1), (1, 2)]


def test_three_variables_that_depend_only_together_are_not_split(rng):
    X = on_box(lambda x, y, z: 1 + x * y * z, [-1] * 3, [1] * 3, 2).draw(20_000, rng)
    assert learn_structure(X.T)[0] == [[0, 1, 2]]


def test_a_sum_of_functions_is_not_factorised(rng):
    assert learn_structure(THESIS["rastrigin"].draw(20_000, rng).T)[0] == [[0, 1]]


def test_clusters_need_a_real_gap(rng):
    sample = sample_of(THESIS["mixture"].draw(5000, rng))
    assert np.mean(find_clusters(sample) == (sample.points[0] > 0)) > 0.999
    for X in (rng.beta(0.6, 0.8, (5000, 1)), rng.normal(size=(5000, 2)), rng.random((5000, 1))):
        assert find_clusters(sample_of(X)) is None


@pytest.mark.parametrize(
    ("source", "edge"),
    [
        (stats.uniform(60, 60), 60),
        (stats.expon(1, 0.3), 1),
        (stats.gamma(0.5), 0),
        (stats.norm(), -np.inf),
        (stats.cauchy(), -np.inf),
        (stats.laplace(), -np.inf),
    ],
)
def test_an_edge_is_told_from_a_tail(source, edge):
    assert lower_edge(source.rvs(10_000, random_state=0)) == edge


def test_the_kde_is_reflected_at_an_edge_whatever_the_scale(rng):
    kde = GridKde(1e6 * rng.random((1, 50_000)), 0.1, np.array([0.0]), np.array([1e6]))
    np.testing.assert_allclose(kde.density(np.array([[0, 5e5, 1e6]])), 1e-6, rtol=0.06)


def test_the_kde_matches_a_direct_sum(rng):
    points, unbounded = rng.normal(size=(2, 500)), np.full(2, np.inf)
    kde, at = GridKde(points, 0.4, -unbounded, unbounded), points[:, :20] / 2
    kernels = stats.norm.pdf(at[:, :, None], points[:, None], kde.widths[:, None, None])
    np.testing.assert_allclose(kde.density(at), kernels.prod(axis=0).mean(axis=1), rtol=0.03)


@pytest.mark.parametrize(
    ("formula", "low", "integral"),
    [
        ("exp(-x**2)", -np.inf, np.sqrt(np.pi)),
        ("1/(x**2 + 1)", -np.inf, np.pi),
        ("exp(-x)/sqrt(x)", 0, np.sqrt(np.pi)),
        ("(2 - x)**3", 0, 4),  # it ends where it reaches zero
        ("1/(x + 1)", 0, None),
        ("exp(-x**2) + 1e-12", -np.inf, None),
        ("exp(-x**2) - 0.01*exp(-x**2/9)", -np.inf, None),
        ("exp(-x)/(x - 3)**2", 0, None),
    ],
)
def test_integrals_on_a_line(rng, formula, low, integral):
    points = rng.uniform(0.01, 1.5, (1, 500))
    result = integrate(
        tree(formula), Panels.around(points[0], low, np.inf).rule(FINE), points, True
    )
    assert (result and np.exp(result.log_total)) == (integral and pytest.approx(integral, rel=1e-7))


@pytest.mark.parametrize(
    ("formula", "integral"),
    [
        ("exp(-x**2 - y**2 - z)", np.pi),
        ("exp(-x**2 - z)/(y**2 + 1)", np.pi**1.5),
        ("exp(-x**2 - z)", None),
    ],
)
def test_integrals_in_space(rng, formula, integral):
    y = rng.standard_cauchy(3000) if "/" in formula else rng.normal(0, 0.7, 3000)
    points = np.array([rng.normal(0, 0.7, 3000), y, rng.exponential(size=3000)])
    sampler = ImportanceSampler.around(points, np.array([-np.inf, -np.inf, 0]), np.full(3, np.inf))
    result = integrate(tree(formula), sampler.rule(FINE), points, True)
    assert (result and np.exp(result.log_total)) == (integral and pytest.approx(integral, rel=3e-4))


@pytest.mark.parametrize(
    "formula",
    ["2.0*x**3*exp(-x**2)", "(exp(x) - 2.0*exp(-x) + x)**-2", "abs(x)**0.3/(1.0 - x)**3", "x**0.5"],
)
def test_logarithms_match_plain_values(rng, formula):
    x = rng.normal(0, 2, (1, 500))
    np.testing.assert_allclose(log_evaluate(tree(formula), x), np.log(evaluate(tree(formula), x)))


def test_logarithms_survive_underflow():
    assert log_evaluate(tree("exp(-x**2) + 3.0*exp(-2.0*x**2)"), np.array([[100.0]])) == -1e4


@pytest.mark.slow
def test_drawing_from_a_formula_far_from_the_samples_takes_few_proposals(rng):
    points = np.array([[1, 0], [0.99, 0.14]]) @ rng.normal(size=(2, 600))
    sampler = ImportanceSampler.around(points, np.full(2, -np.inf), np.full(2, np.inf))
    proposed = []

    def log_density(points):
        proposed.append(points.shape[1])
        return stats.norm.logpdf(points).sum(axis=0)

    draws = next(sampler.draws(log_density, 20_000, rng))
    assert draws.shape[1] >= 20_000
    assert sum(proposed) < 500_000
    np.testing.assert_allclose(np.cov(draws), np.eye(2), atol=0.04)
