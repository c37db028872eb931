"""Telling an edge from a tail, along one direction."""

import math

import numpy as np

SCALES = (30, 100, 300, 1000, 3000)  # how many of the outermost values a test looks at
_MARGIN = 15  # spacings: a fresh draw then falls outside about once in a million runs of n
_TAIL_INDEX = -0.22  # a normal's tail looks about like this, or longer


def _tail_index(lowest: np.ndarray) -> float:
    """The generalised Pareto shape, by weighted moments: -1 at a jump, 0 for exponential decay."""
    excess = lowest[-1] - lowest[-2::-1]
    survival = 1 - (np.arange(1, len(excess) + 1) - 0.35) / len(excess)
    return float(2 - excess.mean() / (excess.mean() - 2 * np.mean(excess * survival)))


def lower_edge(values: np.ndarray, scales: tuple[int, ...] = SCALES) -> float:
    """A safe lower bound, or minus infinity if the values thin out into a tail."""
    count = min(max(scales), len(values) // 4)
    lowest = np.sort(np.partition(values, count)[: count + 1])
    tests = [k for k in scales if k < count] + [count]
    # The estimate's standard error is about 1.15/sqrt(k).
    if not any(_tail_index(lowest[: k + 1]) < _TAIL_INDEX - 3.1 / math.sqrt(k) for k in tests):
        return -math.inf
    return safe_bound(values)


def safe_bound(values: np.ndarray) -> float:
    """A round number below all values, and below nearly all that the same source will give."""
    spacings = min(_MARGIN, len(values) // 3)
    least, inner = np.partition(values, [0, spacings])[[0, spacings]].tolist()
    margin = max(inner - least, 1e-15 * abs(least), 1e-300)
    if 0 <= least <= margin:
        return 0.0
    # A number this round would rarely lie so close by chance.
    digits = -math.ceil(math.log10(10 * margin))
    nearest = round(least - margin / 2, digits)
    if least - margin <= nearest <= least:
        return float(nearest)
    return float(round(least - 1.1 * margin, digits + 3))
