"""What may fill a phrase's hole, evaluated on the rows: monomials, and the grammar's shapes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from xxhash import xxh3_128_digest

from enumsr.expression.canonical import build, multiply, split_power
from enumsr.expression.editing import rewrite, scale_terms, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, MUL, VARIABLE
from enumsr.expression.tree import Node, coefficient, hole, variable
from enumsr.fitting import screening
from enumsr.fitting.screening import Candidates, on_grid
from enumsr.grammar.membership import State, States, membership
from enumsr.grammar.productions import Grammar
from enumsr.grammar.shapes import shapes_of
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.expand.monomials import (
    exponent_table,
    monomial_complexities,
    monomial_states,
    monomial_tree,
    monomial_values,
)
from enumsr.search.scoring import complexity
from enumsr.search.tuning import Detail

_LATER_JOBS_PRICE = 0.4  # the share of the tables that a job does not find in the cache


@dataclass
class Completions:
    """Fillings in groups. A group is one formula, at each of its starting values."""

    candidates: Candidates
    complexities: np.ndarray  # of each group
    states: States  # all that the grammar can tell of the groups
    state_numbers: np.ndarray  # which of those each group has

    def tree(self, group: int, candidate: int) -> Node:
        """Return a group's formula, with one candidate's starting values."""
        raise NotImplementedError


@dataclass
class Monomials(Completions):
    """Each is a group by itself."""

    exponents: np.ndarray
    _trees: dict[int, Node] = field(default_factory=dict)

    def tree(self, group: int, candidate: int = 0) -> Node:
        if group not in self._trees:
            self._trees[group] = monomial_tree(self.exponents[group].tolist())
        return self._trees[group]

    @property
    def nbytes(self) -> int:
        return self.candidates.nbytes + self.exponents.nbytes


@dataclass
class Shapes(Completions):
    """The grammar's shapes of one argument."""

    shapes: list[Node]  # of each group
    scalars: np.ndarray  # of each candidate
    argument: Node

    def tree(self, group: int, candidate: int) -> Node:
        return substitute(self.shapes[group], iter(self.scalars[candidate].tolist()), self.argument)


def substitute(shape: Node, scalars: Iterator[float], argument: Node) -> Node:
    """Return a shape of `argument`, with these scalars. A coefficient is multiplied into a sum."""
    if shape.op == VARIABLE:
        return argument
    if not shape.args:
        value = next(scalars)
        return coefficient(value) if shape.op == COEFFICIENT else shape
    args = [substitute(arg, scalars, argument) for arg in shape.args]
    if shape.op == MUL and len(args) == 2 and args[0].op == ADD and not args[1].args:
        return scale_terms(*args)
    return build(shape.op, args)


class _Derivable(NamedTuple):
    """The shapes that the grammar derives for one kind of argument."""

    shapes: list[Node]
    states: States
    complexities: np.ndarray


