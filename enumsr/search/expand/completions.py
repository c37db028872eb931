"""The pieces that screening tries in a formula: monomials, and functions of an argument."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from cachetools import LRUCache
from xxhash import xxh3_128_digest

from enumsr.expression.canonical import add, apply, build, invert, monomial, multiply, power
from enumsr.expression.editing import scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, COS, EXP, FUNCTIONS, MUL, SIN, VARIABLE
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.screening import Candidates, Grid, on_grid
from enumsr.grammar.membership import Membership
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.scoring import complexity

_MOST_DEGREE = 9
_SEASONED_PRICE = 0.4  # the share of the tables that a later job does not find on the cache
_POINTS = (40, 80, 240)  # of one shape, by detail
_IN_LOGS = -1  # in place of a detail


class Block(Protocol):
    """Candidate columns, with a piece for each group of them."""

    candidates: Candidates
    complexities: np.ndarray
    kinds: np.ndarray  # pieces of one kind are alike to the grammar

    def piece(self, group: int, winner: int) -> Node: ...


def _vectors_of_degree(variables: int, degree: int) -> Iterator[np.ndarray]:
    for used in range(1, min(variables, degree) + 1):
        cuts = itertools.combinations(range(1, degree), used - 1)
        parts = np.array([np.diff((0, *cut, degree)) for cut in cuts])
        signs = np.array(list(itertools.product((1, -1), repeat=used)))
        exponents = (parts[:, None] * signs).reshape(-1, used)
        for chosen in itertools.combinations(range(variables), used):
            vectors = np.zeros((len(exponents), variables), np.float32)
            vectors[:, chosen] = exponents
            yield vectors


@lru_cache(maxsize=6)
def exponent_table(variables: int, most: int) -> np.ndarray:
    """Exponent vectors: powers of single variables, then whole degrees while they fit in `most`."""
    singles = (1, -1, 2, -2, 0.5, -0.5, 3, 4, -3, 1.5, -1.5, -4, 5, 6)
    table = [np.zeros((1, variables)), *[exponent * np.eye(variables) for exponent in singles]]
    total = 0
    for degree in range(2, _MOST_DEGREE + 1):
        total += sum(
            2**used * math.comb(variables, used) * math.comb(degree - 1, used - 1)
            for used in range(2, degree + 1)
        )
        if total > most:
            break
        table += [v for v in _vectors_of_degree(variables, degree) if np.count_nonzero(v[0]) > 1]
    return np.concatenate(table, dtype=np.float32)


def monomial_values(exponents: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(monomials, rows); not finite where a power is undefined."""
    values = np.ones((len(exponents), columns.shape[1]))
    with np.errstate(all="ignore"):
        for column, own in zip(columns, exponents.T, strict=True):
            used = np.flatnonzero(own)
            levels, which = np.unique(own[used], return_inverse=True)
            values[used] *= (column ** levels[:, None].astype(float))[which]
    return values


def monomial_tree(exponents: Sequence[float] | np.ndarray) -> Node:
    return monomial((variable(at), float(k)) for at, k in enumerate(exponents) if k)


@cache
def shapes(membership: Membership, rich: bool) -> list[Node]:
    """The functions of one argument, written as variable 0, that the grammar may derive."""
    c, u = coefficient(), variable(0)
    scaled = multiply(c, u)
    line = add(scaled, c)
    exponents = [number(k) for k in sorted(membership.exponents) if abs(k) <= 3]
    found = [u, line, power(u, c), *[power(base, k) for base in (u, line) for k in exponents]]
    for op in membership.operators:
        if op in FUNCTIONS:
            phase_is_covered = op == EXP or (op == COS and SIN in membership.operators)
            found += [apply(op, scaled)] + [apply(op, line)] * (not phase_is_covered)
            if not any(membership.state(apply(op, inner)) for inner in (scaled, line)):
                found.append(apply(op, u))
    if SIN in membership.operators:  # 1 - cos, which no single wave screens like
        found.append(power(apply(SIN, scaled), number(2)))
    square, growth = multiply(c, power(line, number(2))), multiply(c, apply(EXP, scaled))
    found += [add(growth, c), invert(add(growth, c))]  # saturation, and a logistic step
    if rich:
        peaks = [apply(EXP, square), invert(add(square, c))]  # Gaussian and Lorentzian
        found += [*peaks, power(line, c), apply(EXP, multiply(c, invert(line)))]
    return found


