import numpy as np
import pytest

from enumsr.expression.evaluation import evaluate
from enumsr.expression.rewriting.identities import normal_form
from tests.reference import COLUMNS, tree


@pytest.mark.parametrize(
    "text",
    ["(-2.0*x)**y", "(-2.0*x - y)**3", "cosh(-2.0*x)*tan(-y)", "max(-x, -2.0*y)", "sin(x + 5.0)"],
)
def test_the_normal_form_has_the_same_values(text):
    formula, columns = tree(text), -COLUMNS
    normal = normal_form(formula, columns)
    np.testing.assert_allclose(evaluate(normal, columns), evaluate(formula, columns))
