"""Bounds on a formula's values and on their differences, and the step that meets them."""

from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.linearisation import Linearised, traces
from enumsr.fitting.weighted import unweighted

_ROUNDING = 1e-13  # of the values in a difference
_EQUAL, _NEARLY, _MARGIN = 1e-10, 0.03, 1e-4  # of a constraint's scale


class Constraints(NamedTuple):
    """Each bounds a weighted sum of the formula's values at three points."""

    points: np.ndarray  # (variables, constraints, 3)
    weights: np.ndarray  # (constraints, 3)
    low: np.ndarray
    high: np.ndarray
    scales: np.ndarray  # a typical size of each sum
    is_fitted: np.ndarray  # whether a change of the coefficients may meet it

    @classmethod
    def joined(cls, parts: list["Constraints"]) -> "Constraints":
        """Return all the constraints of these parts."""
        points, *others = zip(*parts, strict=True)
        return cls(np.concatenate(points, axis=1), *map(np.concatenate, others))

    def in_coordinates(self, origins: np.ndarray, units: np.ndarray) -> "Constraints":
        """Return the constraints on a formula of (column - origin) / unit."""
        return self._replace(points=(self.points - origins[:, None, None]) / units[:, None, None])

    @np.errstate(all="ignore")
    def _sums(self, tree: Node) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums, and their rounding errors."""
        terms = (
            evaluate(tree, self.points.reshape(len(self.points), -1)).reshape(-1, 3) * self.weights
        )
        return terms.sum(axis=1), _ROUNDING * np.abs(terms).sum(axis=1)

    @np.errstate(all="ignore")
    def broken(self, tree: Node, slack: float = 0.0) -> np.ndarray:
        """Return which constraints the formula misses by more than `slack` of their scales."""
        sums, rounding = self._sums(tree)
        allowed = rounding + self.scales * (
            slack * self.is_fitted + _EQUAL * (self.low == self.high)
        )
        return np.asarray(~((self.low - allowed <= sums) & (sums <= self.high + allowed)))

    def nearly_hold(self, tree: Node) -> bool:
        """Return whether a small change of its coefficients may make the formula meet them all."""
        return not self.broken(tree, _NEARLY).any()

    def _slopes(self, tree: Node, mixing: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
        """Return the derivatives of the marked sums by the parameters."""
        points = unweighted(self.points[:, rows].reshape(len(self.points), -1))
        jacobian = np.hstack([traced.jacobian for _, traced in traces(tree, points)])
        slopes = (np.nan_to_num(jacobian).reshape(len(jacobian), -1, 3) * self.weights[rows]).sum(2)
        return np.asarray(slopes.T if mixing is None else slopes.T @ mixing)

    def step(
        self, tree: Node, mixing: np.ndarray | None, linear: Linearised, active: np.ndarray
    ) -> tuple[np.ndarray, float] | None:
        """Return the Gauss-Newton step that meets them to first order, and the nats that it costs.

        The `active` inequalities are met with a margin, so that they hold between the points too.
        """
        from scipy.optimize import nnls  # slow to import

        (sums, rounding), rows = self._sums(tree), self.is_fitted
        if not np.isfinite(sums).all():
            return None
        slopes = self._slopes(tree, mixing, rows)
        free = linear.step()
        factor = linear.covariance_factor
        margins = np.where(active & (self.low < self.high), _MARGIN * self.scales, -rounding)[rows]
        reached, effects = sums[rows] + slopes @ free, slopes @ factor
        # The shortest z with normals @ z >= gaps, by Lawson and Hanson's reduction to NNLS.
        normals = np.vstack([effects, -effects])
        gaps = np.r_[self.low[rows] + margins - reached, reached - self.high[rows] + margins]
        lengths = np.linalg.norm(normals, axis=1)
        kept = np.isfinite(gaps) & np.isfinite(lengths) & (lengths > 0)
        normals, gaps = normals[kept] / lengths[kept, None], gaps[kept] / lengths[kept]
        if (widest := gaps.max(initial=0)) <= 0:
            return free, 0.0
        near = gaps > -1e3 * widest
        design = np.vstack([normals[near].T, gaps[near] / widest])
        wanted = np.eye(len(design))[-1]
        try:
            residual = design @ nnls(design, wanted)[0] - wanted
        except RuntimeError:  # it has not converged
            return None
        if not residual[-1] < -1e-10:  # no step meets them all
            return None
        sigmas = -widest * residual[:-1] / residual[-1]
        return free + factor @ sigmas, float(sigmas @ sigmas / 2)

    def restricted(
        self, tree: Node, mixing: np.ndarray | None, factor: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """Return a covariance's factor less the directions that equalities fix, and their count."""
        if not (equal := self.low == self.high).any() or not factor.size:
            return factor, 0
        effects = self._slopes(tree, mixing, equal) @ factor / self.scales[equal, None]
        _, singular, right = np.linalg.svd(effects, full_matrices=False)
        fixed = right[singular > 1e-9]
        # A trace of each error stays, since no error at all would mean "not determined".
        return factor - (1 - 1e-8) * factor @ fixed.T @ fixed, len(fixed)
