"""Fitting a formula to the samples by maximum likelihood, with its description length."""

import math
from collections.abc import Iterator

import numpy as np

from enumsr.density.integration.rule import Rule
from enumsr.density.normalisation import Integral, integrate
from enumsr.density.record import Record, between
from enumsr.density.sample import Sample
from enumsr.expression.canonical import add, apply, is_polynomial, multiply, split_scale, terms
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.operators import ABS, ADD, COS, SIN, TANH
from enumsr.expression.rewriting.identities import without_spare_scales
from enumsr.expression.tree import Node, coefficient, number
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.fitting.likelihoods import Noise, Observations
from enumsr.fitting.linearisation import Linearised, traces
from enumsr.fitting.objective import Evaluation, minimise
from enumsr.fitting.parameters import FreeCoefficients, ParameterMap, Parameters
from enumsr.fitting.weighted import Data, unweighted
from enumsr.forms.form import Fitted
from enumsr.grammar.prior import structure_cost
from enumsr.selection.assessment import Assessment, estimates_of

_SINGULAR = 1e-11  # an eigenvalue below this is a direction that the sample leaves free
_TOLERANCE, _FORM_TOLERANCE = 0.02, 2e-5  # nats: a step that promises less is not taken
_DAMPING = 1e-7  # of the first step
_MINOR = 3.0  # nats below the largest term, at which another may prove spare
_RARE, _RARITY = (
    (SIN, COS, TANH),
    2.5,
)  # nats, and as many again for an argument that is no polynomial
_SEARCHED = 1.4  # nats: one sample in four is taken to follow no family of the catalogue


def _log_derivatives(tree: Node, mixing: np.ndarray | None, data: Data) -> Iterator[np.ndarray]:
    """Yield the weighted derivatives of the formula's logarithm, for some points at a time."""
    for _, traced in traces(tree, data):
        derivatives = traced.jacobian / traced.values[-1]
        derivatives[~np.isfinite(derivatives)] = 0.0  # the formula underflows there
        yield derivatives if mixing is None else mixing.T @ derivatives


def sandwiched(
    covariance_factor: np.ndarray, tree: Node, parameter_map: ParameterMap | None, sample: Sample
) -> np.ndarray:
    """Return a covariance's factor, corrected for unequal weights by the sandwich estimator.

    The Fisher information alone holds only if the weights do not depend on the values.
    """
    if not covariance_factor.size or not np.ptp(sample.weights):
        return covariance_factor
    scores = covariance_factor.T @ np.hstack(
        [*_log_derivatives(tree, parameter_map and parameter_map.mixing, unweighted(sample.points))]
    )
    scores = (scores - np.average(scores, 1, sample.weights)[:, None]) * sample.weights
    return np.asarray(covariance_factor @ np.transpose(np.linalg.qr(scores.T, mode="r")))


def parameters_of(fit: Assessment) -> int:
    """Return the number of free parameters."""
    return fit.covariance_factor.shape[1] if fit.parameter_map else fit.tree.unknowns


def _without_scale(tree: Node, points: np.ndarray) -> Node:
    """Return the tree with one large term's factor fixed at 1, since normalising sets the scale."""
    if tree.op != ADD:
        tree = without_spare_scales(multiply(tree, coefficient(1.0)), points)
        body = split_scale(tree)[1]
        if len(body) == 1 and body[0].op == ADD and split_scale(tree)[0].value > 0:
            tree = body[0]
    summands = terms(tree)
    sizes = np.nan_to_num(
        [log_evaluate(apply(ABS, t), points).max() for t in summands], nan=-np.inf
    )
    fixed = [i for i, term in enumerate(summands) if not split_scale(term)[0].unknowns]
    if len(fixed) > 1 or (fixed and sizes[fixed[0]] > sizes.max() - _MINOR):
        return tree
    largest = summands[int(np.argmax(sizes))]
    scale, body = split_scale(largest)
    if not 0 < abs(scale.value) < math.inf:
        return tree
    others = [multiply(t, coefficient(1 / abs(scale.value))) for t in summands if t is not largest]
    return add(multiply(*body, number(math.copysign(1, scale.value))), *others)


