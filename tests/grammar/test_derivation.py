import itertools
from collections import defaultdict

import numpy as np
import pytest
from scipy.optimize import least_squares

from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import SIN
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import BUILT_IN, load_grammar, parse_grammar
from enumsr.grammar.membership import membership
from enumsr.grammar.scaling import is_unit_free
from tests.reference import (
    COLUMNS,
    aliases_in,
    brute_force,
    canonical,
    coefficient_values,
    literal_values,
    tree,
    with_coefficients,
)

NESTED = parse_grammar("""
start: any
any: "c" -> const | "x" -> var
   | any "+" any -> add | any "-" any -> sub | any "*" any -> mul | any "/" any -> div
   | "exp(" any ")" -> exp
""")
POLYNOMIALS = parse_grammar("""
start: term "+" start -> add | const
term: const "*" x -> mul | term "*" x -> mul
const: "c" -> const
x: "x" -> var
""")
CLASSIC = load_grammar("classic")


def keys(grammar, variables, max_size):
    return [phrase.tree.key for phrase in Enumerator(grammar, variables, max_size)]


@pytest.mark.parametrize(
    ("grammar", "size"), [(CLASSIC, 18), (NESTED, 7), (load_grammar("default"), 10)]
)
def test_enumeration_yields_each_distinct_formula_of_brute_force_once(grammar, size):
    everything = brute_force(grammar, 2, size)
    distinct = {canonical(derivation).key for derivation in everything}
    assert len(everything) > len(distinct) > 500
    assert sorted(keys(grammar, 2, size)) == sorted(distinct)


@pytest.mark.parametrize("room", [0, 20_000, 300_000])
@pytest.mark.parametrize(("grammar", "size"), [(CLASSIC, 16), (load_grammar("trees"), 6)])
def test_an_enumerator_out_of_room_loses_no_formula_and_keeps_its_word(grammar, size, room):
    sizes = {phrase.tree.key: phrase.size for phrase in Enumerator(grammar, 2, size)}
    cramped, firsts = Enumerator(grammar, 2, size, room), {}
    for phrase in cramped:
        firsts.setdefault(phrase.tree.key, cramped.next_size)
    assert cramped.is_full or room > 100_000
    assert firsts == sizes


def test_polynomials_are_counted_as_sets_of_monomials():
    costs = [2 * degree + 2 for degree in range(1, 10) for _ in range(degree + 1)]
    subsets = (chosen for count in range(5) for chosen in itertools.combinations(costs, count))
    assert len(keys(POLYNOMIALS, 2, 21)) == sum(1 + sum(chosen) <= 21 for chosen in subsets)


def test_sentences_come_shortest_first():
    sizes = [phrase.size for phrase in Enumerator(CLASSIC, 2, 14)]
    assert sizes == sorted(sizes)


@pytest.mark.parametrize(
    ("grammar", "size"), [pytest.param(CLASSIC, 15, marks=pytest.mark.slow), (NESTED, 6)]
)
def test_equal_hashes_mean_equal_families(grammar, size):
    """Each spelling can be fitted to any member of its canonical form's family, and vice versa."""
    generator, columns = np.random.default_rng(1), COLUMNS[:2, :12]
    groups = defaultdict(list)
    for derivation in brute_force(grammar, 2, size):
        groups[canonical(derivation).key].append(derivation)
    merged = [group for group in groups.values() if len(group) > 1]
    assert len(merged) > 50
    for group in merged:
        for derivation in (group[0], group[-1]):
            values = generator.uniform(0.5, 1.5, list(aliases_in(derivation)).count("const"))
            literal = literal_values(derivation, iter(values), columns)
            if not np.all(np.abs(literal) < 20):
                continue
            form = canonical(derivation, iter(values))
            np.testing.assert_allclose(evaluate(form, columns), literal, rtol=1e-9, atol=1e-9)
            if form.unknowns:
                classic = coefficient_values(form)
                moved = with_coefficients(form, classic * generator.uniform(0.9, 1.1, len(classic)))
                assert distance(derivation, values, evaluate(moved, columns), columns) < 1e-6


def distance(derivation, start, target, columns):
    def residual(values):
        return (literal_values(derivation, iter(values), columns) - target) / (1 + np.abs(target))

    return np.abs(least_squares(residual, start, gtol=1e-15, ftol=1e-15, xtol=1e-15).fun).max()


def test_deleting_a_production_removes_exactly_its_formulas():
    lines = (BUILT_IN / "classic.lark").read_text().splitlines()
    without_sine = parse_grammar("\n".join(line for line in lines if "-> sin" not in line))
    everything = [phrase.tree for phrase in Enumerator(CLASSIC, 2, 16)]
    kept = [t.key for t in everything if all(node.op != SIN for node in t.walk())]
    assert len(kept) < len(everything)
    assert sorted(keys(without_sine, 2, 16)) == sorted(kept)


def test_membership_agrees_with_enumeration():
    is_classic = membership(CLASSIC).derives
    classic = {phrase.tree.key: phrase.tree for phrase in Enumerator(CLASSIC, 1, 22)}
    assert all(map(is_classic, classic.values()))
    others = [phrase.tree for phrase in Enumerator(load_grammar("default"), 1, 11)]
    assert [is_classic(other) for other in others] == [other.key in classic for other in others]


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("c*x**3*y*sqrt(c*x + c)*cbrt(c*y + c)/(c*sin(c*x + c)*sqrt(c*y + c) + c) + c", True),
        ("c*log(c*x*y + c*x + c)*exp(c*x*x)*sin(c*x + c)*sin(c*y + c) + c", True),
        ("c*x", False),
        ("c*x*(c*x + c*y) + c", False),
        ("c*sin(c*sin(c*x + c) + c) + c", False),
        ("c/(c/(c*x + c) + c) + c", False),
        ("c/(c*x + c)/(c*y + c) + c", False),
        ("c*sqrt(c*x + c)*sqrt(c*x + c) + c", False),
        ("c*exp(c*x + c*y) + c", False),
    ],
)
def test_the_classic_grammar_has_its_published_restrictions(text, allowed):
    assert membership(CLASSIC).derives(tree(text)) == allowed


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ('c "*" x "*" x -> mul', True),
        ('c "/" x -> div', True),
        ('c "+" x -> add', False),
        ('c "*" f -> mul\nf: "sin(" x ")" -> sin', False),
        ('c "*" f -> mul\nf: x "^" c -> pow', True),
        ('c "*" f -> mul\nf: x "^" g -> pow\ng: c "*" x -> mul', False),
        ("c | x", False),
    ],
)
def test_which_grammars_are_free_of_units(start, expected):
    grammar = parse_grammar(f'start: {start}\nc: "c" -> const\nx: "x" -> var')
    assert is_unit_free(grammar) == expected


@pytest.mark.parametrize("name", ["classic", "default", "rational"])
def test_the_built_in_grammars_are_free_of_units(name):
    assert is_unit_free(load_grammar(name))


def test_a_product_may_divide_a_product():
    grammar = parse_grammar('start: p "/" p -> div\np: "x" -> var | p "*" p -> mul')
    assert membership(grammar).derives(tree("x**2/(y*z**3)"))
    assert not membership(grammar).derives(tree("x*y"))
