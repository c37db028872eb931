"""From a finished search to a ranking and a front. `choose` lists the steps."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from enumsr.errors import InputError
from enumsr.expression.printing import printed_size
from enumsr.expression.rewriting.aliases import rows_showing_grids, with_slowest_waves
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.forms.fitting import assess_form
from enumsr.forms.form import Fitted
from enumsr.forms.holes import Filling, tidied
from enumsr.regression.poles import without_unsupported_poles
from enumsr.regression.searching import Branch, PreparedTable, Searched
from enumsr.regression.waves import has_uncounted_turns, with_free_phases
from enumsr.runtime.runner import Runner
from enumsr.search.loop import Outcome
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.ranking import distinct, front_through_best, merge_given
from enumsr.selection.tidying import prune, respelled, snapped

# Time against the chance that tidying lifts a formula from far down to first place.
_SAMPLE_ROWS = 8192  # on which a table of twice as many or more is tidied
_CONTENDERS = 30  # formulas that are tidied beyond those to be shown
_CONTENDER_ROWS = 60_000  # the most contenders times rows
_FRONT_NODE_ROWS = 45_000  # the most nodes times rows of a formula on the front,
_FRONT_PAST_LEADER = 8  # unless it is within so many nodes of the leader
_RESPELLING_GAIN = 30.0  # nats that a shorter spelling may save
_RESPELLED_LEADERS, _RESPELLED_SIZE = 3, 30  # a larger formula is respelled only if it leads
_SAME_FIT = 0.05  # nats of likelihood within which two fits of one formula are listed once

# Noise that grows with the target: found when it is there, against invented when it is not.
_NOISE_LEADERS = 4  # formulas of each search that judge the noise models
_GROWING_NOISE_COST = 3.0  # nats by which it must beat constant noise
_MOST_RELATIVE_NOISE = 0.6  # beyond this share of its values, a formula only describes the noise

# Near misses: a front that shows what one more term buys, against a cluttered one.
_LEAST_GAIN = 1.0  # nats of likelihood that a near miss gains on the best formula
_MOST_EXCESS = 20.0  # nats by which its description may be longer


class Choice(NamedTuple):
    """The formulas to show, judged on all rows."""

    ranking: list[Assessment]  # the chosen formula first
    front: list[Assessment]
    likelihood: Likelihood


def choose(prepared: PreparedTable, searched: Searched, top: int, runner: Runner) -> Choice:
    """Return the ranking and the front of the formulas that were found and given."""
    outcomes = [branch.search.outcome(top + _CONTENDERS) for branch in searched.branches]
    likelihood = _noise_model(prepared, searched, outcomes)
    assess_table, max_size = Assessor(prepared.observations, likelihood), searched.max_size
    formulas = _tidied_fillings(searched.fillings, prepared.sample, assess_table, top, runner)

    for branch, outcome in zip(searched.branches, outcomes, strict=True):
        assess = Assessor(sample_of(branch.observations), likelihood)
        trees, close_fits = _contenders(outcome, branch.observations, assess, top)
        best = _distinct(prune(tree, assess) for tree in trees)
        if outcome.exact and not any(formula.exact for formula in best):  # pruning lost it
            best = _distinct([*best, assess(trees[0], refit=False)])
        best = _worth_showing(_credible(best, assess), assess, top, _RESPELLING_GAIN)
        best = _worth_showing(_respelled(best, assess), assess, top)
        near_misses = _near_misses(best, close_fits, assess)
        finished = _finished(best, near_misses, branch, assess, max_size, runner)
        formulas += map(branch.coordinates.in_users_columns, finished)

    allowed = [f for f in formulas if not max_size or printed_size(f.tree) <= max_size]
    given = prepared.given.each(lambda form: _assessed_form(form, assess_table), prepared.forms)
    if not (ranking := merge_given(_distinct(allowed or formulas), given, _is_same)):
        raise InputError(
            "no formula that was tried is defined on every row. "
            "Allow more work, a larger size or another grammar"
        )
    return Choice(ranking, _front(ranking, assess_table), likelihood)


def sample_of(observations: Observations) -> Observations:
    """Return the rows on which formulas are tidied: all of them, unless the table is long."""
    is_long = len(observations.target) > 2 * _SAMPLE_ROWS
    return observations.thinned(_SAMPLE_ROWS) if is_long else observations


def _noise_model(
    prepared: PreparedTable, searched: Searched, outcomes: list[Outcome]
) -> Likelihood:
    """Return the noise model under which a leading formula has the shortest description."""
    if exact := [outcome.likelihood for outcome in outcomes if outcome.exact]:
        return exact[0]
    if len(prepared.likelihoods) == 1:
        return prepared.likelihoods[0]
    forms = prepared.forms + [filling.fitted for filling in searched.fillings[:_NOISE_LEADERS]]
    trees = [
        branch.coordinates.tree_in_users_columns(tree)
        for branch, outcome in zip(searched.branches, outcomes, strict=True)
        for tree in outcome.ranked[:_NOISE_LEADERS]
    ]

    def shortest_description(likelihood: Likelihood) -> float:
        assess, grows = Assessor(prepared.sample, likelihood), likelihood.noise_floor is not None
        fits = filter(None, [*map(assess, trees), *[assess_form(form, assess) for form in forms]])
        lengths = [
            fit.description_length
            for fit in fits
            if not grows or fit.noise.scale < _MOST_RELATIVE_NOISE
        ]
        return min(lengths, default=math.inf) + _GROWING_NOISE_COST * grows

    return min(prepared.likelihoods, key=shortest_description)


def _contenders(
    outcome: Outcome, table: Observations, assess: Assessor, top: int
) -> tuple[list[Node], list[Assessment]]:
    """Return the trees worth tidying, best first; and the front, pruned at little cost in fit."""
    rows, grid = len(assess.observations.target), rows_showing_grids(table.columns)
    count = top + (0 if outcome.exact else min(_CONTENDERS, _CONTENDER_ROWS // rows))
    leaders = [with_slowest_waves(tree, grid) for tree in outcome.ranked[:count]]
    largest = max([_FRONT_NODE_ROWS // rows, *[t.size + _FRONT_PAST_LEADER for t in leaders[:1]]])
    front = [with_slowest_waves(tree, grid) for tree in outcome.front if tree.size <= largest]
    close_fits = []
    if not outcome.exact:
        close_fits = [fit for tree in front if (fit := prune(tree, assess, _LEAST_GAIN))]
        front = [fit.tree for fit in close_fits]
    return [*{(tree.key, tree.scalars): tree for tree in leaders + front}.values()], close_fits


def _credible(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the ranking without formulas whose waves or poles the rows do not support."""
    counted = [formula for formula in ranking if not has_uncounted_turns(formula, assess)]
    return without_unsupported_poles(counted, assess)


