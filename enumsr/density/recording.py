"""Telling how a sample was recorded: its weights, and whether it is counts, classes or rounded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from enumsr.density.record import Record
from enumsr.errors import InputError

FEWEST_ROWS = 30
MOST_LEVELS = 12  # a column with no more distinct values is discrete
_MOST_ROUNDED_LEVELS, _ROWS_PER_LEVEL = 40, 3  # up to which rounded values are fitted as classes
_MOST_CLASSES = 2000
_FEWEST_EXACT = 10


class Draws(NamedTuple):
    """The rows as they were given."""

    points: np.ndarray  # (variables, rows)
    weights: np.ndarray | None = None
    # Of one variable: each row's lower and upper limit, (2, rows). `points` then lie within them.
    limits: np.ndarray | None = None

    def censored(self, is_censored: np.ndarray) -> "Draws":
        """Return the draws with the marked values as lower limits."""
        if len(self.points) > 1:
            raise InputError(f"censored values take one column, not {len(self.points)}. Choose one")
        (values,) = self.points
        return self._replace(limits=np.array([values, np.where(is_censored, np.inf, values)]))

    @classmethod
    def in_classes(cls, edges: np.ndarray, weights: np.ndarray | None) -> "Draws":
        """Return classes with these edges, (2, rows). A missing edge leaves a class open."""
        low, high = limits = np.where(np.isnan(edges), [[-np.inf], [np.inf]], edges)
        for row in np.flatnonzero((low > high) | (np.isinf(low) & np.isinf(high)))[:1]:
            raise InputError(
                f"a class runs from {low[row]:g} to {high[row]:g}. Its edges must rise, "
                "and one must be a number"
            )
        finite = np.where(np.isinf(limits), limits[::-1], limits)
        return cls(finite.mean(axis=0)[None], weights, limits)

    @property
    def counted(self) -> np.ndarray:
        """Return the points whose weight is not zero."""
        return self.points if self.weights is None else self.points[:, self.weights > 0]

    def take(self, rows: np.ndarray) -> "Draws":
        """Return the selected rows."""
        weights, limits = (None if part is None else part[..., rows] for part in self[1:])
        return Draws(self.points[:, rows], weights, limits)


@dataclass(frozen=True)
class Recording:
    """How the rows were read."""

    weights_are: str | None = None  # "counts" or "relative"
    is_discrete: bool = False
    classes: int = 0
    step: float | None = None  # to which the values, or the classes' edges, were rounded
    censored: float = 0.0  # the share of the rows
    last_seen: float | None = None  # the largest value, if any is censored


def censoring_marks(marks: np.ndarray, name: str) -> np.ndarray:
    """Return where the marks are 1. All others must be alike, such as 0, or 2 for an event."""
    if len(others := np.unique(marks[marks != 1])) > 1:
        raise InputError(
            f"{name} must be 1 or true for a censored value, and one other value for the rest, "
            f"but it holds both {others[0]:g} and {others[1]:g}"
        )
    return np.asarray(marks == 1)


def is_discrete(values: np.ndarray) -> bool:
    """Return whether a column has too few distinct values for a density."""
    return len(values) >= FEWEST_ROWS and len(np.unique(values)) <= MOST_LEVELS


def recording_of(draws: Draws, name: str, discrete: bool | str, weights_are: str) -> Recording:
    """Return how to read the draws. The options may be "auto"; `name` is the first column's."""
    kind = weights_kind(draws, weights_are)
    draws = draws if draws.weights is None else draws.take(draws.weights > 0)
    if len(draws.points) > 1:
        if discrete is True:
            raise InputError(f"counts take one column, not {len(draws.points)}")
        return Recording(kind)
    record = _merged(draws, kind)
    numbers = np.r_[record.exact.low, record.ends]
    if discrete is True and len(odd := numbers[(numbers % 1 != 0) | (numbers < 0)]):
        raise InputError(f"column '{name}' holds {odd[0]:g}, and counts are whole and not negative")
    exact, is_open = record.exact, np.isinf(record.high) & bool(len(record.exact.low))
    censored = float(record.weights[is_open].sum() / record.total)
    classes = record.take((record.low < record.high) & ~is_open)
    last_seen = float(record.low.max()) if censored else None
    # Censored whole numbers are times, unless they are a few counts and a top category.
    is_top_coded = len(exact.low) <= MOST_LEVELS and (record.low[is_open] >= numbers.max()).all()
    may_be_counts = discrete == "auto" and not len(classes.low) and (is_top_coded or not censored)
    if discrete is True or (may_be_counts and _are_counts(exact)):
        return Recording(kind, True, len(classes.low), None, censored, last_seen)
    if len(classes.low):
        step = None if len(exact.low) else _gap_between(classes)
        return Recording(kind, False, len(classes.low), step, censored, last_seen)
    step = _rounding_step(exact, is_table=kind == "counts", is_censored=bool(censored))
    return Recording(kind, False, len(exact.low) * bool(step), step, censored, last_seen)


