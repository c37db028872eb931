"""From a block's search to normalised densities, ranked by description length."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace as changed
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from enumsr.density.block import Block
from enumsr.density.domain import Domain
from enumsr.density.integration.rule import FINE, MEDIUM, ROUGH
from enumsr.density.likelihood import DensityAssessor
from enumsr.density.model import Density, Factor
from enumsr.density.normalisation import Integral
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import is_scalar, multiply, split_scale, terms
from enumsr.expression.editing import columns_used, rewrite
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.operators import COEFFICIENT, VARIABLE
from enumsr.expression.printing import printed_size
from enumsr.expression.tree import Node, coefficient, number
from enumsr.regression.assessment import Assessment
from enumsr.regression.tidying import prune, respelled, snapped

_SIFTED_ROWS, _FITTED_ROWS = 15_000, 100_000
_ALL = 2**62


class Candidate(NamedTuple):
    density: Density
    trained: Density  # before the held-out rows were used
    size: int
    parameters: int
    cost: float  # the negative log-likelihood of all rows
    description_length: float
    errors: dict[float, float]  # the standard error of each coefficient, by its value


_by_length = attrgetter("description_length")


def pareto(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The front of size against likelihood that passes through the first candidate."""
    chosen, front = candidates[0], [candidates[0]]
    shorter: list[Candidate] = []
    for own in sorted(candidates, key=attrgetter("size", "cost")):
        if own.size < chosen.size and chosen.cost < own.cost < (
            shorter[-1].cost if shorter else math.inf
        ):
            shorter.append(own)
        elif own.size > chosen.size and own.cost < front[-1].cost - 0.5:
            front.append(own)
    return shorter + front


def _distinct(found: Iterable[Assessment | None]) -> list[Assessment]:
    """By description length, without those that repeat a shorter one's function."""
    kept: list[Assessment] = []
    for own in sorted(filter(None, found), key=_by_length):
        cost = own.negative_log_likelihood
        if all(abs(cost - other.negative_log_likelihood) > 0.03 for other in kept):
            kept.append(own)
    return kept


def _shortlist(ranking: list[Assessment], count: int, shorter: int) -> list[Assessment]:
    """The best, and some of those that beat everything shorter than themselves."""
    front: list[Assessment] = []
    for own in ranking:
        if not front or own.tree.size < front[-1].tree.size:
            front.append(own)
    return _distinct([*ranking[:count], *front[:shorter], *front[-1:]])


