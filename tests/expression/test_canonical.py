import numpy as np
import pytest

from enumsr.expression.canonical import add, multiply
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import coefficient, hole
from tests.reference import COLUMNS, NAMES, text_values, tree


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("c + c*y*x", "c*x*y + c"),
        ("c + c*x + c*x", "c + c*x"),
        ("c + c*exp(c*x)*exp(c*x)", "c + c*exp(c*x)"),
        ("(c*x + c*y) + c*z", "c*x + (c*y + c*z)"),
        ("c*sin(c*x + c*x + c)", "c*sin(c + c*x)"),
        ("c*sin(x) + c*sin(x)", "c*sin(x)"),
        ("c*x*x*y/x", "c*x*y"),
        ("x/c", "c*x"),
        ("x**c*x**2", "x**c"),
        ("1/(x*y)", "(1/x)/y"),
        ("1.5*x + 2.5", "-7.0*x + 0.1"),
    ],
)
def test_spellings_of_one_family_share_a_hash(first, second):
    assert tree(first).key == tree(second).key


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("c + c*exp(c*x) + c*exp(c*x)", "c + c*exp(c*x)"),
        ("c + c*sin(c*x + c) + c*sin(c*x + c)", "c + c*sin(c*x + c)"),
        ("sin(c*x)*sin(c*x)", "sin(c*x)**2"),
        ("exp(c*x)*exp(c*y)", "exp(c*x)"),
        ("(c*x + c)*(c*x + c)", "(c*x + c)**2"),
        ("sqrt(x**2)", "x"),
        ("x + x", "x"),
        ("x**y", "y**x"),
        ("c*x", "c*y"),
    ],
)
def test_different_families_do_not(first, second):
    assert tree(first).key != tree(second).key


def test_equal_looking_open_terms_stay_apart():
    term = multiply(coefficient(), hole(1))
    assert len(add(term, term).args) == 2
    assert len(multiply(hole(1), hole(1)).args) == 2


@pytest.mark.parametrize(
    "text",
    [
        "1.5*x + 2.5*x + x + 0.5 + 2",
        "2.0*exp(0.5*x)*exp(-1.5*x)*3.0",
        "x**1.5*x**2/x/0.25",
        "(2.0*x*y)**-1 - y + y",
        "2*(x + y) - (x + y) + x",
    ],
)
def test_merging_carries_the_values(text):
    np.testing.assert_allclose(evaluate(tree(text), COLUMNS), text_values(text, NAMES, COLUMNS))


@pytest.mark.parametrize(("text", "size"), [("c*x**2", 5), ("c*sin(c*x) + c", 8), ("c*x/y", 5)])
def test_size_counts_the_nodes_of_a_binary_tree(text, size):
    assert tree(text).size == size
