"""From arrays to the rows that are fitted, and those that are held out."""

import numpy as np

from enumsr.errors import InputError
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.resolution import recorded_steps

FEWEST_ROWS = 3
MOST_ROWS, MOST_COLUMNS = 20_000_000, 500
_LARGEST = 1e250  # so that squares and rounding errors stay within double precision


def observe(
    columns: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None = None,
    sigma: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    fewest: int = FEWEST_ROWS,
) -> Observations:
    """Return the rows sorted and with equal ones merged, so that neither changes the result.

    Weights and repeats only say how rows compare: a copy of a row is no evidence for a formula.
    """
    check_rows(len(target))
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"there are {len(columns)} input columns, and the limit is {MOST_COLUMNS}")
    counts = np.ones(len(target)) if weights is None else weights
    if (counts < 0).any() or not counts.any():
        raise InputError("weights must not be negative, nor all zero")
    if sigma is not None and not (sigma > 0).all():
        raise InputError("error bars must be positive")
    table = np.vstack([*([] if sigma is None else [sigma]), columns, target])
    table += 0.0  # no negative zero
    labels = np.arange(len(target)) if labels is None else labels
    if not counts.all():
        table, labels, counts = table[:, counts > 0], labels[counts > 0], counts[counts > 0]
    if (peak := np.abs(table[-1]).max()) and not 1 / _LARGEST < peak < _LARGEST:
        raise InputError(f"the target reaches {peak:.0e}. Rescale it to within 1e-250 to 1e250")
    order, firsts = _sorted(table)
    if len(firsts) < fewest:
        raise InputError(
            f"too few rows: {len(firsts)} sample(s) differ, and a fit needs at least {fewest}"
        )
    table, counts = table.take(order[firsts], axis=1), np.add.reduceat(counts[order], firsts)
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


def check_rows(count: int) -> None:
    """Refuse a table with too many rows."""
    if count > MOST_ROWS:
        raise InputError(f"there are {count:,} rows, and the limit is {MOST_ROWS:,}")


def _sorted(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order by the last column, then the one before; and where equal rows begin."""
    order = np.arange(table.shape[1])
    is_first = order == 0
    for column in table[::-1]:  # each sorts only the rows that are still tied
        if not len(tied := np.flatnonzero(~(is_first & np.r_[is_first[1:], True]))):
            break
        values = column[order[tied]]
        within = np.lexsort((values, np.cumsum(is_first)[tied]))
        order[tied] = order[tied][within]
        is_first[tied[1:]] |= np.diff(values[within]) != 0
    return order, np.flatnonzero(is_first)


def rows_to_hold_out(rows: int, share: float, fewest_left: int) -> np.ndarray:
    """Return a mask of that share of the rows, chosen at random but the same on each run."""
    count = max(round(share * rows), 1)
    if rows - count < fewest_left:
        raise InputError(f"holding out {count} of {rows} rows leaves fewer than {fewest_left}")
    return np.random.default_rng(0).permutation(rows) < count


def split(observations: Observations, share: float) -> tuple[Observations, Observations]:
    """Return the rows to fit, and those to test on. Copies of a row stay together."""
    aside = rows_to_hold_out(len(observations.target), share, FEWEST_ROWS)
    kept = observations.take(~aside)
    return kept._replace(weights=kept.weights / kept.weights.mean()), observations.take(aside)
