"""Levenberg-Marquardt with variable projection.

The coefficients of the outermost sum's terms are linear, and are solved for exactly at every
step. One pass over the rows gives the normal equations of [linear | inner | residual] columns.
Eliminating the linear block leaves the loss and Kaufman's reduced system for the inner ones.
"""

import math
from typing import NamedTuple

import numpy as np

from enumsr.expression.operators import ADD, COEFFICIENT, MUL
from enumsr.fitting.compiler import entry_point, kernel, reduction, single_use
from enumsr.fitting.kernels import vector_maths as vector
from enumsr.fitting.kernels.interpreter import (
    ADJOINTS,
    VALUES,
    decode,
    evaluate_node,
    load_scalars,
    propagate,
    scaled_sum,
    store_scalars,
)
from enumsr.fitting.kernels.starts import assign_start, scatter, start_number, uniform
from enumsr.fitting.weighted import Data

_BLOCK = 256  # rows at a time, so that a formula's planes stay in the cache
_PADDING = 8  # keeps the planes' rows from sharing cache sets
_DEPENDENT = 1e-14  # a column with less of its square left after elimination is ignored
_NEGLIGIBLE_LOSS = 1e-31  # for a weighted target of norm 1
_NEARLY_EXACT, _NUDGE, _UNSTABLE_LOSS = 1e-20, 1e-14, 1e-10  # see `_stable_loss`
_SHORT_DESCENT = np.int64(14)  # passes
_FRESH_SHARES = np.array([0.2, 1.0, 1.0, 0.35])  # of the coefficients; the first is on the grid
MOST_SCATTERED = 4  # inner coefficients beyond which the starts grow no more
FIXED = -1  # in place of a parameter's index: the node keeps its value

UNKNOWN = np.dtype(
    [
        ("accepted", np.float64),
        ("unit", np.float64),  # scales its column to about 1, which keeps squares finite
        ("step", np.float64),
        ("square", np.float64),  # of its column, before elimination
        ("accepted_square", np.float64),
        ("node", np.int64),
        ("term", np.int64),  # for an inner coefficient: its term's linear one, or -1
        ("same_as", np.int64),  # the first unknown with the same parameter, or FIXED
    ]
)


class Effort(NamedTuple):
    """How hard to try on each formula."""

    passes: int  # over the rows; four times as many while the loss keeps falling fast
    tolerance: float  # stop when a step would gain less than this share of the loss
    starts: int  # grid points to try, where coefficients have no values
    descents: int  # how many of the best of them to descend from
    scattered: int = 0  # further starts for each inner coefficient


class _Scratch(NamedTuple):
    planes: np.ndarray
    jacobian: np.ndarray  # (unknowns + 4, block)
    trial: np.ndarray  # normal equations, upper triangle
    accepted: np.ndarray
    start_losses: np.ndarray


class _Problem(NamedTuple):
    """One formula's fit."""

    tape: np.ndarray
    unknowns: np.ndarray
    linear: int  # how many of the unknowns, the first ones, are solved for exactly
    data: Data
    scratch: _Scratch


@kernel
def _stands_alone(parameters: np.ndarray, at: int) -> bool:
    """Return whether the coefficient at a node is free, and appears nowhere else."""
    for other in range(len(parameters)):
        if parameters[other] == parameters[at] and (other != at or parameters[at] == FIXED):
            return False
    return True


@kernel
def _number_unknowns(
    tape: np.ndarray, parameters: np.ndarray, unknowns: np.ndarray
) -> tuple[int, int]:
    """Number the coefficients, linear ones first. Return how many are linear, and the total."""
    root, count = len(tape) - 1, 0
    for at in range(len(tape)):
        node = tape[at]
        if (
            node.op == COEFFICIENT
            and scaled_sum(tape, at) == root
            and _stands_alone(parameters, at)
        ):
            node.projected = tape[at if node.sum == root else node.parent].projected = True
            unknown = unknowns[count]
            node.column, unknown.node, unknown.term, unknown.same_as = count, at, -1, count
            count += 1
        elif node.op == ADD and node.sum == root:
            node.projected = True
    linear, term = count, -1
    for at in range(root, -1, -1):
        node = tape[at]
        if node.sum == root:
            term = tape[at - 1].column if node.op == MUL and node.projected else -1
        if node.op == COEFFICIENT and not node.projected:
            unknown = unknowns[count]
            node.column, unknown.node, unknown.term, unknown.same_as = count, at, term, count
            for other in range(at, len(parameters)):
                if parameters[other] == parameters[at]:
                    unknown.same_as = FIXED if parameters[at] == FIXED else tape[other].column
            count += 1
    return linear, count


