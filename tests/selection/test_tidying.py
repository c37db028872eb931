import numpy as np
import pytest

from enumsr.expression.canonical import add, apply, multiply, power
from enumsr.expression.operators import MAX, SIN
from enumsr.expression.printing import to_text
from enumsr.expression.tree import coefficient, number, variable
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.selection.assessment import Assessor
from enumsr.selection.readable import without_double_negatives
from enumsr.selection.tidying import prune, respelled, snapped
from tests.reference import tree

X = np.linspace(1, 3, 50)
x = variable(0)


def assessor(law, noise=0.0):
    return Assessor(observe(X[None], np.random.default_rng(0).normal(law, noise)), Gaussian())


def text(fit):
    return to_text(fit.tree, ["x"], 3)


def test_pruning_drops_a_needless_term_and_fixes_an_exponent():
    start = add(multiply(power(x, coefficient(2.1)), coefficient(1.5)), coefficient(0.1))
    assert text(prune(start, assessor(1.73 * X**2, 0.01))) == "1.73*x**2"


def test_pruning_keeps_a_term_that_gains_more_likelihood_than_it_may_lose():
    line, assess = add(multiply(x, coefficient(2)), coefficient(0.1)), assessor(2 * X + 0.2, 0.1)
    assert prune(line, assess).tree.unknowns == 1
    assert prune(line, assess, most_loss=0.01).tree.unknowns == 2


def test_respelling_completes_a_square():
    terms = multiply(power(x, number(2)), coefficient(1)), multiply(x, coefficient(1))
    assess = assessor((X + 5) ** 2)
    fit = prune(add(*terms, coefficient(1)), assess)
    assert text(snapped(respelled(fit, assess), assess, None)) == "(x + 5)**2"


@pytest.mark.parametrize(("noise", "free"), [(1e-5, 0), (1.0, 1)])
def test_a_constant_is_snapped_only_if_it_would_rarely_be_so_close_by_chance(noise, free):
    assess = assessor(np.pi * X, noise)
    fit = assess(multiply(x, coefficient(1)))
    result = snapped(fit, assess, None)
    assert result.tree.unknowns == free
    assert result.description_length == fit.description_length


def test_a_function_of_three_levels_gives_way_to_its_argument():
    levels = np.resize([-1.0, 0, 1], 30)
    assess = Assessor(observe(np.array([levels, X[:30]]), 1.7 * levels * X[:30]), Gaussian())
    wave = multiply(apply(SIN, multiply(x, coefficient(0.8))), variable(1), coefficient(2))
    assert to_text(prune(wave, assess).tree, ["s", "x"], 3) == "1.7*s*x"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("-2*x/(x - 5)", "2*x/(5 - x)"),
        ("-2/log(x/y)", "2/log(y/x)"),
        ("-2*x/(x - 2.5)", "-2*x/(x - 2.5)"),
    ],
)
def test_two_negative_factors_become_positive(before, after):
    plain = without_double_negatives(tree(before), np.array([X, X + 1]))
    assert to_text(plain, ["x", "y"], 3) == after


def test_a_kink_within_rounding_of_the_last_row_is_dropped():
    kinked = multiply(x, apply(MAX, x, coefficient(X[-1] * (1 - 1e-15))), coefficient(1))
    assert text(prune(kinked, assessor(2.3 * X))) == "2.3*x"
