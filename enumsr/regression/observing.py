"""From arrays to the rows that are fitted, and those that are held out."""

import numpy as np

from enumsr.errors import InputError
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.resolution import recorded_steps

FEWEST_ROWS = 3
MOST_COLUMNS = 500
_LARGEST = 1e250  # so that squares and rounding errors stay within double precision


def observe(
    columns: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None = None,
    sigma: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    fewest: int = FEWEST_ROWS,
) -> Observations:
    """Rows in a standard order, with equal ones merged, so that neither changes the result.

    Weights and repeats only say how rows compare: a copy of a row is no evidence for a formula.
    """
    counts = np.ones(len(target)) if weights is None else weights
    if (counts < 0).any() or not counts.any():
        raise InputError("weights must not be negative, nor all zero")
    if sigma is not None and not (sigma > 0).all():
        raise InputError("error bars must be positive")
    table = np.vstack([*([] if sigma is None else [sigma]), columns, target])[:, counts > 0] + 0.0
    labels = (np.arange(len(target)) if labels is None else labels)[counts > 0]
    counts = counts[counts > 0]
    if (peak := np.abs(table[-1]).max()) and not 1 / _LARGEST < peak < _LARGEST:
        raise InputError(f"the target reaches {peak:.0e}. Rescale it to within 1e-250 to 1e250")
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"there are {len(columns)} input columns, and the limit is {MOST_COLUMNS}")
    order = np.argsort(table[-1], kind="stable")
    if not np.diff(table[-1, order]).all():
        order = np.lexsort(table)
    table, counts = table[:, order], counts[order]
    firsts = np.flatnonzero(np.r_[True, (table[:, 1:] != table[:, :-1]).any(axis=0)])
    if len(firsts) < fewest:
        raise InputError(
            f"too few rows: {len(firsts)} sample(s) differ, and a fit needs at least {fewest}"
        )
    table, counts = np.ascontiguousarray(table[:, firsts]), np.add.reduceat(counts, firsts)
    sigma, steps = (None, recorded_steps(table[-1])) if sigma is None else (table[0], None)
    return Observations(
        table[-1 - len(columns) : -1],
        table[-1],
        counts / counts.mean(),
        sigma,
        steps,
        np.diff(firsts, append=len(order)),
        labels[order[firsts]],
    )


def rows_to_hold_out(rows: int, share: float, fewest_left: int) -> np.ndarray:
    """A fixed random choice."""
    count = max(round(share * rows), 1)
    if rows - count < fewest_left:
        raise InputError(f"holding out {count} of {rows} rows leaves fewer than {fewest_left}")
    return np.random.default_rng(0).permutation(rows) < count


def split(observations: Observations, share: float) -> tuple[Observations, Observations]:
    """Those to fit, and those to test on. Copies of a row stay together."""
    aside = rows_to_hold_out(len(observations.target), share, FEWEST_ROWS)
    kept = observations.take(~aside)
    return kept._replace(weights=kept.weights / kept.weights.mean()), observations.take(aside)