@reduction
def _add_products(jacobian: np.ndarray, width: int, rows: int, normal: np.ndarray) -> None:
    """Add a block's products of columns to the normal equations, four at a time to share loads."""
    for i in range(width):
        column = jacobian[i, :rows]
        for j in range(i, width, 4):
            a, b, c, d = jacobian[j], jacobian[j + 1], jacobian[j + 2], jacobian[j + 3]
            with_a = with_b = with_c = with_d = 0.0
            for row in range(len(column)):
                with_a += column[row] * a[row]
                with_b += column[row] * b[row]
                with_c += column[row] * c[row]
                with_d += column[row] * d[row]
            normal[i, j] += with_a
            normal[i, j + 1] += with_b
            normal[i, j + 2] += with_c
            normal[i, j + 3] += with_d


@single_use
def _fill_block(problem: _Problem, start: int, inner: bool) -> int:
    """Compute the Jacobian and residual on one block of rows. Return the number of rows."""
    tape, unknowns, _, data, scratch = problem
    rows = min(_BLOCK, len(data.target) - start)
    planes, jacobian, root = scratch.planes, scratch.jacobian, len(tape) - 1
    weights, residual = data.weights[start : start + rows], jacobian[len(unknowns), :rows]
    vector.multiply(data.target[start : start + rows], weights, 1.0, residual)
    for at in range(len(tape)):
        if not tape[at].projected:
            evaluate_node(tape, at, data.columns, start, rows, planes)
    for at in range(root, -1, -1):
        node = tape[at]
        if node.projected:
            if node.op == COEFFICIENT:
                unit, column = unknowns[node.column].unit, jacobian[node.column, :rows]
                if node.sum == root:
                    vector.scale(weights, unit, column)
                else:
                    vector.multiply(weights, planes[VALUES, at - 1, :rows], unit, column)
                vector.accumulate(column, -node.value / unit, residual)
            continue
        if node.sum == root:  # a term without a coefficient
            values = planes[VALUES, at, :rows]
            for row in range(len(residual)):
                residual[row] -= weights[row] * (node.value if node.immediate else values[row])
        if inner and node.varies:
            adjoint = planes[ADJOINTS, at, :rows]
            if node.sum == root or tape[node.parent].projected:
                vector.scale(weights, 1.0, adjoint)
            if node.op == COEFFICIENT:
                vector.scale(adjoint, unknowns[node.column].unit, jacobian[node.column, :rows])
            else:
                propagate(tape, at, rows, planes, np.bool_(False))
    return rows


@kernel
def _eliminate(normal: np.ndarray, unknowns: np.ndarray, first: int, stop: int) -> None:
    """Eliminate these pivots in place. One that depends on earlier columns is set to zero."""
    last = len(unknowns)
    for pivot in range(first, stop):
        if not normal[pivot, pivot] > _DEPENDENT * unknowns[pivot].square:
            normal[pivot, pivot] = 0.0
            continue
        for i in range(pivot + 1, last + 1):
            ratio = normal[pivot, i] / normal[pivot, pivot]
            for j in range(i, last + 1):
                normal[i, j] -= ratio * normal[pivot, j]


@kernel
def _back_substitute(normal: np.ndarray, unknowns: np.ndarray, count: int) -> None:
    """Solve the eliminated equations for the steps of the first `count` unknowns."""
    for i in range(count - 1, -1, -1):
        rest = normal[i, len(unknowns)]
        for j in range(i + 1, count):
            rest -= normal[i, j] * unknowns[j].step
        unknowns[i].step = rest / normal[i, i] if normal[i, i] > 0.0 else 0.0


