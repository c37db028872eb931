"""Sums of the variables that stay constant along every trajectory."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from enumsr.dynamics.series import Series
from enumsr.expression.canonical import add, multiply
from enumsr.expression.printing import to_text
from enumsr.expression.tree import number, variable

_REJECTED = 1e-4  # the p-value below which a sum varies
_LEAST_SIGNAL = 3.0  # by which each variable in it must vary more than its noise


def conserved_sums(series: Series, deviations: np.ndarray, symbols: Sequence[str]) -> list[str]:
    """Return the shortest independent sums that vary no more than the noise, as texts."""
    complete = np.isfinite(series.values).all(axis=1)
    series, noise = series.take(complete), np.sqrt(np.mean(deviations**2, axis=0))
    if len(series.times) < 4 * len(symbols):
        return []
    centred = np.vstack([own.values - own.values.mean(axis=0) for own in series.trajectories()])
    # Noise that follows the values is uneven, which leaves fewer degrees of freedom.
    evenness = np.min(noise**4 / np.mean(deviations**4, axis=0))
    freedom = evenness * (len(centred) - len(np.unique(series.runs)))

    def is_constant(weights: np.ndarray) -> bool:
        ratio = np.mean((centred @ weights) ** 2) / np.sum((weights * noise) ** 2)
        return bool(chdtrc(freedom, freedom * ratio) > _REJECTED)

    varying, found = np.flatnonzero(centred.std(axis=0) > _LEAST_SIGNAL * noise), list[np.ndarray]()
    leading: set[int] = set()
    for size in range(2, len(varying) + 1):
        for chosen in map(list, itertools.combinations(varying.tolist(), size)):
            if leading & set(chosen):  # each variable that an earlier sum gives is left out
                continue
            weights = np.zeros(len(symbols))
            weights[chosen] = (
                np.linalg.svd((centred / noise)[:, chosen], False)[2][-1] / noise[chosen]
            )
            weights /= weights[chosen[0]]
            short = [
                [float(f"{weight:.{digits}g}") for weight in weights] for digits in range(1, 8)
            ]
            if (best := next(filter(is_constant, np.array(short)), None)) is not None:
                found.append(best)
                leading.add(chosen[0])
    return [
        to_text(add(*[multiply(variable(k), number(w)) for k, w in enumerate(weights)]), symbols)
        for weights in found
    ]
