"""From a fitted sentence to what a scientist would write.

`prune` and `respelled` settle the family of functions, by steps that do not depend on the units.
`snapped` then fixes constants, which may. Each only fixes coefficients or applies identities, so
the result is still an instance of the sentence.
"""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import takewhile

import numpy as np

from enumsr.expression.canonical import split_power
from enumsr.expression.constants import Constant, constants_near, spelling
from enumsr.expression.editing import replace, rewrite
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT
from enumsr.expression.printing import printed_size
from enumsr.expression.rewriting.identities import (
    normal_form,
    without_negligible_terms,
    without_spare_scales,
)
from enumsr.expression.rewriting.respelling import (
    respellings,
    with_shared_roots,
    with_shared_scales,
)
from enumsr.expression.tree import Node, coefficient, number
from enumsr.selection.assessment import Assessment, Estimate, Judge, is_exponent

_MOST_SIGMAS = 5.0  # no saving in length makes up for a larger move
_TRIES = 4  # of one round's likeliest simplifications
_SNAP_MARGIN = 3.0  # nats; about one constant in fifty is then snapped by chance
_SAMPLE = 256
_SHORT, _DETOURS = 25, 6


def _normalised(tree: Node, assess: Judge) -> Node:
    columns = assess.observations.columns
    return without_spare_scales(normal_form(tree, columns), columns)


def _nearest_constant(estimate: Estimate, irrational: bool) -> tuple[float, float] | None:
    """The simple constant that would save most, and the nats saved."""
    magnitude, stderr = abs(estimate.value), max(estimate.stderr, 1e-14 * abs(estimate.value))
    if not 0 < stderr < math.inf:
        return None

    def saving(constant: Constant) -> float:
        sigmas = (constant.value - magnitude) / stderr
        return math.log1p(magnitude / stderr) - 2 * constant.cost - 0.5 * sigmas * sigmas

    best = max(constants_near(magnitude, irrational), key=saving, default=None)
    return (math.copysign(best.value, estimate.value), saving(best)) if best else None


def _special_values(tree: Node, estimate: Estimate) -> Iterator[float]:
    """Values of a coefficient that mean the same in any units."""
    yield 0.0
    if is_exponent(tree, estimate.path):
        yield from (round(estimate.value), round(2 * estimate.value) / 2)
        nearest = _nearest_constant(estimate, irrational=False)
        if nearest and nearest[1] > 0:
            yield nearest[0]


def _simplifications(current: Assessment) -> list[Node]:
    """The tree with one coefficient fixed, the least significant move first."""
    moves: dict[tuple[tuple[int, ...], float], float] = {}
    for estimate in current.estimates:
        for value in _special_values(current.tree, estimate):
            sigmas = abs(estimate.value - value) / max(estimate.stderr, 1e-300)
            if sigmas < _MOST_SIGMAS:
                moves[estimate.path, value] = sigmas
        if not estimate.determined:
            moves.setdefault((estimate.path, math.copysign(1, estimate.value)), 1.0)
            is_intercept = current.tree.op == ADD and len(estimate.path) == 1
            moves.setdefault((estimate.path, 0.0), 0.0 if is_intercept else 1.0)
    likeliest = sorted(moves, key=moves.__getitem__)[
        : _TRIES + 2 * sum(not e.determined for e in current.estimates)
    ]
    return [replace(current.tree, path, number(value)) for path, value in likeliest]


def prune(tree: Node, assess: Judge, most_loss: float = math.inf) -> Assessment | None:
    """Drop terms and fix exponents for as long as the description gets shorter.

    No step costs the likelihood more than `most_loss`.
    """
    with np.errstate(all="ignore"):
        current = assess(_normalised(tree, assess)) or assess(tree)
        while current is not None:
            for simpler in _simplifications(current):
                trial = assess(_normalised(simpler, assess))
                if trial and _is_improvement(trial, current, most_loss):
                    current = trial
                    break
            else:
                break
    return current


def _is_improvement(trial: Assessment, current: Assessment, most_loss: float) -> bool:
    if trial.tree.unknowns >= current.tree.unknowns:
        return False
    if current.exact:
        return trial.exact
    loss = trial.negative_log_likelihood - current.negative_log_likelihood
    return trial.description_length < current.description_length and loss < most_loss


@lru_cache(maxsize=4096)
def _likely_constant(value: float) -> Node:
    nearest = _nearest_constant(Estimate((), value, 1e-11 * abs(value), True), True)
    return number(nearest[0]) if nearest and nearest[1] > _SNAP_MARGIN else coefficient(value)


def _guess_snapped(tree: Node) -> Node:
    """What snapping will probably make of an exact formula, without a fit."""
    return rewrite(tree, lambda n: _likely_constant(n.value) if n.op == COEFFICIENT else n)