def record_of(draws: Draws, recording: Recording) -> Record:
    """Return the record of draws of one variable."""
    record = _merged(draws, recording.weights_are)
    if recording.is_discrete:  # a class includes both of its ends
        half = 0.5 * (record.low < record.high)
        return record._replace(low=record.low - half, high=record.high + half, is_discrete=True)
    if not (step := recording.step):
        return record
    is_limit = np.isinf(record.high) & bool(recording.censored)
    ends = np.array([record.low - step / 2 * ~is_limit, record.high + step / 2])
    # Neighbours share an edge, which their rounded values may give a little differently.
    edges = np.unique(ends)
    edges = edges[np.r_[True, np.diff(edges) > step / 20]]
    low, high = edges[np.searchsorted(edges, ends, "right") - 1]
    return Record.of(low, high, record.weights, record.squares)


def check_record(record: Record, name: str) -> None:
    """Refuse a record that says too little of a distribution's shape."""
    if record.total < FEWEST_ROWS - 1e-6:
        raise InputError(
            f"too few rows: {record.total:.0f} sample(s), and a density needs at least "
            f"{FEWEST_ROWS}"
        )
    closed = record.take(np.isfinite(record.high - record.low))
    if (seen := closed.total) < _FEWEST_EXACT:
        raise InputError(
            f"only {seen:.0f} value(s) of '{name}' are not censored or in an open class, "
            f"and it takes at least {_FEWEST_EXACT}"
        )
    if len(record.low) < (fewest := 2 if record.is_discrete else 3):
        raise InputError(
            f"column '{name}' has only {len(record.low)} distinct value(s) or class(es), "
            f"and it takes at least {fewest}"
        )
    if (classes := int(np.sum(closed.low < closed.high))) > _MOST_CLASSES:
        raise InputError(f"there are {classes:,} classes, and the limit is {_MOST_CLASSES:,}")


def effective_weights(weights: np.ndarray) -> np.ndarray:
    """Return relative weights, scaled to sum to the number of equal rows that they are worth."""
    weights = weights / weights.max()
    return np.asarray(weights * weights.sum() / (weights @ weights))


def _merged(draws: Draws, weights_are: str | None) -> Record:
    (values,) = draws.points
    weights = np.ones(len(values)) if draws.weights is None else draws.weights
    weights = effective_weights(weights) if weights_are == "relative" else weights
    low, high = (values, values) if draws.limits is None else draws.limits
    return Record.of(low, high, weights, weights**2 if weights_are == "relative" else weights)


