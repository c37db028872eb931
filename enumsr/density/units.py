"""The coordinates in which a density is fitted, and the way back to the table's.

A column of extreme scale is divided by a power of ten, its unit, before any other stage sees it.
Each `Domain` then measures a column that lies far from zero from a round origin.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from enumsr.density.integration.importance import ImportanceSampler, Unbounding
from enumsr.density.integration.panels import Panels
from enumsr.density.model import Density, Factor
from enumsr.density.sample import robust_scale
from enumsr.density.support.shapes import Hull, LevelSet, Support
from enumsr.density.writing import substituted, wide_product
from enumsr.errors import InputError
from enumsr.expression.canonical import multiply
from enumsr.expression.editing import coefficient_values, with_coefficients, with_variables
from enumsr.expression.tree import Node, number, variable

PLAIN_DECADES = 6  # a spread within so many powers of ten from 1 needs no unit
_MOST_DECADES = 303  # floats end at 308, and a density's peak and tails need some room
_ORIGIN_REACH = 3  # spreads from the median, within which the roundest number is the origin
_ROUNDING = 1e-15  # relative: what dividing by a unit and multiplying again may change
_LARGEST = 1e307  # so that differences stay finite


def round_origins(points: np.ndarray, far: float) -> np.ndarray:
    """Return a round number near each variable that lies `far` spreads from zero, or else 0."""

    def roundest(middle: float, spread: float) -> float:
        shortest_first = (float(f"{middle:.{digits}e}") for digits in range(17))
        return next(x for x in shortest_first if abs(x - middle) <= _ORIGIN_REACH * spread)

    scales = zip(*robust_scale(points), strict=True)
    return np.array([roundest(m, s) if abs(m) > far * s else 0.0 for m, s in scales])


class Units(NamedTuple):
    """Each column's power of ten."""

    decades: list[int]
    limits: np.ndarray  # (4, columns): the known bounds, then the samples' extremes

    @classmethod
    def of(
        cls, points: np.ndarray, bounds: np.ndarray, names: Sequence[str], are_counts: bool = False
    ) -> "Units":
        """Return the units for a sample, or refuse one whose density no float can hold."""
        with np.errstate(all="ignore"):
            logs = np.log10(robust_scale(points)[1])
        extreme = ~(np.abs(logs) <= _MOST_DECADES)
        if extreme.any() or abs(logs.sum()) > _MOST_DECADES:
            size = logs[extreme][0] if extreme.any() else logs.sum()
            worst = names[int(np.argmax(extreme if extreme.any() else logs * size))]
            raise InputError(
                f"the density of these samples is of the order of 1e{-size:+.0f}, which a "
                f"floating-point number cannot hold. Give column '{worst}' in another unit"
            )
        decades = [
            round(log) * (abs(log) > PLAIN_DECADES and not are_counts) for log in logs.tolist()
        ]
        return cls(decades, np.vstack([bounds, points.min(axis=1), points.max(axis=1)]))

    @property
    def sizes(self) -> np.ndarray:
        """Return the units themselves."""
        return np.array([float(f"1e{decade}") for decade in self.decades])

    @property
    def log_volume(self) -> float:
        """Return how much lower a log density is in the table's units."""
        return sum(self.decades) * math.log(10)

    def restored(self, density: Density) -> Density:
        """Return a density of the scaled columns as one of the table's."""
        if not isinstance(density, Factor):
            return replace(density, parts=[*map(self.restored, density.parts)])
        if not any(self.decades[column] for column in density.columns):
            return density
        sizes = self.sizes[density.columns]
        shrinks = [number(float(f"1e{-self.decades[column]}")) for column in density.columns]
        axes = [multiply(variable(axis), shrink) for axis, shrink in enumerate(shrinks)]
        origin = _tidy(density.origin * sizes)

        def stretched(tree: Node, directions: np.ndarray) -> tuple[Node, np.ndarray]:
            # The new coefficients are proportional to the old, so a whole step is exact.
            values = coefficient_values(tree)
            moved = [tree, *[with_coefficients(tree, values + step) for step in directions]]
            trees = [wide_product(substituted(variant, axes), *shrinks) for variant in moved]
            table = np.array([*map(coefficient_values, trees)])
            return trees[0], table[1:] - table[0]

        tree, directions = stretched(density.tree, density.directions)
        unsnapped = density.unsnapped and stretched(*density.unsnapped)
        support = density.support
        low, high = [
            self._bounds((side + density.origin) * sizes, density.columns) - origin
            for side in (support.low, support.high)
        ]
        conditions = tuple(with_variables(condition, axes) for condition in support.conditions)
        support = Support(low, high, conditions, _stretched_region(support.region, sizes))
        sampler = _stretched_sampler(density.sampler, sizes)
        margins = None if density.margins is None else density.margins * sizes
        fields = origin, tree, support, sampler, directions, unsnapped, margins, density.family
        return Factor(density.columns, *fields)

    def _bounds(self, bounds: np.ndarray, columns: list[int]) -> np.ndarray:
        """Return them free of rounding errors, which would put a sample on a bound outside it."""
        exact = _tidy(bounds)
        for limits in self.limits[::-1, columns]:
            exact = np.where(np.isclose(bounds, limits, _ROUNDING, 0), limits, exact)
        return exact


def _tidy(values: np.ndarray) -> np.ndarray:
    """Return the values, but 0.3 for 0.30000000000000004."""
    short = np.array([float(f"{value:.14g}") for value in values])
    return np.where(np.isclose(values, short, _ROUNDING, 0), short, values)


def _stretched_region(region: Hull | LevelSet | None, sizes: np.ndarray) -> Hull | LevelSet | None:
    if isinstance(region, Hull):
        return replace(region, normals=region.normals / sizes)
    return region and replace(region, first=region.first * sizes, steps=region.steps * sizes)


def _stretched_sampler(
    sampler: Panels | ImportanceSampler, sizes: np.ndarray
) -> Panels | ImportanceSampler:
    if isinstance(sampler, Panels):
        return Panels(np.unique((sampler.breaks * sizes).clip(-_LARGEST, _LARGEST)))
    axes = sampler.axes
    stretched = np.array([axes.low, axes.high, axes.middle, axes.reach]) * sizes
    return replace(sampler, axes=Unbounding(*stretched))
