"""Waves that agree on every row of an even grid. Of these the slowest is the answer."""

import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import multiply, split_scale, terms
from enumsr.expression.editing import Path, grafted, part_at, parts
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, COS, MUL, SIN
from enumsr.expression.tree import Node, branch, coefficient

_OFF_GRID = 1e-6  # of a step
_MOST_ROWS, _GRID_ROWS = 8192, 256  # a longer table is represented by so many for each column
_SAME_VALUES = 1e-7  # of the formula's largest value


def with_slowest_waves(tree: Node, columns: np.ndarray, may_add_phase: bool = True) -> Node:
    """Return the tree with each wave replaced by its slowest alias on these rows."""
    for path in [path for path, node in parts(tree) if node.op in (SIN, COS)]:
        expected = evaluate(tree, columns)
        allowed = _SAME_VALUES * np.abs(expected).max()
        for position in range(len(_terms_of_wave(tree, path))):
            for alias in _slower_aliases(tree, path, position, columns, may_add_phase):
                if (np.abs(evaluate(alias, columns) - expected) <= allowed).all():
                    tree = alias
                    break
    return tree


def rows_showing_grids(columns: np.ndarray) -> np.ndarray:
    """Return the columns or, if they are long, enough rows to show each one's step and span."""
    rows = columns.shape[1]
    if rows <= _MOST_ROWS:
        return columns
    neighbours = np.unique(np.argpartition(columns, _GRID_ROWS, axis=1)[:, :_GRID_ROWS])
    return np.hstack([columns[:, :: math.ceil(rows / _GRID_ROWS)], columns[:, neighbours]])


def _terms_of_wave(tree: Node, path: Path) -> list[Node]:
    return list(terms(part_at(tree, (*path, 0))))


def _slower_aliases(
    tree: Node, path: Path, position: int, columns: np.ndarray, may_add_phase: bool
) -> Iterator[Node]:
    """Yield the tree with one term of a wave's argument slowed by half turns, then whole turns.

    Half a turn for each step flips the sign on every other row, which a square hides.
    """
    term = _terms_of_wave(tree, path)[position]
    rate, body = split_scale(term)
    if term.op != MUL or rate.op != COEFFICIENT:
        return
    values = evaluate(multiply(*body), columns)
    if (step := _grid_step(values)) is None or not math.isfinite(rate.value * step):
        return
    for turn in (math.pi, 2 * math.pi):
        if change := round(rate.value * step / turn) * turn / step:
            angle = _terms_of_wave(tree, path)
            angle[position] = branch(MUL, (*body, coefficient(rate.value - change)))
            phase = math.remainder(change * values.min(), turn)
            if angle[-1].op == COEFFICIENT:
                angle[-1] = coefficient(angle[-1].value + phase)
            elif may_add_phase and abs(phase) > _OFF_GRID:
                angle.append(coefficient(phase))
            yield grafted(tree, (*path, 0), branch(ADD, tuple(angle)) if angle[1:] else angle[0])


def _grid_step(values: np.ndarray) -> float | None:
    """Return the step of the even grid that holds all values, though it may have gaps."""
    span, gaps = np.ptp(values), np.diff(np.sort(values))
    if not 0 < span < math.inf:
        return None
    step = span / round(span / gaps[gaps > 1e-9 * span].min())
    steps = (values - values.min()) / step
    return float(step) if np.abs(steps - steps.round()).max() < _OFF_GRID else None
