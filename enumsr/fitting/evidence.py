"""A formula's description length: minus the log of its prior times its marginal likelihood."""

import math
from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import FUNCTIONS, WAVE
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Noise, Observations
from enumsr.fitting.weighted import norm
from enumsr.grammar.prior import regression_cost, structure_cost

_HALF_STEP = 0.55  # a least-squares fit of the true law overshoots a little
_LEAST_SIGNAL = 10.0  # squared standard errors: a coefficient's prior is never narrower
_WAVE_ROWS = 256


class FitCost(NamedTuple):
    """Minus the log marginal likelihood of a formula's structure."""

    nats: float
    matches_digits: bool  # whether the fit gives the target to its last recorded digit


def fit_cost(
    rows: Observations, likelihood: Likelihood, prediction: np.ndarray, noise: Noise, rank: int
) -> FitCost:
    """Return the cost of the rows, given a fit that determines `rank` parameters.

    The parameters have Zellner's g-prior: each may move the fit by about its share of the whole
    signal. That is a statement about the formula's values, so neither spelling nor units matter.
    """
    cost, count = noise.negative_log_likelihood, float(rows.weights.sum())
    is_rounded = rows.steps is not None and not likelihood.is_for_counts
    least, matches = _cost_of_digits(rows, prediction) if is_rounded else (-math.inf, False)
    # A fit closer than the target's rounding gets no credit, and needs no precise coefficients.
    scale = noise.scale * math.exp(min(max(least - cost, 0) / count, 600))
    spare = max(count - rank, 0.5) if noise.residuals else math.inf
    fitted_noise = 0.5 * count * math.log1p(rank / spare) if noise.residuals else 0.5 * rank
    spread = likelihood.wary_spread(rows, prediction)
    weights = np.sqrt(rows.weights) * (spread.min() / spread)
    mean = float(np.average(prediction, weights=weights**2))
    signal = norm(weights * (prediction - mean)) / spread.min() / scale
    occam = occam_cost(signal / math.sqrt(1 + rank / spare), max(rank - 1, 0))  # but for a level
    return FitCost((least if matches else max(cost, least)) + fitted_noise + occam, matches)


def occam_cost(signal: float, parameters: int) -> float:
    """Return the nats for parameters that share a signal of so many standard errors."""
    g = min(signal, 1e150) ** 2 / max(parameters, 1)
    return 0.5 * parameters * math.log(max(g, _LEAST_SIGNAL))


def _cost_of_digits(rows: Observations, prediction: np.ndarray) -> tuple[float, bool]:
    """Return the cost of giving every recorded digit, and whether the prediction does."""
    steps = np.asarray(rows.steps)
    telling = np.ptp(rows.target) > 1.5 * steps.min()  # else a constant would
    matches = telling and (np.abs(rows.target - prediction) <= _HALF_STEP * steps).all()
    return float(rows.weights @ np.log(steps)), bool(matches)


def formula_cost(tree: Node, columns: np.ndarray) -> float:
    """Return minus the log prior of a formula's structure, and of its waves' counts of turns."""
    as_law, as_regression = structure_cost(tree, len(columns)), regression_cost(tree, len(columns))
    return either(as_law, as_regression) + turns_cost(tree, columns)


def either(first: float, second: float) -> float:
    """Return minus the log of the sum of two probabilities, given theirs."""
    return -float(np.logaddexp(-first, -second))


def turns_cost(tree: Node, columns: np.ndarray) -> float:
    """Return the nats that it takes to say how many half turns each fitted wave makes."""
    sample, nats = columns[:, :: 1 + columns.shape[1] // _WAVE_ROWS], 0.0
    for wave in waves_in(tree):
        if wave.unknowns:
            nats += 2 * math.log(max(float(np.ptp(evaluate(wave.args[0], sample))) / math.pi, 1))
    return nats


def waves_in(tree: Node) -> list[Node]:
    """Return the periodic functions in a tree."""
    return [n for n in tree.walk() if n.op in FUNCTIONS and FUNCTIONS[n.op].domain == WAVE]
