"""Fitting a formula to the samples by maximum likelihood, with its description length."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.density.integration.rule import Rule
from enumsr.density.normalisation import Integral, integrate
from enumsr.density.sample import Sample
from enumsr.expression.canonical import add, apply, multiply, split_scale, terms
from enumsr.expression.editing import coefficient_values, with_coefficients
from enumsr.expression.evaluation import log_evaluate
from enumsr.expression.operators import ABS, ADD
from enumsr.expression.rewriting.identities import without_spare_scales
from enumsr.expression.tree import Node, coefficient, number
from enumsr.fitting.fits import trace, unweighted
from enumsr.fitting.likelihoods import Noise, Observations
from enumsr.forms.form import Fitted
from enumsr.selection.assessment import Assessment, Tie, estimates_of, structure_cost

_CHUNK = 2048  # rows traced at once
_SINGULAR = 1e-11
_ENOUGH = 0.02  # nats: a step that promises less is not taken
_MINOR = 3.0  # nats below the largest term, at which another may prove spare
_REPEAT = 2.0  # nats for another term of a shape that was already stated


class _Curvature(NamedTuple):
    """The score and the Fisher information, in eigenvectors of the information's correlations."""

    units: np.ndarray
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    score: np.ndarray
    growth: np.ndarray  # the derivatives of the integral's logarithm

    @property
    def root(self) -> np.ndarray:
        """Times its transpose, the covariance over the directions that the data determine."""
        return np.asarray(self.eigenvectors / np.sqrt(self.eigenvalues) / self.units[:, None])


class _Free(NamedTuple):
    """Like a fitted form, but each coefficient stands alone."""

    tree: Node
    tie: None = None

    def moved(self, step: np.ndarray) -> "_Free":
        return _Free(with_coefficients(self.tree, coefficient_values(self.tree) + step))


def _log_derivatives(
    tree: Node, tie: Tie | None, points: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, points.shape[1], _CHUNK):
        rows = slice(start, start + _CHUNK)
        traced = trace(tree, unweighted(points[:, rows]))
        derivatives = traced.jacobian / traced.values[-1]
        derivatives[~np.isfinite(derivatives)] = 0.0  # the formula underflows there
        yield rows, tie.mixing.T @ derivatives if tie else derivatives


def sandwiched(root: np.ndarray, tree: Node, tie: Tie | None, sample: Sample) -> np.ndarray:
    """Return a covariance's factor, corrected for unequal weights by the sandwich estimator.

    The Fisher information alone holds only if the weights do not depend on the values.
    """
    if not root.size or not np.ptp(sample.weights):
        return root
    scores = np.hstack([root.T @ part for _, part in _log_derivatives(tree, tie, sample.points)])
    scores = (scores - np.average(scores, 1, sample.weights)[:, None]) * sample.weights
    return np.asarray(root @ np.transpose(np.linalg.qr(scores.T, mode="r")))


def parameters_of(found: Assessment) -> int:
    return found.root.shape[1] if found.tie else found.tree.unknowns


def _without_scale(tree: Node, points: np.ndarray) -> Node:
    """Normalising sets the overall factor, so a large term does without its own."""
    if tree.op != ADD:
        tree = without_spare_scales(multiply(tree, coefficient(1.0)), points)
        body = split_scale(tree)[1]
        if len(body) == 1 and body[0].op == ADD and split_scale(tree)[0].value > 0:
            tree = body[0]
    summands = terms(tree)
    sizes = np.nan_to_num(
        [log_evaluate(apply(ABS, t), points).max() for t in summands], nan=-np.inf
    )
    fixed = [at for at, term in enumerate(summands) if not split_scale(term)[0].unknowns]
    if len(fixed) > 1 or (fixed and sizes[fixed[0]] > sizes.max() - _MINOR):
        return tree
    largest = summands[int(np.argmax(sizes))]
    scale, body = split_scale(largest)
    if not 0 < abs(scale.value) < math.inf:
        return tree
    others = [multiply(t, coefficient(1 / abs(scale.value))) for t in summands if t is not largest]
    return add(multiply(*body, number(math.copysign(1, scale.value))), *others)


def _structure_cost(tree: Node, variables: int) -> float:
    shapes = {multiply(*split_scale(term)[1]).key: term for term in terms(tree)}
    repeats = len(terms(tree)) - len(shapes)
    return structure_cost(add(*shapes.values()), variables) + _REPEAT * repeats


