"""A formula refitted on all rows, with its standard errors and its description length."""

import math
from functools import partial
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np

from enumsr.expression.constants import spelling
from enumsr.expression.editing import Path, part_at, parts
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import MINUS_ONE, Node
from enumsr.fitting.fits import FINAL, fit_trees, norm
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.likelihoods import (
    Gaussian,
    Likelihood,
    Noise,
    Observations,
    Projection,
    rounding_error,
)
from enumsr.fitting.linearisation import loss_of
from enumsr.fitting.objective import LeastSquares, TableObjective, minimise
from enumsr.fitting.parameters import FreeCoefficients, ParameterMap, Parameters
from enumsr.selection.uncertainty import row_lengths

# In nats: about the logarithm of how many choices there are at such a node.
_LEAF, _ARITHMETIC, _POWER = 0.7, 1.0, 2.0
_LONG_NUMBER = 10.0
_HALF_STEP = 0.55  # a least-squares fit of the true law overshoots a little
# Between these losses, the kernel's normal equations cannot give the last digits, but an SVD can.
_NEARLY_EXACT, _LAST_DIGIT_LOSS, _LAST_DIGIT_STEPS = 1e-13, 1e-30, 6
_STEPS, _TOLERANCE = 100, 1e-4  # the latter in nats, which is about 1% of a standard error

Point = TypeVar("Point", bound=Parameters)


class Estimate(NamedTuple):
    """One coefficient's place, value and standard error."""

    path: Path
    value: float
    stderr: float  # over the directions that the data determine
    determined: bool  # False if other coefficients can make up for any change in it


class Assessment(NamedTuple):
    """A fitted formula, with all that is needed to rank it and to report its errors."""

    tree: Node
    estimates: list[Estimate]
    exact: bool
    matches_digits: bool  # whether it gives the target to the last digit that was recorded
    rmse: float
    noise: Noise
    description_length: float
    covariance_factor: np.ndarray = np.empty((0, 0))  # L, where the estimates' covariance is LLᵀ
    parameter_map: ParameterMap | None = None  # of a form or a guess
    unsnapped: "Assessment | None" = None

    @property
    def negative_log_likelihood(self) -> float:
        """Return that of the rows, under this formula."""
        return self.noise.negative_log_likelihood


def estimates_of(
    tree: Node, parameter_map: ParameterMap | None, covariance_factor: np.ndarray, known: np.ndarray
) -> list[Estimate]:
    """Return an estimate for each of the tree's coefficients, or for each of a form's names."""
    places = [(path, node.value) for path, node in parts(tree) if node.op == COEFFICIENT]
    if parameter_map is not None:
        paths = [
            places[row.argmax()][0] if places else () for row in np.abs(parameter_map.mixing.T)
        ]
        places = list(zip(paths, parameter_map.values.tolist(), strict=True))
    rows = zip(places, row_lengths(covariance_factor).tolist(), known.tolist(), strict=True)
    return [Estimate(*place, stderr, determined) for place, stderr, determined in rows]


def structure_cost(tree: Node, variables: int) -> float:
    """Return the nats that it takes to state all but the coefficients' values."""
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
        for index, exponent in enumerate(powers):
            if any(abs(other.value) == abs(exponent.value) for other in powers[:index]):
                operands -= structure_cost(exponent, 1) + _POWER * (exponent.value != -1)
    if tree.op in (ADD, MUL):
        return operands + _ARITHMETIC * (len(tree.args) - 1)
    if tree.op == POW:  # steep powers are rare in laws, and extrapolate wildly
        operator = _ARITHMETIC if tree.args[1].key == MINUS_ONE.key else _POWER
        return operands + operator + 3 * math.log(max(abs(tree.args[1].value) / 4, 1))
    return operands + FUNCTIONS[tree.op].cost


def is_exponent(tree: Node, path: Path) -> bool:
    """Return whether the part at `path` is a power's exponent."""
    return bool(path) and path[-1] == 1 and part_at(tree, path[:-1]).op == POW


class Judge(Protocol):
    """What tidying needs of a likelihood, be it a table's or a sample's."""

    observations: Observations

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None: ...


