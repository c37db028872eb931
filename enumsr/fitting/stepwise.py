"""Choosing a few of many candidate terms for a linear model. Candidates are a matrix's rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from enumsr.fitting.fits import damped_factor, triangular_factor
from enumsr.fitting.kernels.screening import most_gainful, normalise_rows, remove_direction
from enumsr.fitting.screening import Candidates

_DEPENDENT = 1e-13  # a candidate with less of its square outside the picked ones is passed over
NO_RESIDUAL = 1e-22  # of the target's square: forward selection resolves no less
_YIELDED = 3  # subsets of each size
_DROPPED_SINGLY = 24  # terms. Above this, several go at a time.


class Subset(NamedTuple):
    """Some of the candidates, and their least-squares fit."""

    kept: np.ndarray
    coefficients: np.ndarray
    loss: float  # as a share of the target's square


def forward_selections(
    candidates: Candidates,
    multipliers: np.ndarray,
    targets: np.ndarray,
    most: int,
    preferences: np.ndarray | float = 1.0,
    least_gain: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return what greedy selection picks for each target, and the share of its square left then.

    Each target takes the candidates times its own multiplier, and each candidate's gain is
    multiplied by its preference. All end once one target is met, or no gain is more than
    `least_gain`, as a share of the residual's square.
    """
    multipliers, residuals = multipliers.copy(), targets.copy()
    normalise_rows(multipliers)
    normalise_rows(residuals)
    values, each = candidates.values, np.arange(len(targets))
    squares = candidates.squared_norms(multipliers)
    unexplained, overlaps = squares.copy(), (multipliers * residuals) @ values.T
    bases = np.zeros((len(targets), most, targets.shape[1]))
    picks, losses = np.zeros((len(targets), most), int), np.ones((len(targets), most + 1))
    preferences = preferences * np.ones(len(values))
    for count in range(most):
        best, gains = most_gainful(overlaps, unexplained, squares, preferences)
        if losses[:, count].min() <= NO_RESIDUAL or not any(gains > least_gain * losses[:, count]):
            return picks[:, :count], losses[:, 1 : count + 1]
        directions, basis = values[best] * multipliers, bases[:, :count]
        for _ in range(2):  # the second round removes the first one's rounding error
            directions -= ((basis @ directions[:, :, None]).mT @ basis)[:, 0]
        normalise_rows(directions)
        steps = np.vecdot(directions, residuals)
        residuals -= steps[:, None] * directions
        remove_direction((directions * multipliers) @ values.T, steps, overlaps, unexplained)
        unexplained[each, best] = 0.0
        bases[:, count], picks[:, count] = directions, best
        losses[:, count + 1] = np.vecdot(residuals, residuals)
    return picks, losses[:, 1:]


def forward_selection(
    candidates: np.ndarray,
    target: np.ndarray,
    most: int,
    preferences: np.ndarray | float = 1.0,
    least_gain: float = 0.0,
) -> list[int]:
    """Return the picks for one target, in order. It scales the candidates to length 1."""
    table, ones = Candidates.of(candidates, np.empty(0, int)), np.ones((1, len(target)))
    picks, _ = forward_selections(table, ones, target[None], most, preferences, least_gain)
    return list(picks[0].tolist())


class _Regression:
    """The least-squares fits of a target by any subset of some candidates."""

    def __init__(self, candidates: np.ndarray, target: np.ndarray) -> None:
        design = np.vstack([candidates, target])
        self._lengths = normalise_rows(design)
        self.usable = np.flatnonzero(self._lengths[:-1])
        self._triangle = damped_factor(design, 1e-14)

    def fit(self, kept: np.ndarray) -> tuple[Subset, np.ndarray]:
        """Return a subset's fit, and by how much the loss would grow without each of its terms."""
        reduced = triangular_factor(self._triangle[:, np.append(kept, -1)])
        inverse = lapack.dtrtri(reduced[:-1, :-1])[0]
        solution = inverse @ reduced[:-1, -1]
        coefficients = solution * self._lengths[-1] / self._lengths[kept]
        harm = solution**2 / np.vecdot(inverse, inverse)
        return Subset(kept, coefficients, float(reduced[-1, -1] ** 2)), harm


def backward_elimination(candidates: np.ndarray, target: np.ndarray) -> Iterator[Subset]:
    """Yield ever smaller subsets, each without the terms that mattered least in the last."""
    regression = _Regression(candidates, target)
    kept = regression.usable
    while len(kept):
        subset, harm = regression.fit(kept)
        yield subset
        count = 1 + max(0, len(kept) - _DROPPED_SINGLY) // 8
        kept = kept[np.sort(np.argsort(harm, kind="stable")[count:])]


def significant_terms(candidates: np.ndarray, target: np.ndarray) -> Subset:
    """Return the candidates without any one of which the loss would double, or else the best."""
    regression = _Regression(candidates, target)
    whole, harm = regression.fit(regression.usable)
    return regression.fit(whole.kept[harm >= min(max(whole.loss, NO_RESIDUAL), harm.max())])[0]


def best_subsets(
    candidates: np.ndarray, target: np.ndarray, prices: np.ndarray, most: int, width: int
) -> Iterator[Subset]:
    """Yield the best few subsets of each size, by a beam search of this width.

    A subset is scored by the logarithm of its loss, plus the `prices` of its candidates.
    """
    design = np.vstack([candidates, target])
    lengths = normalise_rows(design)
    design = np.ascontiguousarray(triangular_factor(design.T).T)
    beam: list[tuple[tuple[int, ...], np.ndarray]] = [((), design)]  # with what each leaves
    for _ in range(min(most, len(candidates))):
        scores = {}
        for place, (kept, left) in enumerate(beam):
            squares = np.einsum("ij,ij->i", left, left)
            usable = np.flatnonzero(squares[:-1] > _DEPENDENT)
            losses = squares[-1] - (left[usable] @ left[-1]) ** 2 / squares[usable]
            totals = np.log(losses.clip(NO_RESIDUAL + 1e-15 * squares[-1])) + prices[usable]
            for k in np.argsort(totals, kind="stable")[:width].tolist():
                new = int(usable[k])
                scores[frozenset((*kept, new))] = totals[k] + prices[[*kept]].sum(), place, new
        grown = []
        for _, place, new in sorted(scores.values())[:width]:
            kept, left = beam[place]
            direction = left[new] / np.linalg.norm(left[new])
            grown.append(((*kept, new), left - np.outer(left @ direction, direction)))
        for kept, left in (beam := grown)[:_YIELDED]:
            solution = np.linalg.lstsq(design[[*kept]].T, design[-1])[0]
            loss = float(left[-1] @ left[-1])
            yield Subset(np.array(kept), solution * lengths[-1] / lengths[[*kept]], loss)
