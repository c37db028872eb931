"""Choosing a few of many candidate terms for a linear model. Candidates are a matrix's rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.fitting.fits import norm, triangular_factor
from enumsr.fitting.kernels.screening import normalise_rows

_DEPENDENT = 1e-13  # a candidate with less of its square outside the picked ones is passed over
_NO_RESIDUAL = 1e-22  # of the target's square
_YIELDED = 3  # subsets of each size
_DROPPED_SINGLY = 24  # terms. Above this, several go at a time.


class Subset(NamedTuple):
    """Some of the candidates, and their least-squares fit."""

    kept: np.ndarray
    coefficients: np.ndarray
    loss: float  # as a share of the target's square


def forward_selection(
    candidates: np.ndarray,
    target: np.ndarray,
    most: int,
    preferences: np.ndarray | float = 1.0,
    least_gain: float = 0.0,
) -> list[int]:
    """Return the candidates that greedy selection picks, in order. It scales them to length 1.

    Each candidate's gain is multiplied by its preference. Selection ends when the best gain is no
    more than `least_gain`, as a share of the residual's square.
    """
    normalise_rows(candidates)
    residual, unexplained = target / (norm(target) or 1.0), np.ones(len(candidates))
    overlaps, basis = candidates @ residual, np.empty((0, len(target)))
    picked: list[int] = []
    while len(picked) < most and residual @ residual > _NO_RESIDUAL:
        gains = preferences * overlaps**2 / np.where(unexplained > _DEPENDENT, unexplained, np.inf)
        if not gains.max() > least_gain * (residual @ residual):
            break
        picked.append(int(np.argmax(gains)))
        direction = candidates[picked[-1]]
        for _ in range(2):  # the second round removes the first one's rounding error
            direction = direction - (basis @ direction) @ basis
        direction /= np.linalg.norm(direction)
        along, step = candidates @ direction, direction @ residual
        basis, residual = np.vstack([basis, direction]), residual - step * direction
        overlaps, unexplained = overlaps - step * along, unexplained - along**2
        unexplained[picked[-1]] = 0.0
    return picked


def backward_elimination(candidates: np.ndarray, target: np.ndarray) -> Iterator[Subset]:
    """Yield ever smaller subsets, each without the terms that mattered least in the last."""
    design = np.vstack([candidates, target])
    lengths = normalise_rows(design)
    kept = np.flatnonzero(lengths[:-1])
    # A trace of damping keeps dependent candidates solvable.
    triangle = triangular_factor(np.vstack([design.T, 1e-14 * np.eye(len(design))]))
    while len(kept):
        reduced = triangular_factor(triangle[:, [*kept, -1]])
        inverse = np.linalg.inv(reduced[:-1, :-1])
        solution = inverse @ reduced[:-1, -1]
        yield Subset(kept, solution * lengths[-1] / lengths[kept], float(reduced[-1, -1] ** 2))
        harm = solution**2 / np.sum(inverse**2, axis=1)
        count = 1 + max(0, len(kept) - _DROPPED_SINGLY) // 8
        kept = np.delete(kept, np.argsort(harm, kind="stable")[:count])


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
            totals = np.log(losses.clip(_NO_RESIDUAL + 1e-15 * squares[-1])) + prices[usable]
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
