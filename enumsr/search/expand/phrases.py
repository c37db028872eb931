"""The places at which a fitted sentence can be reopened, and the children that a piece gives."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, is_scalar, multiply, split_power, split_scale
from enumsr.expression.editing import Path, replace, scale_terms
from enumsr.expression.operators import ADD, MUL, POW, VARIABLE
from enumsr.expression.tree import ONE, TOKEN_BYTES, Node, coefficient
from enumsr.fitting.fits import Trace


class Move(Enum):
    PLUS = "part + c*piece"
    MODULATE = "part * (1 + c*piece)"
    TIMES = "part * piece"
    REPLACE = "piece in place of part"


class Site(NamedTuple):
    path: Path
    node: Node
    at: int  # in the trace

    @property
    def first(self) -> int:
        return self.at + 1 - len(self.node.code) // TOKEN_BYTES

    def operands(self) -> Iterator["Site"]:
        end = self.first
        for position, arg in enumerate(self.node.args):
            end += len(arg.code) // TOKEN_BYTES
            yield Site((*self.path, position), arg, end - 1)
            end += position > 0  # the operator's own token


def root_site(tree: Node) -> Site:
    return Site((), tree, len(tree.code) // TOKEN_BYTES - 1)


class Probe(NamedTuple):
    move: Move
    site: Site
    term: Site  # the term that holds the site

    def vectors(self, trace: Trace, residual: np.ndarray) -> tuple[np.ndarray, ...]:
        """Which coefficients adjust, what multiplies the piece, and what it has to explain."""
        adjoint = trace.adjoints[self.site.at]
        share = adjoint * trace.values[self.site.at]
        multiplier = share if self.move in (Move.MODULATE, Move.TIMES) else adjoint
        if self.move in (Move.PLUS, Move.MODULATE):
            return trace.coefficients >= 0, multiplier, residual
        outside = (trace.coefficients < self.term.first) | (trace.coefficients > self.term.at)
        return outside, multiplier, residual + share

    def children(self, tree: Node, piece: Node, amplitude: float) -> Iterator[Node]:
        """Additions start from zero, so that the first step of their fit is the screened one."""
        path, part, zero = self.site.path, self.site.node, coefficient(0.0)
        if self.move is Move.PLUS:
            yield replace(tree, path, add(part, _scaled(piece, zero)))
        elif self.move is Move.MODULATE:
            yield replace(tree, path, _times(part, add(coefficient(1.0), _scaled(piece, zero))))
            if part.op != ADD:
                yield replace(tree, path, add(part, multiply(part, piece, zero)))
        elif self.move is Move.TIMES:
            yield replace(tree, path, _times(part, multiply(piece, coefficient(amplitude))))
            if part.op == ADD:
                yield replace(
                    tree, path, scale_terms(part, multiply(piece, coefficient(amplitude)))
                )
        else:
            yield replace(tree, path, multiply(piece, coefficient(amplitude)))

    def plain_children(self, tree: Node, piece: Node) -> Iterator[Node]:
        """The same without a new coefficient, for a grammar that allows none here."""
        path, part = self.site.path, self.site.node
        if self.move is Move.PLUS:
            yield replace(tree, path, add(part, piece))
        elif self.move is not Move.MODULATE:
            yield replace(tree, path, multiply(part, piece) if self.move is Move.TIMES else piece)


def _scaled(piece: Node, factor: Node) -> Node:
    return scale_terms(piece, factor) if piece.op == ADD else multiply(piece, factor)


def _times(part: Node, factor: Node) -> Node:
    return multiply(part, factor, coefficient(1.0) if part.op == ADD else ONE)


def _is_variable_power(factor: Node) -> bool:
    return split_power(factor)[0].op == VARIABLE


def probes_of_sum(total: Site, every_factor: bool = False) -> Iterator[Probe]:
    """The probes of a formula or an argument, and of all inside it."""
    yield Probe(Move.PLUS, total, total)
    several = total.node.op == ADD
    if several and not total.path:
        yield Probe(Move.MODULATE, total, total)
        yield Probe(Move.TIMES, total, total)
        yield Probe(Move.REPLACE, total, total)
    for term in total.operands() if several else [total]:
        if is_scalar(term.node):
            if several:
                yield Probe(Move.REPLACE, term, term)
            continue
        yield Probe(Move.MODULATE, term, term)
        yield Probe(Move.TIMES, term, term)
        others = split_scale(term.node)[1]
        if len(others) > 1 or _is_variable_power(others[0]):
            yield Probe(Move.REPLACE, term, term)
        for factor in term.operands() if term.node.op == MUL else [term]:
            if not is_scalar(factor.node) and not _is_variable_power(factor.node):
                yield Probe(Move.REPLACE, factor, term)
                for inner in _sums_inside(factor):
                    yield from probes_of_sum(inner, every_factor)
            elif every_factor and len(others) > 1 and not is_scalar(factor.node):
                yield Probe(Move.REPLACE, factor, term)


def _sums_inside(factor: Site) -> Iterator[Site]:
    if factor.node.op == ADD:
        yield factor
        return
    for operand in factor.operands():
        if factor.node.op == POW and operand.node.op > POW:  # the power of a function
            yield from _sums_inside(operand)
        elif not is_scalar(operand.node):
            yield operand


def own_arguments(tree: Node) -> list[Node]:
    """Parts of a sentence that may serve as another function's argument, outermost first."""
    parts = [multiply(*split_scale(node)[1]) for node in tree.walk() if node.args]
    return [part for part in reversed(parts) if part.args and not _is_variable_power(part)]
