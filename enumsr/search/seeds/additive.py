"""Sparse linear and additive models, for tables in which many columns matter a little."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from enumsr.expression.canonical import add, apply, is_scalar, multiply, power, split_scale, terms
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import LOG
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.fitting.stepwise import backward_elimination, forward_selection
from enumsr.fitting.weighted import Data
from enumsr.search.seeds.target import Target

_MOST_PICKS = 36
_LEAST_GAIN = 2.0  # squared standard errors, for which a term is picked
_CURVED_HANDICAP = 0.8  # on the gain of any term but a plain column
_MOST_BENT, _MOST_PAIRED = 40, 10  # columns
_MOST_SHARE_OF_TWO_ROWS = 0.5  # of a term's variation
_NATS_PER_TERM = (0.0, 2.5, 10.0)  # beyond ½ ln(rows). Each gives one model.

HasRoom = Callable[[Node], bool]  # whether a formula is within the size limit


def additive_seeds(target: Target) -> Iterator[list[Node]]:
    """Yield the additive models of a noisy target."""
    context, data = target.context, target.data
    if context.problem.noisy and context.variables > 1:
        context.counter.charge(3e6 + 400 * data.columns.size)
        yield additive_models(data, context.has_room)


def additive_models(data: Data, has_room: HasRoom, start: Node | None = None) -> list[Node]:
    """Return sums of columns, and sums of their powers and products, of several lengths.

    The terms of `start` compete too, with the coefficients inside them as they are.
    """
    own = [
        multiply(*split_scale(t)[1]) for t in (terms(start) if start else ()) if not is_scalar(t)
    ]
    plain = [*own, *map(variable, range(len(data.columns)))]
    linear = _picked(plain, [], data)
    others = [column for column in range(len(data.columns)) if column not in _columns(linear)]
    bent = [shape for c in (_columns(linear) + others)[:_MOST_BENT] for shape in _bent(c, data)]
    additive = _picked(plain, bent, data)
    pairs = itertools.combinations(_columns(additive)[:_MOST_PAIRED], 2)
    products = [multiply(variable(first), variable(second)) for first, second in pairs]
    products += [
        multiply(term, variable(c)) for term in own for c in _columns(linear)[:_MOST_PAIRED]
    ]
    models = [
        model
        for picked in (linear, additive, _picked(plain, bent + products, data))
        for model in _best_subsets(picked, data, has_room)
    ]
    return list({model.key: model for model in models}.values())


def _columns(picked: Sequence[Node]) -> list[int]:
    """Return the columns of some terms, in the order of the terms."""
    return list(dict.fromkeys(column for term in picked for column in columns_used(term)))


def _bent(column: int, data: Data) -> list[Node]:
    """Return the curved functions of a column that are defined on all its rows."""
    values, x = data.columns[column], variable(column)
    if np.isin(values, (values.min(), values.max())).all():  # an indicator
        return []
    exponents = [2, 3] + [0.5] * bool(values.min() >= 0) + [-1] * bool(values.min() > 0)
    logarithm = [apply(LOG, x)] * bool(values.min() > 0)
    return [power(x, number(exponent)) for exponent in exponents] + logarithm


def _values(bodies: Sequence[Node], data: Data) -> np.ndarray:
    return np.array([evaluate(body, data.columns) for body in bodies]) * data.weights


def _picked(plain: list[Node], curved: list[Node], data: Data) -> list[Node]:
    """Return the terms that forward selection adds to a constant, in order."""
    bodies, level = plain + curved, data.weights / np.linalg.norm(data.weights)
    values, target = _values(bodies, data), data.target * data.weights
    values -= np.outer(values @ level, level)
    squares = np.partition(values**2, -2, axis=1)
    is_spread = squares[:, -2:].sum(axis=1) <= _MOST_SHARE_OF_TWO_ROWS * squares.sum(axis=1)
    values[~(is_spread & np.isfinite(squares).all(axis=1))] = 0.0
    preferences = np.r_[np.ones(len(plain)), np.full(len(curved), _CURVED_HANDICAP)]
    most, least_gain = min(_MOST_PICKS, len(target) // 3), _LEAST_GAIN / len(target)
    centred = target - (target @ level) * level
    return [bodies[k] for k in forward_selection(values, centred, most, preferences, least_gain)]


def _best_subsets(picked: list[Node], data: Data, has_room: HasRoom) -> Iterator[Node]:
    """Yield the best sum of some of the terms, at each price of a term."""
    bodies, rows = [*picked, ONE], len(data.target)
    sums = []
    for kept, solution, loss in backward_elimination(
        _values(bodies, data), data.target * data.weights
    ):
        model = add(
            *[multiply(bodies[k], coefficient(c)) for k, c in zip(kept, solution, strict=True)]
        )
        if has_room(model):
            sums.append((0.5 * rows * math.log(max(loss, EXACT_LOSS)), len(kept), model))
    for nats in _NATS_PER_TERM if sums else ():
        price = nats + 0.5 * math.log(rows)
        yield min(sums, key=lambda entry: entry[0] + price * entry[1])[2]
