"""A formula refitted on all rows, with its standard errors and its description length."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from enumsr.expression.constants import spelling
from enumsr.expression.editing import Path, coefficient_values, part_at, parts, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import MINUS_ONE, Node
from enumsr.fitting.fits import FINAL, fit_trees, norm
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Noise, Observations, rounding_error
from enumsr.fitting.linearisation import linearise, loss_of
from enumsr.selection.uncertainty import row_lengths

# In nats: about the logarithm of how many choices there are at such a node.
_LEAF, _ARITHMETIC, _POWER = 0.7, 1.0, 2.0
_LONG_NUMBER = 10.0
_HALF_STEP = 0.55  # a least-squares fit of the true law overshoots a little


class Estimate(NamedTuple):
    """One coefficient."""

    path: Path
    value: float
    stderr: float  # over the directions that the data determine
    determined: bool  # False if other coefficients can make up for any change in it


class Tie(NamedTuple):
    """The named coefficients of a user's form, from which its tree's coefficients follow."""

    form: str
    role: str  # "form" or "guess"; empty if the search filled it
    names: list[str]
    values: np.ndarray
    mixing: np.ndarray  # the derivatives of the tree's coefficients, (coefficients, names)


class Assessment(NamedTuple):
    tree: Node
    estimates: list[Estimate]
    exact: bool
    matches_digits: bool  # whether it gives the target to the last digit that was recorded
    rmse: float
    noise: Noise
    description_length: float
    root: np.ndarray = np.empty((0, 0))  # times its transpose, the covariance of the estimates
    tie: Tie | None = None
    unsnapped: "Assessment | None" = None

    @property
    def negative_log_likelihood(self) -> float:
        return self.noise.negative_log_likelihood


def estimates_of(
    tree: Node, tie: Tie | None, root: np.ndarray, known: np.ndarray
) -> list[Estimate]:
    places = [(path, node.value) for path, node in parts(tree) if node.op == COEFFICIENT]
    if tie is not None:
        paths = [places[own.argmax()][0] if places else () for own in np.abs(tie.mixing.T)]
        places = list(zip(paths, tie.values.tolist(), strict=True))
    errors = row_lengths(root).tolist()
    return [Estimate(*own[0], *own[1:]) for own in zip(places, errors, known.tolist(), strict=True)]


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


def _polish(tree: Node, data: Data) -> Node:
    """Gauss-Newton steps by SVD, for the last digits that normal equations cannot give."""
    best, least = tree, loss_of(tree, data)
    for _ in range(6):
        if (linear := linearise(tree, data)) is None:
            break
        tree = with_coefficients(tree, coefficient_values(tree) + linear.step())
        if (loss := loss_of(tree, data)) < least:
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
        self.rounds = 30 if likelihood.follows_fit else 4  # of weighing the rows and fitting
        self._data = likelihood.rough_rows(observations)
        shares = observations.weights / observations.weights.sum()
        self._rmse_weights = np.sqrt(shares)
        self._rounding = rounding_error(self._data.weights, observations.target)

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None:
        """None if the formula is undefined on some row."""
        with np.errstate(all="ignore"):
            if refit and tree.unknowns:
                tree = self._refit(tree)
            return self.as_it_is(tree)

    def first_rows(self, tree: Node) -> Data:
        """Weighted for the first fit of a formula."""
        if self.likelihood.follows_fit:
            level = evaluate(tree, self.observations.columns)
            if np.isfinite(level).all():
                return self.likelihood.rough_rows(self.observations, level)
        return self._data

    def next_rows(self, tree: Node, last: Data) -> Data | None:
        """The noise may depend on the formula's values. None once the weights have settled."""
        if self.likelihood.knee is None and not self.likelihood.follows_fit:
            return None
        data = self.likelihood.rows(self.observations, evaluate(tree, self.observations.columns))
        return data if np.abs(data.weights / last.weights - 1).max() > 1e-4 else None

    def _refit(self, tree: Node) -> Node:
        data = self.first_rows(tree)
        for _ in range(self.rounds):
            fit = fit_trees([tree], data, FINAL)[0]
            tree = fit.tree()
            if fit.loss < 1e-13:
                return _polish(tree, data) if fit.loss > 1e-30 else tree
            if (following := self.next_rows(tree, data)) is None:
                break
            data = following
        return tree

    def as_it_is(self, tree: Node, tie: Tie | None = None) -> Assessment | None:
        observations = self.observations
        prediction = evaluate(tree, observations.columns)
        if not np.isfinite(prediction).all():
            return None
        noise = self.likelihood.assess(observations, prediction)
        cost = noise.negative_log_likelihood
        spread = self.likelihood.wary_spread(observations, prediction)
        # Weights of at most 1 keep the derivatives of extreme columns finite.
        data = self._data._replace(weights=np.sqrt(observations.weights) * (spread.min() / spread))
        linear = linearise(tree, data, tie and tie.mixing)
        if linear is None or not math.isfinite(cost):
            return None
        root = linear.root * (spread.min() * noise.unbiased_scale(len(linear.singular)))
        estimates = estimates_of(tree, tie, root, linear.determined)
        residual = observations.target - prediction
        least, matches = self._least_cost(residual)
        # Digits that were never recorded earn nothing, and need no precise coefficients.
        coarseness = math.exp(max(least - cost, 0) / len(residual))
        description = least if matches else max(cost, least)
        description += structure_cost(tree, len(observations.columns))
        for estimate, sensitivity in zip(estimates, linear.lengths.tolist(), strict=True):
            resolved = abs(estimate.value) * sensitivity / (noise.scale * spread.min())
            if is_exponent(tree, estimate.path):
                # Its sensitivity depends on its base's units, and its own scale is at least 1.
                resolved = max(abs(estimate.value), 1) / max(estimate.stderr, 1e-300)
            description += math.log1p(resolved / coarseness / math.sqrt(3))
        spare_rows = len(linear.singular) < len(residual)  # else it could fit anything
        exact = spare_rows and norm(self._data.weights * residual) <= self._rounding
        rmse = norm(self._rmse_weights * residual)
        return Assessment(tree, estimates, exact, matches, rmse, noise, description, root, tie)

    def _least_cost(self, residual: np.ndarray) -> tuple[float, bool]:
        """The negative log-likelihood of giving every recorded digit, and whether this does."""
        steps = self.observations.steps
        if steps is None:
            return -math.inf, False
        least = float(self.observations.weights @ np.log(steps))
        telling = np.ptp(self.observations.target) > 1.5 * steps.min()  # else a constant would
        return least, bool(telling and (np.abs(residual) <= _HALF_STEP * steps).all())
