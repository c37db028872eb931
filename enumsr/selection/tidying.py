"""From a fitted sentence to what a scientist would write.

`prune` and `respelled` settle the family of functions, by steps that do not depend on the units.
`snapped` then fixes constants, which may. Each only fixes coefficients or applies identities
that hold on the rows, so the result is still an instance of the sentence.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import takewhile

import numpy as np

from enumsr.expression.canonical import power, split_power
from enumsr.expression.constants import Constant, constants_near, spelling
from enumsr.expression.editing import parts, replace, rewrite
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, NUMBER, VARIABLE
from enumsr.expression.printing import printed_size
from enumsr.expression.rewriting.identities import (
    normal_form,
    with_tangents,
    without_idle_kinks,
    without_negligible_terms,
    without_spare_scales,
)
from enumsr.expression.rewriting.respelling import (
    respellings,
    with_shared_roots,
    with_shared_scales,
)
from enumsr.expression.tree import Node, coefficient, number
from enumsr.fitting.evidence import waves_in
from enumsr.selection.assessment import Assessment, Estimate, Judge, is_exponent
from enumsr.selection.readable import with_midpoints, without_double_negatives

# Pruning and snapping: a plain formula, against one that the data do not quite support.
_MOST_SIGMAS = 5.0  # no saving in description length makes up for a larger move
_SNAP_MARGIN = 3.0  # nats that a snap must save; about one constant in fifty then snaps by chance
_MOST_SNAP_LOSS = 3.0  # nats of likelihood that a snap may cost
_FIXING_COST = 0.7  # nats, since a pure number in a law is as often fitted as not

# Time, against the chance of missing a shorter formula.
_TRIES = 4  # of one round's likeliest simplifications
_SPELLING_ROWS, _SPELLING_ROUNDS = 256, 8
_DETOURS, _DETOUR_SIZE = 6, 25  # longer spellings, for a small exact formula or a wave


def _normalised(tree: Node, assess: Judge) -> Node:
    columns = assess.observations.columns
    return without_spare_scales(normal_form(without_idle_kinks(tree, columns), columns), columns)


def _nearest_constant(estimate: Estimate, irrational: bool) -> tuple[float, float] | None:
    """Return the simple constant that would save most, and the nats saved."""
    magnitude, stderr = abs(estimate.value), max(estimate.stderr, 1e-14 * abs(estimate.value))
    if not 0 < stderr < math.inf:
        return None

    def saving(constant: Constant) -> float:
        sigmas = (constant.value - magnitude) / stderr
        return math.log1p(magnitude / stderr) - 2 * constant.cost - 0.5 * sigmas * sigmas

    best = max(constants_near(magnitude, irrational), key=saving, default=None)
    return (math.copysign(best.value, estimate.value), saving(best)) if best else None


def _special_values(tree: Node, estimate: Estimate) -> Iterator[float]:
    """Yield the values of a coefficient that mean the same in any units."""
    yield 0.0
    if is_exponent(tree, estimate.path):
        yield from (round(estimate.value), round(2 * estimate.value) / 2)
        nearest = _nearest_constant(estimate, irrational=False)
        if nearest and nearest[1] > 0:
            yield nearest[0]


def _simplifications(current: Assessment) -> list[Node]:
    """Return trees with a coefficient less, the least significant move first."""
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
    tries = _TRIES + 2 * sum(not estimate.determined for estimate in current.estimates)
    likeliest = sorted(moves, key=moves.__getitem__)[:tries]
    trees = [replace(current.tree, path, number(value)) for path, value in likeliest]
    tangents = with_tangents(current.tree)
    return [tangents] * (tangents is not current.tree) + [*_without_idle_functions(current), *trees]


def _without_idle_functions(current: Assessment) -> Iterator[Node]:
    """Yield the tree with an argument in place of its function, if the rows leave its scale open.

    So it is with sin(c*x), if x takes no values but -1, 0 and 1.
    """
    scales = {estimate.path[:-2] for estimate in current.estimates if not estimate.determined}
    for path, node in parts(current.tree) if scales else ():
        if path in scales and node.op in FUNCTIONS and len(node.args) == 1:
            yield replace(current.tree, path, node.args[0])


def prune(tree: Node, assess: Judge, most_loss: float = math.inf) -> Assessment | None:
    """Return the fit after dropping terms and fixing exponents while its description shortens.

    No step costs the likelihood more than `most_loss`. None if the tree is undefined on some row.
    """
    with np.errstate(all="ignore"):
        current = assess(_normalised(tree, assess)) or assess(tree)
        while current and (simpler := _pruned_once(current, assess, most_loss)):
            current = simpler
    return current


def _pruned_once(current: Assessment, assess: Judge, most_loss: float) -> Assessment | None:
    """Return the first simplification that stays exact, or shortens the description."""
    for tree in _simplifications(current):
        trial = assess(_normalised(tree, assess))
        if trial is None or trial.tree.unknowns >= current.tree.unknowns:
            continue
        loss = trial.negative_log_likelihood - current.negative_log_likelihood
        is_shorter = trial.description_length < current.description_length and loss < most_loss
        if trial.exact if current.exact else is_shorter:
            return trial
    return None


@lru_cache(maxsize=4096)
def _likely_constant(value: float) -> Node:
    """Return what snapping will probably make of an exact formula's coefficient."""
    nearest = _nearest_constant(Estimate((), value, 1e-11 * abs(value), True), True)
    return number(nearest[0]) if nearest and nearest[1] > _SNAP_MARGIN else coefficient(value)


