"""A formula refitted on all rows, with its standard errors and its description length."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from enumsr.expression.constants import spelling
from enumsr.expression.editing import Path, coefficient_values, part_at, parts, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import MINUS_ONE, Node
from enumsr.fitting.fits import FINAL, fit_trees, length, trace, triangular_factor
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.kernels.screening import normalise_rows
from enumsr.fitting.likelihoods import (
    EXACT_LOSS,
    Likelihood,
    Observations,
    rounding_error,
    rows_for,
)

# In nats: about the logarithm of how many choices there are at such a node.
_LEAF, _ARITHMETIC, _POWER = 0.7, 1.0, 2.0
_LONG_NUMBER = 10.0
_CHUNK = 16_384  # rows traced at once
_SINGULAR = 1e-11
_HALF_STEP = 0.55  # a least-squares fit of the true law overshoots a little


class Estimate(NamedTuple):
    """One coefficient."""

    path: Path
    value: float
    stderr: float  # over the directions that the data determine
    determined: bool  # False if other coefficients can make up for any change in it


class Assessment(NamedTuple):
    tree: Node
    estimates: list[Estimate]
    exact: bool
    matches_digits: bool  # whether it gives the target to the last digit that was recorded
    rmse: float
    noise: float  # the likelihood's common factor
    negative_log_likelihood: float
    description_length: float


def structure_cost(tree: Node, variables: int) -> float:
    """The nats that it takes to state all but the coefficients' values."""
    if tree.op == VARIABLE:
        return _LEAF + math.log(variables)
    if tree.op == NUMBER:
        exact = spelling(abs(tree.value))
        return _LEAF + (exact.cost if exact else _LONG_NUMBER * bool(tree.value))
    if tree.op == COEFFICIENT:
        return _LEAF
    operands = sum([structure_cost(arg, variables) for arg in tree.args])
    if tree.op == MUL:  # equal exponents can be stated once, for a product
        powers = [arg.args[1] for arg in tree.args if arg.op == POW and arg.args[1].op == NUMBER]
        for at, exponent in enumerate(powers):
            if any(abs(other.value) == abs(exponent.value) for other in powers[:at]):
                operands -= structure_cost(exponent, 1) + _POWER * (exponent.value != -1)
    if tree.op in (ADD, MUL):
        return operands + _ARITHMETIC * (len(tree.args) - 1)
    if tree.op == POW:  # steep powers are rare in laws, and extrapolate wildly
        operator = _ARITHMETIC if tree.args[1].key == MINUS_ONE.key else _POWER
        return operands + operator + 3 * math.log(max(abs(tree.args[1].value) / 4, 1))
    return operands + FUNCTIONS[tree.op].cost


def is_exponent(tree: Node, path: Path) -> bool:
    return bool(path) and path[-1] == 1 and part_at(tree, path[:-1]).op == POW


class _Linearised(NamedTuple):
    """A fit's Jacobian as lengths * (left @ diag(singular) @ right), and the residual on left."""

    lengths: np.ndarray
    singular: np.ndarray
    right: np.ndarray
    overlaps: np.ndarray


def _linearise(tree: Node, data: Data) -> _Linearised | None:
    triangles = []
    for start in range(0, len(data.target), _CHUNK):
        chunk = Data(*(np.ascontiguousarray(part[..., start : start + _CHUNK]) for part in data))
        traced = trace(tree, chunk)
        matrix = np.vstack([traced.jacobian, chunk.weights * (chunk.target - traced.values[-1])])
        if not np.isfinite(matrix).all():
            return None
        triangles.append(triangular_factor(matrix.T))
    stacked = np.ascontiguousarray(np.vstack(triangles).T)
    lengths = normalise_rows(stacked[:-1])
    left, singular, right = np.linalg.svd(stacked[:-1].T, full_matrices=False)
    rank = int(np.sum(singular > _SINGULAR))
    return _Linearised(
        lengths.clip(1e-300), singular[:rank], right[:rank], (stacked[-1] @ left)[:rank]
    )


def _loss(tree: Node, data: Data) -> float:
    misfit = length(data.weights * (data.target - evaluate(tree, data.columns)))
    return misfit * misfit