@kernel
def _measure(problem: _Problem, first: bool) -> tuple[float, float]:
    """Return the loss after solving for the linear coefficients, in one pass over the rows.

    With it comes the largest square that went into it: the loss before, or that of terms which
    cancel. It says how precise the loss is.
    """
    _, unknowns, linear, data, scratch = problem
    normal, count = scratch.trial, len(unknowns)
    for i in range(count + 1):
        vector.fill(normal[i, i : count + 4], 0.0)
    for start in range(0, len(data.target), _BLOCK):
        rows = _fill_block(problem, start, count > linear)
        if first and start == 0:
            for i in range(count):
                magnitude = vector.mean_magnitude(scratch.jacobian[i, :rows])
                if vector.SMALLEST < magnitude < vector.LARGEST:
                    unknowns[i].unit /= magnitude
                    vector.scale_in_place(scratch.jacobian[i, :rows], 1.0 / magnitude)
        _add_products(scratch.jacobian, count + 1, rows, normal)
    before = normal[count, count]
    for i in range(count):
        unknowns[i].square = normal[i, i]
        if not normal[i, i] < math.inf:
            return math.inf, math.inf
    if not before < math.inf:
        return math.inf, math.inf
    _eliminate(normal, unknowns, np.int64(0), linear)
    _back_substitute(normal, unknowns, linear)
    for i in range(linear):
        before = max(before, 0.01 * unknowns[i].step ** 2 * unknowns[i].square)
    return max(normal[count, count], 1e-13 * before), before  # subtraction resolves no more


@kernel
def _copy_triangle(source: np.ndarray, width: int, out: np.ndarray) -> None:
    for i in range(width):
        for j in range(i, width):
            out[i, j] = source[i, j]


@kernel
def _scale_of_step(unknowns: np.ndarray, i: int) -> float:
    """Return the change in a coefficient for a unit step along its column.

    Inner columns leave out their term's coefficient, which is not known until the solve.
    """
    amplitude = unknowns[unknowns[i].term].accepted if unknowns[i].term >= 0 else 1.0
    return unknowns[i].unit / amplitude if amplitude != 0.0 else 0.0


@kernel
def _merge_repeats(normal: np.ndarray, unknowns: np.ndarray) -> None:
    """Add each repeated coefficient's column to its first. Take it, and fixed ones, out."""
    for i in range(len(unknowns)):
        first = unknowns[i].same_as
        if first == i:
            continue
        if first != FIXED and _scale_of_step(unknowns, i) != 0.0:
            ratio = _scale_of_step(unknowns, first) / _scale_of_step(unknowns, i)
            normal[first, first] += ratio * (2.0 * normal[first, i] + ratio * normal[i, i])
            unknowns[first].square += ratio * ratio * unknowns[i].square
            for j in range(len(unknowns) + 1):
                if j != first:
                    normal[min(j, first), max(j, first)] += ratio * normal[min(j, i), max(j, i)]
        normal[i, i] = -math.inf


@kernel
def _accept(problem: _Problem) -> None:
    """Keep the measured point, with its linear coefficients solved for."""
    tape, unknowns, linear, _, scratch = problem
    count, normal = len(unknowns), scratch.trial
    for i in range(count):
        unknown = unknowns[i]
        unknown.accepted = tape[unknown.node].value
        if i < linear:
            unknown.accepted += unknown.step * unknown.unit
            normal[i, count] = 0.0
    _merge_repeats(normal, unknowns)
    for i in range(linear, count):
        unknowns[i].accepted_square = unknowns[i].square
        if not normal[i, i] > 100 * _DEPENDENT * unknowns[i].square:
            normal[i, i] = -math.inf  # the linear ones do all that it could
    _copy_triangle(normal, count + 1, scratch.accepted)