def _worth_showing(
    ranking: list[Assessment], assess: Assessor, top: int, reach: float = 0.0
) -> list[Assessment]:
    """Return the top, the front, and what may yet win: exact fits, and those within `reach`."""
    if not ranking:
        return []
    limit = ranking[0].description_length + reach
    hopeful = [f for f in ranking if f.exact or f.description_length < limit][:_CONTENDERS]
    return _distinct([*ranking[:top], *hopeful, *_front(ranking, assess)])


def _respelled(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the ranking after its leaders and its small formulas were respelled."""
    return _distinct(
        respelled(formula, assess)
        if rank < _RESPELLED_LEADERS or formula.tree.size <= _RESPELLED_SIZE
        else formula
        for rank, formula in enumerate(ranking)
    )


def _near_misses(
    ranking: list[Assessment], close_fits: list[Assessment], assess: Assessor
) -> list[Assessment]:
    """Return the close fits that beat the best formula's likelihood, though not by enough."""
    if not ranking:
        return []
    best = ranking[0]
    near = [
        fit
        for fit in _distinct(close_fits)
        if fit.negative_log_likelihood < best.negative_log_likelihood - _LEAST_GAIN
        and 0 < fit.description_length - best.description_length < _MOST_EXCESS
    ]
    return near and [fit for fit in _credible([best, *near], assess) if fit is not best]


def _finished(
    best: list[Assessment],
    near_misses: list[Assessment],
    branch: Branch,
    assess: Assessor,
    max_size: int | None,
    runner: Runner,
) -> list[Assessment]:
    """Return the formulas fitted to all rows, and the best of them with constants snapped."""
    if assess.observations is not branch.observations:
        assess = Assessor(branch.observations, assess.likelihood)
        best, near_misses = (
            [*filter(None, runner.map(assess, [formula.tree for formula in formulas]))]
            for formulas in (best, near_misses)
        )
    size_left = branch.coordinates.size_left(max_size)
    return runner.map(lambda formula: snapped(formula, assess, size_left), best) + near_misses


def _tidied_fillings(
    fillings: Sequence[Filling],
    sample: Observations,
    assess_table: Assessor,
    top: int,
    runner: Runner,
) -> list[Assessment]:
    """Return a form's best and smallest fillings, after the same steps inside its holes."""
    if not fillings:
        return []
    table, assess = assess_table.observations, Assessor(sample, assess_table.likelihood)
    grid, filling_of = rows_showing_grids(table.columns), dict[Node, Filling]()

    def tidy(filling: Filling, fully: bool) -> Assessment | None:
        slowest = [with_slowest_waves(tree, grid) for tree in filling.trees]
        if not (result := tidied(filling._replace(trees=slowest), assess, fully)):
            return None
        filling, formula = result
        if has_uncounted_turns(formula, assess):  # no centred search can stand in for this one
            freed = [with_free_phases(tree, grid) for tree in filling.trees]
            filling = filling._replace(trees=freed)
            formula = assess_form(filling.fitted, assess) or formula
        filling_of[formula.tree] = filling
        return formula

    sizes = [sum(tree.size for tree in filling.trees) for filling in fillings]
    best = _distinct(
        tidy(filling, fully=False)
        for rank, filling in enumerate(fillings)
        if rank < 2 * top or sizes[rank] < min(sizes[:rank])
    )
    best = _distinct([*[tidy(filling_of[f.tree], fully=True) for f in best[:top]], *best[top:]])
    best = without_unsupported_poles(best, assess)
    if sample is table:
        return best
    forms = [filling_of[formula.tree].fitted for formula in _worth_showing(best, assess, top)]
    return _distinct(runner.map(lambda form: assess_form(form, assess_table), forms))


def _assessed_form(form: Fitted, assess: Assessor) -> Assessment:
    if assessment := assess_form(form, assess):
        return assessment
    negative = " or negative" if assess.likelihood.is_for_counts else ""
    raise InputError(f"{form.form} is undefined{negative} on some row, at its best fit")


def _is_same(first: Assessment, second: Assessment) -> bool:
    """Return whether two fits are one function, as far as fitting converges."""
    if first.exact or second.exact:
        return first.tree.key == second.tree.key and first.exact == second.exact
    gap = abs(first.negative_log_likelihood - second.negative_log_likelihood)
    if first.tree.key == second.tree.key and gap < _SAME_FIT:
        return True
    return math.isclose(first.rmse, second.rmse, rel_tol=1e-3) and gap < 1e-3


def _distinct(formulas: Iterable[Assessment | None]) -> list[Assessment]:
    return distinct(formulas, _is_same)


def _front(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the front of printed size against the error that the user is shown."""
    by_likelihood = assess.observations.sigma is not None or assess.likelihood.follows_fit

    def error(formula: Assessment) -> float:
        if formula.exact:  # rounding errors are not worth comparing
            return -math.inf
        return formula.negative_log_likelihood if by_likelihood else formula.rmse

    return front_through_best(ranking, lambda formula: printed_size(formula.tree), error)