def weights_kind(draws: Draws, weights_are: str) -> str | None:
    """Return "counts" or "relative". If "auto", the weights are counts if they could be."""
    if draws.weights is None:
        return None
    if (draws.weights < 0).any() or not draws.weights.any():
        raise InputError("weights must not be negative, nor all zero")
    if weights_are != "auto":
        return weights_are
    weights, draws = draws.weights[draws.weights > 0], draws.take(draws.weights > 0)
    # A row on the border of two or four classes is split among them.
    if (weights % 1).any() and ((weights % 0.25).any() or weights.mean() <= 1):
        return "relative"
    is_table = draws.limits is not None and (draws.limits[0] < draws.limits[1]).all()
    is_tallied = is_table or all(_is_tallied(values, weights) for values in draws.points)
    return "counts" if is_tallied or weights.max() == 1 else "relative"


def _is_tallied(values: np.ndarray, weights: np.ndarray) -> bool:
    """Return whether the values are rounded, and their totals as smooth as counts would be."""
    levels, which = np.unique(values, return_inverse=True)
    if len(levels) <= MOST_LEVELS:
        # A table has as many rows for a rare value as for a common one, and a survey has fewer.
        rows = np.bincount(which)
        return bool(np.log(rows).var() <= np.log(np.bincount(which, weights) / rows).var())
    # Between values that were not rounded, one gap is typically three times the next.
    is_even = np.median(np.abs(np.diff(np.log(np.diff(levels))))) < math.log(1.5)
    return bool(is_even or len(values) < FEWEST_ROWS) and _is_smooth(which, weights)


def _is_smooth(which: np.ndarray, weights: np.ndarray) -> bool:
    """Return False if the levels' totals scatter far more than counts, and as weighted rows do."""
    totals, squares = np.bincount(which, weights), np.bincount(which, weights**2)
    roughness = np.diff(totals, 2) ** 2 / 0.455  # the median of χ²
    as_counts, as_rows = (
        np.median(roughness / np.convolve(variances, [1, 4, 1], "valid"))
        for variances in (totals, squares)
    )
    return bool(as_counts < 4 or as_rows < 0.25)


def _are_counts(record: Record) -> bool:
    """Return whether whole numbers look like counts, and not like rounded measurements."""
    values, weights = record.low, record.weights
    if (values % 1).any() or values[0] < 0 or len(values) < 2 or np.diff(values).min() != 1:
        return False
    mean = float(np.average(values, weights=weights))
    variance = float(np.average((values - mean) ** 2, weights=weights))
    is_poisson = abs(math.log(variance / mean)) < 3 * math.sqrt(2 / record.total)
    reaches_zero = values[0] ** 2 <= variance and len(values) <= record.total * 0.7
    return len(values) <= MOST_LEVELS or reaches_zero or is_poisson


def _rounding_step(exact: Record, is_table: bool, is_censored: bool) -> float | None:
    """Return the step to which values were rounded, if they must be fitted as classes.

    So must a few levels, and a frequency table. Ties beside censored values would draw a spike,
    and a rounded zero would rule out every density that vanishes there.
    """
    gaps, levels = np.diff(exact.low), len(exact.low)
    if not 3 <= levels <= _MOST_CLASSES / 4:
        return None
    steps = gaps / gaps.min()
    if np.abs(steps - steps.round()).max() > 0.02 or steps.sum() > 20 * _MOST_CLASSES:
        return None
    is_coarse = np.median(steps) < 1.5 and levels <= exact.total / _ROWS_PER_LEVEL
    is_tied = exact.total > 1.05 * levels and (is_censored or exact.low[0] == 0)
    if not (is_tied or (is_coarse and (is_table or levels <= _MOST_ROUNDED_LEVELS))):
        return None
    return float(f"{np.ptp(exact.low) / steps.round().sum():.12g}")


def _gap_between(classes: Record) -> float | None:
    """Return the step of edges that are written as in 0-9, 10-19, with a gap between classes."""
    gaps = classes.low[1:] - classes.high[:-1]
    if len(gaps) < 2 or not 0 < gaps.min() <= np.median(classes.high - classes.low):
        return None
    return float(f"{gaps.min():.10g}") if np.median(gaps) < 1.01 * gaps.min() else None