@kernel
def _propose(problem: _Problem, damping: float) -> float:
    """Put a damped step from the accepted point on the tape. Return the gain that it predicts."""
    tape, unknowns, linear, _, scratch = problem
    count, normal = len(unknowns), scratch.trial
    _copy_triangle(scratch.accepted, count + 1, normal)
    for i in range(linear, count):
        normal[i, i] *= 1.0 + damping
        unknowns[i].square = unknowns[i].accepted_square  # a rejected step may have left NaN
    normal[count, count] = 0.0
    _eliminate(normal, unknowns, linear, count)
    _back_substitute(normal, unknowns, count)
    for i in range(count):
        first = unknowns[i].same_as
        change = 0.0 if first == FIXED else unknowns[first].step * _scale_of_step(unknowns, first)
        tape[unknowns[i].node].value = unknowns[i].accepted + change
    return -normal[count, count]


@kernel
def _descend(problem: _Problem, effort: Effort, limit: int) -> tuple[float, int]:
    """Improve the coefficients on the tape. Return the loss and the number of passes."""
    tape, unknowns, linear, _, _ = problem
    for i in range(len(unknowns)):
        unknowns[i].unit = 1.0
        if i < linear:
            tape[unknowns[i].node].value = 0.0
    loss, before = _measure(problem, np.bool_(True))
    if loss == math.inf:
        return loss, 1
    _accept(problem)
    passes, damping, rejected, falling = 1, 1e-4, False, False
    while passes < (4 * limit if falling else limit) and loss > _NEGLIGIBLE_LOSS:
        gain = _propose(problem, damping)
        imprecise = loss < 1e-8 * before
        if not gain > effort.tolerance * loss and not imprecise:
            if rejected or damping < 1e-12 or linear == len(unknowns):
                break
            damping *= 1e-3  # a narrow valley looks flat under damping
            continue
        trial, trial_before = _measure(problem, np.bool_(False))
        passes += 1
        rejected = not (trial < loss or (imprecise and trial < loss + 1e-11 * before))
        if rejected:
            damping = max(8.0 * damping, 1e-9) if loss < 1e-6 else max(10.0 * damping, 1e-4)
            if damping > 1e6 or loss < 1e3 * _NEGLIGIBLE_LOSS or linear == len(unknowns):
                break
            continue
        if loss - trial > 0.5 * gain:
            damping *= 0.1
        elif loss - trial < 0.2 * gain:
            damping *= 3.0
        falling = trial < 0.7 * loss
        loss, before = trial, trial_before
        _accept(problem)
    for i in range(len(unknowns)):
        tape[unknowns[i].node].value = unknowns[i].accepted
    return loss, passes


@single_use
def _descend_from_grid(problem: _Problem, effort: Effort, out: np.ndarray) -> tuple[float, int]:
    """Measure the starts, descend from the best few, and store the winner's scalars."""
    tape, columns, planes = problem.tape, problem.data.columns, problem.scratch.planes
    detail, losses = 2 if effort.starts > 100 else 0, problem.scratch.start_losses
    grid = assign_start(tape, np.int64(0), detail, columns, planes)
    attempts, passes, best = min(grid, effort.starts), 0, math.inf
    for attempt in range(attempts):
        assign_start(tape, start_number(attempt, attempts, grid), detail, columns, planes)
        losses[attempt] = _descend(problem, effort, np.int64(1))[0]
        passes += 2
    for _ in range(min(attempts, effort.descents)):
        chosen = 0
        for attempt in range(attempts):
            chosen = attempt if losses[attempt] < losses[chosen] else chosen
        if losses[chosen] == math.inf:
            break
        losses[chosen] = math.inf
        assign_start(tape, start_number(chosen, attempts, grid), detail, columns, planes)
        loss, spent = _descend(problem, effort, effort.passes)
        passes += spent + 1
        if loss < best:
            best = loss
            store_scalars(tape, out)
    return best, passes


