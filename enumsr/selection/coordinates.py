"""Coordinates in which columns far from zero, or of extreme scale, can be fitted."""

import math
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import is_scalar, split_power
from enumsr.expression.editing import coefficient_values, columns_used
from enumsr.expression.operators import ADD, COEFFICIENT, MUL, NUMBER, VARIABLE
from enumsr.expression.tree import ZERO, Node, branch, coefficient, number
from enumsr.fitting.likelihoods import Observations
from enumsr.selection.assessment import Assessment

_FAR = 10  # ranges between a column and zero, from which on it is centred
_MUCH_FARTHER = 3  # times as far as other far columns, from which on it is also centred alone
_ORIGIN_GAP = 0.1  # of the range: how far below the column a round origin may lie
_EXTREME = 50  # decades from 1, beyond which a column is scaled
_ORIGIN_COST = 4.0  # nats that it takes to state an origin
_ORIGIN_NODES = 2  # that x - origin has more than x


class Coordinates(NamedTuple):
    """Each column x is fitted as (x - origin) / unit."""

    origins: np.ndarray
    units: np.ndarray

    def of(self, observations: Observations) -> Observations:
        """Return the observations in these coordinates."""
        if self.are_the_users:
            return observations
        columns = (observations.columns - self.origins[:, None]) / self.units[:, None]
        return observations._replace(columns=columns)

    @property
    def are_the_users(self) -> bool:
        """Whether every column stays as it was given."""
        return not self.origins.any() and bool((self.units == 1).all())

    def size_left(self, max_size: int | None) -> int | None:
        """Return the most nodes of a formula here that leave room to write an origin."""
        return max(max_size - _ORIGIN_NODES, 1) if max_size and self.origins.any() else max_size

    def in_users_columns(self, fitted: Assessment) -> Assessment:
        """Return an assessment that was made in these coordinates, for the columns as given."""
        if self.are_the_users:
            return fitted
        factors: list[float] = []
        tree = self._restored(fitted.tree, factors)
        estimates = [
            estimate._replace(value=value, stderr=estimate.stderr * factor)
            for estimate, value, factor in zip(
                fitted.estimates, coefficient_values(tree).tolist(), factors, strict=True
            )
        ]
        origins = int(np.count_nonzero(self.origins[columns_used(tree)]))
        return fitted._replace(
            tree=tree,
            estimates=estimates,
            covariance_factor=fitted.covariance_factor * np.array(factors)[:, None],
            description_length=fitted.description_length + _ORIGIN_COST * origins,
            unsnapped=fitted.unsnapped and self.in_users_columns(fitted.unsnapped),
        )

    def tree_in_users_columns(self, tree: Node) -> Node:
        """Return a tree of these coordinates as a function of the columns as given."""
        return self._restored(tree, [])

    def _restored(self, node: Node, factors: list[float]) -> Node:
        """Return a tree of the user's columns, with its coefficients in their old places.

        A constant takes up an origin or a unit next to it, where it can represent the result.
        `factors` collects what each coefficient was multiplied by.
        """
        if node.op == VARIABLE:
            shifted, unit = self._shifted(node), self.units[node.index]
            return shifted if unit == 1 else branch(MUL, (shifted, number(_rounded(1 / unit))))
        if not node.args:
            factors += [1.0] * (node.op == COEFFICIENT)
            return node
        args = [self._restored(arg, factors) for arg in node.args]
        for position, arg in enumerate(node.args[:-1] if is_scalar(node.args[-1]) else ()):
            (base, exponent), scalar = split_power(arg), args[-1]
            if base.op != VARIABLE or exponent.op != NUMBER:
                continue
            like = coefficient if scalar.op == COEFFICIENT else number
            origin, unit = self.origins[base.index], self.units[base.index]
            factor = unit**-exponent.value
            if node.op == ADD and arg is base and unit == 1:
                args[position], args[-1] = base, like(scalar.value - origin)
            elif node.op == MUL and unit != 1 and 1e-305 < abs(scalar.value * factor) < 1e305:
                shifted = self._shifted(base)
                args[position] = shifted if arg is base else branch(arg.op, (shifted, exponent))
                args[-1] = like(_rounded(scalar.value * factor))
                if scalar.op == COEFFICIENT:
                    factors[-1] *= factor
        if node.op == ADD and args[-1].key == ZERO.key:  # the constant cancelled the origin
            args.pop()
            return branch(ADD, tuple(args)) if args[1:] else args[0]
        return branch(node.op, tuple(args))

    def _shifted(self, column: Node) -> Node:
        origin = self.origins[column.index]
        return branch(ADD, (column, number(-origin))) if origin else column


def _rounded(value: float) -> float:
    """Return the value without the error that a power of ten leaves in its last digit."""
    return float(f"{value:.15g}")


def coordinates_for(columns: np.ndarray) -> list[Coordinates]:
    """Return the coordinates to search in: from zero and, if a column lies far from it, centred.

    A temperature in kelvin has a law from zero, and a timestamp does not. So if some columns lie
    much farther out than the other far ones, a third system centres only those.
    """
    origins = round_origins(columns)
    systems = [np.zeros(len(columns)), origins] if origins.any() else [origins]
    far = np.flatnonzero(origins)
    distances = np.abs(origins[far]) / np.ptp(columns[far], axis=1)
    ordered = np.sort(distances)
    if (ratios := ordered[1:] / ordered[:-1]).max(initial=0) > _MUCH_FARTHER:
        systems.append(origins.copy())
        systems[-1][far[distances <= ordered[ratios.argmax()]]] = 0.0
    return [Coordinates(zero, _units(columns, zero)) for zero in systems]


def round_origins(columns: np.ndarray) -> np.ndarray:
    """Return a round number at the low end of each column that is far from zero; else 0."""

    def origin(low: float, high: float) -> float:
        if not min(abs(low), abs(high)) > _FAR * (high - low) > 0:
            return 0.0
        for decade in range(math.floor(math.log10(abs(low))), -324, -1):
            below = float(f"{math.floor(low / 10.0**decade + 1e-9)}e{decade}")
            if low - below <= _ORIGIN_GAP * (high - low):
                return below
        return low

    return np.array(list(map(origin, columns.min(axis=1).tolist(), columns.max(axis=1).tolist())))


def _units(columns: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Return a power of ten for each column of extreme scale; else 1."""
    peaks = np.maximum(columns.max(axis=1) - origins, origins - columns.min(axis=1))
    decades = np.floor(np.log10(np.where(peaks > 0, peaks, 1))).clip(-307, 307).astype(int)
    return np.array([float(f"1e{decade}") if abs(decade) > _EXTREME else 1 for decade in decades])