class DensityAssessor:
    """Judges a formula up to a constant factor. None stands for one that is no density."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, rule: Rule, fitted_edges: bool, steps: int
    ) -> None:
        self.observations = Observations(points, np.ones(len(weights)), weights)
        self.total = float(weights.sum())
        self._points, self._weights, self._rule = points, weights, rule
        self._fitted_edges, self._steps = fitted_edges, steps
        self._few = points[:, :: 1 + len(weights) // 256]

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None:
        return self._fitted(_Free(_without_scale(tree, self._few)), self._steps * refit)

    def of_form(self, fitted: Fitted) -> Assessment | None:
        return self._fitted(fitted, self._steps)

    def _integral_at(self, point: _Free | Fitted) -> Integral | None:
        """A user's form is not lifted."""
        integral = self.integrate(tree := point.tree)
        return (
            integral if isinstance(point, _Free) or (integral and integral.tree is tree) else None
        )

    def _fitted(self, point: _Free | Fitted, steps: int) -> Assessment | None:
        """By Fisher scoring."""
        if (integral := self._integral_at(point)) is None:
            return None
        curvature, damping = self._curvature(integral, point.tie), 1e-7
        enough = _ENOUGH if isinstance(point, _Free) else _ENOUGH / 1000
        for _ in range(steps):
            if curvature is None:
                break
            units, eigenvalues, eigenvectors, score, _ = curvature
            if 0.5 * score @ (score / (eigenvalues + damping)) < enough:
                break
            point = _Free(integral.tree) if isinstance(point, _Free) else point
            moved = point.moved(eigenvectors @ (score / (eigenvalues + damping)) / units)
            trial = self._integral_at(moved)
            if trial is None or self.cost(trial) >= self.cost(integral):
                along_score = float(score @ (score * eigenvalues) / (score @ score))
                damping = max(10 * damping, along_score / 300)
                continue
            gain, integral, point = self.cost(integral) - self.cost(trial), trial, moved
            curvature, damping = self._curvature(integral, point.tie), damping / 10
            if gain < enough:
                break
        found = self._assessment(integral)._replace(tie=point.tie)
        if curvature is None:
            return None if integral.tree.unknowns else found
        determined = np.sum(curvature.eigenvectors**2, axis=1) > 1 - 1e-6
        estimates = estimates_of(integral.tree, found.tie, curvature.root, determined)
        return found._replace(estimates=estimates, root=curvature.root)

    def directions(
        self, tree: Node, tie: Tie | None, sample: Sample
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Independent errors of the tree's coefficients, each with that of its log integral."""
        integral = self.integrate(tree)
        if integral and integral.tree is tree and (curvature := self._curvature(integral, tie)):
            root = curvature.root * math.sqrt(self.total / sample.total)
            for step in sandwiched(root, tree, tie, sample).T:
                yield tie.mixing @ step if tie else step, float(curvature.growth @ step)

    def as_it_is(self, tree: Node) -> Assessment | None:
        """Quicker than a call: no refit, and no standard errors."""
        integral = self.integrate(tree)
        return integral and self._assessment(integral)

    def _assessment(self, integral: Integral) -> Assessment:
        tree, cost = integral.tree, self.cost(integral)
        length = cost + self.penalty(tree, tree.unknowns)
        return Assessment(tree, [], False, False, cost, Noise(cost, 1.0, None), length)

    def integrate(self, tree: Node) -> Integral | None:
        return integrate(tree, self._rule, self._points, self._fitted_edges)

    def cost(self, integral: Integral) -> float:
        """The negative log-likelihood."""
        return self.total * integral.log_total - float(self._weights @ integral.log_values)

    def penalty(self, tree: Node, parameters: int) -> float:
        """The nats that it takes to state the formula, whatever the columns' units and origins."""
        return _structure_cost(tree, len(self._points)) + 0.5 * math.log(self.total) * parameters

    def _curvature(self, integral: Integral, tie: Tie | None) -> _Curvature | None:
        tree = integral.tree
        if not tree.unknowns:
            return None
        matter = integral.shares > 1e-14
        shares = integral.shares[matter]
        at_nodes = np.hstack(
            [chunk for _, chunk in _log_derivatives(tree, tie, self._rule.nodes[:, matter])]
        )
        expected = at_nodes @ shares
        at_nodes = (at_nodes - expected[:, None]) * np.sqrt(self.total * shares)
        observed = sum(
            chunk @ self._weights[rows] for rows, chunk in _log_derivatives(tree, tie, self._points)
        )
        peaks = np.abs(at_nodes).max(axis=1).clip(1e-300)  # so that squares stay finite
        at_nodes /= peaks[:, None]
        information = at_nodes @ at_nodes.T
        lengths = np.sqrt(np.diag(information)).clip(1e-300)
        # A coefficient that only scales the formula has derivatives that are equal, to rounding.
        idle = peaks * lengths < 1e-9 * np.abs(expected) * math.sqrt(self.total)
        lengths[idle] = np.inf
        score = (observed - self.total * expected) / peaks / lengths
        information = information / lengths / lengths[:, None]
        if not (np.isfinite(information).all() and np.isfinite(score).all()):
            return None
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        kept = eigenvalues > _SINGULAR
        eigenvectors = eigenvectors[:, kept]
        units = (peaks * lengths).clip(1e-300)
        return _Curvature(units, eigenvalues[kept], eigenvectors, score @ eigenvectors, expected)