@cache
def factor_shapes(membership: Membership, with_peaks: bool) -> list[Node]:
    """The bases of the factors that are screened in logarithms. A sum is written as a divisor."""
    c, u = coefficient(), variable(0)
    scaled = multiply(c, u)
    functions = [apply(op, scaled) for op in membership.operators if op in FUNCTIONS]
    inside_sums = [u, *[function for function in functions if function.op in (EXP, COS)]]
    if with_peaks:
        inside_sums.append(power(add(scaled, c), number(2)))
        functions.append(apply(EXP, multiply(c, inside_sums[-1])))
    return functions + [invert(add(multiply(c, inner), c)) for inner in inside_sums]


def substitute(shape: Node, scalars: Iterator[float], argument: Node) -> Node:
    """A shape with these scalars, of `argument`. A coefficient is multiplied into a sum."""
    if shape.op == VARIABLE:
        return argument
    if not shape.args:
        value = next(scalars)
        return coefficient(value) if shape.op == COEFFICIENT else shape
    args = [substitute(arg, scalars, argument) for arg in shape.args]
    if shape.op == MUL and args[0].op == ADD:
        return scale_terms(*args)
    return build(shape.op, args)


class _MonomialTable(NamedTuple):
    candidates: Candidates
    complexities: np.ndarray
    exponents: np.ndarray
    examples: np.ndarray  # one of each pattern that a grammar may tell apart
    patterns: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.candidates.nbytes + self.exponents.nbytes

    @classmethod
    def of(cls, exponents: np.ndarray, columns: np.ndarray) -> "_MonomialTable":
        values = monomial_values(exponents, columns)
        if not (defined := np.isfinite(values).all(axis=1)).all():
            values, exponents = values[defined], exponents[defined]
        used = np.count_nonzero(exponents, axis=1)
        raised = used - np.count_nonzero(np.abs(exponents) == 1, axis=1)
        traits = [used > 0, used > 1, raised > 0, (exponents < 0).any(1), (exponents % 1).any(1)]
        patterns = sum(trait.astype(int) << bit for bit, trait in enumerate(traits))
        _, examples, which = np.unique(patterns, return_index=True, return_inverse=True)
        complexities = 2 * used + 2 * raised + 0.1 * np.abs(exponents).sum(axis=1)
        candidates = Candidates.of(values, np.arange(len(values) + 1))
        return cls(candidates, complexities, exponents, exponents[examples], which)


@dataclass
class Monomials:
    candidates: Candidates
    complexities: np.ndarray
    kinds: np.ndarray
    exponents: np.ndarray
    _trees: dict[int, Node]

    def piece(self, group: int, winner: int) -> Node:
        if group not in self._trees:
            self._trees[group] = monomial_tree(self.exponents[group].tolist())
        return self._trees[group]


@dataclass
class Functions:
    candidates: Candidates
    complexities: np.ndarray
    kinds: np.ndarray
    shapes: list[Node]  # of each group
    scalars: np.ndarray  # of each candidate
    argument: Node

    def piece(self, group: int, winner: int) -> Node:
        return substitute(self.shapes[group], iter(self.scalars[winner].tolist()), self.argument)


