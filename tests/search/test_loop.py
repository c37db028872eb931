from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from enumsr import SymbolicRegressor
from enumsr.expression.evaluation import evaluate
from enumsr.fitting.fits import fit_trees
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import load_grammar, parse_grammar
from enumsr.grammar.membership import membership
from enumsr.search import context, guided, shortest_first
from enumsr.search.history import Child, FitLog, History
from enumsr.search.loop import Plan, Search
from enumsr.search.options import SearchOptions
from enumsr.search.running import running
from tests.reference import tree

CLASSIC = Plan(load_grammar("classic"), [Gaussian()], SearchOptions().memory_plan)


def search(data, plan=CLASSIC, budget=3000):
    with running(SearchOptions(budget=budget or 10**9, n_jobs=1), data) as runner:
        reason = runner.run(task := Search(data, plan, runner.workers))
        outcome = task.outcome()._asdict()
        return SimpleNamespace(**outcome, stop_reason=reason, exhaustive_size=task.exhaustive_size)


def observations(text, noise=0.0, rows=80, variables=2):
    generator = np.random.default_rng(0)
    columns = generator.uniform(0.5, 3, (variables, rows))
    return observe(columns, evaluate(tree(text), columns) + noise * generator.normal(size=rows))


@pytest.fixture
def fitted(monkeypatch):
    """The hash of every tree that gets fitted, in order."""
    keys = []

    def recording(trees, data, effort):
        keys.extend(sentence.key for sentence in trees)
        return fit_trees(trees, data, effort)

    for module in (shortest_first, context):
        monkeypatch.setattr(module, "fit_trees", recording)
    return keys


def test_every_formula_up_to_the_exhaustive_size_was_fitted(fitted):
    outcome = search(observations("sin(x*y)", 0.1), CLASSIC)
    assert outcome.stop_reason == "budget"
    assert outcome.exhaustive_size >= 10
    expected = {p.tree.key for p in Enumerator(CLASSIC.grammar, 2, outcome.exhaustive_size)}
    assert expected <= set(fitted)


def test_an_exhaustive_search_fits_everything_even_after_an_exact_fit(fitted):
    plan = replace(CLASSIC, exhaustive=True, max_size=13)
    outcome = search(observations("2.0*x + 1.0"), plan, None)
    assert (outcome.stop_reason, outcome.exhaustive_size) == ("exhausted", 13)
    assert set(fitted) == {phrase.tree.key for phrase in Enumerator(plan.grammar, 2, 13)}


def test_the_order_does_not_depend_on_the_budget(fitted):
    data = observations("sin(x*y)", 0.1, rows=400)
    search(data, budget=1000)
    short = fitted[:]
    fitted.clear()
    search(data, CLASSIC)
    assert len(fitted) > len(short)
    assert fitted[: len(short)] == short


@pytest.mark.parametrize("name", ["classic", "default", "rational"])
def test_guided_search_stays_inside_the_grammar(name):
    grammar = load_grammar(name)
    outcome = search(observations("exp(sin(x))/y", 0.01), replace(CLASSIC, grammar=grammar))
    kept = outcome.ranked
    assert max(shape.size for shape in kept) > outcome.exhaustive_size + 5
    assert all(membership(grammar).derives(shape) for shape in kept)


def test_a_grammar_without_sums_is_searched_too():
    grammar = parse_grammar("""
        start: c | start "*" factor -> mul
        factor: x | "tanh(" scaled ")" -> tanh | "cos(" scaled ")" -> cos
        scaled: c "*" x -> mul
        c: "c" -> const
        x: "x" -> var
    """)
    law = "1.7*x*x*y*tanh(0.6*y)*cos(2.3*x)"
    outcome = search(observations(law), replace(CLASSIC, grammar=grammar), 20_000)
    assert outcome.stop_reason == "exact"
    assert outcome.ranked[0].key == tree(law).key


def test_a_seed_is_fitted_first():
    law = "1.3*x*y*sin(0.9*x*y*y + 0.4)*log(2.0*x + 1.0*y + 1.0) + 2.0"
    outcome = search(observations(law), replace(CLASSIC, seeds=[tree(law)]), 1)
    assert outcome.exact


