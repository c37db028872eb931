import itertools

import numpy as np
import pytest

from enumsr import SymbolicRegressor
from enumsr.expression.canonical import add, multiply
from enumsr.expression.tree import coefficient, variable
from enumsr.fitting.evidence import fit_cost
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.forms.form import Fitted
from enumsr.forms.parsing import parse_form
from enumsr.grammar.prior import regression_cost, structure_cost

X = np.linspace(1, 9, 25)
Y = np.random.default_rng(0).normal(3 * X / (2 + X), 0.05)


def tree_of(text):
    form = parse_form(text, ["x"], ())
    return Fitted(form, np.linspace(1.1, 1.3, len(form.names))).tree


def test_the_cost_of_a_fit_moves_with_the_units_by_their_jacobian_alone():
    def cost(unit):
        rows = observe(X[None], unit * Y)
        prediction = unit * 3 * rows.columns[0] / (2 + rows.columns[0])
        noise = Gaussian().assess(rows, prediction)
        return fit_cost(rows, Gaussian(), prediction, noise, 2).nats

    assert cost(np.pi * 1e7) - cost(1) == pytest.approx(25 * np.log(np.pi * 1e7))


def test_the_evidence_does_not_depend_on_the_parameters_or_the_units():
    def length(form, unit):
        model = SymbolicRegressor(form=form, loss="squared").fit(unit * X[:, None], Y)
        return model.result_.chosen.description_length

    forms = ["a*x0/(b + x0)", "a*b*x0/(b + x0)", "exp(a)*x0/(1/b + x0)"]
    lengths = [length(form, unit) for form in forms for unit in (1, 1e-4)]
    assert np.ptp(lengths) < 1e-4


def test_the_prior_of_distinct_structures_sums_to_less_than_one():
    parts = ["x", "x**2", "1/x", "sqrt(x)", "x**{}", "exp({}*x)", "log({}*x)", "1/(x + {})"]
    sums = [chosen for count in (1, 2, 3) for chosen in itertools.combinations(parts, count)]
    total = np.exp(-structure_cost(coefficient(1.0), 1))
    for chosen, constant in itertools.product(sums, ("", " + c")):
        text = " + ".join(f"a{k}*" + part.format(f"b{k}") for k, part in enumerate(chosen))
        total += np.exp(-structure_cost(tree_of(text + constant), 1))
    assert 0.3 < total < 1


def test_common_laws_cost_less_than_odd_ones():
    laws = ["a*exp(b*x)", "a*x/(x + b)", "a*sin(b/x**5.5)", "a*sin(b*exp(c*x))*log(x + d)"]
    costs = [structure_cost(tree_of(law), 1) for law in laws]
    assert costs == sorted(costs)


def test_each_number_of_regressors_is_as_probable_as_any_other():
    def mass(count):
        subsets = itertools.combinations(map(variable, range(7)), count)
        sums = [add(*[multiply(x, coefficient(1.0)) for x in subset]) for subset in subsets]
        return sum(np.exp(-regression_cost(tree, 7)) for tree in sums)

    masses = [mass(count) for count in range(2, 8)]
    assert max(masses) < 2 * min(masses) < 2 / 7
    assert regression_cost(tree_of("a*sin(b*x) + c*x"), 7) == np.inf