def _digits(value: float) -> float:
    """Return how many decimal digits it takes to state a constant."""
    decimal = len(f"{abs(value):.10e}".partition("e")[0].replace(".", "").rstrip("0"))
    exact = spelling(abs(value)) if math.isfinite(value) else None
    return min(decimal, exact.cost / math.log(10)) if exact else decimal


def _stacked_fractions(tree: Node) -> int:
    """Return how many divisors hold a division themselves."""

    def divisors(part: Node) -> list[Node]:
        return [node.args[0] for node in part.walk() if split_power(node)[1].value == -1]

    return sum(bool(divisors(divisor)) for divisor in divisors(tree))


def _shortest_spelling(current: Assessment, assess: Judge) -> Node:
    """Return the least cluttered tree with the same values, by a greedy descent over rewritings."""
    columns = assess.observations.columns
    columns = columns[:, :: 1 + columns.shape[1] // _SPELLING_ROWS]
    expected = evaluate(current.tree, columns)
    allowed = 1e-9 * np.abs(expected) + 1e-13 * np.abs(expected).max()

    @cache
    def clutter(tree: Node) -> tuple[float, int, int]:
        if not current.exact:
            return tree.unknowns, printed_size(tree) + 3 * _stacked_fractions(tree), tree.size
        guess = rewrite(tree, lambda n: _likely_constant(n.value) if n.op == COEFFICIENT else n)
        guess = with_shared_scales(guess)
        digits = sum(map(_digits, guess.scalars))
        return printed_size(guess) + digits + _stacked_fractions(guess), guess.unknowns, tree.size

    def rewritings(tree: Node) -> list[Node]:
        spellings = [normal_form(option, columns) for option in respellings(tree)]
        spellings = [without_negligible_terms(option, columns) for option in spellings]
        return sorted([without_spare_scales(option, columns) for option in spellings], key=clutter)

    def is_equal(tree: Node) -> bool:
        return bool(np.all(np.abs(evaluate(tree, columns) - expected) <= allowed))

    def shorter(options: list[Node], limit: tuple[float, int, int]) -> Node | None:
        return next(filter(is_equal, takewhile(lambda t: clutter(t) < limit, options)), None)

    tree = current.tree
    for _ in range(_SPELLING_ROUNDS):
        options = rewritings(tree)
        plainer = shorter(options, clutter(tree))
        if plainer is None and (current.exact or waves_in(tree)) and tree.size < _DETOUR_SIZE:
            detours = [other for option in options[:_DETOURS] for other in rewritings(option)[:2]]
            plainer = shorter(sorted(detours, key=clutter), clutter(tree))
        if plainer is None:
            break
        tree = plainer
    return tree


def respelled(pruned: Assessment, assess: Judge) -> Assessment:
    """Return the same function in its shortest spelling."""
    with np.errstate(all="ignore"):
        tree = _shortest_spelling(pruned, assess)
    # Another spelling can bring a zero to light, as when a square is completed.
    other = None if tree is pruned.tree else prune(tree, assess)
    return other if other and other.exact >= pruned.exact else pruned


def _snap(current: Assessment, assess: Judge, margin: float = _SNAP_MARGIN) -> Assessment:
    """Fix one constant after another, the clearest first, while the data allow."""
    while True:
        snaps = []
        for estimate in current.estimates:
            nearest = _nearest_constant(estimate, not is_exponent(current.tree, estimate.path))
            if nearest and nearest[1] > margin:
                snaps.append((nearest[1], estimate.path, nearest[0]))
        for _, path, value in sorted(snaps, reverse=True)[:2]:
            trial = assess(replace(current.tree, path, number(value)))
            # Each round must leave fewer coefficients. A density's judge may free one again.
            if trial is None or trial.tree.unknowns >= current.tree.unknowns:
                continue
            loss = trial.negative_log_likelihood - current.negative_log_likelihood
            if trial.exact if current.exact else loss < _MOST_SNAP_LOSS:
                current = trial
                break
        else:
            return current


def _without_rounding_noise(tree: Node) -> Node:
    """Return the tree with coefficients such as 0.30000000000000004 rounded."""

    def rule(node: Node) -> Node:
        short = float(f"{node.value:.9g}")
        close = node.op == COEFFICIENT and math.isclose(short, node.value, rel_tol=1e-12)
        return coefficient(short) if close else node

    return rewrite(tree, rule)


def readable(pruned: Assessment, assess: Judge, max_size: int | None) -> Assessment:
    """Return what `snapped` does, with plain signs and a noisy sigmoid written by its midpoint."""
    signed = without_double_negatives(pruned.tree, assess.observations.columns)
    if signed is not pruned.tree and (equal := assess(signed, refit=False)):
        pruned = equal._replace(description_length=pruned.description_length)
    tree = pruned.tree if pruned.exact else with_midpoints(pruned.tree)
    is_new = tree.key != pruned.tree.key and printed_size(tree) <= (max_size or math.inf)
    if not (is_new and (general := assess(tree))):
        return snapped(pruned, assess, max_size)
    general = general._replace(description_length=pruned.description_length)
    return _snap(general, assess)._replace(
        description_length=pruned.description_length, unsnapped=general
    )


def with_pure_numbers(formula: Assessment, assess: Judge) -> Assessment:
    """Return the fit with simple constants, if that shortens its description.

    It is for a formula whose constants have no dimensions, so that no change of units alters them.
    """
    general = formula.unsnapped or formula
    with np.errstate(all="ignore"):
        plain = _snap(general, assess, margin=0.0)
    length = plain.description_length + _FIXING_COST * (general.rank - plain.rank)
    if formula.exact or length >= formula.description_length:
        return formula
    return plain._replace(description_length=length, unsnapped=general)


def with_free_exponents(formula: Assessment, assess: Judge) -> Assessment:
    """Return the formula, with the fit of its fixed exponents as its last generalisation.

    That is how well the rows know them. A column that stands in several places keeps its own.
    """
    pruned = formula.unsnapped or formula
    uses = Counter(node.index for node in pruned.tree.walk() if node.op == VARIABLE)

    def freed(node: Node) -> Node:
        base, exponent = split_power(node)
        is_lone_power = base.op == VARIABLE and uses[base.index] == 1 and exponent.op == NUMBER
        if not is_lone_power or abs(exponent.value) == 1:
            return node
        return power(base, coefficient(exponent.value))

    tree = rewrite(pruned.tree, freed)
    if formula.exact or tree.unknowns == pruned.tree.unknowns:
        return formula
    general = assess(tree)
    if general is None or general.rank < tree.unknowns or general.noise.freedom(general.rank) == 1:
        return formula
    return formula._replace(unsnapped=pruned._replace(unsnapped=general))


def snapped(pruned: Assessment, assess: Judge, max_size: int | None) -> Assessment:
    """Return the fit with simple constants where the data allow.

    An inexact fit keeps its description length, so that its rank is free of units.
    """

    def kept(trial: Assessment | None, before: Assessment) -> Assessment:
        if trial is None or trial.exact < pruned.exact:
            return before
        return trial if printed_size(trial.tree) <= (max_size or math.inf) else before

    with np.errstate(all="ignore"):
        current = kept(_snap(pruned, assess), pruned)
        tree = with_shared_scales(normal_form(current.tree, assess.observations.columns))
        tree = with_shared_roots(tree)
        tree = _without_rounding_noise(tree) if current.exact else tree
        if (tree.key, tree.scalars) != (current.tree.key, current.tree.scalars):
            current = kept(assess(tree, refit=False), current)
    length = (current if current.exact else pruned).description_length
    return current._replace(description_length=length, unsnapped=pruned)
