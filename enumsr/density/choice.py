"""From a block's search to normalised densities, ranked by description length."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from enumsr.density.block import Block
from enumsr.density.domain import Domain
from enumsr.density.final_support import cut, widened
from enumsr.density.integration.rule import FINE, MEDIUM
from enumsr.density.likelihood import DensityAssessor, parameters_of, sandwiched
from enumsr.density.model import Density, Factor
from enumsr.density.normalisation import Integral
from enumsr.density.options import DensityOptions
from enumsr.density.sifting import shortlist
from enumsr.expression.canonical import multiply
from enumsr.expression.editing import coefficient_values, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.printing import printed_size
from enumsr.expression.tree import Node, coefficient
from enumsr.selection.assessment import Assessment
from enumsr.selection.tidying import snapped

_ALL = 2**62
_FEW_ROWS = 300
_STEP = 1e-5  # standard errors


class Candidate(NamedTuple):
    density: Density
    trained: Density  # before the held-out rows were used
    size: int
    parameters: int
    cost: float  # the negative log-likelihood of all rows
    description_length: float
    form: Assessment | None = None  # the fit of its named coefficients, if it is a user's form


class _Judge(NamedTuple):
    domain: Domain
    assess: DensityAssessor
    errors: DensityAssessor  # coarser, and quick
    handicap: float


def pareto(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The front of size against likelihood that passes through the first candidate."""
    chosen, front = candidates[0], [candidates[0]]
    shorter: list[Candidate] = []
    for entry in sorted(candidates, key=attrgetter("size", "cost")):
        if entry.size < chosen.size and chosen.cost < entry.cost < (
            shorter[-1].cost if shorter else math.inf
        ):
            shorter.append(entry)
        elif entry.size > chosen.size and entry.cost < front[-1].cost - 0.5:
            front.append(entry)
    return shorter + front


class Finals:
    """Refits on all rows, and normalises on the support that suits each formula best."""

    def __init__(self, domain: Domain, leader: Node, options: DensityOptions) -> None:
        everything = np.ones(len(domain.sample.weights), bool)
        wider, saving = widened(domain, leader)
        self.refit = wider.assessor(
            everything, _ALL, MEDIUM, 0 if options.objective == "kde" else 4
        )
        self._judges = [
            _Judge(
                variant,
                variant.assessor(everything, _ALL, FINE, 0),
                variant.assessor(everything, _FEW_ROWS, MEDIUM, 0),
                handicap,
            )
            for variant, handicap in [(wider, 0.0), *[(domain, saving)] * (wider is not domain)]
        ]

    def candidate(self, final: Assessment, trained: Assessment) -> Candidate | None:
        options = [
            (judge, found)
            for judge in self._judges
            if (found := judge.assess.integrate(final.tree))
        ]
        if not options:
            return None
        judge, integral = min(
            options, key=lambda pair: pair[0].assess.cost(pair[1]) + pair[0].handicap
        )
        if (density := _normalised(judge.domain, integral)) is None:
            return None
        earlier = integral if final is trained else judge.assess.integrate(trained.tree)
        cost, parameters = judge.assess.cost(integral), parameters_of(final)
        if final.tie:
            final = final._replace(
                root=sandwiched(final.root, final.tree, final.tie, judge.domain.sample)
            )
        return Candidate(
            replace(density, directions=_directions(judge, integral, final)),
            (earlier and _normalised(judge.domain, earlier)) or density,
            printed_size(density.tree),
            parameters,
            cost,
            cost + judge.handicap + judge.assess.penalty(final.tree, parameters),
            final if final.tie else None,
        )


def _with_integral(tree: Node, log_total: float) -> Node:
    return multiply(tree, coefficient(math.exp(-log_total)))


def _normalised(domain: Domain, integral: Integral) -> Factor | None:
    if abs(integral.log_total) > 700:
        return None
    tree, support = _with_integral(*integral[:2]), cut(domain.support, integral.edges)
    return Factor(domain.columns, domain.origin, tree, support, domain.sampler, np.empty((0, 0)))


def _directions(judge: _Judge, integral: Integral, final: Assessment) -> np.ndarray:
    """The errors of the coefficients of the normalised formula."""
    tree, log_total = integral[:2]
    values, normalised = coefficient_values(tree), coefficient_values(_with_integral(*integral[:2]))
    moved = [normalised]
    steps = [*judge.errors.directions(tree, final.tie, judge.domain.sample)]
    if margin := _mass_in_margins(judge.domain, integral):
        # The true edges lie anywhere in the margins, and the constant is too low by up to that.
        steps.append((np.zeros(len(values)), margin / math.sqrt(3)))
    for direction, growth in steps:
        variant = with_coefficients(tree, values + _STEP * direction)
        moved.append(coefficient_values(_with_integral(variant, log_total + _STEP * growth)))
    return np.asarray(np.nan_to_num((np.array(moved)[1:] - normalised) / _STEP))


def _mass_in_margins(domain: Domain, integral: Integral) -> float:
    """Return the density's mass between the outermost samples and the estimated edges."""
    nodes, points = domain.rule(FINE).nodes, domain.sample.points[:, domain.outermost]
    support, beyond = domain.support, np.zeros(nodes.shape[1], bool)
    for side, axis in np.argwhere(np.isfinite([support.low, support.high]) & ~domain.known):
        beyond |= nodes[axis] > points[axis].max() if side else nodes[axis] < points[axis].min()
    for condition in support.conditions:
        beyond |= evaluate(condition, nodes) < evaluate(condition, points).min()
    return float(integral.shares[beyond].sum())


def choose(block: Block, extra: Sequence[Node] = ()) -> list[Candidate]:
    """Best first. `extra` formulas compete with those that the search found."""
    ranking, domain, options = shortlist(block, extra), block.domain, block.setting.options
    if not ranking:
        return []
    finals = Finals(domain, ranking[0].tree, options)

    def finished(trained: Assessment) -> tuple[Candidate, Assessment, Assessment] | None:
        # Those that cannot win are not worth another pass over many rows.
        near = trained.description_length < ranking[0].description_length + 10
        final = (
            finals.refit(trained.tree) if near or len(domain.columns) == 1 else None
        ) or trained
        return (entry, final, trained) if (entry := finals.candidate(final, trained)) else None

    ranked = list(filter(None, block.map(finished, ranking)))
    ranked.sort(key=lambda entry: entry[0].description_length)
    candidates = [entry[0] for entry in ranked]
    if ranked and options.objective != "kde":
        best, final, trained = ranked[0]
        if simpler := finals.candidate(snapped(final, finals.refit, options.max_size), trained):
            density, fitted = cast(Factor, simpler.density), cast(Factor, best.density)
            if simpler.parameters < best.parameters:
                density = replace(density, unsnapped=(fitted.tree, fitted.directions))
            # It keeps its family's rank, which does not depend on the units.
            candidates[0] = simpler._replace(
                density=density, description_length=best.description_length
            )
    return candidates
