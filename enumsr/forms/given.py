"""The forms and guesses among a search's options."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.canonical import build, multiply, power, split_power
from enumsr.expression.editing import scale_terms
from enumsr.expression.operators import ADD, NUMBER, POW, VARIABLE
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import ONE, Node, coefficient
from enumsr.forms.form import Fitted, Form
from enumsr.forms.parsing import parse_form
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import Grammar
from enumsr.search.options import SearchOptions, texts_of

Step = TypeVar("Step", Form, Fitted)
Stepped = TypeVar("Stepped")


class Given(NamedTuple):
    """The user's formulas, and the reasons why some guesses failed."""

    complete: list[Form]  # forms without holes, and guesses
    with_holes: Form | None
    failures: list[str]

    @property
    def replaces_search(self) -> bool:
        """Return whether there is nothing to search for."""
        return not self.with_holes and any(form.role == "form" for form in self.complete)

    def each(self, step: Callable[[Step], Stepped], items: Iterable[Step]) -> list[Stepped]:
        """Take a step with each form. A guess that fails is noted, and costs only itself."""
        done = []
        for item in items:
            try:
                done.append(step(item))
            except InputError as error:
                if (item if isinstance(item, Form) else item.form).role != "guess":
                    raise
                self.failures.append(str(error))
        return done


def given_forms(
    options: SearchOptions, symbols: Sequence[str], others: Sequence[str], is_negative: bool = False
) -> Given:
    """Return the options' forms and guesses, parsed. `others` are the unused columns.

    `is_negative` says that of the target.
    """
    rules = options.loaded_grammar().names if options.form else ()
    forms = [
        parse_form(text, symbols, others, rules, is_negative) for text in texts_of(options.form)
    ]
    forms += [
        parse_form(text, symbols, others, (), is_negative) for text in texts_of(options.guess)
    ]
    with_holes = [form for form in forms if form.holes]
    if len(with_holes) > 1:
        raise InputError("only one form may have holes")
    return Given([form for form in forms if not form.holes], next(iter(with_holes), None), [])


def as_sentence(
    formula: Node, columns: np.ndarray, grammar: Grammar, largest: float
) -> Node | None:
    """Return a sentence that the formula is an instance of, if the grammar derives one."""
    with np.errstate(all="ignore"):
        trees = [_loosened(tree) for tree in (formula, normal_form(formula, columns))]
    sentences = map(membership(grammar).admit, [*trees, *map(_with_factors, trees)])
    return next((s for s in sentences if s and s.size <= largest), None)


def _with_factors(tree: Node) -> Node:
    """Return the tree with a coefficient in front of each term."""
    return scale_terms(tree, coefficient(1.0))


def _loosened(tree: Node) -> Node:
    """Return the tree with a factor on each variable and each term, and no fixed numbers."""
    base, exponent = split_power(tree)
    if base.op == VARIABLE:
        tree = power(base, _loosened_exponent(exponent)) if exponent is not ONE else base
        return multiply(tree, coefficient(1.0))
    if tree.op == POW and exponent is tree.args[1]:
        return power(_loosened(base), _loosened_exponent(exponent))
    if not tree.args:
        return coefficient(tree.value)
    loose = build(tree.op, [*map(_loosened, tree.args)])
    return _with_factors(loose) if tree.op == ADD else loose


def _loosened_exponent(exponent: Node) -> Node:
    is_common = exponent.op == NUMBER and exponent.value in (-2, -1, -0.5, 0.5, 2)
    return exponent if is_common else coefficient(exponent.value)
