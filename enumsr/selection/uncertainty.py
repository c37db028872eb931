"""How well a formula's coefficients are known."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from enumsr.errors import InputError

_TOLERANCE = 1e-6  # of a quantile's probability


def errors_in_interval(level: float, freedom: float | None) -> float:
    """Return how many standard errors reach to each end. `freedom` is None for a known noise."""
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise InputError(f"the level must lie between 0 and 1, such as 0.95, not {level!r}")
    share = (1 + level) / 2
    return float(ndtri(share) if freedom is None else stdtrit(freedom, share))


def mixture_interval(
    centres: np.ndarray,
    errors: np.ndarray,
    weights: Sequence[float],
    level: float,
    freedom: int | None = None,
) -> np.ndarray:
    """Return the central interval of a mixture of estimates, (members, points), at each point.

    A member counts only where it is finite.
    """
    is_defined = np.isfinite(centres + errors)
    shares = np.array(weights)[:, None] * is_defined
    centres, errors = (np.where(is_defined, part, np.nan) for part in (centres, errors))
    mixture = shares / shares.sum(axis=0), errors, level, freedom
    return np.array([-_upper_end(-centres, *mixture), _upper_end(centres, *mixture)])


def _upper_end(
    centres: np.ndarray, weights: np.ndarray, errors: np.ndarray, level: float, freedom: int | None
) -> np.ndarray:
    """Return a quantile of each column's mixture of Student's t, or of normal distributions."""
    own_ends = centres + errors_in_interval(level, freedom) * errors
    low, high = np.fmin.reduce(own_ends), np.fmax.reduce(own_ends)
    if len(centres) == 1:
        return np.asarray(high)
    from scipy.optimize.elementwise import find_root  # slow to import

    def excess(end: np.ndarray, point: np.ndarray) -> np.ndarray:
        sigmas = np.nan_to_num((end - centres[:, point]) / errors[:, point])
        below = ndtr(sigmas) if freedom is None else stdtr(freedom, sigmas)
        return np.asarray(np.sum(weights[:, point] * below, axis=0) - (1 + level) / 2)

    tolerances = {"fatol": _TOLERANCE * (1 - level)}
    root = find_root(excess, (low, high), args=(np.arange(len(low)),), tolerances=tolerances)
    return np.where(root.success, root.x, high)


def row_lengths(covariance_factor: np.ndarray) -> np.ndarray:
    """Return the norm of each row, without overflow: of a covariance factor, the errors."""
    return np.asarray(np.hypot.reduce(covariance_factor, axis=1, initial=0.0))


@dataclass(frozen=True)
class Coefficients:
    """A formula's coefficients by name, with their errors and correlations."""

    form: str  # the formula with these names in it
    names: list[str]
    values: list[float]
    stderrs: list[float | None]  # None if other coefficients can make up for any change
    correlations: list[list[float | None]]
    freedom: int | None
    fixed: list[str] = field(default_factory=list)  # by a requirement
    keep_sign: list[str] = field(default_factory=list)  # since they were fitted in logarithms

    @classmethod
    def of(
        cls,
        form: str,
        values: dict[str, float],
        covariance_factor: np.ndarray,
        determined: Sequence[bool],
        freedom: int | None = None,
    ) -> "Coefficients":
        """Return the coefficients whose covariance is `covariance_factor` times its transpose."""
        errors = row_lengths(covariance_factor)
        known = np.array(determined, bool) & (errors > 0) & (errors < math.inf)
        directions = (
            np.where(known[:, None], covariance_factor, 0) / np.where(known, errors, 1)[:, None]
        )
        correlations = (directions @ directions.T).clip(-1, 1).round(12).astype(object)
        correlations[~np.outer(known, known)] = None
        stderrs = [
            float(e) if is_known else None for e, is_known in zip(errors, known, strict=True)
        ]
        return cls(form, [*values], [*values.values()], stderrs, correlations.tolist(), freedom)

    def items(self) -> list[tuple[str, float, float | None]]:
        """Return the name, value and standard error of each."""
        return list(zip(self.names, self.values, self.stderrs, strict=True))

    @property
    def undetermined(self) -> list[str]:
        """The names that the data leave free, or do not even give the sign of."""
        signed = {*self.fixed, *self.keep_sign}
        return [
            name
            for name, value, error in self.items()
            if error is None or (error > abs(value) and name not in signed)
        ]

    def intervals(self, level: float = 0.95) -> dict[str, tuple[float, float] | None]:
        """Return each one's confidence interval, or None if it has no error."""
        reach = errors_in_interval(level, self.freedom)
        return {
            name: None if error is None else (value - reach * error, value + reach * error)
            for name, value, error in self.items()
        }

    def as_json(self) -> dict[str, Any]:
        """Return the coefficients as `--json` prints them."""
        return {
            "form": self.form,
            "coefficients": {
                name: {"value": v, "stderr": error} for name, v, error in self.items()
            },
            "intervals": self.intervals(),
            "correlations": self.correlations,
            "undetermined": self.undetermined,
        }


def _last_place(error: float) -> int:
    """Return the power of ten of the last digit to state. An error under 3.55 keeps two."""
    return math.floor(math.log10(error / 3.55))


def digits_allowed(
    values: Sequence[float], errors: Sequence[float], is_close: Callable[[dict[float, int]], bool]
) -> dict[float, int]:
    """Return each magnitude's digits: those its error allows, and more until `is_close` holds."""
    needed = {
        abs(value): math.floor(math.log10(abs(value))) + 1 - _last_place(error)
        for value, error in zip(values, errors, strict=True)
        if value and 0 < error < math.inf
    }
    for extra in range(17):
        digits = {abs(v): min(max(needed.get(abs(v), 4), 1) + extra, 17) for v in values}
        if is_close(digits):
            break
    return digits
