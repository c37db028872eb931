"""The settings of a density search."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from enumsr.density.support.estimation import KINDS
from enumsr.errors import InputError
from enumsr.search.options import SearchOptions

Column = str | int
Bounds = Mapping[Column, tuple[float | None, float | None]]


def _is_positive(value: object, below: float = math.inf) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) < below


def _is_list_of_lists(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(v, list | tuple) for v in value)


def _position(column: Column, names: Sequence[str]) -> int:
    if column in names:
        return names.index(column)
    if isinstance(column, numbers.Integral) and 0 <= int(column) < len(names):
        return int(column)
    raise InputError(f"{column!r} is none of the density's columns: {', '.join(map(repr, names))}")


@dataclass(frozen=True)
class DensityOptions(SearchOptions):
    """Checked on creation. docs/densities.md says what each means."""

    grammar: str | os.PathLike[str] = "density"
    bounds: Bounds | None = None
    clusters: str | float = "auto"
    groups: str | Sequence[Sequence[Column]] = "auto"
    support: str = "auto"
    bandwidth: float | None = None
    objective: str = "likelihood"
    warm_start: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("support", KINDS)
        self._check_choice("objective", ("likelihood", "kde"))
        self._check_choice("warm_start", (False, True))
        if self.clusters not in ("auto", "off") and not _is_positive(self.clusters):
            raise InputError(f"clusters must be auto, off or a radius, not {self.clusters!r}")
        if isinstance(self.groups, str):
            self._check_choice("groups", ("auto", "off"))
        elif not _is_list_of_lists(self.groups):
            raise InputError(f"groups must be auto, off or lists of columns, not {self.groups!r}")
        if self.bandwidth is not None and not _is_positive(self.bandwidth, below=100):
            raise InputError(f"the bandwidth must lie between 0 and 100, not {self.bandwidth!r}")
        if not isinstance(self.bounds, Mapping | None):
            raise InputError("bounds must map each column to its (low, high)")

    def known_bounds(self, points: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Return the bounds in the shape (2, variables), with NaN for one that is not known."""
        known = np.full((2, len(names)), np.nan)
        for column, limits in (self.bounds or {}).items():
            index = _position(column, names)
            values = points[index]
            try:
                low, high = known[:, index] = np.array(limits, float)
            except (TypeError, ValueError):
                raise InputError(f"the bounds of {column!r} must be (low, high)") from None
            if low >= high:
                raise InputError(f"the bounds of {column!r} must rise, not {low:g} to {high:g}")
            if outside := int(np.sum((values < low) | (values > high))):
                raise InputError(
                    f"{outside:,} value(s) of column '{names[index]}' lie outside its bounds: "
                    f"they run from {values.min():g} to {values.max():g}"
                )
        return known

    def given_groups(self, names: Sequence[str]) -> list[list[int]] | None:
        """Return the independent groups, or None to learn them. Unlisted columns form one more."""
        if isinstance(self.groups, str):
            learned = self.groups == "auto" and self.support in ("auto", "box")
            return None if learned else [list(range(len(names)))]
        groups = [sorted(_position(column, names) for column in group) for group in self.groups]
        listed = [column for group in groups for column in group]
        if len(set(listed)) < len(listed):
            raise InputError("a column is in more than one group")
        rest = [column for column in range(len(names)) if column not in listed]
        return sorted(group for group in (*groups, rest) if group)
