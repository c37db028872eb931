"""Where to restart a fit, so that it leaves a local minimum."""

import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import multiply
from enumsr.expression.editing import Path, coefficient_values, part_at, parts, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, COS, EXP, MUL, NUMBER, POW, SIN
from enumsr.expression.tree import Node, branch, coefficient
from enumsr.fitting.weighted import Data

_FACTORS = (-1, 0.1, 0.4, 2.5, 10)
_SCATTERED = 8  # restarts of all coefficients at once, for each coefficient


def rescaled(tree: Node, factor: float) -> Node | None:
    """Return `factor * tree` in the same shape, if its coefficients can take that up."""
    args = list(tree.args)
    if tree.op == COEFFICIENT:
        return coefficient(tree.value * factor)
    if tree.op == ADD:
        scaled = list(filter(None, [rescaled(term, factor) for term in args]))
        return branch(ADD, tuple(scaled)) if len(scaled) == len(args) else None
    if tree.op == MUL:
        for index in reversed(range(len(args))):
            if part := rescaled(args[index], factor):
                return branch(MUL, (*args[:index], part, *args[index + 1 :]))
    if tree.op == POW and args[1].op == NUMBER and (factor > 0 or args[1].value % 2 == 1):
        inner = math.copysign(np.float64(abs(factor)) ** (1 / args[1].value), factor)
        return (base := rescaled(args[0], inner)) and branch(POW, (base, args[1]))
    if tree.op == EXP and factor > 0 and args[0].op == ADD and args[0].args[-1].op == COEFFICIENT:
        *others, last = args[0].args
        shifted = branch(ADD, (*others, coefficient(last.value + math.log(factor))))
        return branch(EXP, (shifted,))
    return None


def restarts(tree: Node, data: Data) -> Iterator[Node]:
    """Yield the tree with other starting values. NaN has the kernel try its grid."""
    values = coefficient_values(tree)
    paths = [path for path, node in parts(tree) if node.op == COEFFICIENT]
    masks = np.eye(len(values), dtype=bool)
    residual = data.weights * (data.target - evaluate(tree, data.columns))
    starts = [np.where(mask, factor * values, values) for mask in masks for factor in _FACTORS]
    for path, node in parts(tree):
        if node.op >= POW or (len(path) == 1 and tree.op == ADD):
            inside = [other[: len(path)] == path for other in paths]
            starts += [np.where(inside, np.nan, values)] * any(inside)
    for mask, path in zip(masks, paths, strict=True):
        starts += [np.where(mask, w, values) for w in _frequencies(tree, path, data, residual)]
    scatter = np.random.default_rng(0).normal(size=(2, _SCATTERED * len(values), len(values)))
    starts += list(values * np.exp(1.5 * scatter[0]) * np.sign(scatter[1] + 1))
    return (with_coefficients(tree, start) for start in starts)


def _frequencies(tree: Node, path: Path, data: Data, residual: np.ndarray) -> list[float]:
    """Return starting values for the coefficient at `path`, if it is a frequency in sin or cos.

    They are the highest peaks of the target's and the residual's spectra.
    """
    outer = [part_at(tree, path[:depth]) for depth in range(len(path))]
    is_in_wave = any(node.op in (SIN, COS) for node in outer[-3:])  # as in sin(c*x + c)
    if not is_in_wave or outer[-1].op != MUL:
        return []
    argument = evaluate(multiply(*outer[-1].args[:-1]), data.columns)
    if not 0 < (span := np.ptp(argument)) < math.inf:
        return []
    grid = np.arange(1, math.pi * len(np.unique(argument))) / span
    signals = [residual, data.weights * (data.target - data.target.mean())]
    power = np.abs(signals @ np.exp(1j * np.outer(argument, grid)))
    peaks = power[:, 1:-1] * (power[:, 1:-1] > np.maximum(power[:, :-2], power[:, 2:]))
    return list(grid[1 + np.argsort(-peaks, kind="stable")[:, :4].ravel()])
