"""A formula refitted on all rows, with its standard errors and its description length."""

import math
from functools import partial
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np

from enumsr.expression.dimensions import Dimensions
from enumsr.expression.editing import Path, part_at, parts
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COEFFICIENT, POW
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import Node
from enumsr.fitting.constraints import Constraints
from enumsr.fitting.evidence import fit_cost, formula_cost
from enumsr.fitting.fits import FINAL, fit_trees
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
from enumsr.fitting.weighted import Data, norm
from enumsr.selection.uncertainty import row_lengths

# Between these losses, the kernel's normal equations cannot give the last digits, but an SVD can.
_NEARLY_EXACT, _LAST_DIGIT_LOSS, _LAST_DIGIT_STEPS = 1e-13, 1e-30, 6
_STEPS, _TOLERANCE = 100, 1e-4  # the latter in nats, which is about 1% of a standard error
# A long approximation creeps along a valley for ever, and gains next to nothing.
_STEPS_TIMES_SQUARED_SIZE, _FEWEST_STEPS = 16_000, 6
_CONSTRAINED_STEPS, _MOST_CONSTRAINT_COST = 15, 100.0  # the latter in nats, for a search's formula

Point = TypeVar("Point", bound=Parameters)


class Estimate(NamedTuple):
    """One coefficient's place, value and standard error."""

    path: Path
    value: float
    stderr: float  # over the directions that the data determine
    determined: bool  # False if other coefficients can make up for any change in it
    is_fixed: bool = False  # by a requirement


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
    unsnapped: "Assessment | None" = None  # with fewer of its constants fixed
    law: "LawFit | None" = None  # if the formula is one of the catalogue's
    is_shrunk: bool = False  # whether a prior pulls its coefficients towards zero

    @property
    def negative_log_likelihood(self) -> float:
        """Return that of the rows, under this formula."""
        return self.noise.negative_log_likelihood

    @property
    def role(self) -> str:
        """Either "form" or "guess" if the user gave this formula, and otherwise empty."""
        return self.parameter_map.role if self.parameter_map else ""

    @property
    def rank(self) -> int:
        """The number of parameters that the rows determine."""
        return int(self.covariance_factor.shape[1])

    @property
    def generalisations(self) -> list["Assessment"]:
        """This fit, and then those in which ever more of its constants are free."""
        return [self, *(self.unsnapped.generalisations if self.unsnapped else ())]


class LawFit(NamedTuple):
    """A named law, fitted in its usual parameters."""

    name: str
    also: str  # its other names
    fit: Assessment
    cost: float  # minus the log prior that the catalogue gives it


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


def is_exponent(tree: Node, path: Path) -> bool:
    """Return whether the part at `path` is a power's exponent."""
    return bool(path) and path[-1] == 1 and part_at(tree, path[:-1]).op == POW


class Judge(Protocol):
    """What tidying needs of a likelihood, be it a table's or a sample's."""

    observations: Observations

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None: ...


class Knowledge(NamedTuple):
    """What is known of a formula beside the rows."""

    constraints: Constraints | None = None
    dimensions: Dimensions | None = None


