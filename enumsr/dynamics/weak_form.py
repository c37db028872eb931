"""The weak form of one rate: how the measured points respond to a change in it.

No derivative of the data is taken. The rate is integrated against test functions, which are those
of the current fit's own linearisation, so that the residuals are independent and of one size.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BSpline

from enumsr.dynamics.collocation import STAGES
from enumsr.dynamics.fitting import Point
from enumsr.dynamics.noise import RESOLUTION
from enumsr.dynamics.system import filled
from enumsr.expression.editing import coefficient_values, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node, variable
from enumsr.fitting.fits import slope, trace
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.weighted import unweighted

_STEPS = 6  # of a fit, for as long as they gain much
_MOST_SPLINES, _LEAST_FREEDOM = 160, 8
_TABLE_ROWS, _ROWS_PER_FREEDOM = (32, 200), 3
_SMOOTHINGS = np.geomspace(1e-18, 1, 55)


class WeakForm:
    """A linear map from a filling's values along the path to residuals, with their target."""

    def __init__(self, point: Point, hole: int) -> None:
        system, path, self._point = point.system, point.path, point
        self.points, state = path.points, system.equation_of(hole)
        self._data = unweighted(self.points)
        self._values = evaluate(system.fillings[hole], self.points)
        columns = np.vstack([system.columns(self.points), self._values])
        fillings = system.with_filling(hole, variable(len(columns) - 1)).fillings
        slopes = slope(filled(system.templates[state], fillings), columns, len(columns) - 1)
        effects = point.steps.ends(point.steps.by_rates)[:, :, state :: len(path.scales)]
        self._effects = effects * (slopes / path.scales[state]).reshape(-1, 1, 3)
        others = np.delete(point.solution.white[:, :-1], system.places(hole), axis=1)
        others = others / np.linalg.norm(others, axis=0).clip(1e-300)
        left, singular, _ = np.linalg.svd(others, full_matrices=False)
        self._others = left[:, singular > 1e-9]
        self._residual = self._projected(point.solution.white[:, -1:].T)[0]
        self.target = self(self._values[None])[0] - self._residual
        self.rows = int(point.smoother.is_seen.sum())
        # Below this sum of squares, a closer fit is no better.
        self.least_squares = self.rows * (
            1 if point.uncertainties[state] < 3 * RESOLUTION else 1e-3
        )

    def _projected(self, white: np.ndarray) -> np.ndarray:
        """Return residuals less what the system's other parameters can make up for."""
        return np.asarray(white - white @ self._others @ self._others.T)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the effect of each function, given its values at the points."""
        gaps = self._effects @ values.T.reshape(len(self._effects), 3, -1)
        return self._projected(self._point.smoother.solve(gaps).white.T)

    def fit(self, tree: Node) -> tuple[Node, float]:
        """Return a filling with better coefficients, and its sum of squares."""
        best = tree, math.inf
        for _ in range(_STEPS):
            traced = trace(tree, self._data)
            if not np.isfinite(parts := np.vstack([traced.jacobian, traced.values[-1]])).all():
                break
            effects = self(parts)
            design, residual = effects[:-1], self.target - effects[-1]
            if not (squares := float(residual @ residual)) < best[1]:
                break
            best, lengths = (tree, squares), np.linalg.norm(design, axis=1).clip(1e-300)
            step = np.linalg.lstsq(design.T / lengths, residual, rcond=1e-10)[0] / lengths
            tree = with_coefficients(tree, coefficient_values(tree) + step) if step.size else tree
            if 1.5 * (promised := float(np.sum((residual - step @ design) ** 2))) > squares:
                return tree, promised  # so small a step keeps its promise
        return best

    def table(self, columns: Sequence[int]) -> Observations:
        """Return rows to search on: the filling, plus the smooth change that the data ask for."""
        basis = self._splines()
        left, singular, right = np.linalg.svd(self(basis), full_matrices=False)
        overlaps, ridges = right @ -self._residual, _SMOOTHINGS[:, None] * singular[0] ** 2
        shares = singular**2 / (singular**2 + ridges)
        costs = -np.log1p(-shares.clip(max=1 - 1e-16)).sum(axis=1) - shares @ overlaps**2
        is_allowed = shares.sum(axis=1) >= min(_LEAST_FREEDOM, shares[0].sum())
        best = int(np.where(is_allowed, costs, np.inf).argmin())
        modes = left.T @ basis
        change = (shares[best] * overlaps / singular.clip(1e-300)) @ modes
        errors = np.sqrt(1 / (singular**2 + ridges[best]) @ modes**2)
        count = int(np.clip(_ROWS_PER_FREEDOM * shares[best].sum(), *_TABLE_ROWS))
        rows = self._spread_out(count)
        sigma = errors.clip(np.median(errors[rows]) / 30)
        table = Observations(
            self.points[columns], self._values + change, np.ones(len(sigma)), sigma
        )
        return table.take(rows)

    def _splines(self) -> np.ndarray:
        """Return smooth functions of time, scaled so that their weights are alike a priori."""
        mesh = self._point.path.mesh
        runs, series, blocks = mesh.series.runs[mesh.rows[:-1]].repeat(3), mesh.series, []
        times = (mesh.times[:-1, None] + mesh.lengths[:, None] * STAGES).ravel()
        for own in series.trajectories():
            count = max(min(len(own.times), _MOST_SPLINES * len(own.times) // len(series.times)), 4)
            place = np.interp(times, own.times, np.linspace(0, count - 3, len(own.times)))
            design = BSpline.design_matrix(place, np.arange(-3.0, count + 1), 3).toarray().T
            roughness = np.diff(np.eye(count), 2, axis=0)
            penalties, directions = np.linalg.eigh(roughness.T @ roughness)
            widths = (penalties.clip(0) + (2 / count) ** 4) ** -0.5
            blocks.append(widths[:, None] * directions.T @ design * (runs == own.runs[0]))
        return np.vstack(blocks)

    def _spread_out(self, count: int) -> np.ndarray:
        """Return about so many points, evenly along the path's length and in time."""
        path = self._point.path
        moves = np.diff(path.stages.reshape(-1, len(path.scales)), axis=0, prepend=path.nodes[:1])
        usable = np.flatnonzero(path.mesh.is_joined.repeat(3))
        lengths = np.linalg.norm(moves, axis=1)[usable].clip(max=0.3)
        way = np.cumsum(lengths + lengths.mean() / 3)
        return np.asarray(usable[np.unique(np.searchsorted(way, np.linspace(0, way[-1], count)))])
