"""From a search's archive to a front, a ranking and one chosen formula."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from enumsr.errors import InputError
from enumsr.expression.printing import printed_size
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.forms.fitting import assess_form
from enumsr.forms.holes import Filling, tidied
from enumsr.regression.poles import without_unsupported_poles
from enumsr.search.loop import Outcome
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.tidying import prune, respelled, snapped

CONTENDERS = 30
TIDIED_ROWS = 8192  # on a longer table, formulas are pruned and respelled on so many
_ROW_CONTENDERS = 60_000  # fewer contenders on long tables
_ROW_NODES, _LONGER = 45_000, 8  # and there the front ends a few nodes past the leader
_OTHER_NOISE_COST = 3.0  # nats by which a noise model must beat constant noise
_MOST_RELATIVE_NOISE = 0.6
_LEADERS, _QUICK_TO_RESPELL = 3, 30  # longer formulas are respelled only if they lead
_SLIGHT, _NEAR = 1.0, 20.0  # nats
_RESPELLING_GAIN = 30.0  # nats that a shorter spelling may save

_by_length = attrgetter("description_length")


class Choice(NamedTuple):
    ranking: list[Assessment]  # the chosen formula first
    front: list[Assessment]


class OnAllRows(NamedTuple):
    """Takes formulas from the rows that they were tidied on to the whole table."""

    assess: Assessor
    is_longer: bool
    map: Callable[..., list[Assessment | None]]

    def __call__(
        self, found: list[Assessment], finish: Callable[[Assessment, Assessor], Assessment]
    ) -> list[Assessment]:
        def finished(own: Assessment) -> Assessment | None:
            refitted = self.assess(own.tree)
            return refitted and finish(refitted, self.assess)

        if self.is_longer:
            return list(filter(None, self.map(finished, found)))
        return [finish(own, self.assess) for own in found]


def best_assessor(
    leaders: Callable[[Assessor], Iterable[Assessment | None]],
    observations: Observations,
    likelihoods: Sequence[Likelihood],
) -> Assessor:
    """That of the noise model under which one of the leading formulas is shortest."""

    def length(assess: Assessor) -> float:
        fits = list(filter(None, leaders(assess)))
        if assess.likelihood.knee is None:
            return min([found.description_length for found in fits], default=math.inf)
        # Under noise as large as its own values, a formula would only describe that noise.
        lengths = [a.description_length for a in fits if a.noise.scale < _MOST_RELATIVE_NOISE]
        return min(lengths, default=math.inf) + _OTHER_NOISE_COST

    assessors = [Assessor(observations, likelihood) for likelihood in likelihoods]
    return min(assessors, key=length) if len(assessors) > 1 else assessors[0]


def tidy_sentences(
    outcome: Outcome, assess: Assessor, top: int, max_size: int | None, on_all: OnAllRows
) -> list[Assessment]:
    rows = len(assess.observations.target)
    count = top + min(0 if outcome.exact else CONTENDERS, _ROW_CONTENDERS // rows)
    leaders = outcome.ranked[: max(count, 6)]
    longest = max([_ROW_NODES // rows, *[tree.size + _LONGER for tree in leaders[:1]]])
    front, closest = [tree for tree in outcome.front if tree.size <= longest], []
    if not outcome.exact:  # the front also shows what a term buys that is not worth its length
        closest = [found for tree in front if (found := prune(tree, assess, _SLIGHT))]
        front = [found.tree for found in closest]
    trees = {(tree.key, tree.scalars): tree for tree in (*leaders, *front)}
    pruned = distinct([found for tree in trees.values() if (found := prune(tree, assess))])
    if outcome.exact and not any(found.exact for found in pruned):  # tidying must not cost that
        pruned = distinct([*pruned, *filter(None, [assess(leaders[0], refit=False)])])
    if not pruned:
        return []
    shown = _worth_showing(without_unsupported_poles(pruned, assess), assess, top, _RESPELLING_GAIN)
    shown = [
        respelled(found, assess) if at < _LEADERS or found.tree.size <= _QUICK_TO_RESPELL else found
        for at, found in enumerate(shown)
    ]
    shown = _worth_showing(distinct(shown), assess, top, 0.0)
    near = _near_misses(shown[0], closest, assess)
    if not (shown := distinct(on_all(shown, lambda own, judge: snapped(own, judge, max_size)))):
        return []
    shown = distinct(shown + on_all(near, lambda own, _: own))
    return [a for a in shown if not max_size or printed_size(a.tree) <= max_size] or shown


def _near_misses(best: Assessment, others: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Those that fit better than the best formula, though not by enough."""
    near = [
        own
        for own in distinct(others)
        if own.negative_log_likelihood < best.negative_log_likelihood - _SLIGHT
        and 0 < own.description_length - best.description_length < _NEAR
    ]
    supported = near and without_unsupported_poles([best, *near], assess)
    return [own for own in supported if own is not best]


