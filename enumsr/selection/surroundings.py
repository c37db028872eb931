"""Points in and near the data's range."""

import numpy as np

_BETWEEN = 2048
_STRETCH = 1.5  # a quarter of the range beyond each end


def between_rows(columns: np.ndarray) -> np.ndarray:
    """Return points between pairs of rows. Unlike a box, these respect correlated columns."""
    generator = np.random.default_rng(0)
    first, second = generator.integers(columns.shape[1], size=(2, _BETWEEN))
    share = generator.random(_BETWEEN)
    return np.asarray(share * columns[:, first] + (1 - share) * columns[:, second])


def in_and_near(columns: np.ndarray, used: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return points among the rows, and points past a used column's range. None changes sign."""
    inside = np.hstack([columns[:, :: 1 + columns.shape[1] // _BETWEEN], between_rows(columns)])
    low, high = columns.min(axis=1, keepdims=True), columns.max(axis=1, keepdims=True)
    near = (low + high) / 2 + _STRETCH * (inside - (low + high) / 2)
    near = near.clip(np.where(low >= 0, low / 2, -np.inf), np.where(high <= 0, high / 2, np.inf))
    return inside, near[:, ((near < low) | (near > high))[used].any(axis=0)]
