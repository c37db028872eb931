"""From a finished search to a ranking and a front. `choose` lists the steps."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.printing import printed_size
from enumsr.expression.rewriting.aliases import rows_showing_grids, with_slowest_waves
from enumsr.expression.tree import Node
from enumsr.fitting.evidence import waves_in
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.noise_choice import witnesses
from enumsr.forms.fitting import assess_form, search_values
from enumsr.forms.form import Fitted
from enumsr.forms.holes import Filling, tidied
from enumsr.knowledge.known import Known
from enumsr.knowledge.sampling import sample_points
from enumsr.regression.extensions import additive_formulas, with_narrow_peaks
from enumsr.regression.groups.labels import without_bends_through_labels
from enumsr.regression.laws import Candidate, assessed_laws, close_laws, law_cost, with_laws
from enumsr.regression.noise import SettledNoise, noise_of_exact_fit, settle_noise, trees_of_forms
from enumsr.regression.probabilities import RIVAL_REACH
from enumsr.regression.searching import Branch, PreparedTable, Searched, sample_of
from enumsr.regression.shrinkage import shrunk_linear_model
from enumsr.regression.singularities import singular_parts
from enumsr.regression.support import well_supported, without_unsupported_poles
from enumsr.regression.waves import has_uncounted_turns, with_free_phases
from enumsr.runtime.runner import Runner
from enumsr.search.loop import Outcome
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.ranking import distinct, front_through_best, merge_given
from enumsr.selection.readable import with_scales_as_divisors
from enumsr.selection.tidying import (
    prune,
    readable,
    respelled,
    with_free_exponents,
    with_pure_numbers,
)

# Time against the chance that tidying lifts a formula from far down to first place.
_CONTENDERS = 30  # formulas that are tidied beyond those to be shown
_CONTENDER_ROWS = 60_000  # the most contenders times rows
_FRONT_NODE_ROWS = 45_000  # the most nodes times rows of a formula on the front,
_FRONT_PAST_LEADER = 8  # unless it is within so many nodes of the leader
_RESPELLING_GAIN = 30.0  # nats that a shorter spelling may save
_RESPELLED_LEADERS, _RESPELLED_SIZE = 3, 30  # a larger formula is respelled only if it leads
_SAME_FIT = 0.05  # nats of likelihood within which two fits of one formula are listed once
_FRONT_REACH = math.log(20)  # nats by which a larger formula on the front may trail the best
_POLE_POINTS = 1000
_NOISE_LEADERS = 4  # formulas of each kind that judge the noise models


class Choice(NamedTuple):
    """The formulas to show, judged on all rows but the outliers."""

    ranking: list[Assessment]  # the chosen formula first
    front: list[Assessment]
    noise: SettledNoise
    assess: Assessor  # on those rows


def choose(
    prepared: PreparedTable, searched: Searched, symbols: Sequence[str], top: int, runner: Runner
) -> Choice:
    """Return the ranking and the front of the formulas that were found, named and given."""
    outcomes = [branch.search.outcome(top + _CONTENDERS) for branch in searched.branches]
    noise, candidates = _noise_and_laws(prepared, searched, outcomes, symbols)
    if noise.is_separated:
        outcomes = [outcome._replace(exact=False) for outcome in outcomes]
    table = noise.kept(prepared.observations)
    assess_table = Assessor(table, noise.likelihood, prepared.known.knowledge)
    formulas = _tidied_fillings(searched.fillings, sample_of(table), assess_table, top, runner)
    for branch, outcome in zip(searched.branches, outcomes, strict=True):
        formulas += _tidied_sentences(branch, outcome, searched, assess_table, top, runner)
    if searched.space:
        sound = [t for t in prepared.known.sound_products if searched.space.holds(t, table.columns)]
        fits = filter(None, map(assess_table, sound))
        formulas = _distinct([*formulas, *[readable(f, assess_table, None) for f in fits]])
        laws = assessed_laws(candidates, assess_table)
        formulas = _distinct(with_laws(formulas, laws, is_same))
        formulas = well_supported(formulas, assess_table)
        formulas = without_bends_through_labels(formulas, assess_table, symbols, prepared.known)
        if formulas and not formulas[0].exact:
            ridge = shrunk_linear_model(formulas[0].tree, assess_table, searched.space)
            formulas += filter(None, [ridge])

    formulas = [f for f in formulas if prepared.known.verdicts(f.tree) is not None]
    max_size = searched.max_size
    allowed = [f for f in formulas if not max_size or printed_size(f.tree) <= max_size]
    given = prepared.given.each(
        lambda f: _assessed_form(f, noise, assess_table, prepared.known), prepared.forms
    )
    given = [_named_like(form, formulas) for form in given]
    if not (ranking := merge_given(_distinct(allowed or formulas), given, is_same)):
        raise InputError(
            f"no formula that was tried is defined on every row{_and_meets(prepared.known)}. "
            "Allow more work, a larger size or another grammar"
        )
    ranking = list(map(with_scales_as_divisors, ranking))
    return Choice(ranking, _front(ranking, assess_table), noise, assess_table)


def _noise_and_laws(
    prepared: PreparedTable, searched: Searched, outcomes: list[Outcome], symbols: Sequence[str]
) -> tuple[SettledNoise, list[Candidate]]:
    """Return the noise model, and the catalogue's laws that come close. Each informs the other."""
    table = prepared.observations
    found = list(zip(searched.branches, outcomes, strict=True))
    found = [(branch, outcome) for branch, outcome in found if outcome.exact] or found
    leaders = [
        branch.coordinates.tree_in_users_columns(tree)
        for branch, outcome in found
        for tree in witnesses(outcome.ranked[:_NOISE_LEADERS], outcome.front)
    ]
    if is_exact := any(outcome.exact for _, outcome in found):
        noise = noise_of_exact_fit(prepared, leaders, found[0][1].likelihood)
    else:
        forms = prepared.forms + [filling.fitted for filling in searched.fillings[:_NOISE_LEADERS]]
        noise = settle_noise(prepared, leaders + trees_of_forms(prepared, forms))
    if not (leaders and prepared.laws and searched.space):
        return noise, []
    rows, leaders = noise.kept(table), [*filter(None, [noise.tree]), *leaders]
    candidates = close_laws(prepared.laws, leaders, symbols, rows, noise.likelihood, searched.space)
    if candidates and not (is_exact or noise.is_separated):
        # A law that trails under this noise model may lead under another.
        costs = {c.fitted.tree: law_cost(c.law, c.fitted.tree, rows.columns) for c in candidates}
        noise = settle_noise(prepared, [leaders[0], *[*costs][:_NOISE_LEADERS]], costs)
    return noise, candidates