def tidy_fillings(
    fillings: list[Filling], assess: Assessor, top: int, on_all: OnAllRows
) -> list[Assessment]:
    sizes = [sum(tree.size for tree in filling.trees) for filling in fillings]
    kept = [f for at, f in enumerate(fillings) if at < 2 * top or sizes[at] < min(sizes[:at])]
    pruned = [own for filling in kept if (own := tidied(filling, assess, fully=False))]
    by_assessment = {id(found): filling for filling, found in pruned}
    found = distinct([own for _, own in pruned])
    tidy = [tidied(by_assessment[id(own)], assess, fully=True) for own in found[:top]]
    by_assessment |= {id(own): filling for filling, own in filter(None, tidy)}
    found = distinct([own[1] for own in tidy if own] + found[top:])
    found = found and without_unsupported_poles(found, assess)
    if not (found and on_all.is_longer):
        return found
    fitted = [by_assessment[id(own)].fitted for own in _worth_showing(found, assess, top, 0.0)]
    return distinct([*filter(None, on_all.map(partial(assess_form, assess=on_all.assess), fitted))])


def choose(found: list[Assessment], given: list[Assessment], assess: Assessor) -> Choice:
    """The user's own formulas always stay. One that was also found takes the shorter length."""
    for own in found:
        given = [
            other._replace(description_length=min(map(_by_length, (own, other))))
            if _is_same(other, own)
            else other
            for other in given
        ]
    others = [own for own in found if not any(_is_same(own, other) for other in given)]
    if not (ranking := sorted(given + others, key=_by_length)):
        raise InputError(
            "no formula that was tried is defined on every row. "
            "Allow more work, a larger size or another grammar"
        )
    return Choice(ranking, _pareto(ranking, assess))


def _worth_showing(
    ranking: list[Assessment], assess: Assessor, top: int, reach: float
) -> list[Assessment]:
    """The top, the front, and those that may yet win: exact ones, and those within `reach`."""
    limit = ranking[0].description_length + reach
    rivals = [a for a in ranking if a.exact or a.description_length < limit][:CONTENDERS]
    return distinct([*ranking[:top], *rivals, *_pareto(ranking, assess)])


def _is_same(first: Assessment, second: Assessment) -> bool:
    """Whether they are one function, as far as fitting converges."""
    if first.exact or second.exact:
        return first.tree.key == second.tree.key and first.exact == second.exact
    costs = first.negative_log_likelihood, second.negative_log_likelihood
    return math.isclose(first.rmse, second.rmse, rel_tol=1e-3) and abs(costs[0] - costs[1]) < 1e-3


def distinct(assessments: list[Assessment]) -> list[Assessment]:
    """By description length, without those that repeat a shorter one's function."""
    kept: list[Assessment] = []
    for found in sorted(assessments, key=_by_length):
        if not any(_is_same(found, other) for other in kept):
            kept.append(found)
    return kept


def _pareto(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """The front of size against error that passes through the first formula."""
    by_likelihood = assess.observations.sigma is not None or assess.likelihood.follows_fit
    error = attrgetter("negative_log_likelihood" if by_likelihood else "rmse")
    chosen, chosen_size = ranking[0], printed_size(ranking[0].tree)
    front: list[Assessment] = []
    for size, own, at in sorted(
        (printed_size(a.tree), error(a), at) for at, a in enumerate(ranking)
    ):
        improves = not front or own < error(front[-1])
        if size < chosen_size:
            belongs = improves and not ranking[at].exact and error(chosen) < own
        else:
            belongs = at == 0 or (size > chosen_size and improves and not front[-1].exact)
        front += [ranking[at]] * belongs
    return front
