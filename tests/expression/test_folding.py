import itertools

import numpy as np
import pytest

from enumsr.expression.evaluation import evaluate
from enumsr.expression.rewriting.folding import Folder, NowhereDefined
from enumsr.expression.tree import coefficient
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import load_grammar
from tests.reference import brute_force, literal_values, tree

TREES = load_grammar("trees")


def folded(derivation, fold, values):
    """From the leaves up, as the enumerator does."""
    if not isinstance(derivation, tuple):
        return derivation
    production, operands = derivation
    if production.alias == "const":
        return coefficient(next(values))
    return fold(production.build(tuple(folded(own, fold, values) for own in operands)))


@pytest.mark.parametrize("positive", [[], [0]])
@pytest.mark.slow
def test_every_tree_is_a_member_of_an_enumerated_family(positive):
    generator, fold = np.random.default_rng(0), Folder(positive)
    columns = generator.uniform(0.3, 2, (1, 8)) * (1 if positive else np.resize([1, -1], 8))
    keys = [phrase.tree.key for phrase in Enumerator(TREES, 1, 7, positive=positive)]
    known, compared = set(keys), 0
    assert len(keys) == len(known)
    for derivation in brute_force(TREES, 1, 7):
        values = generator.uniform(0.5, 1.5, 4) * generator.choice([-1, 1], 4)
        literal = literal_values(derivation, iter(values), columns)
        # Rounding decides what 0/0 and its like give.
        if (usable := (np.abs(literal) < 1e6) & (np.abs(literal) > 1e-6)).all():
            try:
                own = folded(derivation, fold, iter(values))
            except NowhereDefined:
                continue
            assert own.key in known
            np.testing.assert_allclose(evaluate(own, columns)[usable], literal[usable], rtol=1e-7)
            compared += 1
    assert compared > 15_000


@pytest.mark.parametrize(
    "spellings",
    [
        ["c", "c**c", "abs(c)", "abs(2)**c"],
        ["c*x + c", "c*(x + c)", "c*(c - x)", "c*(c*x + c)"],
        ["c/(x + c)", "1/(c*x + c)", "c/(c - x)", "c/(c*x + 1)"],
        ["c**x", "abs(c)**(-x)", "c**(c*x)", "c**x*c**x", "2**(c*x)"],
        ["c*x**c", "abs(c*x)**c", "abs(c/x)**c"],
        ["c*c**x", "c**(x + c)"],
        ["x**(x*x)", "abs(x**x)**x"],
    ],
)
def test_spellings_of_one_family_fold_alike(spellings):
    assert len({Folder([0])(tree(text)).key for text in spellings}) == 1


def test_other_families_stay_apart():
    texts = ["x + c", "c - x", "c*x + c", "1/(x + c)", "1/(c - x)", "abs(x)**c", "c*x", "(c*x)**x"]
    for first, second in itertools.combinations(texts, 2):
        assert Folder([])(tree(first)).key != Folder([])(tree(second)).key
