"""The phrases of a fitted sentence: that sentence with a hole opened at one place."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, is_scalar, multiply, split_power, split_scale
from enumsr.expression.editing import Path, scale_terms
from enumsr.expression.operators import ADD, MUL, POW, VARIABLE
from enumsr.expression.tree import ONE, TOKEN_BYTES, Node, coefficient
from enumsr.fitting.fits import Trace


class HoleKind(Enum):
    """How the hole stands to the part at which a sentence is opened."""

    PLUS = "part + c*hole"
    MODULATE = "part * (1 + c*hole)"
    TIMES = "part * hole"
    REPLACE = "hole in place of part"


class Site(NamedTuple):
    """A part of a sentence, with its place in the tree and in the sentence's `Trace`."""

    path: Path
    node: Node
    last: int  # the part's root is its last node in the trace

    @classmethod
    def root(cls, tree: Node) -> "Site":
        return cls((), tree, len(tree.code) // TOKEN_BYTES - 1)

    @property
    def first(self) -> int:
        return self.last + 1 - len(self.node.code) // TOKEN_BYTES

    def operands(self) -> Iterator["Site"]:
        end = self.first
        for position, arg in enumerate(self.node.args):
            end += len(arg.code) // TOKEN_BYTES
            yield Site((*self.path, position), arg, end - 1)
            end += position > 0  # the operator's token


class Phrase(NamedTuple):
    """A sentence with one hole. The sentence itself is kept by whoever expands it."""

    kind: HoleKind
    site: Site
    term: Site  # the term that holds the site

    def linearised(self, trace: Trace, residual: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return which coefficients adjust, what multiplies the hole, and what it must explain."""
        adjoint = trace.adjoints[self.site.last]
        share = adjoint * trace.values[self.site.last]
        multiplier = share if self.kind in (HoleKind.MODULATE, HoleKind.TIMES) else adjoint
        if self.kind in (HoleKind.PLUS, HoleKind.MODULATE):
            return trace.coefficients >= 0, multiplier, residual
        outside = (trace.coefficients < self.term.first) | (trace.coefficients > self.term.last)
        return outside, multiplier, residual + share

    def spellings(self, filling: Node, amplitude: float) -> Iterator[Node]:
        """Yield what may stand at the site with the hole filled, the most general first.

        Grammars differ in where they allow brackets and coefficients, and some insist on an
        intercept. An addition starts from zero, so that its fit's first step is the screened one.
        """
        part, zero = self.site.node, coefficient(0.0)
        one = coefficient(1.0) if part.op == ADD else ONE
        if self.kind is HoleKind.PLUS:
            yield add(part, multiply(filling, zero))
            yield add(part, filling)
        elif self.kind is HoleKind.MODULATE:
            yield multiply(part, add(coefficient(1.0), multiply(filling, zero)), one)
            if part.op != ADD:
                yield add(part, multiply(part, filling, zero))
        else:
            kept = part if self.kind is HoleKind.TIMES else ONE
            scaled = multiply(filling, coefficient(amplitude))
            yield multiply(kept, scaled)
            if not self.site.path:
                yield add(scale_terms(kept, scaled), zero)
            if kept.op == ADD:
                yield scale_terms(kept, scaled)
            yield multiply(kept, filling)

    @property
    def growth(self) -> int:
        """About how much complexity it adds to the sentence, beside that of the filling."""
        if self.kind is HoleKind.REPLACE:
            return -min(self.site.node.size + 2 * self.site.node.unknowns, 6)
        return {HoleKind.PLUS: 3, HoleKind.MODULATE: 6, HoleKind.TIMES: 0}[self.kind]


def phrases_of(total: Site, every_factor: bool = False) -> Iterator[Phrase]:
    """Yield the phrases of a formula or an argument, and of all sums inside it.

    A variable's power is opened by itself only with `every_factor`.
    """
    yield Phrase(HoleKind.PLUS, total, total)
    is_sum = total.node.op == ADD
    if is_sum and not total.path:
        for kind in (HoleKind.MODULATE, HoleKind.TIMES, HoleKind.REPLACE):
            yield Phrase(kind, total, total)
    for term in total.operands() if is_sum else [total]:
        if is_scalar(term.node):
            if is_sum:
                yield Phrase(HoleKind.REPLACE, term, term)
            continue
        yield Phrase(HoleKind.MODULATE, term, term)
        yield Phrase(HoleKind.TIMES, term, term)
        factors = split_scale(term.node)[1]
        if len(factors) > 1 or is_variable_power(factors[0]):
            yield Phrase(HoleKind.REPLACE, term, term)
        for factor in term.operands() if term.node.op == MUL else [term]:
            if is_scalar(factor.node):
                continue
            if not is_variable_power(factor.node):
                yield Phrase(HoleKind.REPLACE, factor, term)
                for inner in _sums_inside(factor):
                    yield from phrases_of(inner, every_factor)
            elif every_factor and len(factors) > 1:
                yield Phrase(HoleKind.REPLACE, factor, term)


def is_variable_power(factor: Node) -> bool:
    """Return whether a factor is a variable, or a constant power of one."""
    return split_power(factor)[0].op == VARIABLE


def _sums_inside(factor: Site) -> Iterator[Site]:
    """Yield a bracket itself, or the arguments of a function or a power."""
    if factor.node.op == ADD:
        yield factor
        return
    for operand in factor.operands():
        if factor.node.op == POW and operand.node.op > POW:  # the power of a function
            yield from _sums_inside(operand)
        elif not is_scalar(operand.node):
            yield operand
