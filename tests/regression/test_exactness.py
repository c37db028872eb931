"""A fit that is called exact is the law, also between the rows."""

import numpy as np
import pytest

from enumsr import SymbolicRegressor
from enumsr.expression.canonical import add, apply, multiply, power
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import EXP, SIN
from enumsr.expression.rewriting.aliases import with_slowest_waves
from enumsr.expression.tree import coefficient, number, variable
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.fitting.outliers import rests_on_one_row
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


@pytest.mark.parametrize(("rows", "slipped"), [(12, 11), (60, 30)])
def test_a_slipped_decimal_point_in_a_precise_table_is_set_aside(rows, slipped):
    x = np.arange(1.0, rows + 1)
    y = (2 * x + 1) * np.where(np.arange(rows) == slipped, 10, 1)
    model = SymbolicRegressor(n_jobs=1).fit(x[:, None], y)
    assert model.formula_ == "2*x0 + 1"
    assert [outlier.row for outlier in model.result_.outliers] == [slipped]


def test_a_column_that_marks_one_row_does_not_hide_an_outlier():
    x, is_marked = np.random.default_rng(0).uniform(1, 5, 40), np.arange(40) == 7
    model = SymbolicRegressor(n_jobs=1).fit(np.c_[x, is_marked], 3 * x**2 + 17.1 * is_marked)
    assert model.formula_ == "3*x0**2"
    assert [outlier.row for outlier in model.result_.outliers] == [7]


def test_only_a_formula_that_could_match_any_value_of_a_row_rests_on_it():
    x, columns = variable(0), np.arange(1.0, 13)[None]

    def exponential(size, exponent):
        return multiply(apply(EXP, exponent), coefficient(size))

    spike = exponential(4e-33, multiply(power(x, number(6)), coefficient(2.7e-5)))
    assert rests_on_one_row(add(multiply(x, number(2)), spike), columns)
    assert not rests_on_one_row(exponential(3.0, multiply(x, coefficient(-40.0))), columns)
    assert not rests_on_one_row(multiply(x, number(2)), columns)
