"""Telling an edge from a tail, along one direction."""

import math

import numpy as np

_TAIL_SIZES = (30, 100, 300, 1000, 3000)  # how many of the outermost values a test looks at
# A bound lies as far out as this many values reach in. At a jump, one fresh draw in about
# n * 2**spacings then falls past it, and the density is lower by spacings/n.
_MARGIN, _ROUND_REACH = 7, 15  # a round number is looked for further out
_TAIL_INDEX = -0.22  # a normal's tail looks about like this, or longer


def _tail_index(lowest: np.ndarray) -> float:
    """Return the generalised Pareto shape of sorted values: -1 at a jump, 0 for a decay."""
    excess = lowest[-1] - lowest[-2::-1]
    survival = 1 - (np.arange(1, len(excess) + 1) - 0.35) / len(excess)
    return float(2 - excess.mean() / (excess.mean() - 2 * np.mean(excess * survival)))


def lower_edge(values: np.ndarray, tail_sizes: tuple[int, ...] = _TAIL_SIZES) -> float:
    """Return a safe lower bound, or minus infinity if the values thin out into a tail."""
    count = min(max(tail_sizes), len(values) // 4)
    lowest = np.sort(np.partition(values, count)[: count + 1])
    tests = [k for k in tail_sizes if k < count] + [count]
    # The estimate's standard error is about 1.15/sqrt(k).
    if not any(_tail_index(lowest[: k + 1]) < _TAIL_INDEX - 3.1 / math.sqrt(k) for k in tests):
        return -math.inf
    return safe_bound(values)


def _reach(values: np.ndarray, spacings: int) -> tuple[float, float]:
    """Return the least value, and how far so many others reach in from it."""
    spacings = min(spacings, len(values) // 3)
    least, inner = np.partition(values, [0, spacings])[[0, spacings]].tolist()
    return least, max(inner - least, 1e-15 * abs(least), 1e-300)


def round_bound(values: np.ndarray) -> float | None:
    """Return a round number that lies closer below the values than chance would put it, if any."""
    least, margin = _reach(values, _ROUND_REACH)
    if 0 <= least <= margin:
        return 0.0
    digits = -math.ceil(math.log10(margin))
    for decimals in (digits - 1, digits):
        if 0 <= least - (nearest := round(least, decimals)) <= min(margin, 10.0**-decimals / 15):
            return float(nearest)
    return None


def safe_bound(values: np.ndarray) -> float:
    """Return a short number below all values, and nearly all that their source will give."""
    if (bound := round_bound(values)) is not None:
        return bound
    least, margin = _reach(values, _MARGIN)
    return float(round(least - 1.1 * margin, 2 - math.ceil(math.log10(margin))))
