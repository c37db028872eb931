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
    class_width: float | None = None  # if the values were taken for the middles of classes
    censored: float = 0.0  # the share of the rows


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
    if draws.limits is not None:
        is_open = np.isinf(record.high) & bool(len(record.exact.low))
        censored = float(record.weights[is_open].sum() / record.total)
        classes = int(np.sum((record.low < record.high) & ~is_open))
        return Recording(kind, discrete is True, classes, None, censored)
    if discrete is True or (discrete == "auto" and _are_counts(record)):
        return Recording(kind, True)
    width = _class_width(record, is_table=kind == "counts")
    return Recording(kind, False, len(record.low) * bool(width), width)


def record_of(draws: Draws, recording: Recording) -> Record:
    """Return the record of draws of one variable."""
    record = _merged(draws, recording.weights_are)
    half = (recording.class_width or 0) / 2
    if recording.is_discrete:  # a class includes both of its ends
        half = 0.5 * (record.low < record.high)  # type: ignore[assignment]
    low, high = record.low - half, record.high + half
    if recording.class_width:  # or rounding would leave gaps between neighbours
        low[1:] = np.where(np.abs(low[1:] - high[:-1]) < half / 10, high[:-1], low[1:])
    return record._replace(low=low, high=high, is_discrete=recording.is_discrete)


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
        return len(values) <= MOST_LEVELS**2 or len(levels) < 3 or _is_smooth(which, weights)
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


def _class_width(record: Record, is_table: bool) -> float | None:
    """Return the step of values that are coarsely rounded, or the middles of equal classes."""
    gaps, levels = np.diff(record.low), len(record.low)
    most = _MOST_CLASSES / 4 if is_table else _MOST_ROUNDED_LEVELS
    if not 3 <= levels <= min(most, record.total / _ROWS_PER_LEVEL):
        return None
    steps = gaps / gaps.min()
    if np.abs(steps - steps.round()).max() > 0.02 or np.median(steps) > 1.5:
        return None
    return float(f"{np.ptp(record.low) / steps.round().sum():.12g}")
