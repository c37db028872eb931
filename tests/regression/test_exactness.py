"""A fit that is called exact is the law, also between the rows."""

import numpy as np
import pytest

from enumsr import SymbolicRegressor
from enumsr.expression.canonical import add, apply, multiply, power
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import SIN
from enumsr.expression.rewriting.aliases import with_slowest_waves
from enumsr.expression.tree import coefficient, number, variable
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.selection.assessment import Assessor
from enumsr.selection.tidying import snapped


def test_a_ratio_that_is_zero_over_zero_on_a_row_is_not_exact():
    def law(x):
        return (x**6 + x**5) / (x**4 + x**3 + x**2 + x + 1)

    x, between = np.linspace(-1, 1, 20), np.linspace(-0.97, 1, 50)
    model = SymbolicRegressor(n_jobs=1).fit(x[:, None], law(x))
    assert model.result_.stop_reason == "exact"
    np.testing.assert_allclose(model.predict(between[:, None]), law(between), atol=1e-9)


@pytest.mark.parametrize(("step", "rate"), [(0.1, 2 * np.pi), (0.25, 5.0), (0.2, 11.0)])
def test_a_search_returns_the_slowest_wave_through_an_even_grid(step, rate):
    x, between = np.arange(0, 3.01, step), np.linspace(0.03, 2.97, 77)
    model = SymbolicRegressor(n_jobs=1).fit(x[:, None], 0.3 * x * np.sin(rate * x))
    expected = 0.3 * between * np.sin(rate * between)
    np.testing.assert_allclose(model.predict(between[:, None]), expected, atol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_hole_is_filled_with_the_slowest_wave(noise):
    x, between = np.arange(1.0, 17), np.arange(1.5, 16)
    y = np.random.default_rng(0).normal(0.3 * x * np.sin(2.9 * x), noise)
    model = SymbolicRegressor(form="x0*<expr>", budget=2000, n_jobs=1).fit(x[:, None], y)
    expected = 0.3 * between * np.sin(2.9 * between)
    np.testing.assert_allclose(model.predict(between[:, None]), expected, atol=0.05)


@pytest.mark.parametrize("start", [0.0, 0.13])
@pytest.mark.parametrize(("exponent", "turn"), [(1, 2 * np.pi), (2, np.pi)])
def test_an_alias_is_slowed_on_a_grid_with_gaps(start, exponent, turn):
    x = start + 0.25 * np.delete(np.arange(20.0), [3, 4, 11])
    between = np.linspace(0, 5, 77)
    angle = multiply(variable(0), coefficient(2 + 3 * turn / 0.25))
    alias = power(apply(SIN, add(angle, coefficient(-3 * turn / 0.25 * start))), number(exponent))
    slowest = with_slowest_waves(alias, x[None])
    expected = np.sin(2 * between) ** exponent
    np.testing.assert_allclose(evaluate(slowest, between[None]), expected, atol=1e-9)


def test_a_fast_wave_is_kept_on_uneven_rows():
    x = np.random.default_rng(0).uniform(0, 3, (1, 30))
    wave = apply(SIN, multiply(variable(0), coefficient(90.0)))
    assert with_slowest_waves(wave, x) is wave


def test_a_form_takes_a_negative_base_to_whole_powers():
    n = np.arange(1.0, 13)
    fixed = SymbolicRegressor(form="a*(-1)**x0/x0").fit(n[:, None], 3 * (-1) ** n / n)
    assert fixed.result_.estimates.values == pytest.approx([3])
    free = SymbolicRegressor(form="a*r**x0").fit(n[:, None], 3 * (-0.7) ** n)
    assert free.result_.estimates.values == pytest.approx([3, -0.7])


def test_snapping_ends_though_the_judge_frees_what_it_fixed():
    x = np.linspace(1, 2, 50)
    assessor = Assessor(observe(x[None], np.random.default_rng(0).normal(x, 1e-4)), Gaussian())

    class Freeing:
        observations, calls = assessor.observations, 0

        def __call__(self, tree, refit=True):
            self.calls += 1
            assert self.calls < 20
            return assessor(multiply(tree, coefficient(1.0)))

    assert snapped(Freeing()(variable(0)), Freeing(), None).tree.unknowns == 1
