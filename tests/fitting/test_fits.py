import numpy as np
import pytest
from hypothesis import assume, given
from scipy.optimize import least_squares

from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import POW
from enumsr.fitting.fits import CAREFUL, FINAL, QUICK, SCATTERED, THOROUGH, fit_trees, trace
from enumsr.fitting.kernels.least_squares import fit_batch
from enumsr.fitting.weighted import norm, weighted_rows
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import load_grammar
from tests.reference import (
    COLUMNS,
    coefficient_values,
    numeric_jacobian,
    tree,
    trees,
    with_coefficients,
)

ONES = np.ones(COLUMNS.shape[1])


def is_tame(formula):
    powers = [part.args for part in formula.walk() if part.op == POW]
    if any(k.unknowns and evaluate(base, COLUMNS).min() < 0 for base, k in powers):
        return False  # defined only while the exponent happens to be whole
    return all(
        1e-2 < np.abs(evaluate(part, COLUMNS)).min() < np.inf for part in formula.walk()
    ) and all(np.abs(evaluate(part, COLUMNS)).max() < 30 for part in formula.walk())


def rows_of(text, rows=300, noise=0.0, scale=1.0):
    generator = np.random.default_rng(3)
    columns = generator.uniform(0.5, 3, (3, rows))
    target = evaluate(tree(text), columns) + noise * generator.standard_normal(rows)
    return weighted_rows(columns * scale, target, generator.uniform(0.5, 2, rows))


def loss_of(formula, data):
    return np.sum((data.weights * (data.target - evaluate(formula, data.columns))) ** 2)


@given(trees)
def test_values_match_numpy_and_derivatives_match_finite_differences(formula):
    assume(formula.unknowns and is_tame(formula))
    data = weighted_rows(COLUMNS, ONES, ONES)
    traced = trace(formula, data)
    np.testing.assert_allclose(traced.values[-1], evaluate(formula, COLUMNS), rtol=1e-10)
    expected = numeric_jacobian(formula, COLUMNS)
    assume(np.isfinite(expected).all())
    np.testing.assert_allclose(traced.jacobian / data.weights, expected, rtol=1e-4, atol=1e-6)


@given(trees)
def test_any_tree_is_fitted_back_from_nearby(formula):
    assume(formula.unknowns and is_tame(formula))
    data = weighted_rows(COLUMNS, evaluate(formula, COLUMNS), ONES)
    start = with_coefficients(formula, 1.01 * np.array(coefficient_values(formula)))
    assume(is_tame(start))
    assert loss_of(fit_trees([start], data, FINAL)[0].tree(), data) < 1e-12


@pytest.mark.parametrize("rows", [20, 256, 700])
@pytest.mark.parametrize(
    "text",
    [
        "1.5*x + 0.5*y*z + 2.0",
        "2.0*exp(-0.7*x) + 1.2*sin(1.4*y + 0.3) + 0.5",
        "x/(0.8*y + 1.5) + z + 3",
        "sin(1.1*x**0.8)*tanh(0.6*y)",
        "2.0*(0.5*x)**(0.7*y)",
    ],
)
def test_reaches_the_optimum_that_scipy_finds(text, rows):
    data, start = rows_of(text, rows, noise=0.05), tree(text)

    def residual(values):
        return data.weights * (
            data.target - evaluate(with_coefficients(start, values), data.columns)
        )

    best = least_squares(residual, coefficient_values(start), ftol=1e-14, xtol=1e-14, gtol=1e-14)
    fit = fit_trees([start], data, FINAL)[0]
    assert fit.loss == pytest.approx(2 * best.cost, rel=1e-7)
    assert fit.loss == pytest.approx(loss_of(fit.tree(), data), rel=1e-7)


@pytest.mark.parametrize("scale", [1.0, 1e-30, 1e30])
@pytest.mark.parametrize(
    ("shape", "truth"),
    [
        ("c*sin(c*x + c) + c", "2.0*sin(11.0*x + 1.0) + 0.5"),
        ("c*exp(c*(c*x + c)**2)", "2.0*exp(-9.0*(x - 1.2)**2)"),
        ("c*log(c*x + c) + c", "2.0*log(3.1 - x) + 0.5"),
        ("c/(c*x*y + c)", "1/(0.3*x*y + 2.0)"),
        ("c*x**6*exp(c*y)", "3.0*x**6*exp(-2.0*y)"),
    ],
)
def test_needs_no_starting_values_at_any_scale(shape, truth, scale):
    data = rows_of(truth, scale=scale)
    assert loss_of(fit_trees([tree(shape)], data, CAREFUL)[0].tree(), data) < 1e-20


def test_an_undefined_formula_has_infinite_loss():
    assert fit_trees([tree("c*log(1 - x)")], rows_of("x"), QUICK)[0].loss == np.inf


def test_a_zero_in_the_data_does_not_spoil_the_derivatives():
    x = np.linspace(0, 4, 30)[None]
    data = weighted_rows(x, 2 * x[0] ** 0.3, np.ones(30))
    assert fit_trees([tree("c*(1.5*x)**0.5")], data, FINAL)[0].loss < 1e-24


def test_a_fit_does_not_depend_on_its_batch():
    sentences = [phrase.tree for phrase in Enumerator(load_grammar("classic"), 3, 13)]
    data = rows_of("sin(x*y)")
    together = [repr(fit[1:]) for fit in fit_trees(sentences, data, THOROUGH)[::7]]
    assert together == [repr(fit_trees([one], data, THOROUGH)[0][1:]) for one in sentences[::7]]


def test_a_step_out_of_the_domain_does_not_end_the_descent():
    x = np.linspace(1, 3, 30)[None]
    data = weighted_rows(x, 1 / np.sqrt(x[0] - 0.999), np.ones(30))
    assert fit_trees([tree("1/sqrt(x - 0.5)")], data, FINAL)[0].loss < 1e-20


@pytest.mark.parametrize(
    ("shape", "law"),
    [
        ("sqrt(c*x**c + c)", "sqrt(1500.0*x**3.2 + 3000.0)"),
        ("sqrt(1/(c**x + c))", "sqrt(1/(0.006**x + 0.00004))"),
        ("x + abs(x + c)**c", "x + abs(x - 1.83)**-0.7"),
    ],
)
def test_scattered_starts_find_the_optimum_at_any_scale(shape, law):
    x = np.linspace(1, 3, 30)[None]
    data = weighted_rows(x, evaluate(tree(law), x), np.ones(30))
    assert fit_trees([tree(shape)], data, SCATTERED)[0].loss < 1e-20


def test_terms_that_cancel_do_not_fake_a_small_loss():
    x = np.linspace(0.4, 2, 42)[None]
    target = (1 - x[0] / 3) ** 7 / x[0] ** 5
    data = weighted_rows(x, target, target**-0.5)
    shifts = np.arange(1, 6, 0.1)
    for fit in fit_trees([tree(f"c*tanh(7.0*x + {shift}) + c") for shift in shifts], data, QUICK):
        misfit = data.weights * (target - evaluate(fit.tree(), x))
        assert fit.loss > 0.9 * misfit @ misfit


def test_columns_in_another_memory_order_compile_nothing_new():
    data = weighted_rows(COLUMNS, COLUMNS[0], np.ones(COLUMNS.shape[1]))
    for columns in (data.columns, np.asfortranarray(data.columns)):
        fit_trees([tree("1.5*x")], data._replace(columns=columns), QUICK)
    assert len(fit_batch.signatures) == 1


def test_the_norm_of_a_step_without_directions_is_zero():
    assert norm(np.empty(0)) == 0
