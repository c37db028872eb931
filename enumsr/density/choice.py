"""From a block's search to normalised densities, ranked by description length."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from enumsr.density.block import Block
from enumsr.density.domain import Domain
from enumsr.density.final_support import cut, widened
from enumsr.density.integration.rule import FINE, MEDIUM
from enumsr.density.likelihood import DensityAssessor
from enumsr.density.model import Density, Factor
from enumsr.density.normalisation import Integral
from enumsr.density.sifting import shortlist
from enumsr.expression.canonical import multiply
from enumsr.expression.printing import printed_size
from enumsr.expression.tree import Node, coefficient
from enumsr.regression.assessment import Assessment
from enumsr.regression.tidying import snapped

_ALL = 2**62


class Candidate(NamedTuple):
    density: Density
    trained: Density  # before the held-out rows were used
    size: int
    parameters: int
    cost: float  # the negative log-likelihood of all rows
    description_length: float
    errors: dict[float, float]  # the standard error of each coefficient, by its value


class _Judge(NamedTuple):
    domain: Domain
    assess: DensityAssessor
    handicap: float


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


def _normalised(domain: Domain, integral: Integral) -> Factor | None:
    if abs(integral.log_total) > 700:
        return None
    tree = multiply(integral.tree, coefficient(math.exp(-integral.log_total)))
    support = cut(domain.support, integral.edges)
    return Factor(domain.columns, domain.origin, tree, support, domain.sampler)


def choose(block: Block, extra: Sequence[Node] = ()) -> list[Candidate]:
    """Best first. `extra` formulas compete with those that the search found."""
    ranking, domain = shortlist(block, extra), block.domain
    if not ranking:
        return []
    everything = np.ones(len(domain.sample.weights), bool)
    steps = 0 if block.setting.options.objective == "kde" else 4
    wider, saving = widened(domain, ranking[0].tree)
    refit = wider.assessor(everything, _ALL, MEDIUM, steps)
    handicaps = [(wider, 0.0), *[(domain, saving)] * (wider is not domain)]
    judges = [_Judge(own, own.assessor(everything, _ALL, FINE, 0), h) for own, h in handicaps]
    ranked: list[tuple[Candidate, Assessment, Assessment]] = []
    for trained in ranking:
        # Those that cannot win are not worth another pass over many rows.
        near = trained.description_length < ranking[0].description_length + 10
        final = (refit(trained.tree) if near or len(domain.columns) == 1 else None) or trained
        if own := _candidate(final, trained, judges):
            ranked.append((own, final, trained))
    ranked.sort(key=lambda entry: entry[0].description_length)
    candidates = [entry[0] for entry in ranked]
    if ranked and steps:
        best, final, trained = ranked[0]
        tidy = snapped(final, refit, block.setting.options.max_size)
        if own := _candidate(tidy, trained, judges):
            # It keeps its family's rank, which does not depend on the units.
            candidates[0] = own._replace(description_length=best.description_length)
    return candidates


def _candidate(final: Assessment, trained: Assessment, judges: list[_Judge]) -> Candidate | None:
    """On the support that suits the formula best."""
    options = [(own, integral) for own in judges if (integral := own.assess.integrate(final.tree))]
    if not options:
        return None
    judge, integral = min(options, key=lambda own: own[0].assess.cost(own[1]) + own[0].handicap)
    if (density := _normalised(judge.domain, integral)) is None:
        return None
    earlier = integral if final is trained else judge.assess.integrate(trained.tree)
    cost = judge.assess.cost(integral)
    return Candidate(
        density,
        (earlier and _normalised(judge.domain, earlier)) or density,
        printed_size(density.tree),
        final.tree.unknowns,
        cost,
        cost + judge.handicap + judge.assess.penalty(final.tree),
        {
            own.value - shift: own.stderr
            for own in final.estimates
            for shift in (0.0, *density.origin.tolist())
            if own.determined
        },
    )