def _digits(value: float) -> float:
    """How many decimal digits it takes to state a constant."""
    decimal = len(f"{abs(value):.10e}".partition("e")[0].replace(".", "").rstrip("0"))
    exact = spelling(abs(value)) if math.isfinite(value) else None
    return min(decimal, exact.cost / math.log(10)) if exact else decimal


def _stacked_fractions(tree: Node) -> int:
    def divisors(part: Node) -> list[Node]:
        return [node.args[0] for node in part.walk() if split_power(node)[1].value == -1]

    return sum(bool(divisors(divisor)) for divisor in divisors(tree))


def _shortest_spelling(current: Assessment, assess: Judge) -> Node:
    columns = assess.observations.columns
    columns = columns[:, :: 1 + columns.shape[1] // _SAMPLE]
    expected = evaluate(current.tree, columns)
    allowed = 1e-9 * np.abs(expected) + 1e-13 * np.abs(expected).max()

    @cache
    def length(tree: Node) -> tuple[float, int, int]:
        if not current.exact:
            return tree.unknowns, printed_size(tree) + 3 * _stacked_fractions(tree), tree.size
        guess = with_shared_scales(_guess_snapped(tree))
        digits = sum(map(_digits, guess.scalars))
        return printed_size(guess) + digits + _stacked_fractions(guess), guess.unknowns, tree.size

    def others(tree: Node) -> list[Node]:
        spellings = [normal_form(option, columns) for option in respellings(tree)]
        spellings = [without_negligible_terms(option, columns) for option in spellings]
        return sorted([without_spare_scales(option, columns) for option in spellings], key=length)

    def is_equal(tree: Node) -> bool:
        return bool(np.all(np.abs(evaluate(tree, columns) - expected) <= allowed))

    def shorter(options: list[Node], limit: tuple[float, int, int]) -> Node | None:
        return next(filter(is_equal, takewhile(lambda own: length(own) < limit, options)), None)

    tree = current.tree
    for _ in range(8):
        options = others(tree)
        found = shorter(options, length(tree))
        if found is None and current.exact and tree.size < _SHORT:  # by way of a longer one
            detours = [other for option in options[:_DETOURS] for other in others(option)[:2]]
            found = shorter(sorted(detours, key=length), length(tree))
        if found is None:
            break
        tree = found
    return tree


def respelled(pruned: Assessment, assess: Judge) -> Assessment:
    """The same function in its shortest spelling."""
    with np.errstate(all="ignore"):
        tree = _shortest_spelling(pruned, assess)
    # Another spelling can bring a zero to light, as when a square is completed.
    other = None if tree is pruned.tree else prune(tree, assess)
    return other if other and other.exact >= pruned.exact else pruned


def _snap(current: Assessment, assess: Judge) -> Assessment:
    """Fix one constant after another, the clearest first, while the data allow."""
    while True:
        snaps = [
            (nearest[1], estimate.path, nearest[0])
            for estimate in current.estimates
            if (
                nearest := _nearest_constant(estimate, not is_exponent(current.tree, estimate.path))
            )
            and nearest[1] > _SNAP_MARGIN
        ]
        for _, path, value in sorted(snaps, reverse=True)[:2]:
            trial = assess(replace(current.tree, path, number(value)))
            # Each round must leave fewer coefficients. A density's judge may free one again.
            if trial is None or trial.tree.unknowns >= current.tree.unknowns:
                continue
            worse = trial.negative_log_likelihood - current.negative_log_likelihood
            if trial.exact if current.exact else worse < 3:
                current = trial
                break
        else:
            return current


def _without_rounding_noise(tree: Node) -> Node:
    def rule(node: Node) -> Node:
        short = float(f"{node.value:.9g}")
        close = node.op == COEFFICIENT and math.isclose(short, node.value, rel_tol=1e-12)
        return coefficient(short) if close else node

    return rewrite(tree, rule)


def snapped(pruned: Assessment, assess: Judge, max_size: int | None) -> Assessment:
    """With simple constants where the data allow.

    An inexact fit keeps its family's description length, so that its rank is free of units.
    """

    def kept(trial: Assessment | None, before: Assessment) -> Assessment:
        fits = trial is not None and trial.exact >= pruned.exact
        return (
            trial
            if trial and fits and printed_size(trial.tree) <= (max_size or math.inf)
            else before
        )

    with np.errstate(all="ignore"):
        current = kept(_snap(pruned, assess), pruned)
        tree = with_shared_scales(normal_form(current.tree, assess.observations.columns))
        tree = with_shared_roots(tree)
        tree = _without_rounding_noise(tree) if current.exact else tree
        if (tree.key, tree.scalars) != (current.tree.key, current.tree.scalars):
            current = kept(assess(tree, refit=False), current)
    length = pruned.description_length
    if current.exact:
        length = current.description_length
        if assess.observations.steps is not None:
            # Any polynomial through a few rounded rows has fairly simple constants.
            constants = [spelling(abs(value)) for value in current.tree.scalars]
            length += sum(constant.cost for constant in constants if constant)
    return current._replace(description_length=length, unsnapped=pruned)