def _tidied_sentences(
    branch: Branch,
    outcome: Outcome,
    searched: Searched,
    assess_table: Assessor,
    top: int,
    runner: Runner,
) -> list[Assessment]:
    """Return the best formulas of one search, pruned, respelled and snapped."""
    table, space = branch.coordinates.of(assess_table.observations), searched.space
    knowledge = assess_table.knowledge
    if constraints := knowledge.constraints:
        knowledge = knowledge._replace(constraints=constraints.in_coordinates(*branch.coordinates))
    assess = assess_all = Assessor(table, assess_table.likelihood, knowledge)
    if sample_of(table) is not table:
        assess = Assessor(sample_of(table), assess_all.likelihood, knowledge)
    trees = _contenders(outcome, table, assess, top)
    best = _distinct(prune(tree, assess) for tree in trees)
    if outcome.exact and not any(formula.exact for formula in best):  # pruning lost it
        best = _distinct([*best, assess(trees[0], refit=False)])
    if best and space and not best[0].exact:
        additive = _distinct(map(assess, additive_formulas(best[0].tree, assess, space)))
        best = _distinct([*best, *[prune(fit.tree, assess) for fit in additive[:_NOISE_LEADERS]]])
    best = _worth_showing(best, assess, top, _RESPELLING_GAIN)
    best = _worth_showing(_respelled(best, assess), assess, top, 2 * RIVAL_REACH)
    if assess is not assess_all:
        best = _distinct(runner.map(assess_all, [formula.tree for formula in best]))
    if best and space:
        best += with_narrow_peaks(best[0], assess_all, space)
    size_left = branch.coordinates.size_left(searched.max_size)

    def finished(formula: Assessment) -> Assessment:
        formula = readable(formula, assess_all, size_left)
        if branch.coordinates.are_the_users and _is_sound(formula, assess_all):
            formula = with_pure_numbers(formula, assess_all)
        return branch.coordinates.in_users_columns(with_free_exponents(formula, assess_all))

    return runner.map(finished, best, len(table.target))


def _is_sound(formula: Assessment, assess: Assessor) -> bool:
    """Return whether the units are known, and the formula needs no constant with dimensions."""
    dimensions = assess.knowledge.dimensions
    return bool(dimensions and not dimensions.constants((formula.unsnapped or formula).tree))


