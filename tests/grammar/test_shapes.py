"""What the guided search takes from a grammar: its shapes, and which of them a hole takes."""

from itertools import islice

import pytest

from enumsr.expression.editing import replace
from enumsr.expression.tree import hole
from enumsr.grammar.derivation import Deriver, first_hole
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import load_grammar, parse_grammar
from enumsr.grammar.membership import membership
from enumsr.grammar.shapes import shapes_of
from enumsr.search.expand.phrases import Site, phrases_of
from enumsr.search.tuning import COARSE
from tests.reference import tree

SIZES = {"default": 11, "rational": 13, "trees": 6, "classic": 17, "density": 10}


def keys(trees):
    return [tree(text).key if isinstance(text, str) else text.key for text in trees]


def test_the_default_shapes_begin_with_the_usual_functions():
    shapes = keys(shapes_of(load_grammar("default"), COARSE.shapes))
    usual = ["1/(c*x + c)", "exp(c*x)", "sin(c*x + c)", "exp(c*(c*x + c)**2)", "1/(c*exp(c*x) + c)"]
    assert set(keys(usual)) < set(shapes)
    assert not set(keys(["exp(c*x + c)", "cos(c*x + c)", "exp(c*x**2)"])) & set(shapes)


def test_a_shape_holds_its_argument_as_often_as_its_rule_demands():
    grammar = parse_grammar("""
        start: term | term "+" start -> add
        term: c "*" ratio -> mul
        ratio: x "/(" shifted ")" -> div
        shifted: x "+" c -> add
        c: "c" -> const
        x: "x" -> var
    """)
    assert keys(shapes_of(grammar, 10)) == keys(["x", "x/(x + c)"])


@pytest.mark.parametrize(("name", "size"), SIZES.items())
def test_the_automaton_accepts_every_sentence_that_is_enumerated(name, size):
    grammar = load_grammar(name)
    sentences = [phrase.tree for phrase in Enumerator(grammar, 2, size, positive=[0])]
    assert len(sentences) > 200
    assert all(map(membership(grammar).derives, sentences))


@pytest.mark.parametrize(
    "rules",
    [
        'start: t | start "-" t -> sub\nt: c | x | t "/" f -> div\nf: x | "sqrt(" t ")" -> sqrt',
        'start: t | t "+" start -> add\nt: x | x "*" t -> mul | "sin(" start ")" -> sin',
        'start: c | x | start "+" start -> add | "-" start -> neg',
        'start: c | x | start "*" start -> mul | start "-" start -> sub | start "/" start -> div',
        'start: c "*" f -> mul\nf: g | g "*" f -> mul\ng: x | e "^2" -> square\n'
        'e: "exp(" x ")" -> exp',
    ],
)
def test_the_automaton_accepts_sentences_whose_parts_merge_or_cancel(rules):
    coefficient = '\nc: "c" -> const' * (" c " in rules)
    grammar = parse_grammar(rules + '\nx: "x" -> var' + coefficient)
    sentences = [derived.tree for derived in islice(Enumerator(grammar, 2, 16), 600)]
    assert len(sentences) > 30
    assert all(map(membership(grammar).derives, sentences))


@pytest.mark.parametrize("name", ["default", "classic", "rational"])
def test_a_hole_takes_just_the_fillings_that_make_a_sentence(name):
    automaton, verdicts = membership(load_grammar(name)), []
    fillings = list(map(tree, ["z", "1/z", "sqrt(z)", "exp(c*z)", "1/(c*z + c)", "sin(c*z + c)"]))
    states = tuple(map(automaton.state, fillings))
    for sentence in map(tree, ["c*x + c", "c*x/(c*y + c) + c", "c*x*sin(c*y + c) + c"]):
        for phrase in phrases_of(Site.root(sentence), every_factor=True):
            for number, part in enumerate(phrase.spellings(hole(0), 1.0)):
                whole = automaton.replace(sentence, phrase.site.path, automaton.fill(part, states))
                parts = [list(phrase.spellings(filling, 1.0))[number] for filling in fillings]
                children = [replace(sentence, phrase.site.path, part) for part in parts]
                assert automaton.are_sentences(whole) == list(map(automaton.derives, children))
                verdicts += automaton.are_sentences(whole)
    assert 0.05 < sum(verdicts) / len(verdicts) < 0.95


def test_deriving_from_the_top_reaches_the_enumerated_sentences_and_no_phrase_twice():
    grammar = load_grammar("classic")
    deriver, sentences = Deriver(grammar, 2, 13), set()
    phrases = [deriver.start]
    for phrase in phrases:
        if opened := first_hole(phrase.tree):
            phrases += deriver.children(phrase, opened[0], opened[1].index)
        else:
            sentences.add(phrase.tree.key)
    assert sentences == {sentence.tree.key for sentence in Enumerator(grammar, 2, 13)}
    assert len({(phrase.tree.key, phrase.size) for phrase in phrases}) == len(phrases)