class Assessor:
    """Fits and assesses formulas on one table, under one noise model.

    Under constraints, a formula that no coefficients can make meet them has no assessment.
    """

    def __init__(
        self, observations: Observations, likelihood: Likelihood, knowledge: Knowledge | None = None
    ) -> None:
        self.observations, self.likelihood = observations, likelihood
        self.knowledge = knowledge or Knowledge()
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
                steps = min(max(_STEPS_TIMES_SQUARED_SIZE // tree.size**2, _FEWEST_STEPS), _STEPS)
                tree = self.likeliest(FreeCoefficients(tree), steps=steps).tree
            tree = self.constrained(FreeCoefficients(tree), _MOST_CONSTRAINT_COST).tree
        return self.as_it_is(tree)

    def rough_rows(self, tree: Node) -> Data:
        """Return the rows, weighted for the kernel's fit of a formula."""
        if self.likelihood.follows_fit:
            level = evaluate(tree, self.observations.columns)
            if np.isfinite(level).all():
                return self.likelihood.rough_rows(self.observations, level)
        return self._data

    def likeliest(self, start: Point, tolerance: float = _TOLERANCE, steps: int = _STEPS) -> Point:
        """Return the nearest maximum of the likelihood."""
        is_nearly_exact = loss_of(start.tree, self._data) < _NEARLY_EXACT
        objective = LeastSquares(self._data) if is_nearly_exact else self._objective
        steps = _LAST_DIGIT_STEPS if is_nearly_exact else steps
        return cast(Point, minimise(objective, start, steps, tolerance)[0].parameters)

    def constrained(self, start: Point, most_cost: float = math.inf) -> Point:
        """Return the likeliest point near `start` that meets the constraints, or else `start`."""
        constraints, point, met = self.knowledge.constraints, start, start
        if constraints is None or not (active := constraints.broken(start.tree)).any():
            return start
        for _ in range(_CONSTRAINED_STEPS if constraints.is_fitted[active].all() else 0):
            linear = self._objective.linearise(self._objective.evaluate(point))
            found = linear and constraints.step(point.tree, point.mixing, linear, active)
            if not (linear and found) or found[1] > most_cost:
                break
            point = cast(Point, point.moved(found[0]))
            active |= (broken := constraints.broken(point.tree))
            if not broken.any():
                met = point
                if (
                    norm(linear.singular * (linear.right @ (found[0] * linear.norms)))
                    < 0.01 * linear.unit
                ):
                    break
        return met

    def as_it_is(self, tree: Node, parameter_map: ParameterMap | None = None) -> Assessment | None:
        """Return the assessment of a formula without refitting it, or None if it is undefined."""
        observations, (constraints, dimensions) = self.observations, self.knowledge
        prediction = evaluate(tree, observations.columns)
        if not np.isfinite(prediction).all() or (constraints and constraints.broken(tree).any()):
            return None
        mixing = parameter_map and parameter_map.mixing
        regress = partial(self._objective.regress, tree, mixing)
        linear = regress(
            observations.target, spread := self.likelihood.wary_spread(observations, prediction)
        )
        if linear is None:
            return None

        def explained(residuals: np.ndarray, deviations: np.ndarray) -> float:
            projected = regress(prediction + residuals, deviations)
            return 2 * projected.gain() if projected else 0.0

        rank = len(linear.singular)
        noise = self.likelihood.tested(observations, prediction, Projection(rank, explained))
        if not math.isfinite(noise.negative_log_likelihood):
            return None
        covariance_factor = linear._replace(
            unit=linear.unit * noise.unbiased_scale(rank)
        ).covariance_factor
        if observations.shifts is not None and rank:
            moved = filter(None, [regress(prediction + s, spread) for s in observations.shifts])
            covariance_factor = _widened(covariance_factor, [other.step() for other in moved])
        fixed, free_errors = 0, row_lengths(covariance_factor).tolist()
        if constraints:
            covariance_factor, fixed = constraints.restricted(tree, mixing, covariance_factor)
        estimates = estimates_of(tree, parameter_map, covariance_factor, linear.determined)
        estimates = (
            [
                estimate._replace(is_fixed=estimate.stderr < 1e-6 * error)
                for estimate, error in zip(estimates, free_errors, strict=True)
            ]
            if fixed
            else estimates
        )
        residual = observations.target - prediction
        fit = fit_cost(observations, self.likelihood, prediction, noise, rank - fixed)
        as_counted = normal_form(tree, observations.columns) if parameter_map else tree
        description = fit.nats + formula_cost(as_counted, observations.columns)
        description += dimensions.cost(as_counted) if dimensions else 0.0
        spare_rows = rank < len(residual)  # else it could fit anything
        exact = spare_rows and norm(self._data.weights * residual) <= self._rounding
        rmse = norm(self._rmse_weights * residual)
        return Assessment(
            tree,
            estimates,
            exact,
            fit.matches_digits,
            rmse,
            noise,
            description,
            covariance_factor,
            parameter_map,
        )


def _widened(covariance_factor: np.ndarray, errors: list[np.ndarray]) -> np.ndarray:
    """Return the factor of the covariance with these errors added, in as many directions."""
    scales = row_lengths(covariance_factor).clip(1e-300)[:, None]
    left, singular, _ = np.linalg.svd(np.column_stack([covariance_factor, *errors]) / scales, False)
    return np.asarray(scales * (left * singular)[:, : covariance_factor.shape[1]])
