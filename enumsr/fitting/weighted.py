"""Weighted rows. This needs no compiler, so that a saved model loads quickly."""

import math
from typing import NamedTuple

import numpy as np

_LEAST_SQUARE = 1e-280  # of a norm to which no square that underflows can matter


class Data(NamedTuple):
    """The rows of a weighted least-squares problem."""

    columns: np.ndarray  # (variables, rows)
    target: np.ndarray
    weights: np.ndarray


def norm(values: np.ndarray) -> float:
    """Return the Euclidean norm, without overflow or underflow."""
    if _LEAST_SQUARE < (square := float(np.vdot(values, values))) < math.inf:
        return math.sqrt(square)
    peak = float(np.max(np.abs(values), initial=0.0))
    return peak * float(np.linalg.norm(values / peak)) if 0 < peak < np.inf else peak


def weighted_rows(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Data:
    """Return rows for the kernels. The weighted target gets norm 1, so losses are relative."""
    weights = weights / (norm(weights * target) or norm(weights))
    return Data(*(np.array(part, float, order="C") for part in (columns, target, weights)))


def unweighted(columns: np.ndarray) -> Data:
    """Return rows of weight 1, for tracing a formula where there is no target."""
    ones = np.ones(columns.shape[1])
    return Data(np.ascontiguousarray(columns, float), ones, ones)
