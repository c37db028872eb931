"""Fitting a formula to the samples by maximum likelihood, with its description length."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.density.integration.rule import Rule
from enumsr.density.normalisation import Integral, integrate
from enumsr.expression.canonical import add, apply, multiply, split_scale, terms
from enumsr.expression.editing import coefficient_values, parts, with_coefficients
from enumsr.expression.evaluation import log_evaluate
from enumsr.expression.operators import ABS, ADD, COEFFICIENT
from enumsr.expression.tree import Node, coefficient, number
from enumsr.fitting.fits import trace
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.likelihoods import Observations
from enumsr.regression.assessment import Assessment, Estimate, structure_cost
from enumsr.regression.identities import without_spare_scales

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


def _log_derivatives(tree: Node, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, points.shape[1], _CHUNK):
        rows = slice(start, start + _CHUNK)
        own = np.ascontiguousarray(points[:, rows])
        ones = np.ones(own.shape[1])
        traced = trace(tree, Data(own, ones, ones))
        derivatives = traced.jacobian / traced.values[-1]
        derivatives[~np.isfinite(derivatives)] = 0.0  # the formula underflows there
        yield rows, derivatives


def _without_scale(tree: Node, points: np.ndarray) -> Node:
    """Normalising sets the overall factor, so a large term does without its own."""
    if tree.op != ADD:
        tree = without_spare_scales(multiply(tree, coefficient(1.0)), points)
        body = split_scale(tree)[1]
        if len(body) == 1 and body[0].op == ADD and split_scale(tree)[0].value > 0:
            tree = body[0]
    own = terms(tree)
    sizes = np.nan_to_num([log_evaluate(apply(ABS, t), points).max() for t in own], nan=-np.inf)
    fixed = [at for at, term in enumerate(own) if not split_scale(term)[0].unknowns]
    if len(fixed) > 1 or (fixed and sizes[fixed[0]] > sizes.max() - _MINOR):
        return tree
    largest = own[int(np.argmax(sizes))]
    scale, body = split_scale(largest)
    if not 0 < abs(scale.value) < math.inf:
        return tree
    others = [multiply(t, coefficient(1 / abs(scale.value))) for t in own if t is not largest]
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
        if (integral := self.integrate(_without_scale(tree, self._few))) is None:
            return None
        curvature, damping = self._curvature(integral), 1e-7
        for _ in range(self._steps if refit else 0):
            if curvature is None:
                break
            units, eigenvalues, eigenvectors, score = curvature
            if 0.5 * score @ (score / (eigenvalues + damping)) < _ENOUGH:
                break
            step = eigenvectors @ (score / (eigenvalues + damping)) / units
            moved = coefficient_values(integral.tree) + step
            trial = self.integrate(with_coefficients(integral.tree, moved))
            if trial is None or self.cost(trial) >= self.cost(integral):
                along_score = float(score @ (score * eigenvalues) / (score @ score))
                damping = max(10 * damping, along_score / 300)
                continue
            gain, integral = self.cost(integral) - self.cost(trial), trial
            curvature, damping = self._curvature(integral), damping / 10
            if gain < _ENOUGH:
                break
        if curvature is None and integral.tree.unknowns:
            return None
        estimates = _estimates(integral.tree, curvature) if curvature else []
        return self._assessment(integral)._replace(estimates=estimates)

    def as_it_is(self, tree: Node) -> Assessment | None:
        """Quicker than a call: no refit, and no standard errors."""
        integral = self.integrate(tree)
        return integral and self._assessment(integral)

    def _assessment(self, integral: Integral) -> Assessment:
        tree, cost = integral.tree, self.cost(integral)
        return Assessment(tree, [], False, False, cost, 1.0, cost, cost + self.penalty(tree))

    def integrate(self, tree: Node) -> Integral | None:
        return integrate(tree, self._rule, self._points, self._fitted_edges)

    def cost(self, integral: Integral) -> float:
        """The negative log-likelihood."""
        return self.total * integral.log_total - float(self._weights @ integral.log_values)

    def penalty(self, tree: Node) -> float:
        """The nats that it takes to state the formula, whatever the columns' units and origins."""
        return _structure_cost(tree, len(self._points)) + 0.5 * math.log(self.total) * tree.unknowns

    def _curvature(self, integral: Integral) -> _Curvature | None:
        tree = integral.tree
        if not tree.unknowns:
            return None
        matter = integral.shares > 1e-14
        shares = integral.shares[matter]
        at_nodes = np.hstack(
            [own for _, own in _log_derivatives(tree, self._rule.nodes[:, matter])]
        )
        expected = at_nodes @ shares
        at_nodes = (at_nodes - expected[:, None]) * np.sqrt(self.total * shares)
        observed = sum(
            own @ self._weights[rows] for rows, own in _log_derivatives(tree, self._points)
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
        return _Curvature(units, eigenvalues[kept], eigenvectors, score @ eigenvectors)


def _estimates(tree: Node, curvature: _Curvature) -> list[Estimate]:
    units, eigenvalues, eigenvectors, _ = curvature
    errors = np.sqrt(eigenvectors**2 @ (1 / eigenvalues)) / units
    determined = np.sum(eigenvectors**2, axis=1) > 1 - 1e-6
    found = [(path, node.value) for path, node in parts(tree) if node.op == COEFFICIENT]
    return [
        Estimate(*own, error, known)
        for own, error, known in zip(found, errors.tolist(), determined.tolist(), strict=True)
    ]
