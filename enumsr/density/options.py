"""The settings of a density search."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from enumsr.density.recording import Draws, weights_kind
from enumsr.density.support.estimation import KINDS
from enumsr.errors import InputError
from enumsr.forms.families import Family, family_named
from enumsr.runtime.work import DEFAULT_BUDGET
from enumsr.search.options import Bounds, Column, SearchOptions, Texts, position, texts_of

_WORK_PER_VALUE, _LEAST_WORK = 2.5, 2500  # of the default budget; the latter for each column
_ROWS_PER_LEVEL = 100
_SHORT_SEARCH = 10_000  # units of work


def _is_positive(value: object, below: float = math.inf) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) < below


def _is_list_of_lists(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(v, list | tuple) for v in value)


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
    family: Texts = None
    discrete: bool | str = "auto"
    weights_are: str = "auto"

    ADDED_OPTIONS = ("family", "discrete", "weights_are")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("support", KINDS)
        self._check_choice("objective", ("likelihood", "kde"))
        self._check_choice("warm_start", (False, True))
        self._check_choice("discrete", ("auto", True, False))
        self._check_choice("weights_are", ("auto", "counts", "relative"))
        self._check_texts("family", "a name")
        if len({family.is_discrete for family in self.families}) > 1:
            raise InputError("the families must be all continuous or all discrete")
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

    @property
    def families(self) -> list[Family]:
        """Return the families that are asked for, if any."""
        names = [name for text in texts_of(self.family) for name in text.split(",")]
        return list({family.name: family for family in map(family_named, names)}.values())

    @property
    def is_discrete(self) -> bool | str:
        """Return whether the values are counts, or "auto". A family that is asked for says so."""
        is_implied = self.discrete == "auto" and self.families
        return self.families[0].is_discrete if is_implied else self.discrete

    @property
    def is_long(self) -> bool:
        """Return whether the search may outlast the start of a helper process."""
        return (self.budget or math.inf) > _SHORT_SEARCH

    def with_budget_for(self, draws: Draws) -> "DensityOptions":
        """Return the options with the default budget, if they have no limit, for such a sample.

        Few rows cannot support the long formulas that a long search finds.
        """
        if self.budget or self.time_limit:
            return self
        columns, rows = draws.counted.shape
        if draws.weights is not None and weights_kind(draws, self.weights_are) == "counts":
            rows = round(draws.weights.sum())
        if columns == 1:  # counts and classes have no more detail than their levels
            rows = min(rows, _ROWS_PER_LEVEL * len(np.unique(draws.counted)))
        budget = max(round(_WORK_PER_VALUE * rows * columns), _LEAST_WORK * columns)
        return replace(self, budget=min(budget, DEFAULT_BUDGET))

    def known_bounds(self, draws: Draws, names: Sequence[str]) -> np.ndarray:
        """Return the bounds in the shape (2, variables), with NaN for one that is not known."""
        draws = draws if draws.weights is None else draws.take(draws.weights > 0)
        known = np.full((2, len(names)), np.nan)
        for column, limits in (self.bounds or {}).items():
            index = position(column, names)
            values = draws.points[index]
            lowest, highest = (values, values) if draws.limits is None else draws.limits
            try:
                low, high = known[:, index] = np.array(limits, float)
            except (TypeError, ValueError):
                raise InputError(f"the bounds of {column!r} must be (low, high)") from None
            if low >= high:
                raise InputError(f"the bounds of {column!r} must rise, not {low:g} to {high:g}")
            if outside := int(np.sum((highest < low) | (lowest > high))):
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
        groups = [sorted(position(column, names) for column in group) for group in self.groups]
        listed = [column for group in groups for column in group]
        if len(set(listed)) < len(listed):
            raise InputError("a column is in more than one group")
        rest = [column for column in range(len(names)) if column not in listed]
        return sorted(group for group in (*groups, rest) if group)
