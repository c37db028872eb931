"""What a fit minimises, and the optimiser that does so for tables and densities alike."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.linearisation import Linearised, linearise
from enumsr.fitting.parameters import Parameters
from enumsr.fitting.weighted import Data, norm

_DAMPING_FACTOR = 10
_LEAST_DAMPING = 1 / 300  # after a rejected step, of the curvature along the gradient
_STALLED = 1e-3  # of the tolerance: a damped step that promises less is not tried
_STEPS_TO_ADMISSIBLE = 12  # that a fit may take before it is given up


class Evaluation(NamedTuple):
    """An objective's value at one point."""

    parameters: Parameters
    cost: float  # the negative log-likelihood; infinite if the formula is not admissible
    details: Any = None  # what the objective needs again to linearise there


class Objective(Protocol):
    """A negative log-likelihood, with its gradient and Fisher information."""

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """Return the negative log-likelihood, infinite unless the formula is admissible."""

    def linearise(self, point: Evaluation) -> Linearised | None:
        """Return the least-squares problem with that gradient and information, if it is finite."""


def minimise(
    objective: Objective, start: Parameters, steps: int, tolerance: float, damping: float = 0.0
) -> tuple[Evaluation, Linearised | None]:
    """Return the nearest minimum and the linearisation there, by damped Fisher scoring.

    From an admissible point, a step is accepted only if the negative log-likelihood falls. The fit
    ends when an undamped step promises less than `tolerance` nats, or when damping has stalled it.
    """
    best = objective.evaluate(start)
    linear = objective.linearise(best)
    for _ in range(_STEPS_TO_ADMISSIBLE):
        if linear and best.cost == math.inf:
            best = objective.evaluate(best.parameters.moved(linear.step()))
            linear = objective.linearise(best)
    for _ in range(steps if best.cost < math.inf else 0):
        if linear is None or not min(linear.gain(), linear.gain(damping) / _STALLED) > tolerance:
            break
        trial = objective.evaluate(best.parameters.moved(linear.step(damping)))
        if not trial.cost < best.cost:
            damping = max(_DAMPING_FACTOR * damping, _LEAST_DAMPING * linear.curvature)
            continue
        best, linear, damping = trial, objective.linearise(trial), damping / _DAMPING_FACTOR
    return best, linear


class TableObjective(NamedTuple):
    """The likelihood of a table under a noise model.

    With a `row_map`, the target is modelled as that matrix times the formula's values at the
    columns, as for integrals over bins.
    """

    observations: Observations
    likelihood: Likelihood
    row_map: np.ndarray | None = None

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """Return the negative log-likelihood, with the prediction and the scale of the noise."""
        prediction = evaluate(parameters.tree, self.observations.columns)
        prediction = prediction if self.row_map is None else self.row_map @ prediction
        if not np.isfinite(prediction).all():
            return Evaluation(parameters, math.inf)
        cost, scale, *_ = self.likelihood.assess(self.observations, prediction)
        return Evaluation(parameters, math.inf if math.isnan(cost) else cost, (prediction, scale))

    def linearise(self, point: Evaluation) -> Linearised | None:
        """Return the weighted least-squares problem of the noise model's working residuals."""
        if point.details is None:
            return None
        prediction, scale = point.details
        residuals, deviations = self.likelihood.residuals(self.observations, prediction, scale)
        tree, mixing = point.parameters.tree, point.parameters.mixing
        return self.regress(tree, mixing, prediction + residuals, deviations)

    def regress(
        self, tree: Node, mixing: np.ndarray | None, target: np.ndarray, deviations: np.ndarray
    ) -> Linearised | None:
        """Return the linearised fit to a target whose rows have these standard deviations."""
        unit = float(deviations.min())  # weights of about 1 keep extreme derivatives finite
        weights = np.sqrt(self.observations.weights) * (unit / deviations)
        data = Data(self.observations.columns, target, weights)
        linear = linearise(tree, data, mixing, self.row_map)
        return linear and linear._replace(unit=unit)


class LeastSquares(NamedTuple):
    """The likelihood under fixed weights, with noise of any size.

    Unlike a noise model's, it keeps falling down to the last digit of an exact fit.
    """

    data: Data

    def evaluate(self, parameters: Parameters) -> Evaluation:
        """Return the negative log-likelihood up to a constant, with the norm of the residual."""
        columns, target, weights = self.data
        misfit = max(norm(weights * (target - evaluate(parameters.tree, columns))), 1e-16)
        cost = len(target) * math.log(misfit) if misfit < math.inf else math.inf
        return Evaluation(parameters, cost, misfit)

    def linearise(self, point: Evaluation) -> Linearised | None:
        """Return the linearised fit."""
        linear = linearise(point.parameters.tree, self.data, point.parameters.mixing)
        return linear and linear._replace(unit=point.details / math.sqrt(len(self.data.target)))
