"""Formulas that only all of a table's rows can show, while the search works on a sample."""

import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import add, apply, invert, multiply, power
from enumsr.expression.editing import columns_used, scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import EXP
from enumsr.expression.printing import printed_size
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.counts import Binomial
from enumsr.fitting.outliers import robust_deviation
from enumsr.grammar.productions import MOST_NODES
from enumsr.regression.searching import Space
from enumsr.search.seeds.additive import additive_models
from enumsr.selection.assessment import Assessment, Assessor

_LINK_NODES = 6  # that a logistic function adds
_FEWEST_ROWS_FOR_PEAKS, _MOST_PEAKS, _MOST_SCANNED_COLUMNS = 100, 6, 4
_NARROWEST, _WIDEST_SHARE = 4, 0.05  # rows in a window
_PEAK_SIGMAS = 6.0


def additive_formulas(leader: Node, assess: Assessor, space: Space) -> list[Node]:
    """Return additive models: new ones, the leader extended, and ones inside a link function."""
    data, likelihood = assess.rough_rows(leader), assess.likelihood
    if len(data.columns) < 2:
        return []

    def has_room(model: Node, reserved: int = 0) -> bool:
        return printed_size(model) + reserved <= (space.max_size or MOST_NODES)

    def inside_link(values: np.ndarray, weights: np.ndarray) -> list[Node]:
        linked = data._replace(target=values, weights=weights)
        return additive_models(linked, lambda model: has_room(model, _LINK_NODES))

    if isinstance(likelihood, Binomial):  # to first order about an even chance
        logits = inside_link(
            4 * data.target - 2, likelihood.rough_rows(assess.observations).weights
        )
        formulas = [invert(add(ONE, apply(EXP, scale_terms(z, number(-1))))) for z in logits]
    else:
        formulas = additive_models(data, has_room) + additive_models(data, has_room, leader)
        level = evaluate(leader, data.columns)
        if not likelihood.is_constant and level.min() > 0:  # one step of Fisher scoring
            working = np.log(level) + data.target / level - 1
            logs = np.log(data.target) if likelihood.is_in_logs else working
            formulas += [apply(EXP, z) for z in inside_link(logs, data.weights * level)]
    distinct = {formula.key: formula for formula in formulas}
    return [formula for formula in distinct.values() if space.holds(formula, data.columns)]


def with_narrow_peaks(best: Assessment, assess: Assessor, space: Space) -> list[Assessment]:
    """Return the formula with one peak after another, for as long as the evidence grows."""
    rows, extended = assess.observations, []
    if len(rows.target) < _FEWEST_ROWS_FOR_PEAKS or best.exact or best.matches_digits:
        return []
    columns = columns_used(best.tree) or range(len(rows.columns))
    if len(columns) > _MOST_SCANNED_COLUMNS:
        return []
    orders = {column: np.argsort(rows.columns[column], kind="stable") for column in columns}
    for _ in range(_MOST_PEAKS):
        trees = [add(best.tree, peak) for peak in _peaks(best.tree, assess, orders)]
        fits = filter(
            None, [assess(tree) for tree in trees if space.holds(tree, rows.columns[:, :256])]
        )
        trial = min(fits, key=lambda fit: fit.description_length, default=best)
        if trial.description_length >= best.description_length:
            break
        extended.append(best := trial)
    return extended


def _peaks(tree: Node, assess: Assessor, orders: dict[int, np.ndarray]) -> Iterator[Node]:
    """Yield a Gaussian peak for the window of each column in which the residual stands out most."""
    rows = assess.observations
    prediction = evaluate(tree, rows.columns)
    sigmas = assess.likelihood.standardised(rows, prediction)
    sigmas /= robust_deviation(sigmas) or math.inf
    widths = _NARROWEST * 2 ** np.arange(math.log2(_WIDEST_SHARE * len(sigmas) / _NARROWEST))
    for column, order in orders.items():
        sums, strongest = np.r_[0, np.cumsum(sigmas[order])], (0.0, 0, 0)
        for width in widths.astype(int).tolist():
            scores = np.abs(sums[width:] - sums[:-width])
            strongest = max(strongest, (scores.max() / math.sqrt(width), scores.argmax(), width))
        score, start, width = strongest
        window = order[start : start + width]
        if score > _PEAK_SIGMAS and (span := np.ptp(places := rows.columns[column, window])) > 0:
            height = float(np.mean(rows.target[window] - prediction[window]))
            square = power(add(variable(column), coefficient(-places.mean())), number(2))
            bell = apply(EXP, multiply(square, coefficient(-4 / span**2)))
            yield multiply(bell, coefficient(1.3 * height))
