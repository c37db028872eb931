"""Starting values, on a grid scaled to the data.

Each function's argument is stretched and shifted to cover a range where that function does
something of interest. A start's number picks one range for each function, digit by digit.
"""

import math

import numpy as np

from enumsr.expression import operators
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, MUL, NUMBER, OPCODES, POW
from enumsr.fitting.compiler import entry_point, kernel, single_use
from enumsr.fitting.kernels import vector_maths as vector
from enumsr.fitting.kernels.interpreter import (
    VALUES,
    decode,
    evaluate_node,
    scaled_sum,
    store_scalars,
)

_ANGLES = [1.0, 2.0, 3.2, 4.5, 6.0, 7.6, *np.arange(9.4, 130, 2.3)]  # that a wave spans
_RATES = [sign * rate for rate in (1, 0.3, 2.5, 5, 10, 25, 80) for sign in (-1, 1)]
_MARGINS = (0.5, 0.1, 0.02, 2.0, 0.002)  # between zero and the data, as a share of their range
_CENTRES = (0.5, 0.25, 0.75, 0.0, 1.0, 0.125, 0.375, 0.625, 0.875, -0.5, 1.5)  # likewise, of zero
_PHASES = [eighths * math.pi / 4 for eighths in range(4)]

# For an argument with a free shift: its values at the two ends of the data.
_SHIFTED = {
    operators.WAVE: [(phase - a / 2, phase + a / 2) for a in _ANGLES for phase in _PHASES],
    operators.GROWTH: [(0.0, rate) for rate in _RATES],
    operators.STEP: [(-w * c, w * (1 - c)) for w in (3, 8, 20) for c in _CENTRES[:9]],
    operators.POSITIVE: [ends for m in _MARGINS for ends in ((m, 1 + m), (1 + m, m))],
    operators.CENTRED: [(-c, 1 - c) for c in _CENTRES],
    operators.BOUNDED: [(-0.9, 0.9), (0.0, 0.9), (0.9, 0.0)],
    operators.CROSSING: [(-w * c, w * (1 - c)) for c in _CENTRES[:3] for w in (1, -1, 3, -3)],
}
# For any other: its value where it is largest.
_UNSHIFTED = {
    operators.WAVE: [*np.arange(0.8, 12, 0.7), *np.arange(12, 130, 1.0)],
    operators.GROWTH: _RATES,
    operators.STEP: [1.0, 2.0, 4.0, 8.0, 20.0, 50.0],
    operators.POSITIVE: [1.0, -0.5, 3.0, -0.9, 10.0, 0.3, 100.0, -1.0],
    operators.CENTRED: [1.0, -1.0, 3.0, -3.0],
    operators.BOUNDED: [0.5, 0.8, 0.95, 0.995],
    operators.CROSSING: [1.0, -1.0, 3.0, -3.0],
}
# Fast waves are many. Each level of detail takes those up to a longer span.
_WAVE_COUNTS = np.array(
    [
        [
            np.searchsorted(_UNSHIFTED[operators.WAVE], span),
            len(_PHASES) * np.searchsorted(_ANGLES, span),
        ]
        for span in (7, 36, math.inf)
    ]
)

_LISTS = [[(0.0, peak) for peak in _UNSHIFTED[domain]] for domain in sorted(_UNSHIFTED)]
_LISTS += [_SHIFTED[domain] for domain in sorted(_SHIFTED)]
_RANGES = np.array([ends for ranges in _LISTS for ends in ranges])
_FIRST_RANGE = np.cumsum([0, *map(len, _LISTS)])
_DOMAIN_COUNT = len(_SHIFTED)
_DOMAINS = np.array([FUNCTIONS[op].domain if op in FUNCTIONS else -1 for op in range(OPCODES)])

