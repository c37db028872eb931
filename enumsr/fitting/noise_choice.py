"""Which noise model explains a table best, and which of its rows are gross outliers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, terms
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node, coefficient
from enumsr.fitting.counts import Poisson
from enumsr.fitting.evidence import either, fit_cost, formula_cost
from enumsr.fitting.fits import STEADY, fit_trees
from enumsr.fitting.likelihoods import Gaussian, Likelihood, Noise, Observations
from enumsr.fitting.outliers import confirmed, outliers_cost, rests_on_one_row, suspects
from enumsr.fitting.weighted import norm

_REWEIGHTINGS = 2  # of a fit whose weights follow its values
_TRIMMINGS = 4
_SHORT_WITNESSES, _MOST_DROPPED_TERMS = 8, 5
_SCATTER_COST = 3.0  # nats by which scatter beyond the error bars must beat the bars alone
_FLOOR_COST = 1.5  # likewise for a noise floor among the target's values
_SWITCHING_COST = 2.0
_MOST_RELATIVE_NOISE = 0.6  # beyond this share of its values, a formula only describes the noise


class Explanation(NamedTuple):
    """A formula, a noise model and a set of outliers, which together describe a table."""

    description_length: float
    tree: Node
    model: int  # the noise model's index among the candidates
    likelihood: Likelihood  # that model, with its scatter fitted
    outliers: np.ndarray  # a mask of the rows


_length = attrgetter("description_length")


def _is_admissible(explanation: Explanation) -> bool:
    return explanation.description_length < math.inf


def witnesses(leaders: Sequence[Node], front: Sequence[Node]) -> list[Node]:
    """Return the formulas by which to judge the noise.

    The leaders may spend a term on an outlier, so shorter formulas are among them.
    """
    shorter = [*front[1 : 1 + _SHORT_WITNESSES], *[t for top in leaders for t in less_a_term(top)]]
    return list({tree.key: tree for tree in [*leaders, *shorter, *leaders]}.values())


def less_a_term(tree: Node) -> list[Node]:
    """Return a short sum with a constant in place of each term that could fit a single row."""
    if not 1 < len(parts := terms(tree)) <= _MOST_DROPPED_TERMS:
        return []
    return [
        add(*parts[:k], *parts[k + 1 :], coefficient(0.0))
        for k, term in enumerate(parts)
        if term.size > 3
    ]


class NoiseJudge:
    """Refits formulas under each noise model, and compares the evidence."""

    def __init__(
        self,
        rows: Observations,
        likelihoods: Sequence[Likelihood],
        current: int | None = None,
        law_costs: Mapping[Node, float] | None = None,
    ) -> None:
        """If a search runs under the `current` model, another must beat it by a margin.

        `law_costs` holds fitted laws, which compete too, with the catalogue's prior for each.
        """
        self._laws = list(law_costs or ())
        self._law_costs = {tree.key: cost for tree, cost in (law_costs or {}).items()}
        self._rows, self._likelihoods, self._current = rows, likelihoods, current
        self._no_rows = np.zeros(len(rows.target), bool)

    @np.errstate(all="ignore")
    def best(self, trees: Sequence[Node], with_outliers: bool) -> Explanation | None:
        """Return the shortest description by any of the trees, or None if none is admissible."""
        models = range(len(self._likelihoods))
        plain = [[self.explanation(tree, k, self._no_rows) for tree in trees] for k in models]
        found = [explanation for of_model in plain for explanation in of_model]
        continuous = [k for k in models if not self._likelihoods[k].is_for_counts]
        if with_outliers and trees and continuous:
            # Outliers favour the wrong model, so constant noise gets a try beside the best one.
            leading = min(continuous, key=lambda k: min(map(_length, plain[k])))
            constant = [k for k in continuous if self._likelihoods[k].is_constant][:1]
            trimmed = [
                explanation
                for model in dict.fromkeys([leading, *constant])
                for tree, refit in zip(trees, plain[model], strict=True)
                for explanation in self._without_outliers([tree, refit.tree], model)
            ]
            if trimmed:
                tree = min(trimmed, key=_length).tree
                trimmed += [e for k in continuous for e in self._without_outliers([tree], k)]
            found += trimmed
        if not (found := sorted(filter(_is_admissible, found), key=_length)):
            return None
        # A term that passes through one row hides an outlier.
        sound = (
            e for e in found if not rests_on_one_row(e.tree, self._rows.columns[:, ~e.outliers])
        )
        best = next(sound, found[0])
        # The other laws have a say in the noise model, but none may bend to an outlier.
        laws = [tree for tree in self._laws if tree not in trees]
        allowed = continuous if best.outliers.any() else models
        others = [self.explanation(tree, k, best.outliers) for tree in laws for k in allowed]
        return min([best, *others], key=_length)

    @np.errstate(all="ignore")
    def explanation(self, tree: Node, model: int, outliers: np.ndarray) -> Explanation:
        """Return the description under one noise model, refitted without the outliers."""
        rows, kept = self._rows, self._rows.take(~outliers)
        as_law = self._law_costs.get(tree.key, math.inf)
        tree, likelihood = _refitted(tree, kept, self._likelihoods[model])
        prediction = evaluate(tree, rows.columns)
        noise, length = likelihood.assess(kept, prediction[~outliers]), math.inf
        is_finite = np.isfinite([noise.negative_log_likelihood, prediction.sum()]).all()
        if is_finite and self._is_plausible(likelihood, noise, prediction):
            spread = noise.scale * likelihood.spread(rows, prediction)
            length = fit_cost(kept, likelihood, prediction[~outliers], noise, tree.unknowns).nats
            length += either(formula_cost(tree, rows.columns), as_law)
            length += self._model_cost(likelihood)
            length += outliers_cost(rows, prediction, spread, outliers)
            length -= _SWITCHING_COST * (model == self._current)
        return Explanation(length, tree, model, likelihood, outliers)

    def _without_outliers(self, starts: list[Node], model: int) -> list[Explanation]:
        """Return descriptions with the outliers that trimming and refitting one formula lead to."""
        rows, found = self._rows, dict[bytes, Explanation]()
        tried = {self._no_rows.tobytes()}
        for tree in starts:
            likelihood = self._likelihoods[model]
            for _ in range(_TRIMMINGS):
                suspected = suspects(rows, likelihood, evaluate(tree, rows.columns), tree.unknowns)
                if suspected.tobytes() in tried:
                    break
                tried.add(suspected.tobytes())
                tree, likelihood = _refitted(tree, rows.take(~suspected), likelihood)
                prediction = evaluate(tree, rows.columns)
                outliers = confirmed(rows, likelihood, prediction, suspected, columns_used(tree))
                if not outliers.any():
                    break
                if (key := outliers.tobytes()) not in found:
                    found[key] = self.explanation(tree, model, outliers)
        return list(found.values())

    def _is_plausible(self, likelihood: Likelihood, noise: Noise, prediction: np.ndarray) -> bool:
        """Return whether a model may describe noise of this size, if there are others."""
        if all(type(other) is type(likelihood) for other in self._likelihoods):
            return True
        has_bars = self._rows.sigma is not None
        may_be_logs = has_bars and any(other.is_in_logs for other in self._likelihoods)
        if may_be_logs and likelihood.is_in_logs != bars_follow_values(self._rows, prediction):
            return False
        if isinstance(likelihood, Poisson):
            return noise.residuals is None  # else they scatter more than counts do
        return (
            likelihood.noise_floor is None
            or likelihood.scatter is not None
            or noise.scale < _MOST_RELATIVE_NOISE
        )

    def _model_cost(self, likelihood: Likelihood) -> float:
        floor = likelihood.noise_floor
        has_floor = floor and floor > np.quantile(np.abs(self._rows.target), 0.25)
        extras = _SCATTER_COST * bool(likelihood.scatter) + _FLOOR_COST * bool(has_floor)
        return likelihood.cost + extras


def bars_follow_values(rows: Observations, prediction: np.ndarray) -> bool:
    """Return whether the error bars are shares of the measured values, and not of the true ones.

    As normal errors they would give low values too much weight, and pull the fit down.
    """
    assert rows.sigma is not None
    if not prediction.min() > 0:
        return False
    design = np.column_stack([np.ones(len(prediction)), np.log(prediction)])
    logs = np.log(np.column_stack([rows.target, rows.sigma]))
    misses, bars = (logs - design @ np.linalg.lstsq(design, logs)[0]).T
    slope = bars @ misses / (misses @ misses)
    error = norm(bars - slope * misses) / norm(misses) / math.sqrt(max(len(misses) - 3, 1))
    return bool(slope > max(0.25, 3 * error))


def _refitted(tree: Node, rows: Observations, likelihood: Likelihood) -> tuple[Node, Likelihood]:
    """Return a fit by reweighted least squares, and the noise model with its scatter fitted."""
    for _ in range(1 if likelihood == Gaussian() else _REWEIGHTINGS):
        if not np.isfinite(level := evaluate(tree, rows.columns)).all():
            break
        likelihood = with_fitted_scatter(likelihood, rows, level, tree.unknowns)
        tree = fit_trees([tree], likelihood.rough_rows(rows, level), STEADY)[0].tree()
    return tree, likelihood


def with_fitted_scatter(
    likelihood: Likelihood, rows: Observations, prediction: np.ndarray, parameters: int
) -> Likelihood:
    """Return the model with the scatter at which χ² equals its freedom, if it has a scatter."""
    if likelihood.scatter is None:
        return likelihood
    freedom = max(float(rows.weights.sum()) - parameters, 1)
    misses = np.abs(rows.target - prediction) / likelihood.growth(prediction)
    largest = 2 * float(misses.max()) * math.sqrt(rows.weights.sum() / freedom)

    def excess(share: float) -> float:
        sigmas = replace(likelihood, scatter=share * largest).standardised(rows, prediction)
        return float(rows.weights @ sigmas.clip(-1e100, 1e100) ** 2) - freedom

    has_root = 0 < largest < math.inf and excess(0) > 0 > excess(1)
    from scipy.optimize import brentq  # which only error bars need, and is slow to import

    return replace(likelihood, scatter=largest * brentq(excess, 0, 1) if has_root else 0.0)


def scatter_error(likelihood: Likelihood, rows: Observations, prediction: np.ndarray) -> float:
    """Return the standard error of a model's scatter, from the Fisher information."""
    scatter = likelihood.scatter or 0.0
    shares = (scatter * likelihood.growth(prediction) / likelihood.spread(rows, prediction)) ** 2
    return scatter / math.sqrt(2 * rows.weights @ shares**2)
