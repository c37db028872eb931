"""Which rows the search works on, and under which noise model."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.counts import Binomial
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.noise_choice import Explanation, NoiseJudge, witnesses
from enumsr.fitting.outliers import ranks
from enumsr.fitting.weighted import Data, norm
from enumsr.runtime.memory import Memory
from enumsr.search.archive import Archive
from enumsr.search.state import LoopState
from enumsr.search.tuning import FIRST_NOISE_REVIEW, OPENING_WORK, REVIEW_GROWTH


class Stage(NamedTuple):
    """A number of rows, and when the search moves up to it."""

    rows: int
    smoothness: float  # once neighbours' residuals correlate less than this
    work: int  # and this much has been done

    def fits_in(self, memory: Memory, variables: int) -> bool:
        """Return whether the smallest useful table of candidates does, on this many rows."""
        return self.rows * max(1500, 15 * variables) <= memory.cells


STAGES = (Stage(64, 1.0, 0), Stage(256, 0.5, 0), Stage(1024, 0.3, 10_000), Stage(4096, 0.3, 40_000))
_POOR_FIT = 0.5  # a residual of this share of the target says nothing about the noise
# Nats a row by which another noise model must win. Until the misfit is down to the noise, the
# weights matter little, and a restart costs.
_MARGIN_UNDER_NOISE, _MARGIN_UNDER_MISFIT = 0.08, 0.7
_LARGE_MISS = 0.25  # a fit that is this rough after the opening needs more rows to improve
_ROUNDING_STEPS = 3  # by which a quick fit of a law may miss the last recorded digit
_FINEST_NOISE = 1e-3  # of a computed target's spread: less is rather the error of an imitation
_OUTGROWN = 0.15  # the scatter of the weights' logarithms that is worth a restart


def well_spread(observations: Observations, count: int) -> Observations:
    """Return rows at even steps through the target, and those with a column's extremes or a 0."""
    total = len(observations.target)
    if total <= 1.25 * count:
        return observations
    columns = observations.columns[: count // 16]
    zeros = [np.argmax(column == 0) for column in columns if not column.all()]
    extremes = np.unique([*columns.argmin(axis=1), *columns.argmax(axis=1), *zeros])
    others = np.argsort(observations.target, kind="stable")
    others = others[~np.isin(others, extremes, kind="table")]
    steps = np.linspace(0, len(others) - 1, count - len(extremes)).round().astype(int)
    return observations.take(np.concatenate([others[steps], extremes]))


class NoiseGauge:
    """Tells noise from misfit: only misfit makes neighbouring rows err alike."""

    def __init__(self, observations: Observations) -> None:
        self._sample = well_spread(observations, 1024)
        places = _centred_ranks(self._sample.columns)
        self._asked = np.arange(0, places.shape[1], 1 + places.shape[1] // 400)
        distances = np.sum(places**2, axis=0) - 2 * places[:, self._asked].T @ places
        distances[np.arange(len(self._asked)), self._asked] = np.inf
        self._neighbours = distances.argmin(axis=1)

    @property
    def by_chance(self) -> float:
        """The smoothness that noise alone seldom exceeds."""
        return min(2.5 / math.sqrt(len(self._asked)), STAGES[1].smoothness)

    def smoothness(self, tree: Node) -> float:
        """Return the correlation of neighbouring residuals: 0 if they are all noise."""
        residual = _centred_ranks(self._sample.target - evaluate(tree, self._sample.columns))
        asked, nearest = residual[self._asked], residual[self._neighbours]
        return float(asked @ nearest / max(asked @ asked, 1.0))

    def explains_little(self, tree: Node) -> bool:
        """Return whether a fit misses the typical row by a good part of the target's spread."""
        target = self._sample.target
        misses = np.nan_to_num(np.abs(target - evaluate(tree, self._sample.columns)), nan=np.inf)
        return bool(np.median(misses) > _LARGE_MISS * np.median(np.abs(target - np.median(target))))


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks along the last axis, less their mean. Equal values share theirs."""
    centred = np.apply_along_axis(ranks, -1, values)
    return centred - centred.mean(axis=-1, keepdims=True)


class RowSchedule:
    """Chooses a search's rows and noise model, and keeps that choice in the loop's state."""

    def __init__(
        self,
        observations: Observations,
        likelihoods: Sequence[Likelihood],
        memory: Memory,
        state: LoopState,
        sets_outliers_aside: bool = False,
    ) -> None:
        self.observations, self._sets_outliers_aside = observations, sets_outliers_aside
        self._likelihoods, self._memory, self._state = likelihoods, memory, state
        self.sample = well_spread(observations, STAGES[state.stage].rows)

    @property
    def likelihood(self) -> Likelihood:
        return self._likelihoods[self._state.likelihood]

    def weighted(self) -> Data:
        """Return the sample, with the weights that the target alone gives."""
        return self.likelihood.rough_rows(self.sample)

    def _weighted_under(self, likelihood: Likelihood, best: Node) -> Data:
        """Return the sample with its weights, which for some noise models follow the best fit."""
        level = evaluate(best, self.sample.columns)
        is_usable = likelihood.follows_fit and np.isfinite(level).all()
        return likelihood.rough_rows(self.sample, level if is_usable else None)

    def more_rows_than(self, data: Data) -> Data:
        """Return the next stage's rows if these are the first stage's, and otherwise these."""
        if self._state.stage:
            return data
        return self.likelihood.rough_rows(well_spread(self.observations, STAGES[1].rows))

    def review(self, archive: Archive, data: Data, work: int) -> Data | None:
        """Return new rows, if the best fits' residuals call for more or for other weights."""
        state = self._state
        state.next_review = REVIEW_GROWTH * work
        if archive.best is None or state.exact:
            return None
        smoothness = self._gauge.smoothness(tree := archive.best.tree())
        noisy = smoothness < STAGES[1].smoothness
        more_rows = self._wants_more_rows(tree, smoothness, work)
        if more_rows:
            state.stage += 1
            self.sample = well_spread(self.observations, STAGES[state.stage].rows)
        if explanation := work >= FIRST_NOISE_REVIEW and self._best_explanation(archive):
            model, noisy, reweighted = explanation.model, True, self._weighted_by(explanation)
        else:
            model = self._likeliest(tree, _MARGIN_UNDER_NOISE if noisy else _MARGIN_UNDER_MISFIT)
            reweighted = self._weighted_under(self._likelihoods[model], tree)
        if not (more_rows or _differ(data, reweighted)):
            return None
        state.likelihood, state.noisy = model, noisy
        return reweighted

    def leaves_only_noise(self, tree: Node) -> bool:
        """Return whether a fit explains most of the target, and neighbours' residuals disagree."""
        gauge, rows = self._gauge, self.sample
        misses = np.abs(rows.target - evaluate(tree, rows.columns))
        if rows.steps is not None and (misses <= _ROUNDING_STEPS * rows.steps).all():
            return True
        if rows.steps is None and np.median(misses) < _FINEST_NOISE * np.std(rows.target):
            return False
        return gauge.smoothness(tree) < gauge.by_chance and not gauge.explains_little(tree)

    def _best_explanation(self, archive: Archive) -> Explanation | None:
        """Return the noise model and outliers with the best evidence, unless misfit remains."""
        has_choice = len(self._likelihoods) > 1 or self._sets_outliers_aside
        if not has_choice or isinstance(self._likelihoods[0], Binomial):
            return None
        leaders, front = archive.ranked(1)[:2], archive.front()
        trees = witnesses([fit.tree() for fit in leaders], [fit.tree() for fit in front])
        judge = NoiseJudge(self.sample, self._likelihoods, self._state.likelihood)
        best = judge.best(trees, self._sets_outliers_aside)
        if best and best.outliers.any() and self.sample is self.observations:
            return best  # among few rows, one outlier can hide the formula that would fit the rest
        return best if best and self._gauge.smoothness(best.tree) < STAGES[1].smoothness else None

    def _weighted_by(self, explanation: Explanation) -> Data:
        """Return the sample under an explanation's noise model, with no weight on its outliers."""
        sample = self.sample._replace(weights=self.sample.weights * ~explanation.outliers)
        return explanation.likelihood.rough_rows(sample, evaluate(explanation.tree, sample.columns))

    @cached_property
    def _gauge(self) -> NoiseGauge:
        return NoiseGauge(self.observations)

    def _wants_more_rows(self, best: Node, smoothness: float, work: int) -> bool:
        if self.sample is self.observations or self._state.stage + 1 == len(STAGES):
            return False
        stage = STAGES[self._state.stage + 1]
        is_due = smoothness < stage.smoothness and work >= stage.work
        is_due |= work >= max(stage.work, OPENING_WORK) and self._gauge.explains_little(best)
        return is_due and stage.fits_in(self._memory, len(self.sample.columns))

    def _likeliest(self, best: Node, margin: float) -> int:
        """Return the weights that suit any misfit best, if by `margin` nats a row."""
        sample, current = self.sample, self._state.likelihood
        residual = sample.target - evaluate(best, sample.columns)
        if self.likelihood.follows_fit or not np.isfinite(residual).all():
            return current

        def cost(number: int) -> float:
            spread = self._likelihoods[number].spread(sample, sample.target)
            misfit = norm(residual / spread)
            grows = number and self._likelihoods[number].noise_floor is not None
            if grows and misfit > _POOR_FIT * norm(sample.target / spread):
                return math.inf
            mean_log_spread = float(np.mean(np.log(spread)))
            return math.log(max(misfit, 1e-300)) + mean_log_spread - margin * (number == current)

        fixed = [k for k, model in enumerate(self._likelihoods) if not model.follows_fit]
        return min(fixed, key=cost)


def _differ(old: Data, new: Data) -> bool:
    """Return whether the same rows have other outliers, or weights that are worth a restart."""
    counted = old.weights > 0
    if (counted != (new.weights > 0)).any():
        return True
    return bool(np.log(new.weights[counted] / old.weights[counted]).std() > _OUTGROWN)