@single_use
def _descend_from_scatter(
    problem: _Problem, effort: Effort, best: float, out: np.ndarray
) -> tuple[float, int]:
    """Try short descents from random starts, and go on with those that come near the best."""
    tape, unknowns, linear, data, scratch = problem
    passes = 0
    for attempt in range(effort.scattered * min(len(unknowns) - linear, MOST_SCATTERED)):
        if best < 1e3 * _NEGLIGIBLE_LOSS:
            break
        if attempt % len(_FRESH_SHARES) == 0:
            number = int(2.0**40 * uniform(-attempt - 2))
            assign_start(tape, number, np.int64(1), data.columns, scratch.planes)
        elif best < math.inf:
            load_scalars(out, tape)
        scatter(tape, attempt, _FRESH_SHARES[attempt % len(_FRESH_SHARES)])
        loss, spent = _descend(problem, effort, _SHORT_DESCENT)
        passes += spent
        if spent >= _SHORT_DESCENT and loss < 1.5 * best:
            loss, spent = _descend(problem, effort, effort.passes)
            passes += spent
        if loss < best:
            best = loss
            store_scalars(tape, out)
    return best, passes


@single_use
def _stable_loss(problem: _Problem, loss: float) -> float:
    """Return `loss`, or the far larger one that a change in the coefficients' last digits gives.

    A ratio that is 0/0 on some row can match the target there by an accident of rounding.
    """
    tape, unknowns, linear, _, _ = problem
    for i in range(linear, len(unknowns)):
        tape[unknowns[i].node].value *= 1.0 + _NUDGE * (2.0 * uniform(i) - 1.0)
    nudged = _measure(problem, np.bool_(False))[0]
    return nudged if nudged > _UNSTABLE_LOSS else loss


@single_use
def _fit(problem: _Problem, effort: Effort, out: np.ndarray) -> tuple[float, int]:
    """Fit one formula, and store its scalars. Return the loss and the number of passes."""
    tape, unknowns, linear, _, _ = problem
    unset = False
    for i in range(linear, len(unknowns)):
        unset |= tape[unknowns[i].node].unset
    if unset:
        loss, passes = _descend_from_grid(problem, effort, out)
        loss, more = _descend_from_scatter(problem, effort, loss, out)
        passes += more
    else:
        loss, passes = _descend(problem, effort, effort.passes)
        store_scalars(tape, out)
    if loss < _NEARLY_EXACT and len(unknowns) > linear:
        load_scalars(out, tape)
        loss = _stable_loss(problem, loss)
    for value in out:
        loss = loss if abs(value) < math.inf else math.inf
    return loss, passes


@entry_point
def fit_batch(
    code: np.ndarray,
    code_ends: np.ndarray,
    scalars: np.ndarray,
    scalar_ends: np.ndarray,
    data: Data,
    effort: Effort,
    tape: np.ndarray,
    unknowns: np.ndarray,
    parameters: np.ndarray,
) -> np.ndarray:
    """Fit each formula, overwriting its scalars. Return each one's loss and passes.

    If `parameters` is empty, each coefficient is free. Otherwise all formulas have one shape, and
    it has for each node the index of the parameter there, or `FIXED`. Those need starting values.
    """
    rows = len(data.target)
    block = min(rows, _BLOCK) + _PADDING
    gridded = False
    for value in scalars:
        gridded |= math.isnan(value)
    width = len(unknowns) + 4
    scratch = _Scratch(
        np.empty((3, len(tape), rows + _PADDING if gridded else block)),
        np.zeros((width, block)),
        np.empty((width, width)),
        np.empty((width, width)),
        np.empty(effort.starts),
    )
    results = np.empty((len(code_ends) - 1, 2))
    for formula in range(len(results)):
        nodes = tape[: code_ends[formula + 1] - code_ends[formula]]
        out = scalars[scalar_ends[formula] : scalar_ends[formula + 1]]
        decode(code[code_ends[formula] : code_ends[formula + 1]], out, nodes)
        linear, count = _number_unknowns(nodes, parameters, unknowns)
        loss, passes = _fit(_Problem(nodes, unknowns[:count], linear, data, scratch), effort, out)
        results[formula, 0], results[formula, 1] = loss, passes
    return results
