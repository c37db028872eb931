"""From a search's archive to a front, a ranking and one chosen formula."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from enumsr.errors import InputError
from enumsr.expression.printing import printed_size
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.regression.assessment import Assessment, Assessor
from enumsr.regression.poles import without_unsupported_poles
from enumsr.regression.tidying import prune, respelled, snapped
from enumsr.search.loop import Outcome

_CONTENDERS = 30
_ROW_CONTENDERS = 1_000_000  # fewer contenders on long tables
_OTHER_NOISE_COST = 3.0  # nats by which a noise model must beat constant noise
_MOST_RELATIVE_NOISE = 0.6
_LEADERS, _QUICK_TO_RESPELL = 3, 30  # longer formulas are respelled only if they lead
_RESPELLING_GAIN = 30.0  # nats that a shorter spelling may save

_by_length = attrgetter("description_length")


class Choice(NamedTuple):
    ranking: list[Assessment]  # the chosen formula first
    front: list[Assessment]
    likelihood: Likelihood


def choose(
    outcome: Outcome,
    observations: Observations,
    likelihoods: Sequence[Likelihood],
    top: int,
    max_size: int | None,
) -> Choice:
    exact = outcome.exact
    count = top + min(0 if exact else _CONTENDERS, _ROW_CONTENDERS // len(observations.target))
    leaders = outcome.ranked[: max(count, 6)]
    if exact:
        assess = Assessor(observations, outcome.likelihood)
    else:
        assess = _best_assessor(leaders[:4], observations, likelihoods)
    trees = {(tree.key, tree.scalars): tree for tree in (*leaders, *outcome.front)}
    pruned = _distinct([found for tree in trees.values() if (found := prune(tree, assess))])
    if not pruned:
        raise InputError(
            "no formula that was tried is defined on every row. "
            "Allow more work, a larger size or another grammar"
        )
    shown = _worth_showing(without_unsupported_poles(pruned, assess), top, _RESPELLING_GAIN)
    shown = [
        respelled(found, assess) if at < _LEADERS or found.tree.size <= _QUICK_TO_RESPELL else found
        for at, found in enumerate(shown)
    ]
    shown = _worth_showing(_distinct(shown), top, 0.0)
    shown = _distinct([snapped(found, assess, max_size) for found in shown])
    shown = [a for a in shown if not max_size or printed_size(a.tree) <= max_size] or shown
    return Choice(shown[:top], _pareto(shown, shown[0]), assess.likelihood)


def _worth_showing(ranking: list[Assessment], top: int, reach: float) -> list[Assessment]:
    """The top, the front, and those that may yet win: exact ones, and those within `reach`."""
    limit = ranking[0].description_length + reach
    rivals = [a for a in ranking if a.exact or a.description_length < limit][:_CONTENDERS]
    return _distinct([*ranking[:top], *rivals, *_pareto(ranking, ranking[0])])


def _best_assessor(
    trees: list[Node], observations: Observations, likelihoods: Sequence[Likelihood]
) -> Assessor:
    def length(assess: Assessor) -> float:
        fits = [found for tree in trees if (found := assess(tree))]
        if assess.likelihood.name != "relative":
            return min([found.description_length for found in fits], default=math.inf)
        # Under noise as large as its own values, a formula would only describe that noise.
        lengths = [a.description_length for a in fits if a.noise < _MOST_RELATIVE_NOISE]
        return min(lengths, default=math.inf) + _OTHER_NOISE_COST

    assessors = [Assessor(observations, likelihood) for likelihood in likelihoods]
    return min(assessors, key=length) if len(assessors) > 1 else assessors[0]


def _distinct(assessments: list[Assessment]) -> list[Assessment]:
    """By description length, without those that repeat a shorter one's function."""
    kept: dict[object, Assessment] = {}
    for found in sorted(assessments, key=_by_length):
        kept.setdefault(found.tree.key if found.exact else f"{found.rmse:.8g}", found)
    return list(kept.values())


def _pareto(assessments: list[Assessment], chosen: Assessment) -> list[Assessment]:
    """The front of size against error that passes through the chosen formula."""
    chosen_size = printed_size(chosen.tree)
    front: list[Assessment] = []
    sized = sorted((printed_size(a.tree), a.rmse, at) for at, a in enumerate(assessments))
    for size, rmse, at in sized:
        if assessments[at] is chosen:
            front.append(chosen)
        elif size < chosen_size:
            if (
                not assessments[at].exact
                and chosen.rmse < rmse
                and (not front or rmse < front[-1].rmse)
            ):
                front.append(assessments[at])
        elif size > chosen_size and not front[-1].exact and rmse < front[-1].rmse:
            front.append(assessments[at])
    return front
