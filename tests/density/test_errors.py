import numpy as np
import pytest
from scipy import stats

from enumsr import SymbolicDensity


def test_weights_that_depend_on_the_values_give_sandwich_errors():
    x = stats.norm(0, 3).rvs(1000, random_state=0)
    weights = np.exp(-(x**2) / 2 + x**2 / 18)
    model = SymbolicDensity(form="exp(-(x0 - m)**2/2)").fit(x, sample_weight=weights)
    mean = np.average(x, weights=weights)
    error = np.linalg.norm(weights * (x - mean)) / weights.sum()
    assert model.coefficients_["m"]["stderr"] == pytest.approx(error, rel=0.1)
    assert np.ptp(model.score_interval([mean + 1])) == pytest.approx(3.92 * error, rel=0.1)


@pytest.mark.slow
def test_a_snapped_constant_keeps_its_error():
    x = stats.powerlaw(3.5).ppf((np.arange(2000) + 0.5) / 2000)
    search = SymbolicDensity(budget=1, bounds={"x0": (0, 1)}, max_size=5).fit(x)
    assert search.result_.chosen.n_coefficients == 0
    error = 3.5 / np.sqrt(2000) * abs(1 / 3.5 + np.log(0.2))
    assert np.ptp(search.score_interval([0.2])) == pytest.approx(3.92 * error, rel=0.1)


def test_an_interval_allows_for_estimated_edges():
    source = stats.uniform(2.371, 1.234)
    model = SymbolicDensity(budget=1).fit(source.rvs(1000, random_state=0))
    ((low, high),) = model.score_interval([3.0])
    assert low < source.logpdf(3.0) < high < low + 0.1


@pytest.mark.slow
def test_overlapping_clusters_have_the_errors_of_a_joint_fit():
    generator = np.random.default_rng(2)
    x = np.r_[generator.normal(55, 6, 110), generator.normal(80, 6, 190)]
    found = SymbolicDensity(budget=3000).fit(x).coefficients_.values()
    form = SymbolicDensity(form="exp(-a*(x0 - m)**2) + w*exp(-b*(x0 - n)**2)").fit(x).coefficients_
    errors = sorted(entry["stderr"] for entry in found if abs(entry["value"]) > 40)
    assert errors == pytest.approx(sorted([form["m"]["stderr"], form["n"]["stderr"]]), rel=0.03)
