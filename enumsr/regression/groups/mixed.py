"""A nonlinear mixed-effects model: a form whose coefficients may differ from group to group.

A group's coefficients scatter normally about typical ones, so a small group borrows from the
others. Fit and marginal likelihood are by repeated linearisation, after Lindstrom and Bates.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.evaluation import values_on
from enumsr.fitting.evidence import fit_cost
from enumsr.fitting.fits import trace
from enumsr.fitting.likelihoods import Likelihood, Noise, Observations
from enumsr.fitting.weighted import norm
from enumsr.forms.form import Fitted
from enumsr.selection.uncertainty import row_lengths

_ROUNDS, _VARIANCE_ROUNDS, _HALVINGS = 25, 3, 8
_SETTLED = 0.005  # nats
_STEP = 1e-6  # of differences, as a share of the target
_LEAST_NOISE = 1e-8  # likewise
_RATIOS = (1e-4, 1e14)  # the range of a coefficient's variance between groups, over the noise's
_VARYING_COST = 1.5  # nats for a coefficient that differs, beside those for its spread
_ALL_SUBSETS = 3  # coefficients, up to which every choice of the varying ones is tried


class _Linearised(NamedTuple):
    """The linear mixed model at one point, solved. Arrays by group come first."""

    effects: np.ndarray  # (groups, coefficients): each group's distance from the typical values
    shift: np.ndarray  # of the typical values
    ratios: np.ndarray  # better estimates of the variances between groups, over the noise's
    squares: float  # of the weighted residuals and of the effects in their own units
    log_volume: float  # what integrating the effects out adds to the cost
    typical_covariance: np.ndarray  # these two for noise of size 1
    covariances: np.ndarray
    parameters: float  # how many values the data determine, among the typical ones and the effects


class MixedFit(NamedTuple):
    """A fit, in its model's coordinates."""

    model: "MixedModel"
    typical: np.ndarray
    effects: np.ndarray
    ratios: np.ndarray  # zero for a shared coefficient
    noise: Noise
    description_length: float
    solved: _Linearised

    @property
    def varying(self) -> tuple[int, ...]:
        """The coefficients that differ between groups."""
        return tuple(np.flatnonzero(self.ratios).tolist())

    @property
    def prediction(self) -> np.ndarray:
        """The formula's value on each row, with its group's coefficients."""
        return self.model.predict(self.typical + self.effects)

    def at(self, columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the formula's values at other points, each with its group's coefficients."""
        own = self.model.values(self.typical + self.effects)[groups]
        values = values_on(self.model.start.form.template, [*columns, *own.T])
        return np.broadcast_to(values, groups.shape)

    @property
    def fitted(self) -> Fitted:
        """The form with the typical values."""
        return Fitted(self.model.start.form, self.model.values(self.typical))


class MixedModel:
    """Fits a form to rows in groups. Those coefficients `in_logs` differ by factors.

    `prior_cost` is minus the log prior of the form. Every group up to the last must have a row.
    """

    def __init__(
        self,
        start: Fitted,
        in_logs: np.ndarray,
        prior_cost: float,
        rows: Observations,
        likelihood: Likelihood,
    ) -> None:
        assert rows.groups is not None
        self.start, self.prior_cost, self.likelihood = start, prior_cost, likelihood
        self.rows = rows.take(order := np.argsort(rows.groups, kind="stable"))
        self.in_logs, self._groups = in_logs & (start.values != 0), rows.groups[order]
        self._firsts = np.flatnonzero(np.diff(self._groups, prepend=-1))
        data = likelihood.rough_rows(self.rows)._replace(weights=self._weights(self.rows.target))
        # In these units, each coefficient moves a weighted row by about 1.
        slopes = np.nan_to_num(start.mixing.T @ trace(start.tree, data).jacobian)
        self._units = math.sqrt(len(order)) / row_lengths(slopes).clip(1e-150)
        self._size = norm(data.weights * data.target) / math.sqrt(len(order))

    def _weights(self, level: np.ndarray) -> np.ndarray:
        return np.asarray(
            np.sqrt(self.rows.weights) / self.likelihood.wary_spread(self.rows, level)
        )

    def values(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the coefficients at these coordinates, which run along the last axis."""
        steps, start = coordinates * self._units, self.start.values
        return np.where(self.in_logs, start * np.exp(steps / start), start + steps)

    def slopes(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the derivatives of the coefficients by their coordinates."""
        return self._units * np.where(self.in_logs, self.values(coordinates) / self.start.values, 1)

    def predict(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the rows' values, for coordinates of the shape (..., groups, coefficients)."""
        by_row = np.moveaxis(self.values(coordinates)[..., self._groups, :], -1, 0)
        values = values_on(self.start.form.template, [*self.rows.columns, *by_row])
        return np.broadcast_to(values, by_row.shape[1:])

    def fit(self, varying: tuple[int, ...], near: MixedFit | None = None) -> MixedFit | None:
        """Return the fit in which these coefficients differ, or None if it is undefined."""
        count = len(self._units)
        differs = np.isin(np.arange(count), varying)
        typical = np.zeros(count)
        effects = np.zeros((len(self._firsts), count))
        ratios = 1.0 * differs
        if near:
            typical, effects = near.typical, near.effects * differs
            ratios = np.where(near.ratios > 0, near.ratios.clip(0.1), 1.0) * differs
        best, last = None, math.inf
        for _ in range(_ROUNDS):
            if not (point := self._linearised(typical, effects, ratios)):
                break
            fit, weights = point
            best = min(filter(None, [best, fit]), key=lambda fit: fit.description_length)
            if abs(fit.description_length - last) < _SETTLED:
                return fit
            ratios, last = fit.ratios, fit.description_length
            if not (moved := self._descended(fit, weights)):
                break
            typical, effects = moved
        return best

    def _squares(
        self, coordinates: np.ndarray, effects: np.ndarray, ratios: np.ndarray, weights: np.ndarray
    ) -> float:
        """Return the squares of the weighted residuals and of the effects, which a fit lowers."""
        misfit = np.sum((weights * (self.rows.target - self.predict(coordinates))) ** 2)
        squares = misfit + np.sum(effects**2 / np.where(ratios > 0, ratios, 1))
        return float(max(squares, len(weights) * (_LEAST_NOISE * self._size) ** 2))

    def _descended(
        self, fit: MixedFit, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the typical values and the effects, moved towards the linear model's solution."""
        before = self._squares(fit.typical + fit.effects, fit.effects, fit.ratios, weights)
        for share in 0.5 ** np.arange(_HALVINGS):
            typical = fit.typical + share * fit.solved.shift
            effects = fit.effects + share * (fit.solved.effects - fit.effects)
            if self._squares(typical + effects, effects, fit.ratios, weights) <= before * (
                1 + 1e-9
            ):
                return typical, effects
        return None

    def _linearised(
        self, typical: np.ndarray, effects: np.ndarray, ratios: np.ndarray
    ) -> tuple[MixedFit, np.ndarray] | None:
        """Return the fit at this point with better ratios, and its rows' weights."""
        rows, count, step = self.rows, len(typical), _STEP * self._size
        moves = step * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
        values = self.predict(typical + effects + moves[:, None, :])
        low, high = self.likelihood.limits
        if not (np.isfinite(values).all() and low <= values[0].min() and values[0].max() <= high):
            return None
        weights = self._weights(values[0])
        design = ((values[1 : 1 + count] - values[1 + count :]) * weights / (2 * step)).T
        target = weights * (rows.target - values[0]) + np.sum(
            design * effects[self._groups], axis=1
        )
        try:
            for _ in range(_VARIANCE_ROUNDS):
                solved = self._solved(design, target, used := ratios)
                ratios = solved.ratios
        except np.linalg.LinAlgError:
            return None
        total = float(rows.weights.sum())
        scale = math.sqrt(self._squares(typical + effects, effects, used, weights) / total)
        cost = rows.weights @ np.log(np.sqrt(rows.weights) / weights) + solved.log_volume
        cost += total * (0.5 + math.log(math.sqrt(2 * math.pi) * scale))
        noise = Noise(float(cost), scale, rows.rows)
        length = fit_cost(rows._replace(steps=None), self.likelihood, values[0], noise, count).nats
        length += np.count_nonzero(used) * (_VARYING_COST + math.log(len(self._firsts)) / 2)
        fit = MixedFit(self, typical, effects, used, noise, length + self.prior_cost, solved)
        return (fit, weights) if math.isfinite(length) else None

    def _solved(self, design: np.ndarray, target: np.ndarray, ratios: np.ndarray) -> _Linearised:
        """Solve target = design @ (shift + effects), with each group's effects integrated out."""
        identity, roots = np.eye(len(ratios)), np.sqrt(np.outer(ratios, ratios))
        normal = np.add.reduceat(design[:, :, None] * design[:, None, :], self._firsts)
        overlaps = np.add.reduceat(design * target[:, None], self._firsts)[:, :, None]
        scaled = identity + normal * roots
        own = np.linalg.inv(scaled) * roots  # the covariance of a group's effects, given the rest
        pooling = np.linalg.inv(identity + normal * ratios)  # what they leave of the information
        left, ridge = pooling @ normal, 1e-12 * identity * len(target)
        information = (
            left.sum(axis=0)
            + ridge * (ratios == 0)
            + 1e-6 * identity / ratios.clip(1) * (ratios > 0)
        )
        covariance = np.linalg.inv(information)
        shift = covariance @ (pooling @ overlaps).sum(axis=0)
        effects = (own @ (overlaps - normal @ shift))[:, :, 0]
        residual = target - np.sum(design * (shift.T + effects)[self._groups], axis=1)
        squares = float(residual @ residual + np.sum(effects**2 / np.where(ratios > 0, ratios, 1)))
        variance = max(
            squares / max(len(target) - len(ratios), 1), (_LEAST_NOISE * self._size) ** 2
        )
        # MacKay's update: the effects' squares over the number of them that the data determine.
        determined = ratios * np.diagonal((left - left @ covariance @ left).sum(axis=0))
        better = np.sum(effects**2, axis=0) / (variance * determined.clip(1e-9))
        log_volume = np.linalg.slogdet(scaled)[1].sum() + np.linalg.slogdet(information)[1]
        log_volume -= np.linalg.slogdet(normal.sum(axis=0) + ridge)[1]
        covariances = own + np.swapaxes(pooling, 1, 2) @ covariance @ pooling
        better = np.where(ratios > 0, better.clip(*_RATIOS), 0.0)
        count = len(ratios) + float(determined.sum())
        return _Linearised(
            effects, shift[:, 0], better, squares, log_volume / 2, covariance, covariances, count
        )

    def best_fits(self) -> list[MixedFit]:
        """Return fits for the likeliest choices of the varying coefficients, best first."""
        everything = tuple(range(len(self._units)))
        if not (best := self.fit(everything)):
            return []
        fits: dict[tuple[int, ...], MixedFit | None] = {everything: best}
        widest, choices = best, [*_first_choices(everything)]
        while new := [choice for choice in choices if choice not in fits]:  # each is tried once
            fits |= {choice: self.fit(choice, widest) for choice in new}
            best = min(filter(None, fits.values()), key=lambda fit: fit.description_length)
            choices = [tuple(sorted({*best.varying} ^ {index})) for index in everything]
        return sorted(filter(None, fits.values()), key=lambda fit: fit.description_length)


def _first_choices(everything: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    count = len(everything)
    for size in range(count) if count <= _ALL_SUBSETS else (1, 2 if count <= 5 else 1, count - 1):
        yield from itertools.combinations(everything, size)
