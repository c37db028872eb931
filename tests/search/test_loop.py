from dataclasses import dataclass, replace

import numpy as np
import pytest

from enumsr.expression.evaluation import evaluate
from enumsr.fitting.fits import Fitter
from enumsr.fitting.likelihoods import Gaussian
from enumsr.grammar.derivation import Enumerator
from enumsr.grammar.loading import load_grammar, parse_grammar
from enumsr.grammar.membership import membership
from enumsr.regression.discovery import observe
from enumsr.search.length_against_error import LengthAgainstError
from enumsr.search.loop import Plan, Search
from tests.reference import tree

CLASSIC = Plan(load_grammar("classic"), [Gaussian()], budget=3000)


def observations(text, noise=0.0, rows=80, variables=2):
    generator = np.random.default_rng(0)
    columns = generator.uniform(0.5, 3, (variables, rows))
    return observe(columns, evaluate(tree(text), columns) + noise * generator.normal(size=rows))


@pytest.fixture
def fitted(monkeypatch):
    """The hash of every tree that gets fitted, in order."""
    keys, original = [], Fitter.fit

    def recording(self, trees, data, effort):
        keys.extend(own.key for own in trees)
        return original(self, trees, data, effort)

    monkeypatch.setattr(Fitter, "fit", recording)
    return keys


def test_every_formula_up_to_the_exhaustive_size_was_fitted(fitted):
    outcome = Search(observations("sin(x*y)", 0.1), CLASSIC).run()
    assert outcome.stop_reason == "budget"
    assert outcome.exhaustive_size >= 10
    expected = {p.tree.key for p in Enumerator(CLASSIC.grammar, 2, outcome.exhaustive_size)}
    assert expected <= set(fitted)


def test_an_exhaustive_search_fits_everything_even_after_an_exact_fit(fitted):
    plan = replace(CLASSIC, priority=None, max_size=13, budget=None)
    outcome = Search(observations("2.0*x + 1.0"), plan).run()
    assert (outcome.stop_reason, outcome.exhaustive_size) == ("exhausted", 13)
    assert set(fitted) == {phrase.tree.key for phrase in Enumerator(plan.grammar, 2, 13)}


def test_the_order_does_not_depend_on_the_budget(fitted):
    data = observations("sin(x*y)", 0.1, rows=400)
    Search(data, replace(CLASSIC, budget=1000)).run()
    short = fitted[:]
    fitted.clear()
    Search(data, CLASSIC).run()
    assert len(fitted) > len(short)
    assert fitted[: len(short)] == short


@pytest.mark.parametrize("name", ["classic", "default", "rational"])
def test_guided_search_stays_inside_the_grammar(name):
    grammar = load_grammar(name)
    outcome = Search(observations("exp(sin(x))/y", 0.01), replace(CLASSIC, grammar=grammar)).run()
    short = {phrase.tree.key for phrase in Enumerator(grammar, 2, outcome.exhaustive_size + 1)}
    kept = outcome.ranked
    assert max(shape.size for shape in kept) > outcome.exhaustive_size + 5
    assert all(shape.key in short or membership(grammar).derives(shape) for shape in kept)


def test_a_grammar_without_sums_is_searched_too():
    grammar = parse_grammar("""
        start: c | start "*" factor -> mul
        factor: x | "tanh(" scaled ")" -> tanh | "cos(" scaled ")" -> cos
        scaled: c "*" x -> mul
        c: "c" -> const
        x: "x" -> var
    """)
    law = "1.7*x*x*y*tanh(0.6*y)*cos(2.3*x)"
    outcome = Search(observations(law), replace(CLASSIC, grammar=grammar, budget=20_000)).run()
    assert outcome.stop_reason == "exact"
    assert outcome.ranked[0].key == tree(law).key


def test_a_seed_is_fitted_first():
    law = "1.3*x*y*sin(0.9*x*y*y + 0.4)*log(2.0*x + 1.0*y + 1.0) + 2.0"
    outcome = Search(observations(law), replace(CLASSIC, seeds=[tree(law)], budget=1)).run()
    assert outcome.exact


def test_the_length_against_error_priority_finds_a_polynomial():
    plan = replace(CLASSIC, priority=LengthAgainstError, budget=50_000)
    outcome = Search(observations("x*x*y + 2.0*x + y"), plan).run()
    assert outcome.stop_reason == "exact"
    assert outcome.ranked[0].size > outcome.exhaustive_size


def test_the_likelihood_is_replaceable():
    @dataclass(frozen=True)
    class DistrustsZeros(Gaussian):
        def spread(self, observations, level):
            return np.where(observations.target > 0, 1.0, 1e15)

    data = observations("3.0*x + 1.0")
    data = data._replace(target=np.where(data.columns[0] < 2, data.target, 0.0))
    best = Search(data, replace(CLASSIC, likelihoods=[DistrustsZeros()])).run().ranked[0]
    assert best.key == tree("c*x + c").key
    assert best.scalars == pytest.approx([3, 1])