class DensityAssessor:
    """The `Objective` of a sample, for formulas up to a constant factor.

    A formula is admissible if it is a density. Otherwise its assessment is None. In one variable,
    further rows may only be known to lie in `intervals`, whose ends no panel of the rule spans.
    """

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray,
        rule: Rule,
        fitted_edges: bool,
        steps: int,
        intervals: Record | None = None,
    ) -> None:
        self.observations = Observations(points, np.ones(len(weights)), weights)
        self.total = float(weights.sum()) + (intervals.total if intervals else 0.0)
        self._intervals = intervals if intervals and len(intervals.low) else None
        if self._intervals:
            self._first, self._last = np.searchsorted(rule.nodes[0], self._intervals[:2])
        self._points, self._weights, self._rule = points, weights, rule
        self._fitted_edges, self._steps = fitted_edges, steps
        self._few = points[:, :: 1 + len(weights) // 256]

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None:
        """Return the assessment of a formula from the search."""
        start = FreeCoefficients(_without_scale(tree, self._few))
        return self._fitted(start, self._steps * refit, _TOLERANCE)

    def of_form(self, fitted: Fitted) -> Assessment | None:
        """Return the assessment of a user's form, refitted."""
        return self._fitted(fitted, self._steps, _FORM_TOLERANCE)

    def _fitted(self, start: Parameters, steps: int, tolerance: float) -> Assessment | None:
        (parameters, cost, integral), linear = minimise(self, start, steps, tolerance, _DAMPING)
        if cost == math.inf or (linear is None and integral.tree.unknowns):
            return None
        parameter_map = parameters.parameter_map if isinstance(parameters, Fitted) else None
        assessment = self._assessment(integral)._replace(parameter_map=parameter_map)
        if linear is None:
            return assessment
        estimates = estimates_of(
            integral.tree, parameter_map, linear.covariance_factor, linear.determined
        )
        return assessment._replace(estimates=estimates, covariance_factor=linear.covariance_factor)

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """Return the negative log-likelihood, with the integral.

        A formula that only just dips below zero is raised, unless it is a user's form.
        """
        integral = self.integrate(tree := parameters.tree)
        if integral and isinstance(parameters, FreeCoefficients):
            parameters = FreeCoefficients(integral.tree)
        elif integral is None or integral.tree is not tree:
            return Evaluation(parameters, math.inf)
        return Evaluation(parameters, self.cost(integral), integral)

    def linearise(self, point: Evaluation) -> Linearised | None:
        """Return the score and the Fisher information, which is a covariance under the density."""
        return point.details and self._linearised(point.details, point.parameters.mixing)

    def _linearised(self, integral: Integral, mixing: np.ndarray | None) -> Linearised | None:
        if not integral.tree.unknowns:
            return None
        on_nodes, shares = self._on_nodes(integral, mixing)
        expected = on_nodes @ shares
        if self._intervals:  # the rows' own scores give the information that is left
            on_nodes, weights = self._on_rows(integral, mixing, self._intervals)
            observed = on_nodes @ weights
        else:
            rows, weights = Data(self._points, self._weights, self._weights), self.total * shares
            observed = sum(d.sum(axis=1) for d in _log_derivatives(integral.tree, mixing, rows))
        on_nodes = (on_nodes - expected[:, None]) * np.sqrt(weights)
        norms = normalise_rows(on_nodes).clip(1e-300)
        # A coefficient that only scales the formula has derivatives that are equal, to rounding.
        idle = norms < 1e-9 * np.abs(expected) * math.sqrt(self.total)
        norms[idle], on_nodes[idle] = np.inf, 0.0
        score, information = (observed - self.total * expected) / norms, on_nodes @ on_nodes.T
        if not (np.isfinite(information).all() and np.isfinite(score).all()):
            return None
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        kept = eigenvalues > _SINGULAR
        singular, right = np.sqrt(eigenvalues[kept]), eigenvectors.T[kept]
        return Linearised(norms, singular, right, right @ score / singular)

    def _on_nodes(
        self, integral: Integral, mixing: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log derivatives at the integral's nodes that matter, and their shares."""
        matter = integral.shares > 1e-14
        nodes = unweighted(self._rule.nodes[:, matter])
        return np.hstack([*_log_derivatives(integral.tree, mixing, nodes)]), integral.shares[matter]

    def _on_rows(
        self, integral: Integral, mixing: np.ndarray | None, intervals: Record
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the log derivatives at the points, then their means on intervals, and weights."""
        at_points, at_nodes = (
            np.hstack([*_log_derivatives(integral.tree, mixing, unweighted(places))])
            for places in (self._points, self._rule.nodes)
        )
        masses = np.vstack([integral.shares, at_nodes * integral.shares])
        sums = between(masses, self._first, self._last)
        return np.hstack([at_points, sums[1:] / sums[0]]), np.r_[self._weights, intervals.weights]

    def directions(
        self, tree: Node, parameter_map: ParameterMap | None, sample: Sample
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Yield independent errors of the coefficients, each with that of the log integral."""
        integral, mixing = self.integrate(tree), parameter_map and parameter_map.mixing
        if integral and integral.tree is tree and (linear := self._linearised(integral, mixing)):
            growth = np.matmul(*self._on_nodes(integral, mixing))
            covariance_factor = linear.covariance_factor * math.sqrt(self.total / sample.total)
            for step in sandwiched(covariance_factor, tree, parameter_map, sample).T:
                yield parameter_map.mixing @ step if parameter_map else step, float(growth @ step)

    def as_it_is(self, tree: Node) -> Assessment | None:
        """Return the assessment without a refit or standard errors, which is quicker."""
        integral = self.integrate(tree)
        return integral and self._assessment(integral)

    def _assessment(self, integral: Integral) -> Assessment:
        tree, cost = integral.tree, self.cost(integral)
        length = cost + self.penalty(tree, tree.unknowns)
        return Assessment(tree, [], False, False, cost, Noise(cost, 1.0, None), length)

    def integrate(self, tree: Node) -> Integral | None:
        """Return the formula's integral, or None if it is no density."""
        integral = integrate(tree, self._rule, self._points, self._fitted_edges)
        return (
            None if integral and self._intervals and self.cost(integral) == math.inf else integral
        )

    def cost(self, integral: Integral) -> float:
        """Return the negative log-likelihood."""
        cost = float(self._weights @ (integral.log_total - integral.log_values))
        if self._intervals:
            masses = between(integral.shares, self._first, self._last)
            cost -= float(self._intervals.weights @ np.log(masses.clip(0)))
        return cost

    def _rarity(self, node: Node) -> float:
        """Return the nats by which a wave or a step is rarer in densities than in laws.

        A wave also pays for each frequency up to its own, any of which could have fitted noise.
        """
        turns = np.nan_to_num(np.ptp(evaluate(node.args[0], self._few))) / math.pi
        return (
            _RARITY
            + (node.op != TANH) * math.log1p(turns)
            + _RARITY * (not is_polynomial(node.args[0]))
        )

    def penalty(self, tree: Node, parameters: int) -> float:
        """Return the nats that it takes to state the formula, whatever the columns' units."""
        structure = _SEARCHED + structure_cost(tree, len(self._points))
        structure += sum(self._rarity(node) for node in tree.walk() if node.op in _RARE)
        return structure + 0.5 * math.log(self.total) * parameters
