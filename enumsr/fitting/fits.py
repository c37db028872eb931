"""Fitting trees to rows: the Python side of the kernels."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from enumsr.expression.canonical import split_scale, terms
from enumsr.expression.editing import with_scalars
from enumsr.expression.operators import COEFFICIENT
from enumsr.expression.tree import TOKEN_BYTES, Node, variable
from enumsr.fitting.kernels import interpreter
from enumsr.fitting.kernels.least_squares import FIXED, MOST_SCATTERED, UNKNOWN, Effort, fit_batch
from enumsr.fitting.weighted import Data, unweighted

QUICK = Effort(passes=10, tolerance=2e-5, starts=24, descents=2)
STEADY = Effort(passes=25, tolerance=1e-5, starts=16, descents=1)
CAREFUL = Effort(passes=40, tolerance=1e-6, starts=256, descents=4)
THOROUGH = Effort(passes=60, tolerance=1e-6, starts=256, descents=4, scattered=12)
SCATTERED = THOROUGH._replace(scattered=400)
FINAL = Effort(passes=100, tolerance=1e-12, starts=256, descents=4)
_QR_BLOCK = 32  # columns of LAPACK's work space. It is called directly, as NumPy adds 20 µs.
_ALL_FREE = np.empty(0, int)


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """Return R of the QR decomposition."""
    factored = lapack.dgeqrf(matrix, _QR_BLOCK * matrix.shape[1])[0][: matrix.shape[1]]
    return np.asarray(factored * _upper_triangle(*factored.shape))


def damped_factor(design: np.ndarray, damping: float) -> np.ndarray:
    """Return R for a design with one row for each term, invertible even if they are dependent."""
    return triangular_factor(np.vstack([design.T, damping * np.eye(len(design))]))


@lru_cache(maxsize=256)
def _upper_triangle(rows: int, columns: int) -> np.ndarray:
    return np.triu(np.ones((rows, columns), bool))


class Fit(NamedTuple):
    """A fitted sentence. `shape` still holds the starting values; `tree()` has the fitted ones."""

    shape: Node
    scalars: list[float]
    loss: float  # the weighted sum of squares; infinite if the formula is undefined on a row
    passes: int

    def tree(self) -> Node:
        """Return the formula with its fitted values."""
        return with_scalars(self.shape, self.scalars)


class Programs(NamedTuple):
    """Trees laid end to end, as the kernels take them."""

    code: np.ndarray
    code_ends: np.ndarray
    scalars: np.ndarray
    scalar_ends: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Node]) -> "Programs":
        """Return the trees' codes and scalars, joined."""
        return cls(
            np.frombuffer(b"".join([tree.code for tree in trees]), np.int32),
            np.array([0, *accumulate([len(tree.code) // TOKEN_BYTES for tree in trees])]),
            np.array([*chain.from_iterable([tree.scalars for tree in trees])], float),
            np.array([0, *accumulate([len(tree.scalars) for tree in trees])]),
        )


def empty_tape(trees: Sequence[Node]) -> np.ndarray:
    """Return a tape that can hold any of the trees."""
    return np.empty(max([len(tree.code) for tree in trees]) // TOKEN_BYTES, interpreter.TAPE)


def fit_trees(
    trees: Sequence[Node], data: Data, effort: Effort, parameters: np.ndarray = _ALL_FREE
) -> list[Fit]:
    """Return each tree's least-squares fit. A coefficient that is NaN starts from a grid.

    For trees of one shape, `parameters` may give each coefficient's index among the parameters,
    or `FIXED`. Coefficients with one index must start equal, and stay so.
    """
    if not trees:
        return []
    if not data.columns.flags.c_contiguous:  # for which the kernel would be compiled again
        data = data._replace(columns=np.ascontiguousarray(data.columns))
    programs, tape, by_node = Programs.of(trees), empty_tape(trees), _ALL_FREE
    if len(parameters):
        by_node = np.full(len(tape), FIXED)
        by_node[np.frombuffer(trees[0].code, np.int32) == COEFFICIENT] = parameters
    unknowns = np.empty(max([tree.unknowns for tree in trees]), UNKNOWN)
    results = fit_batch(*programs, data, effort, tape, unknowns, by_node).tolist()
    scalars, ends = programs.scalars.tolist(), programs.scalar_ends.tolist()
    return [
        Fit(tree, scalars[ends[index] : ends[index + 1]], loss, int(passes))
        for index, (tree, (loss, passes)) in enumerate(zip(trees, results, strict=True))
    ]


def fitted_values(fits: Sequence[Fit], columns: np.ndarray) -> np.ndarray:
    """Return each fit's values, with the shape (fits, rows)."""
    shapes = [fit.shape for fit in fits]
    scalars = np.array([*chain.from_iterable([fit.scalars for fit in fits])], float)
    programs = Programs.of(shapes)._replace(scalars=scalars)
    return interpreter.evaluate_batch(*programs, columns, empty_tape(shapes))


def expected_passes(tree: Node, effort: Effort) -> int:
    """Return roughly how many passes it takes to fit a tree that has no starting values."""
    if not (inner := tree.unknowns - sum([split_scale(t)[0].unknowns for t in terms(tree)])):
        return 2
    on_grid = 2 * min(effort.starts, 6**inner) + 8 * effort.descents
    return on_grid + 10 * effort.scattered * min(inner, MOST_SCATTERED)


class Trace(NamedTuple):
    """A tree's nodes in postfix order, with the shape (nodes, rows)."""

    values: np.ndarray
    adjoints: np.ndarray  # the weighted formula's derivative by each node
    coefficients: np.ndarray  # which nodes are coefficients

    @property
    def jacobian(self) -> np.ndarray:
        """Return the weighted formula's derivative by each coefficient."""
        return self.adjoints[self.coefficients]


def trace(tree: Node, data: Data) -> Trace:
    """Return every node's values, and the weighted formula's derivative by it."""
    code, tape = np.frombuffer(tree.code, np.int32), empty_tape([tree])
    planes = np.zeros((3, len(code), len(data.target)))
    interpreter.trace(code, np.array(tree.scalars, float), data.columns, data.weights, tape, planes)
    coefficients = np.flatnonzero(code == COEFFICIENT)
    return Trace(planes[interpreter.VALUES], planes[interpreter.ADJOINTS], coefficients)


def slope(tree: Node, columns: np.ndarray, column: int) -> np.ndarray:
    """Return the derivative by one variable, on each row."""
    places = np.frombuffer(tree.code, np.int32) == np.frombuffer(variable(column).code, np.int32)
    return np.asarray(trace(tree, unweighted(columns)).adjoints[places].sum(axis=0))
