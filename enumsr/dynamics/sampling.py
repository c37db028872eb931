"""The rows of a long series on which systems are searched for."""

import numpy as np

from enumsr.dynamics.series import FEWEST_STEPS, Series

_RESOLVED = 0.95  # of the neighbours' correlation, which skipping rows must leave
_WINDOWS = 8


def sample_of(series: Series, most: int) -> Series:
    """Return about so many rows: evenly while those resolve the motion, and then some windows."""
    sample, stride, wanted = series, 1, _RESOLVED * _resolution(series)
    while len(sample.times) > most:
        thinner = _thinned(series, stride := stride + 1 + stride // 3)
        is_shorter = len(thinner.times) < len(sample.times)
        if not (is_shorter and _is_enough(thinner) and _resolution(thinner) >= wanted):
            break
        sample = thinner
    if len(sample.times) <= most:
        return sample
    windows = _windows(sample, most // _WINDOWS)
    return windows if _is_enough(windows) else sample


def _is_enough(series: Series) -> bool:
    counts = series.counts
    return bool(
        counts.size and counts.min() >= 2 and (counts - 1).sum(axis=0).min() >= FEWEST_STEPS
    )


def _resolution(series: Series) -> float:
    """Return the least correlation of neighbouring values, of a variable or a smooth input."""
    smooth = series.inputs[:, ~np.array(series.held, bool)]
    return float(series._replace(values=np.c_[series.values, smooth]).correlations.min())


def _thinned(series: Series, stride: int) -> Series:
    """Return every so many rows, and those at which a trajectory begins or a setting changes."""
    settings = np.c_[series.runs, series.inputs[:, np.array(series.held, bool)]]
    changes = (np.abs(np.diff(settings, axis=0, prepend=-1)) > 0).any(axis=1)
    return series.take(changes | (np.arange(len(changes)) % stride == 0))


def _windows(series: Series, length: int) -> Series:
    """Return stretches from all over the series, more of them where more happens."""
    place = np.arange(len(series.times))
    first = np.maximum.accumulate(place * (np.diff(series.runs, prepend=-1) != 0))
    pieces = series._replace(runs=np.cumsum((place - first) % length == 0) - 1)
    scales = np.nanvar(series.values, axis=0)
    activity = np.array([_activity(own, scales) for own in pieces.trajectories()])
    marks = (
        np.arange(count := round(_WINDOWS * length * len(activity) / len(place))) + 0.5
    ) / count
    chosen = np.isin(pieces.runs, np.searchsorted(activity.cumsum(), marks * activity.sum()))
    # Neighbouring pieces of one trajectory stay joined.
    begins = chosen & ((place == first) | ~np.roll(chosen, 1))
    return series._replace(runs=np.cumsum(begins) - 1).take(chosen)


def _activity(piece: Series, scales: np.ndarray) -> float:
    """Return how much the variables move in a piece, or 0 if it has too few values."""
    if piece.counts.min() < 2 or not np.isfinite(piece.inputs).any(axis=0).all():
        return 0.0
    return float(np.sqrt(np.sum(np.nanvar(piece.values, axis=0) / scales)))