class Library:
    """Blocks of pieces on one set of rows. Each is paid for as if only this library had a cache."""

    def __init__(self, bench: SearchContext, is_seasoned: bool) -> None:
        self.columns = columns = bench.data.columns
        self.positive: list[int] = np.flatnonzero(columns.min(axis=1) >= 0).tolist()
        self.magnitudes: list[float] = np.median(np.abs(columns), axis=1).clip(1e-300).tolist()
        self.specimens: list[Node] = []  # one piece of each kind
        self._membership, self._meter, self._shelf = bench.membership, bench.meter, bench.cache
        self._name = bench.table.grammar, columns.shape, xxh3_128_digest(columns.tobytes())
        self._cells, self._price = bench.table.memory.cells, _SEASONED_PRICE if is_seasoned else 1
        self._paid: LRUCache[object, int] = LRUCache(3 * self._cells, getsizeof=int)
        self.allowed: dict[tuple[object, ...], list[bool]] = {}  # by place, for each kind
        self._kinds: dict[tuple[int, int], int] = {}
        self._monomials: dict[int, tuple[np.ndarray, dict[int, Node]]] = {}  # kinds and trees
        self._usable: dict[tuple[int, int, int], tuple[list[Node], np.ndarray, np.ndarray]] = {}

    def _kind(self, piece: Node) -> int:
        key = piece.op, self._membership.state(piece)
        if key not in self._kinds:
            self._kinds[key] = len(self.specimens)
            self.specimens.append(piece)
        return self._kinds[key]

    def _pay(self, key: object, cells: int, price: float) -> None:
        if self._paid.get(key) is None:
            self._paid[key] = min(cells + 1, self._cells)
            self._meter.charge(self._price * price)

    def monomials(self, most: int) -> Monomials:
        variables, rows = self.columns.shape
        exponents = exponent_table(variables, min(most, self._cells // max(rows, variables)))
        count, cells = len(exponents), len(exponents) * rows
        table = self._shelf.get(
            (self._name, count), lambda: _MonomialTable.of(exponents, self.columns)
        )
        self._pay(count, cells, 2 * work.TABLE_CELL * cells)
        if count not in self._monomials:
            # Specimens use spare variables, which cancel against nothing in a formula.
            spare = [0.0] * variables
            known = [self._kind(monomial_tree([*spare, *own])) for own in table.examples]
            self._monomials[count] = np.array(known)[table.patterns], {}
        kinds, trees = self._monomials[count]
        return Monomials(table.candidates, table.complexities, kinds, table.exponents, trees)

    def functions(self, argument: Node, detail: int) -> Functions | None:
        """Every shape that the grammar derives for this argument."""
        usable, kinds, complexities = self._usable_shapes(argument, detail)
        if not usable:
            return None
        key = argument.key, argument.scalars, detail, tuple([shape.key for shape in usable])
        grid = self._shelf.get((self._name, key), lambda: self._grid(argument, usable, detail))
        cells, defined = grid.candidates.values.size, grid.formulas
        self._pay(key, cells, 4 * work.BLOCK + work.TABLE_CELL * cells)
        if not len(defined):
            return None
        complexities = complexities[defined] + complexity(argument)
        own = [usable[at] for at in defined.tolist()]
        return Functions(grid.candidates, complexities, kinds[defined], own, grid.scalars, argument)

    def factors(self, argument: Node) -> Functions | None:
        """The same for factors, whose columns are the logarithms of their magnitudes."""
        return self.functions(argument, _IN_LOGS)

    def _grid(self, argument: Node, usable: list[Node], detail: int) -> Grid:
        values = np.array([evaluate(argument, self.columns)])
        if detail == _IN_LOGS:
            return on_grid(usable, values, _POINTS[0 if argument.args else 1], 0, in_logs=True)
        points = min(_POINTS[detail], self._cells // (len(usable) * values.size))
        return on_grid(usable, values, max(points, 1), detail)

    def _usable_shapes(
        self, argument: Node, detail: int
    ) -> tuple[list[Node], np.ndarray, np.ndarray]:
        key = argument.op, self._membership.state(argument), detail
        if key not in self._usable:
            usable, kinds = [], []
            in_logs = detail == _IN_LOGS
            for shape in (
                factor_shapes(self._membership, not argument.args)
                if in_logs
                else shapes(self._membership, detail == 2)
            ):
                piece = substitute(shape, iter(shape.scalars), argument)
                if piece.key != ONE.key and self._membership.state(piece):
                    usable.append(shape)
                    kinds.append(self._kind(piece))
            self._meter.charge(work.CHILD * len(usable))
            complexities = np.array([complexity(shape) for shape in usable])
            self._usable[key] = usable, np.array(kinds, int), complexities
        return self._usable[key]