class CompletionTables:
    """Evaluates completions on one set of rows.

    The process's cache may hold a table already. Its work is counted as if only this object had a
    cache, so that the count does not depend on which process ran which job.
    """

    def __init__(self, context: SearchContext, follows_other_jobs: bool) -> None:
        self.columns = columns = context.data.columns
        self.positive: list[int] = np.flatnonzero(columns.min(axis=1) >= 0).tolist()
        self.magnitudes: list[float] = np.median(np.abs(columns), axis=1).clip(1e-300).tolist()
        self._context, self._grammar = context, context.problem.grammar
        self._name = self._grammar, columns.shape, xxh3_128_digest(columns.tobytes())
        self._cells = context.problem.memory.cells
        self._price = _LATER_JOBS_PRICE if follows_other_jobs else 1
        self._paid: LRUCache[object, int] = LRUCache(3 * self._cells, getsizeof=int)

    def monomials(self, most: int) -> Monomials:
        """Return about so many monomials, of those that are defined on every row."""
        variables, rows = self.columns.shape
        most = min(most, self._cells // max(rows, variables))
        count = len(exponent_table(variables, most))
        self._pay(count, count * rows, 2 * work.TABLE_CELL * count * rows)
        return self._context.cache.get((self._name, count), lambda: self._monomials(most))

    def shapes(self, argument: Node, grid: Detail, in_logs: bool = False) -> Shapes | None:
        """Return the shapes of an argument, if the grammar derives any.

        `in_logs` gives the logarithms of those that can be the base of a factor.
        """
        state = self._context.membership.state
        plain, scaled = state(argument), state(scale_terms(argument, coefficient()))
        derivable = _derivable_shapes(
            self._grammar, plain, scaled, grid.shapes, in_logs, not argument.args
        )
        if not derivable.shapes:
            return None
        key = argument.key, argument.scalars, grid, in_logs
        table = self._context.cache.get(
            (self._name, key), lambda: self._tabulated(argument, derivable.shapes, grid, in_logs)
        )
        cells, defined = table.candidates.values.size, table.formulas
        self._pay(
            key,
            cells,
            (4 + len(derivable.shapes) / 10) * work.COMPLETIONS + work.TABLE_CELL * cells,
        )
        if not len(defined):
            return None
        return Shapes(
            table.candidates,
            derivable.complexities[defined] + complexity(argument),
            derivable.states,
            defined,
            [derivable.shapes[number] for number in defined.tolist()],
            table.scalars,
            argument,
        )

    def _pay(self, key: object, cells: int, price: float) -> None:
        if self._paid.get(key) is None:
            self._paid[key] = min(cells + 1, self._cells)
            self._context.counter.charge(self._price * price)

    def _monomials(self, most: int) -> Monomials:
        """Return the simplest monomials that are defined on all rows, at most so many."""
        exponents = exponent_table(len(self.columns), most)
        states, numbers = monomial_states(self._context.membership, len(self.columns), most)
        values = monomial_values(exponents, self.columns)
        if not (defined := np.isfinite(values).all(axis=1)).all():
            values, exponents, numbers = values[defined], exponents[defined], numbers[defined]
        candidates = Candidates.of(values, np.arange(len(values) + 1))
        return Monomials(candidates, monomial_complexities(exponents), states, numbers, exponents)

    def _tabulated(
        self, argument: Node, shapes: list[Node], grid: Detail, in_logs: bool
    ) -> screening.Grid:
        values = np.array([evaluate(argument, self.columns)])
        points = max(min(grid.points, self._cells // (len(shapes) * values.size)), 1)
        return on_grid(shapes, values, points, grid.level, in_logs)


@lru_cache(maxsize=4096)
def _derivable_shapes(
    grammar: Grammar,
    argument: State,
    scaled: State,
    count: int,
    in_logs: bool,
    is_plain_variable: bool,
) -> _Derivable:
    """Return the shapes that the grammar derives for an argument u, given the state of c*u too."""
    shapes, states = [], []
    for shape in shapes_of(grammar, count):
        phrase, is_scaled = _as_phrase(shape)
        (state,) = membership(grammar).fill(phrase, (scaled if is_scaled else argument,))
        if state.symbols and (not in_logs or _is_base(shape, is_plain_variable)):
            shapes.append(shape)
            states.append(state)
    return _Derivable(shapes, tuple(states), np.array([complexity(shape) for shape in shapes]))


@lru_cache(maxsize=1024)
def _as_phrase(shape: Node) -> tuple[Node, bool]:
    """Return a shape with a hole for its argument u, and whether the hole stands for c*u."""
    scaled = multiply(variable(0), coefficient())
    phrase = rewrite(shape, lambda node: hole(0) if node.key == scaled.key else node)
    return with_variables(phrase, [hole(0)]), phrase.has_hole


def _is_base(shape: Node, may_be_shifted: bool) -> bool:
    """Return whether a shape stands for all its powers. For a sum, the reciprocal does."""
    base, exponent = split_power(shape)
    is_shifted = any(node.op == ADD for part in base.args for node in part.walk())
    is_base = shape.op in FUNCTIONS or (base.op == ADD and exponent.value == -1)
    return is_base and (may_be_shifted or not is_shifted)
