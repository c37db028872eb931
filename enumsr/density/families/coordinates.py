"""A family's parameters as unbounded coordinates, which are zero at their starting values."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from enumsr.expression.evaluation import evaluate
from enumsr.forms.families import SUMMARIES, Family
from enumsr.forms.parsing import parse_template

INWARD = {"low": 1, "high": -1}  # from an edge towards the sample
# Within so much of its start a coordinate is free. Beyond, a weak prior keeps it finite where a
# family tends to a simpler one, as Student's t does to the normal.
_FREE_REACH, _FREE_REACH_OF_EDGES = 3.0, 8.0
_PRIOR_WIDTH, _FARTHEST = 3.0, 8.0  # beyond that reach. Further out, forms lose all their digits.


class Component(NamedTuple):
    """The part of a sample from which one component of a mixture starts."""

    share: float
    values: np.ndarray


def summaries(values: np.ndarray, is_discrete: bool) -> np.ndarray:
    """Return the `SUMMARIES` of sorted values."""
    low, median, high = values[(np.array([0.16, 0.5, 0.84]) * len(values)).astype(int)]
    size = np.abs(values - median).max()  # by which no square overflows
    mean, sd = values.mean(), size * ((values - median) / size).std()
    mean = max(mean, 0.01) if is_discrete else mean
    logs = np.log(values.clip(1) if is_discrete else values[values > 0])
    in_logs = (logs.mean(), logs.std()) if len(logs) else (np.nan, np.nan)
    return np.array([mean, sd, sd / mean, median, (high - low) / 2, *in_logs])


class Coordinates:
    """Maps coordinates to a family's values.

    An edge is measured by the logarithm of its gap from `extremes`, the lowest and the highest
    value that the sample is known to reach. Parameters in `fixed` have no coordinate, nor has the
    first weight of a mixture.
    """

    def __init__(
        self,
        family: Family,
        components: Sequence[Component],
        extremes: Mapping[str, float],
        fixed: Mapping[str, float],
    ) -> None:
        self.family, self.extremes, self.fixed = family, extremes, fixed
        self._components = components
        self.free = [name for name in family.kinds if name not in (*fixed, "weight1")]
        self.edges = [name for name in self.free if family.kinds[name] in INWARD]
        self._starts, self._units = dict(fixed), dict[str, float]()
        for name in self.edges:
            inward = INWARD[side := family.kinds[name]]
            outermost, inner = components[0].values[::inward][[0, 3]]
            gap = abs(extremes[side] - outermost) + abs(inner - outermost)
            self._units[name] = gap or np.ptp(components[0].values) / len(components[0].values)
            self._starts[name] = extremes[side] - inward * self._units[name]
        origin = self._starts["low"] if family.is_shifted else 0.0
        for index, (texts, part) in enumerate(zip(family.starts, components, strict=True)):
            known = summaries(part.values - origin, family.is_discrete)
            self._starts[f"weight{index + 1}"] = part.share
            for name, text in texts.items():
                self._starts[name] = evaluate(parse_template(text, SUMMARIES), known[:, None])[0]
                self._units[name] = known[SUMMARIES.index("spread")]
        reaches = [_FREE_REACH_OF_EDGES if n in self.edges else _FREE_REACH for n in self.free]
        self._reaches = np.array(reaches)

    def with_fixed(self, fixed: Mapping[str, float]) -> "Coordinates":
        """Return the same coordinates, less those of some more edges that are fixed."""
        other = Coordinates(self.family, self._components, self.extremes, {**self.fixed, **fixed})
        other._starts = self._starts | dict(fixed)
        return other

    def in_unit(self, unit: float) -> "Coordinates":
        """Return the coordinates that give the same distribution for values `unit` times larger."""
        components = [Component(share, unit * values) for share, values in self._components]
        extremes, fixed = ({k: unit * v for k, v in d.items()} for d in (self.extremes, self.fixed))
        return Coordinates(self.family, components, extremes, fixed)

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return the values, (parameters, points), at points of the shape (points, coordinates)."""
        coordinates, rows = dict(zip(self.free, points.T, strict=True)), []
        for name, kind in self.family.kinds.items():
            start, step = self._starts[name], coordinates.get(name, np.zeros(len(points)))
            if name in self.fixed or kind == "signed":
                rows.append(start + step)
            elif kind == "place":
                rows.append(start + self._units[name] * step)
            elif kind == "tail index":
                rows.append(np.expm1(np.log1p(start) + step))
            elif kind == "share":
                rows.append(expit(logit(start) + step))
            elif kind in INWARD:
                rows.append(self.extremes[kind] - INWARD[kind] * self._units[name] * np.exp(step))
            else:
                rows.append(np.where(start > 0, start, np.nan) * np.exp(step))
        values = np.array(rows)
        are_weights = np.array([kind == "weight" for kind in self.family.kinds.values()])
        values[are_weights] /= values[are_weights].sum(axis=0)
        return values

    def of_gap(self, edge: str, gap: float) -> float:
        """Return the coordinate that puts an edge this far beyond the sample."""
        return math.log(gap / self._units[edge])

    def prior_cost(self, points: np.ndarray) -> np.ndarray:
        """Return minus the log prior at each point, up to a constant.

        It is flat in an edge's place, and so grows with the logarithm of its gap. That keeps the
        edge off the outermost value, where the likelihood can be infinite.
        """
        beyond = (np.abs(points) - self._reaches).clip(0)
        gaps = points[:, [self.free.index(name) for name in self.edges]]
        costs = (beyond**2).sum(axis=1) / (2 * _PRIOR_WIDTH**2) - gaps.sum(axis=1)
        return np.where((beyond > _FARTHEST).any(axis=1), np.inf, costs)

    def is_at_a_limit(self, point: np.ndarray) -> bool:
        """Return whether the prior, and not the data, holds some coordinate in its place."""
        return bool((np.abs(point) > self._reaches).any())