class Assessor:
    """Fits and assesses formulas on one table, under one noise model."""

    def __init__(self, observations: Observations, likelihood: Likelihood) -> None:
        self.observations, self.likelihood = observations, likelihood
        self._objective = TableObjective(observations, likelihood)
        self._data = likelihood.rough_rows(observations)
        self._rmse_weights = np.sqrt(observations.weights / observations.weights.sum())
        self._rounding = rounding_error(self._data.weights, observations.target)

    @np.errstate(all="ignore")
    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None:
        """Return the formula's assessment, or None if it is undefined on some row."""
        if refit and tree.unknowns:
            fit = fit_trees([tree], self.rough_rows(tree), FINAL)[0]
            tree = fit.tree()
            is_likeliest = self.likelihood == Gaussian()  # the kernel's weights are then right
            if fit.loss > _LAST_DIGIT_LOSS and (fit.loss < _NEARLY_EXACT or not is_likeliest):
                tree = self.likeliest(FreeCoefficients(tree)).tree
        return self.as_it_is(tree)

    def rough_rows(self, tree: Node) -> Data:
        """Return the rows, weighted for the kernel's fit of a formula."""
        if self.likelihood.follows_fit:
            level = evaluate(tree, self.observations.columns)
            if np.isfinite(level).all():
                return self.likelihood.rough_rows(self.observations, level)
        return self._data

    def likeliest(self, start: Point, tolerance: float = _TOLERANCE) -> Point:
        """Return the nearest maximum of the likelihood."""
        is_nearly_exact = loss_of(start.tree, self._data) < _NEARLY_EXACT
        objective = LeastSquares(self._data) if is_nearly_exact else self._objective
        steps = _LAST_DIGIT_STEPS if is_nearly_exact else _STEPS
        return cast(Point, minimise(objective, start, steps, tolerance)[0].parameters)

    def as_it_is(self, tree: Node, parameter_map: ParameterMap | None = None) -> Assessment | None:
        """Return the assessment of a formula without refitting it, or None if it is undefined."""
        observations = self.observations
        prediction = evaluate(tree, observations.columns)
        if not np.isfinite(prediction).all():
            return None
        regress = partial(self._objective.regress, tree, parameter_map and parameter_map.mixing)
        linear = regress(observations.target, self.likelihood.wary_spread(observations, prediction))
        if linear is None:
            return None

        def explained(residuals: np.ndarray, deviations: np.ndarray) -> float:
            projected = regress(prediction + residuals, deviations)
            return 2 * projected.gain() if projected else 0.0

        rank = len(linear.singular)
        noise = self.likelihood.tested(observations, prediction, Projection(rank, explained))
        if not math.isfinite(cost := noise.negative_log_likelihood):
            return None
        covariance_factor = linear._replace(
            unit=linear.unit * noise.unbiased_scale(rank)
        ).covariance_factor
        estimates = estimates_of(tree, parameter_map, covariance_factor, linear.determined)
        residual = observations.target - prediction
        least, matches = self._least_cost(residual)
        # A fit closer than the target's rounding gets no credit, and needs no precise coefficients.
        coarseness = math.exp(max(least - cost, 0) / len(residual))
        description = least if matches else max(cost, least)
        description += structure_cost(tree, len(observations.columns))
        for estimate, sensitivity in zip(estimates, linear.norms.tolist(), strict=True):
            resolved = abs(estimate.value) * sensitivity / (noise.scale * linear.unit)
            if is_exponent(tree, estimate.path):
                # Its sensitivity depends on its base's units, and its natural scale is at least 1.
                resolved = max(abs(estimate.value), 1) / max(estimate.stderr, 1e-300)
            description += math.log1p(resolved / coarseness / math.sqrt(3))
        spare_rows = rank < len(residual)  # else it could fit anything
        exact = spare_rows and norm(self._data.weights * residual) <= self._rounding
        rmse = norm(self._rmse_weights * residual)
        return Assessment(
            tree,
            estimates,
            exact,
            matches,
            rmse,
            noise,
            description,
            covariance_factor,
            parameter_map,
        )

    def _least_cost(self, residual: np.ndarray) -> tuple[float, bool]:
        """Return the cost of giving every recorded digit, and whether this residual does."""
        steps = self.observations.steps
        if steps is None:
            return -math.inf, False
        least = float(self.observations.weights @ np.log(steps))
        telling = np.ptp(self.observations.target) > 1.5 * steps.min()  # else a constant would
        return least, bool(telling and (np.abs(residual) <= _HALF_STEP * steps).all())
