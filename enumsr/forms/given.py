"""The forms and guesses among a search's options."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from enumsr.errors import InputError
from enumsr.expression.canonical import build, multiply, power, split_power
from enumsr.expression.operators import NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node, coefficient
from enumsr.forms.form import Fitted, Form
from enumsr.forms.parsing import parse_form
from enumsr.grammar.membership import membership
from enumsr.grammar.productions import MOST_NODES, Grammar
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


def given_forms(options: SearchOptions, symbols: Sequence[str], others: Sequence[str]) -> Given:
    """Return the options' forms and guesses, parsed. `others` are the unused columns."""
    rules = options.loaded_grammar().names if options.form else ()
    forms = [parse_form(text, symbols, others, rules) for text in texts_of(options.form)]
    forms += [parse_form(text, symbols, others) for text in texts_of(options.guess)]
    with_holes = [form for form in forms if form.holes]
    if len(with_holes) > 1:
        raise InputError("only one form may have holes")
    return Given([form for form in forms if not form.holes], next(iter(with_holes), None), [])


def seeds_from(guesses: Sequence[Fitted], grammar: Grammar, max_size: int | None) -> list[Node]:
    """Return each guess as a sentence, if need be with a coefficient wherever one can stand."""
    seeds = []
    for guess in guesses:
        tree = _loosened(guess.tree)
        sentences = map(membership(grammar).admit, (tree, multiply(tree, coefficient(1.0))))
        seeds += [s for s in sentences if s and s.size <= (max_size or MOST_NODES)][:1]
    return seeds


def _loosened(tree: Node) -> Node:
    """Return the tree with a factor on each variable, and its numbers as coefficients."""
    base, exponent = split_power(tree)
    if base.op == VARIABLE:
        return multiply(tree, coefficient(1.0))
    if tree.op == POW and exponent is tree.args[1]:
        whole = exponent.op == NUMBER and exponent.value in (-2, -1, -0.5, 0.5, 2)
        return power(_loosened(base), exponent if whole else coefficient(exponent.value))
    return build(tree.op, [*map(_loosened, tree.args)]) if tree.args else coefficient(tree.value)