_EXPONENTS = np.array([1.5, -0.7, 0.4, -2.5, 3.5])
_RELATIVE_WEIGHTS = np.array([1.0, -1.0, 0.3, -0.3, 3.0, -3.0])
_LEVELS = np.array([0.5, 0.25, 0.75, 0.1, 0.9])  # of c in max(u, c), within the range of u
_DECADES = np.array([0.02, 0.3, 0.5, 0.7, 1.0, 1.5, 3.0, 5.0, 8.0])  # how far a start may scatter
# Steps of a large prime visit a grid evenly when there is no time for all of it.
_STRIDE = 1_000_003


@kernel
def _extremes(values: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest value, ignoring NaN."""
    low, high = math.inf, -math.inf
    for row in range(len(values)):
        low = values[row] if values[row] < low else low
        high = values[row] if values[row] > high else high
    return low, high


@kernel
def _domain(tape: np.ndarray, index: int) -> int:
    """Return where the sum that ends at this node should lie, or -1 if it does not matter."""
    if tape[index].parent < 0 or tape[index].sum != index:
        return -1
    parent, exponent = tape[tape[index].parent], tape[tape[index].parent - 1]
    if parent.op == MUL:
        return operators.CENTRED if tape[index].op == ADD else -1
    if parent.op != POW:
        return _DOMAINS[parent.op]
    if parent.left != index:
        return operators.GROWTH
    whole = exponent.op == NUMBER and exponent.value == np.rint(exponent.value)
    return operators.CENTRED if whole and exponent.value > 0 else operators.POSITIVE


@kernel
def _free_parts(tape: np.ndarray, root: int) -> tuple[int, bool]:
    """Return a sum's unset constant term (or -1), and whether any term has an unset factor."""
    shift, stretches = -1, False
    for index in range(tape[root].first, root + 1):
        if tape[index].unset and scaled_sum(tape, index) == root:
            if tape[index].sum == root:
                shift = index
            else:
                stretches = True
    return shift, stretches


@single_use
def _place(
    tape: np.ndarray, root: int, ends: np.ndarray, columns: np.ndarray, planes: np.ndarray
) -> None:
    """Stretch and shift a sum to run from one end to the other."""
    rows = columns.shape[1]
    shift, stretches = _free_parts(tape, root)
    low, high = _extremes(planes[VALUES, root, :rows])
    if shift < 0:
        stretch = ends[1] / (high if high >= -low else low)
    else:
        stretch = (ends[1] - ends[0]) / (high - low) if high > low else 1.0
        tape[shift].value = (ends[0] - stretch * low) / (1.0 if stretches else stretch)
    for index in range(tape[root].first, root + 1):
        if tape[index].unset and index != shift and scaled_sum(tape, index) == root:
            tape[index].value *= stretch
        if tape[index].sum == root:
            evaluate_node(tape, index, columns, np.int64(0), rows, planes)


@kernel
def _place_level(tape: np.ndarray, index: int, level: float, rows: int, planes: np.ndarray) -> bool:
    """Put an argument that is an unset coefficient within the other's range. Return if one is."""
    left, right = np.int64(tape[index].left), index - 1
    constant, other = (left, right) if tape[left].unset else (right, left)
    if tape[constant].unset:
        low, high = _extremes(planes[VALUES, other, :rows])
        tape[constant].value = low + level * (high - low)
        vector.fill(planes[VALUES, constant, :rows], tape[constant].value)
    return tape[constant].unset


@kernel
def assign_start(
    tape: np.ndarray, number: int, detail: int, columns: np.ndarray, planes: np.ndarray
) -> int:
    """Give every unset coefficient a value, evaluate the tape and return the size of the grid."""
    rows, grid = columns.shape[1], 1
    for index in range(len(tape)):
        node, options = tape[index], 1
        if node.op == COEFFICIENT and node.unset:
            node.value = 0.0 if node.sum != index else 1.0
            parent = tape[max(node.parent, 0)]
            if node.immediate and parent.op == POW:
                options = len(_EXPONENTS)
                node.value = _EXPONENTS[number % options]
            elif node.immediate and parent.op == MUL:
                if parent.sum != len(tape) - 1 and parent.first != tape[parent.sum].first:
                    options = len(_RELATIVE_WEIGHTS)
                magnitude = vector.mean_magnitude(planes[VALUES, parent.left, :rows])
                node.value = _RELATIVE_WEIGHTS[number % options] / magnitude
        elif _DOMAINS[node.op] == operators.CROSSING:
            level = _LEVELS[number % len(_LEVELS)]
            if _place_level(tape, index, level, rows, planes):
                number, grid = number // len(_LEVELS), grid * len(_LEVELS)
        evaluate_node(tape, index, columns, np.int64(0), rows, planes)
        domain = _domain(tape, index)
        if domain >= 0 and node.op != COEFFICIENT:
            shift, stretches = _free_parts(tape, index)
            if shift >= 0 or stretches:
                which = domain + (_DOMAIN_COUNT if shift >= 0 else 0)
                options = _FIRST_RANGE[which + 1] - _FIRST_RANGE[which]
                if domain == operators.WAVE:
                    options = _WAVE_COUNTS[detail, int(shift >= 0)]
                _place(
                    tape, index, _RANGES[_FIRST_RANGE[which] + number % options], columns, planes
                )
        number //= options
        grid = min(grid * options, 1 << 40)
    return grid


@kernel
def start_number(attempt: int, attempts: int, grid: int) -> int:
    """Return the grid point for an attempt: each in turn, or an even sample of a large grid."""
    return attempt if grid <= attempts else attempt * _STRIDE % grid


@kernel
def uniform(number: int) -> float:
    """Return a fixed pseudorandom value in [0, 1) for a number, by the SplitMix64 finaliser."""
    bits = np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53


@kernel
def scatter(tape: np.ndarray, attempt: int, share: float) -> None:
    """Draw this share of the unset coefficients afresh, and move some of the others."""
    for index in range(len(tape)):
        if tape[index].unset:
            draw = 4 * (attempt * len(tape) + index)
            # Some optima need all coefficients tiny, or all huge, at once.
            size = 4 * attempt * len(tape) if attempt % 8 == 1 else draw
            choice, reach = uniform(draw), 2.0 * uniform(size + 1) - 1.0
            decades = _DECADES[int(len(_DECADES) * uniform(size + 2))]
            if choice < share:
                tape[index].value = math.copysign(1.0, uniform(draw + 3) - 0.4)
            if choice < 0.15 * share:  # as a base, it then grows or decays slowly
                tape[index].value = 1.0 + tape[index].value * 10.0 ** (3.0 * reach - 3.0)
            elif choice < 2 * share:
                tape[index].value *= 10.0 ** (decades * reach)


@entry_point
def tabulate(
    code: np.ndarray,
    code_ends: np.ndarray,
    scalars: np.ndarray,
    scalar_ends: np.ndarray,
    columns: np.ndarray,
    detail: int,
    tape: np.ndarray,
    out_values: np.ndarray,
    out_scalars: np.ndarray,
) -> np.ndarray:
    """Write each formula's finite values at its grid's points, and the scalars that give them.

    Every formula gets an equal share of the output rows at most. Returns where its rows end.
    """
    count = len(code_ends) - 1
    most, written = len(out_values) // count, 0
    planes = np.empty((3, len(tape), columns.shape[1]))
    ends = np.zeros(count + 1, np.int64)
    for formula in range(count):
        nodes = tape[: code_ends[formula + 1] - code_ends[formula]]
        decode(
            code[code_ends[formula] : code_ends[formula + 1]],
            scalars[scalar_ends[formula] :],
            nodes,
        )
        attempt, grid = 0, 1
        while attempt < min(grid, most):
            grid = assign_start(nodes, start_number(attempt, most, grid), detail, columns, planes)
            attempt += 1
            values = planes[VALUES, len(nodes) - 1]
            if 0.0 < vector.mean_magnitude(values) < math.inf:
                vector.scale(values, 1.0, out_values[written])
                store_scalars(nodes, out_scalars[written])
                written += 1
        ends[formula + 1] = written
    return ends
