"""The loss that each of many candidate columns would leave, if added to a linearised fit.

With r the residual and Q an orthonormal basis of the fit's derivatives, a column a gains
(a.r)**2 / (|a|**2 - |Q'a|**2). A probe multiplies the candidates by its own vector first, which
places them anywhere in the formula. The products themselves are left to BLAS.
"""

import math

import numpy as np

from enumsr.fitting.compiler import entry_point, kernel
from enumsr.fitting.kernels import vector_maths as vector

_INDEPENDENT = 1e-13  # a smaller share of a candidate's square is rounding error
_NEW_DIRECTION = 1e-9  # likewise for the norm of a derivative, beside the earlier ones
_LEAST_SHARE = 1e-9  # of the loss: a subtraction cannot show that less remains


@kernel
def _normalise(values: np.ndarray) -> float:
    """Scale to norm 1 and return the former norm. If that is out of range, set all to zero."""
    magnitude = vector.mean_magnitude(values)
    if not vector.SMALLEST < magnitude < vector.LARGEST:
        vector.fill(values, 0.0)
        return 0.0
    vector.scale_in_place(values, 1.0 / magnitude)
    norm = math.sqrt(vector.dot(values, values))
    vector.scale_in_place(values, 1.0 / norm)
    return magnitude * norm


@kernel
def _project_out(basis: np.ndarray, values: np.ndarray) -> None:
    """Remove from `values` their components along an orthonormal basis."""
    for _ in range(2):  # the second round removes the first one's rounding error
        for direction in range(len(basis)):
            vector.accumulate(basis[direction], -vector.dot(basis[direction], values), values)


@kernel
def _subtract_squares(along: np.ndarray, unexplained: np.ndarray) -> None:
    for candidate in range(len(unexplained)):
        unexplained[candidate] -= along[candidate] * along[candidate]


@kernel
def _gains(
    overlaps: np.ndarray, unexplained: np.ndarray, squares: np.ndarray, out: np.ndarray
) -> None:
    """Write what each candidate gains, which is 0 if the fit's own directions hold all of it."""
    for candidate in range(len(out)):
        is_independent = unexplained[candidate] > _INDEPENDENT * squares[candidate]
        gain = overlaps[candidate] * overlaps[candidate] / unexplained[candidate]
        out[candidate] = gain if is_independent else 0.0


@entry_point
def normalise_rows(matrix: np.ndarray) -> np.ndarray:
    """Scale each row to norm 1, and return the former norms."""
    norms = np.empty(len(matrix))
    for row in range(len(matrix)):
        norms[row] = _normalise(matrix[row])
    return norms


@entry_point
def probe_vectors(
    jacobian: np.ndarray, adjusts: np.ndarray, multipliers: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each probe's basis and then its residual, all times its multiplier.

    `adjusts[probe]` says which rows of `jacobian` it uses. Returns those vectors, where each
    probe's end, and each probe's loss before a candidate is added.
    """
    probes, rows = multipliers.shape
    vectors = np.empty((probes * (len(jacobian) + 1), rows))
    ends, losses, written = np.zeros(probes + 1, np.int64), np.empty(probes), 0
    for probe in range(probes):
        first = written
        for coefficient in range(len(jacobian)):
            if adjusts[probe, coefficient]:
                vector.scale(jacobian[coefficient], 1.0, vectors[written])
                _normalise(vectors[written])
                _project_out(vectors[first:written], vectors[written])
                if _normalise(vectors[written]) > _NEW_DIRECTION:
                    written += 1
        residual = vectors[written]
        vector.scale(residuals[probe], 1.0, residual)
        _project_out(vectors[first:written], residual)
        losses[probe] = vector.dot(residual, residual)
        written += 1
        for direction in range(first, written):
            for row in range(rows):
                vectors[direction, row] *= multipliers[probe, row]
        ends[probe + 1] = written
    return vectors[:written], ends, losses


@entry_point
def best_of_groups(
    products: np.ndarray,
    squares: np.ndarray,
    ends: np.ndarray,
    losses: np.ndarray,
    group_ends: np.ndarray,
) -> np.ndarray:
    """Return the least loss, its candidate and its amplitude, for each probe and group."""
    best = np.empty((3, len(losses), len(group_ends) - 1))
    unexplained, gains = np.empty(products.shape[1]), np.empty(products.shape[1])
    for probe in range(len(losses)):
        vector.scale(squares[probe], 1.0, unexplained)
        for direction in range(ends[probe], ends[probe + 1] - 1):
            _subtract_squares(products[direction], unexplained)
        overlap = products[ends[probe + 1] - 1]
        _gains(overlap, unexplained, squares[probe], gains)
        for group in range(len(group_ends) - 1):
            winner = group_ends[group]
            for candidate in range(winner + 1, group_ends[group + 1]):
                winner = candidate if gains[candidate] > gains[winner] else winner
            if gains[winner] > 0.0:
                best[0, probe, group] = max(
                    losses[probe] - gains[winner], _LEAST_SHARE * losses[probe]
                )
                best[2, probe, group] = overlap[winner] / unexplained[winner]
            else:
                best[0, probe, group], best[2, probe, group] = math.inf, 0.0
            best[1, probe, group] = winner
    return best


@entry_point
def most_gainful(
    overlaps: np.ndarray, unexplained: np.ndarray, squares: np.ndarray, preferences: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each probe the candidate with the most gain times preference, and that product."""
    best, most = np.empty(len(overlaps), np.int64), np.empty(len(overlaps))
    gains = np.empty(len(preferences))
    for probe in range(len(overlaps)):
        _gains(overlaps[probe], unexplained[probe], squares[probe], gains)
        winner, highest = 0, 0.0
        for candidate in range(len(gains)):
            if gains[candidate] * preferences[candidate] > highest:
                winner, highest = candidate, gains[candidate] * preferences[candidate]
        best[probe], most[probe] = winner, highest
    return best, most


@entry_point
def remove_direction(
    along: np.ndarray, steps: np.ndarray, overlaps: np.ndarray, unexplained: np.ndarray
) -> None:
    """Update the candidates for a new direction, along which each probe's residual took a step."""
    for probe in range(len(along)):
        vector.accumulate(along[probe], -steps[probe], overlaps[probe])
        _subtract_squares(along[probe], unexplained[probe])
