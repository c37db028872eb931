import math

import numpy as np
import pytest
import sympy
from hypothesis import assume, given

from enumsr.expression.canonical import multiply
from enumsr.expression.evaluation import evaluate
from enumsr.expression.printing import printed_size, to_text
from enumsr.expression.symbolic import to_sympy
from enumsr.expression.tree import number
from tests.reference import COLUMNS, NAMES, text_size, text_values, tree, trees


@given(trees)
def test_text_and_sympy_agree_with_the_tree(formula):
    assume(all(np.all(np.abs(evaluate(part, COLUMNS)) < 1e3) for part in formula.walk()))
    expected, text = evaluate(formula, COLUMNS), to_text(formula, NAMES)
    np.testing.assert_allclose(text_values(text, NAMES, COLUMNS), expected, rtol=1e-7, atol=1e-7)
    first_row = dict(zip(sympy.symbols(NAMES), COLUMNS[:, 0], strict=True))
    symbolic = complex(to_sympy(formula, NAMES).subs(first_row))
    assert symbolic == pytest.approx(expected[0], rel=1e-7, abs=1e-7)
    assert printed_size(formula) == text_size(text)


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("2.0 + x*3.5 - x*x", "3.5*x - x**2 + 2.0"),
        ("x/y/z/z", "x/(y*z**2)"),
        ("-x + 1", "1 - x"),
        ("1/sqrt(x + 1)", "1/sqrt(x + 1)"),
        ("c*sin(c*x) + c", "c0*sin(c1*x) + c2"),
        ("x**-0.3", "x**(-0.3)"),
        ("2*x/3", "2*x/3"),
        ("5*x/2", "2.5*x"),
    ],
)
def test_formulas_read_as_people_write_them(written, printed):
    assert to_text(tree(written), NAMES) == printed


def test_multiples_of_pi_are_spelled_out():
    assert to_text(multiply(tree("x/y"), number(1 / (4 * math.pi))), NAMES) == "x/(4*pi*y)"
