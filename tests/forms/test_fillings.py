import numpy as np

from enumsr.expression.canonical import multiply, power
from enumsr.expression.tree import coefficient, number, variable
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.forms.holes import Filling
from enumsr.forms.parsing import parse_form
from enumsr.regression.choice import _tidied_fillings
from enumsr.selection.assessment import Assessor


def test_fillings_that_are_one_formula_do_not_crowd_out_the_next():
    x = np.linspace(1, 3, 20)
    rows = observe(x[None], 3 * x + np.random.default_rng(0).normal(0, 0.1, 20))
    form = parse_form("sqrt(<expr>)", ["x"], ["y"], ["start"])
    square, cube = (
        Filling(form, [multiply(power(variable(0), number(k)), coefficient(9.0))], np.empty(0))
        for k in (2, 3)
    )
    fillings = [square] * 10 + [cube]
    assert len(_tidied_fillings(fillings, rows, Assessor(rows, Gaussian()), 2, None)) == 2