def _tidied(block: Block, extra: Sequence[Node]) -> list[Assessment]:
    """Many formulas are sifted on few rows; the best are fitted, pruned and respelled on more."""
    domain, options = block.domain, block.setting.options
    outcome, training = block.joint.outcome(), ~domain.sample.held_out
    cheap = len(domain.columns) == 1 or training.sum() <= 2000
    steps = 0 if options.objective == "kde" else 30
    sift = domain.assessor(training, _SIFTED_ROWS, ROUGH, steps if cheap else steps // 2)
    assess = domain.assessor(training, _FITTED_ROWS, MEDIUM, steps)
    trees = {(t.key, t.scalars): t for t in (*outcome.ranked, *outcome.front)}
    valid = [tree for tree in trees.values() if sift.integrate(tree)]
    front = [tree for tree in valid if any(tree.key == own.key for own in outcome.front)]
    contenders = dict.fromkeys([*valid[: 50 if cheap else 20], *front, *block.seeds, *extra])
    sifted = _distinct(map(sift, contenders))
    if assess.total > sift.total:
        sifted = _distinct(_projected(found, sift, assess) for found in sifted)
    kept = _shortlist(sifted, 2 * options.top if cheap else options.top, 12 if cheap else 5)
    ranking = _distinct(assess(found.tree) for found in kept)
    if not steps:
        return ranking
    few = len(ranking) if len(domain.columns) == 1 else 3
    reach = ranking[0].description_length + 60 if ranking else 0
    leaders = [found for found in ranking[:few] if found.description_length < reach]
    pruned = [prune(found.tree, assess) or found for found in leaders]
    ranking = _distinct([*[respelled(found, assess) for found in pruned], *ranking[len(leaders) :]])
    ranking = _shortlist(ranking, options.top, 12)
    return [snapped(found, assess, options.max_size) for found in ranking[:1]] + ranking[1:]


def _projected(
    found: Assessment, sift: DensityAssessor, assess: DensityAssessor
) -> Assessment | None:
    """On the larger sample, less what a refit there can be expected to gain."""
    if (integral := assess.integrate(found.tree)) is None:
        return None
    cost = assess.cost(integral) - found.tree.unknowns * (assess.total / sift.total - 1) / 2
    length = cost + assess.penalty(found.tree)
    return found._replace(negative_log_likelihood=cost, description_length=length)


def _widened(domain: Domain, tree: Node) -> Domain | None:
    """Without the estimated bounds at which the formula has died away by itself."""
    points, bounds = domain.sample.points, np.array([domain.support.low, domain.support.high])
    for side, axis in np.argwhere(np.isfinite(bounds) & ~domain.known):
        last = points[:, [(np.argmin, np.argmax)[side](points[axis])]]
        moved = last.copy()
        moved[axis] = bounds[side, axis]
        if not log_evaluate(tree, moved) > log_evaluate(tree, last) - 1:
            bounds[side, axis] = (-np.inf, np.inf)[side]
    if domain.support.conditions or np.array_equal(
        bounds, [domain.support.low, domain.support.high]
    ):
        return None
    return changed(domain, support=replace(domain.support, low=bounds[0], high=bounds[1]))


def _cut(support: Support, edges: Sequence[Node]) -> Support:
    """The support within a formula's own edges. One that is straight along an axis is a bound."""
    low, high, conditions = support.low.copy(), support.high.copy(), list(support.conditions)
    for edge in edges:
        edge = rewrite(edge, lambda node: number(node.value) if node.op == COEFFICIENT else node)
        bodies = [split_scale(term)[1] for term in terms(edge) if not is_scalar(term)]
        if len(bodies) > 1 or [factor.op for factor in bodies[0]] != [VARIABLE]:
            conditions.append(edge)
            continue
        (axis,), slope = columns_used(edge), split_scale(terms(edge)[0])[0].value
        root = 0.0 - float(evaluate(edge, np.zeros((len(low), 1)))[0]) / slope
        (low if slope > 0 else high)[axis] = root
    return replace(support, low=low, high=high, conditions=tuple(conditions))


def _normalised(domain: Domain, tree: Node, integral: Integral) -> Factor | None:
    if abs(integral.log_total) > 700:
        return None
    tree = multiply(tree, coefficient(math.exp(-integral.log_total)))
    support = _cut(domain.support, integral.edges)
    return Factor(domain.columns, domain.origin, tree, support, domain.sampler)


def choose(block: Block, extra: Sequence[Node] = ()) -> list[Candidate]:
    """Best first. `extra` formulas compete with those that the search found."""
    ranking, domain = _tidied(block, extra), block.domain
    if not ranking:
        return []
    everything = np.ones(len(domain.sample.weights), bool)
    steps = 0 if block.setting.options.objective == "kde" else 4
    refit = domain.assessor(everything, _ALL, MEDIUM, steps)
    domains = [own for own in (_widened(domain, ranking[0].tree), domain) if own]
    judges = [own.assessor(everything, _ALL, FINE, 0) for own in domains]
    candidates = []
    for trained in ranking:
        # Those that cannot win are not worth another pass over many rows.
        near = trained.description_length < ranking[0].description_length + 10
        final = ((near or len(domain.columns) == 1) and refit(trained.tree)) or trained
        penalty = trained.description_length - trained.negative_log_likelihood
        penalty += 0.5 * trained.tree.unknowns * math.log(max(refit.total / _FITTED_ROWS, 1))
        if candidate := _candidate(final, trained, penalty, domains, judges):
            candidates.append(candidate)
    return sorted(candidates, key=_by_length)


def _candidate(
    final: Assessment,
    trained: Assessment,
    penalty: float,
    domains: Sequence[Domain],
    judges: Sequence[DensityAssessor],
) -> Candidate | None:
    """On the wider domain if that costs next to nothing."""
    options = [
        (judge.cost(integral) + 1.5 * at, at, integral)
        for at, judge in enumerate(judges)
        if (integral := judge.integrate(final.tree))
    ]
    if not options:
        return None
    _, at, integral = min(options)
    density = _normalised(domains[at], final.tree, integral)
    if density is None:
        return None
    earlier = integral if final is trained else judges[at].integrate(trained.tree)
    before = earlier and _normalised(domains[at], trained.tree, earlier)
    cost = judges[at].cost(integral)
    errors = {
        own.value - shift: own.stderr
        for own in final.estimates
        for shift in (0.0, *density.origin.tolist())
        if own.determined
    }
    size = printed_size(density.tree)
    return Candidate(
        density, before or density, size, final.tree.unknowns, cost, cost + penalty, errors
    )