def _contenders(outcome: Outcome, table: Observations, assess: Assessor, top: int) -> list[Node]:
    """Return the trees that are worth tidying: the search's leaders, and then its front."""
    rows, grid = len(assess.observations.target), rows_showing_grids(table.columns)
    count = top + (0 if outcome.exact else min(_CONTENDERS, _CONTENDER_ROWS // rows))
    leaders = outcome.ranked if assess.knowledge.constraints else outcome.ranked[:count]
    largest = max([_FRONT_NODE_ROWS // rows, *[t.size + _FRONT_PAST_LEADER for t in leaders[:1]]])
    front = [tree for tree in outcome.front if tree.size <= largest]
    trees = [with_slowest_waves(tree, grid) for tree in leaders + front]
    return [*{(tree.key, tree.scalars): tree for tree in trees}.values()]


def _worth_showing(
    ranking: list[Assessment], assess: Assessor, top: int, reach: float = 0.0
) -> list[Assessment]:
    """Return the top, the front, and what may yet win: exact fits, and those within `reach`."""
    if not (ranking := well_supported(ranking, assess)):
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
    table = assess_table.observations
    assess = Assessor(sample, assess_table.likelihood, assess_table.knowledge)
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
    formulas, different = list[Assessment](), list[Assessment]()
    for rank, filling in enumerate(fillings):
        # Many of the leaders may prune to one formula, which must not crowd out the next.
        is_wanted = rank < 2 * top or len(different) < top or sizes[rank] < min(sizes[:rank])
        if is_wanted and (formula := tidy(filling, fully=False)):
            formulas.append(formula)
            if not any(is_same(formula, other) for other in different):
                different.append(formula)
    best = _distinct(formulas)
    best = _distinct([*[tidy(filling_of[f.tree], fully=True) for f in best[:top]], *best[top:]])
    if sample is table:
        return without_unsupported_poles(best, assess)
    forms = [filling_of[formula.tree].fitted for formula in _worth_showing(best, assess, top)]
    return _distinct(runner.map(lambda form: assess_form(form, assess_table), forms))


def _assessed_form(form: Fitted, noise: SettledNoise, assess: Assessor, known: Known) -> Assessment:
    if noise.outliers.any() or assess.likelihood.follows_fit:  # the first fit may be far off
        form = search_values(form.form, assess.observations, assess.likelihood) or form
    if (assessment := assess_form(form, assess)) and known.verdicts(assessment.tree) is not None:
        return assessment
    if known.requirements and (
        free := assess_form(form, Assessor(assess.observations, assess.likelihood))
    ):
        broken = [r.text for r in known.requirements if known.only(r).verdicts(free.tree) is None]
        what = f"'{broken[0]}'" if broken else "a requirement"
        points = sample_points(known.region, _POLE_POINTS)
        peak = float(np.abs(assess.observations.target).max())
        if next(singular_parts(free.tree, points, peak), None):
            raise InputError(
                f"{form.form} has a singularity where {what} must hold. Narrow that by --bounds"
            )
        raise InputError(f"{form.form} breaks {what}, and no nearby coefficients mend that")
    low, high = assess.likelihood.limits
    beyond = " or outside 0 to 1" if high == 1 else " or negative" * (low == 0)
    raise InputError(f"{form.form} is undefined{beyond} on some row, at its best fit")


def _and_meets(known: Known) -> str:
    return "".join(f" and meets '{requirement.text}'" for requirement in known.requirements)


def _named_like(given: Assessment, found: list[Assessment]) -> Assessment:
    """Return the user's formula, with the name of the law that it is."""
    return given._replace(law=next((f.law for f in found if f.law and is_same(given, f)), None))


def is_same(first: Assessment, second: Assessment) -> bool:
    """Return whether two fits are one function, as far as fitting converges."""
    if first.exact or second.exact:
        return first.tree.key == second.tree.key and first.exact == second.exact
    gap = abs(first.negative_log_likelihood - second.negative_log_likelihood)
    if first.tree.key == second.tree.key and gap < _SAME_FIT:
        return True
    return math.isclose(first.rmse, second.rmse, rel_tol=1e-3) and gap < 1e-3


def _distinct(formulas: Iterable[Assessment | None]) -> list[Assessment]:
    return distinct(formulas, is_same)


def _front(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the front of printed size against error, without formulas that only fit the noise.

    Those are larger ones that are far less probable than the best, and waves if it has none.
    """
    best = ranking[0]
    by_likelihood = assess.observations.sigma is not None or assess.likelihood.follows_fit

    def error(formula: Assessment) -> float:
        if formula.exact:  # rounding errors are not worth comparing
            return -math.inf
        return formula.negative_log_likelihood if by_likelihood else formula.rmse

    def is_shown(formula: Assessment) -> bool:
        if formula.parameter_map:
            return True
        is_likely = formula.description_length < best.description_length + _FRONT_REACH
        is_smaller = printed_size(formula.tree) < printed_size(best.tree)
        return (is_likely or is_smaller) and bool(waves_in(best.tree) or not waves_in(formula.tree))

    shown = [best, *filter(is_shown, ranking[1:])]
    return front_through_best(shown, lambda formula: printed_size(formula.tree), error)