def _polish(tree: Node, data: Data) -> Node:
    """Gauss-Newton steps by SVD, for the last digits that normal equations cannot give."""
    best, least = tree, _loss(tree, data)
    for _ in range(6):
        if (linear := _linearise(tree, data)) is None:
            break
        step = (linear.overlaps / linear.singular) @ linear.right / linear.lengths
        tree = with_coefficients(tree, coefficient_values(tree) + step)
        if (loss := _loss(tree, data)) < least:
            best, least = tree, loss
        if least < 1e-4 * EXACT_LOSS:
            break
    return best


class Judge(Protocol):
    """What tidying needs of a likelihood, be it a table's or a sample's."""

    observations: Observations

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None: ...


class Assessor:
    def __init__(self, observations: Observations, likelihood: Likelihood) -> None:
        self.observations, self.likelihood = observations, likelihood
        self._data = rows_for(likelihood, observations, observations.target)
        self._spread = likelihood.spread(observations, observations.target)
        shares = observations.weights / observations.weights.sum()
        self._rmse_weights = np.sqrt(shares)
        self._rounding = rounding_error(self._data.weights, observations.target)

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None:
        """None if the formula is undefined on some row."""
        with np.errstate(all="ignore"):
            if refit and tree.unknowns:
                tree = self._refit(tree)
            return self._assess(tree)

    def _refit(self, tree: Node) -> Node:
        fit = fit_trees([tree], self._data, FINAL)[0]
        if fit.loss < 1e-13:
            return _polish(fit.tree(), self._data) if fit.loss > 1e-30 else fit.tree()
        for _ in range(3):  # the noise may depend on the formula's value
            level = evaluate(fit.tree(), self.observations.columns)
            spread = self.likelihood.spread(self.observations, level)
            if fit.loss == math.inf or np.array_equal(spread, self._spread):
                break
            fit = fit_trees(
                [fit.tree()], rows_for(self.likelihood, self.observations, level), FINAL
            )[0]
        return fit.tree()

    def _assess(self, tree: Node) -> Assessment | None:
        observations = self.observations
        prediction = evaluate(tree, observations.columns)
        if not np.isfinite(prediction).all():
            return None
        cost, factor = self.likelihood.assess(observations, prediction)
        spread = factor * self.likelihood.spread(observations, prediction)
        data = self._data._replace(weights=np.sqrt(observations.weights) / spread)
        linear = _linearise(tree, data)
        if linear is None or not math.isfinite(cost):
            return None
        estimates = self._estimates(tree, linear, estimated_noise=factor != 1.0)
        residual = observations.target - prediction
        least, matches = self._least_cost(residual)
        # Digits that were never recorded earn nothing, and need no precise coefficients.
        coarseness = math.exp(max(least - cost, 0) / len(residual))
        description = least if matches else max(cost, least)
        description += structure_cost(tree, len(observations.columns))
        for estimate, sensitivity in zip(estimates, linear.lengths.tolist(), strict=True):
            resolved = abs(estimate.value) * sensitivity
            if is_exponent(tree, estimate.path):
                # Its sensitivity depends on its base's units, and its own scale is at least 1.
                resolved = max(abs(estimate.value), 1) / max(estimate.stderr, 1e-300)
            description += math.log1p(resolved / coarseness / math.sqrt(3))
        spare_rows = len(linear.singular) < len(residual)  # else it could fit anything
        exact = spare_rows and length(self._data.weights * residual) <= self._rounding
        rmse = length(self._rmse_weights * residual)
        return Assessment(tree, estimates, exact, matches, rmse, factor, cost, description)

    def _least_cost(self, residual: np.ndarray) -> tuple[float, bool]:
        """The negative log-likelihood of giving every recorded digit, and whether this does."""
        steps = self.observations.steps
        if steps is None:
            return -math.inf, False
        least = float(self.observations.weights @ np.log(steps))
        return least, bool((np.abs(residual) <= _HALF_STEP * steps).all())

    def _estimates(self, tree: Node, linear: _Linearised, estimated_noise: bool) -> list[Estimate]:
        errors = np.linalg.norm(linear.right / linear.singular[:, None], axis=0) / linear.lengths
        if estimated_noise:
            total = float(self.observations.weights.sum())
            errors *= math.sqrt(total / max(total - len(linear.singular), 1))
        determined = np.sum(linear.right**2, axis=0) > 1 - 1e-6
        coefficients = [(path, node.value) for path, node in parts(tree) if node.op == COEFFICIENT]
        return [
            Estimate(path, value, error, known)
            for (path, value), error, known in zip(
                coefficients, errors.tolist(), determined.tolist(), strict=True
            )
        ]
