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
    trials: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    sigma_x: np.ndarray | None = None,
) -> Observations:
    """Return the rows sorted and with equal ones merged, so that neither changes the result.

    Weights and copies only say how rows compare, until `with_replicates` finds otherwise.
    With `trials`, the target counts successes, and becomes their share.
    """
    check_rows(len(target))
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"there are {len(columns)} input columns, and the limit is {MOST_COLUMNS}")
    counts = np.ones(len(target)) if weights is None else weights
    if (counts < 0).any() or not counts.any():
        raise InputError("weights must not be negative, nor all zero")
    if sigma is not None and not (sigma > 0).all():
        raise InputError("error bars must be positive")
    labels = np.arange(len(target)) if labels is None else labels
    if trials is not None:
        _check_trials(target, trials, labels, sigma)
        target = target / trials
    if sigma_x is not None and (sigma_x < 0).any():
        raise InputError("the error bars of an input must not be negative")
    extras = [part for part in (sigma, trials, sigma_x, groups) if part is not None]
    table = np.vstack([*extras, columns, target])
    table += 0.0  # no negative zero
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
    columns, target = table[-1 - len(columns) : -1], table[-1]
    sigma, steps = (None, recorded_steps(target)) if sigma is None else (table[0], None)
    copies, weights = np.diff(firsts, append=len(order)), counts / counts.mean()
    trials = None if trials is None else table[0]
    groups = None if groups is None else table[-2 - len(columns)].astype(int)
    first = (sigma is not None) + (trials is not None)
    sigma_x = None if sigma_x is None else table[first : first + len(columns)]
    labels = labels[order[firsts]]
    return Observations(
        columns, target, weights, sigma, steps, copies, labels, trials, groups, sigma_x
    )


def with_replicates(rows: Observations) -> Observations:
    """Return the rows with their copies as evidence, if those are repeated measurements.

    They are if the target has few digits, and some settings also gave different results. A table
    that was pasted twice still counts once.
    """
    if rows.steps is None or rows.copies is None or rows.copies.max() == 1:
        return rows
    if len(_sorted(rows.columns)[1]) == len(rows.target):
        return rows
    return rows._replace(weights=rows.weights * (rows.copies.mean() / np.gcd.reduce(rows.copies)))


def _check_trials(
    successes: np.ndarray, trials: np.ndarray, labels: np.ndarray, sigma: np.ndarray | None
) -> None:
    if sigma is not None:
        raise InputError("trials already say how large the noise is: drop the error bars")
    is_bad = (
        (trials < 1) | (successes < 0) | (successes > trials) | (trials % 1 + successes % 1 > 0)
    )
    for row in np.flatnonzero(is_bad)[:1]:
        raise InputError(
            f"row {labels[row]} has {successes[row]:g} successes in {trials[row]:g} trials. "
            "Both must be whole, with at least one trial, and no more successes than trials"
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
