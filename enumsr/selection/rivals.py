"""Formulas that the data cannot tell from the best, and where more data would."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from enumsr.selection.surroundings import in_and_near

_REACH = math.log(100)  # a rival is at least a hundredth as probable as the best
MOST_RIVALS = 8


@dataclass(frozen=True)
class Rival:
    row: int
    probability: float  # among the rivals


@dataclass(frozen=True)
class Disagreement:
    inside: bool  # the data's range
    at: dict[str, float]
    low: float  # of the rivals' values there
    high: float


def probabilities(lengths: Sequence[float]) -> list[float]:
    """Of the first few formulas of a ranking. Empty if the first stands alone."""
    odds = [
        math.exp(lengths[0] - own) for own in lengths[:MOST_RIVALS] if own < lengths[0] + _REACH
    ]
    return [own / sum(odds) for own in odds] if len(odds) > 1 else []


def disagreements(
    values_at: Callable[[np.ndarray], np.ndarray],
    noise_at: Callable[[np.ndarray, np.ndarray], np.ndarray],
    shares: Sequence[float],
    columns: np.ndarray,
    symbols: dict[int, str],
) -> list[Disagreement]:
    """Where the rivals' values, of shape (rivals, points), scatter most beside the noise."""
    found = []
    for inside, points in zip((True, False), in_and_near(columns, list(symbols)), strict=True):
        values = values_at(points)
        defined = np.isfinite(values).all(axis=0)
        if defined.any():
            points, values = points[:, defined], values[:, defined]
            mean = np.array(shares) @ values
            scatter = np.array(shares) @ ((values - mean) / noise_at(points, mean)) ** 2
            most = int(np.argmax(np.nan_to_num(scatter)))
            at = {symbol: float(points[column, most]) for column, symbol in symbols.items()}
            there = values[:, most].tolist()
            found.append(Disagreement(inside, at, min(there), max(there)))
    return found
