"""Formulas that the data cannot tell from the best, and where more data would."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from enumsr.selection.surroundings import in_and_near

_REACH = math.log(100)  # a rival is at least a hundredth as probable as the best
MOST_RIVALS = 8
# Description lengths are divided by this, since the best of very many formulas owes some of its
# lead to luck.
TEMPERATURE = 1.6


@dataclass(frozen=True)
class Rival:
    """A formula that the data cannot tell from the best."""

    row: int
    probability: float


@dataclass(frozen=True)
class Disagreement:
    """The point at which a measurement would best tell the rivals apart."""

    inside: bool  # the data's range
    at: dict[str, float]
    low: float  # of the rivals' values there
    high: float


def probabilities(lengths: Sequence[float]) -> list[float]:
    """Return the probabilities of a ranking's leaders, or none if the first stands alone."""
    excesses = [length - lengths[0] for length in lengths[:MOST_RIVALS]]
    odds = [math.exp(-excess) for excess in excesses if excess < _REACH]
    return [weight / sum(odds) for weight in odds] if len(odds) > 1 else []


def disagreements(
    values_at: Callable[[np.ndarray], np.ndarray],
    noise_at: Callable[[np.ndarray, np.ndarray], np.ndarray],
    shares: Sequence[float],
    columns: np.ndarray,
    symbols: dict[int, str],
) -> list[Disagreement]:
    """Return where the rivals scatter most beside the noise: among the rows, and near them.

    `values_at` gives an array of shape (rivals, points), and `noise_at` the noise at their mean.
    """
    places, weights = [], np.array(shares) / sum(shares)
    for inside, points in zip((True, False), in_and_near(columns, list(symbols)), strict=True):
        values = values_at(points)
        defined = np.isfinite(values).all(axis=0)
        if defined.any():
            points, values = points[:, defined], values[:, defined]
            mean = weights @ values
            scatter = weights @ ((values - mean) / noise_at(points, mean)) ** 2
            most = int(np.argmax(np.nan_to_num(scatter)))
            point = {symbol: float(points[column, most]) for column, symbol in symbols.items()}
            there = values[:, most].tolist()
            places.append(Disagreement(inside, point, min(there), max(there)))
    return places