def test_the_length_against_error_priority_finds_a_polynomial():
    plan = replace(CLASSIC, priority="length-against-error")
    outcome = search(observations("x*x*y + 2.0*x + y"), plan, 50_000)
    assert outcome.stop_reason == "exact"
    assert outcome.ranked[0].size > outcome.exhaustive_size


def test_the_likelihood_is_replaceable():
    @dataclass(frozen=True)
    class DistrustsZeros(Gaussian):
        def spread(self, observations, level):
            return np.where(observations.target > 0, 1.0, 1e15)

    data = observations("3.0*x + 1.0")
    data = data._replace(target=np.where(data.columns[0] < 2, data.target, 0.0))
    best = search(data, replace(CLASSIC, likelihoods=[DistrustsZeros()])).ranked[0]
    assert best.key == tree("c*x + c").key
    assert best.scalars == pytest.approx([3, 1])


def test_a_grammar_with_few_formulas_runs_out_at_the_default_size_limit():
    grammar = parse_grammar("""
        start: t | t "+" start -> add
        t: c | c "*" x -> mul
        c: "c" -> const
        x: "x" -> var
    """)
    outcome = search(observations("x*y", 0.1), replace(CLASSIC, grammar=grammar), None)
    assert outcome.stop_reason == "exhausted"


def test_a_shape_that_only_a_users_grammar_has_is_screened(tmp_path):
    (tmp_path / "steps.lark").write_text("""
        start: term | term "+" start -> add
        term: c "*" step -> mul
        step: "tanh(" stretched ")" -> tanh
        stretched: c "*" logarithm -> mul
        logarithm: "log(" scaled ")" -> log
        scaled: c "*" x -> mul
        c: "c" -> const
        x: "x" -> var
    """)

    def law(X):
        steps = [(1, 2.0, 1.5, 0.7), (4, -1.3, 2.2, 0.4), (6, 0.9, 0.8, 1.6), (9, 1.7, 3.0, 0.25)]
        return sum(a * np.tanh(b * np.log(c * X[:, column])) for column, a, b, c in steps)

    X, new = np.exp(np.random.default_rng(0).uniform(-1.5, 2.5, (2, 300, 10)))
    model = SymbolicRegressor(tmp_path / "steps.lark", n_jobs=1).fit(X, law(X))
    assert model.result_.stop_reason == "exact"
    assert model.formula_.count("tanh") == 4
    np.testing.assert_allclose(model.predict(3 * new), law(3 * new), atol=1e-9)


def test_no_phrase_is_expanded_twice(monkeypatch):
    expanded, visits = [], []

    class Recording(guided.Expansion):
        def __init__(self, sentence, traced, transform, context, breadth):
            super().__init__(sentence, traced, transform, context, breadth)
            problem = transform.data.target.tobytes(), transform.data.weights.tobytes(), breadth
            values = tuple((traced.values[-1] / np.abs(traced.values[-1]).max()).round(5))
            visits.append(sentence)
            expanded.extend(
                (problem, sentence.key, values, phrase.kind, phrase.site.path, phrase.term.path)
                for phrase in self.phrases
            )

    monkeypatch.setattr(guided, "Expansion", Recording)
    search(observations("exp(sin(3*x))/(y + x*x)", rows=40), budget=9000)
    assert len(visits) > 30
    assert len(set(expanded)) == len(expanded)


def test_a_function_of_two_arguments_is_screened():
    grammar = parse_grammar("""
        start: term | term "+" start -> add
        term: c | c "*" kink -> mul
        kink: "max(" x "," c ")" -> max
        c: "c" -> const
        x: "x" -> var
    """)
    x, y = columns = np.random.default_rng(0).uniform(0, 40, (2, 80))
    rows = observe(columns, 2 * np.maximum(x, 31) - 0.5 * np.maximum(y, 12) + 3)
    assert search(rows, replace(CLASSIC, grammar=grammar), 10_000).stop_reason == "exact"


def test_a_job_does_not_fit_again_what_an_earlier_one_fitted():
    child = Child(tree("c*x + c"), 0.5)
    earlier = History(0, {})
    assert earlier.claim_fit(child)
    log = FitLog.of([earlier]).as_dict()
    assert not History(0, log).claim_fit(child)
    assert History(0, log).claim_fit(child._replace(expected_loss=0.01))
    assert History(1, log).claim_fit(child)
