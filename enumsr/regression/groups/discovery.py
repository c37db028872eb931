"""From rows in groups to a ranking of laws that they share.

A quick look finds a formula by which the groups can be aligned. The search runs on the aligned
rows, and its formulas are then judged as mixed models of the rows as they are.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used
from enumsr.expression.operators import STEP_FUNCTION
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Gaussian, Likelihood, Observations
from enumsr.forms.form import Form
from enumsr.regression.choice import choose
from enumsr.regression.groups.candidates import (
    MOST_COEFFICIENTS,
    Candidate,
    GroupedFit,
    GroupJudge,
    aligned,
    ranked,
)
from enumsr.regression.groups.coefficients import NEW, Grouping
from enumsr.regression.groups.mixed import MixedFit
from enumsr.regression.laws import close_laws
from enumsr.regression.options import Options
from enumsr.regression.searching import (
    OnStep,
    PreparedTable,
    Searched,
    Space,
    quick_formulas,
    search_table,
)
from enumsr.runtime.runner import Runner
from enumsr.search.options import texts_of
from enumsr.selection.ranking import distinct

_MOST_GROUPS = 20_000
_SCREENED_GROUPS = 24  # on which candidates are compared first
_FROM_SEARCH, _CHOSEN_FROM, _CHOICES, _FINALISTS = 20, 12, 3, 12
_FEWEST_ROWS_ALONE = 6  # of a group in which the catalogue's laws are tried


class GroupChoice(NamedTuple):
    """The fits to all groups, best first."""

    ranking: list[GroupedFit]
    searched: Searched
    requirement_costs: dict[str, float]


def choose_by_group(
    problem: PreparedTable,
    options: Options,
    symbols: Sequence[str],
    runner: Runner,
    on_step: OnStep,
) -> GroupChoice:
    """Return the formulas that the groups share, each with the coefficients that differ."""
    _check_groups(problem.observations)
    _check_no_jump([fitted.form for fitted in problem.forms])
    models = _noise_models(problem.likelihoods, problem.observations)
    judge, searched = GroupJudge(problem.observations, models[0], problem.known), Searched()
    screen = judge.with_groups(_SCREENED_GROUPS)
    candidates = given = [Candidate(fitted) for fitted in problem.forms]
    if not problem.given.replaces_search:
        finder = _Finder(problem, options, symbols)
        first = finder.first_fits(screen, given)
        screen = screen.with_best_noise(first[0], models)
        leader = ranked(f for entry in first[:3] for f in screen.best_choices(entry, 1)) or first
        pilot = judge._replace(likelihood=screen.likelihood).refitted(leader[0]) or leader[0]
        searched, found = finder.search(pilot, runner, on_step)
        earlier = (
            []
            if problem.given.with_holes
            else [e.candidate._replace(fitted=e.fit.fitted) for e in first[:5]]
        )
        candidates = [*given, *found, *earlier]
    loosest = _fitted(screen, candidates)
    screen = screen.with_best_noise(
        ranked(screen.best_choices(loosest[0], 1) or loosest)[0], models
    )
    finalists = _finalists(screen, screen.loosest(candidates) or loosest, options)
    judge = judge._replace(likelihood=screen.likelihood)
    fits = ranked(map(judge.refitted, finalists))
    fits = [f for f in fits if f.candidate.fitted.form.role or f.is_determined] or fits
    if not (ranking := distinct((f for f in fits if judge.is_allowed(f)), _is_same)):
        raise InputError("no formula that was tried meets the requirements in every group")
    costs = {
        requirement.text: next(
            filter(judge._replace(known=judge.known.only(requirement)).is_allowed, fits)
        ).description_length
        - fits[0].description_length
        for requirement in judge.known.requirements
    }
    return GroupChoice(ranking, searched, costs)


def first_grouped_fit(problem: PreparedTable, options: Options, symbols: Sequence[str]) -> MixedFit:
    """Return the best fit that a quick look finds, with every coefficient differing."""
    _check_groups(problem.observations)
    judge = GroupJudge(problem.observations, problem.likelihoods[0], problem.known)
    candidates = [Candidate(fitted) for fitted in problem.forms]
    if not problem.given.replaces_search:
        first = _Finder(problem, options, symbols).first_fits(
            judge.with_groups(_SCREENED_GROUPS), candidates
        )
        candidates = [entry.candidate._replace(fitted=entry.fit.fitted) for entry in first[:3]]
    return _fitted(judge, candidates)[0].fit


def _fitted(judge: GroupJudge, candidates: list[Candidate]) -> list[GroupedFit]:
    if not (fits := judge.loosest(candidates)):
        raise InputError("no formula that was tried could be fitted to the groups")
    return fits


def without_empty_groups(
    rows: Observations, test: Observations | None, grouping: Grouping
) -> tuple[Observations, Observations | None, Grouping]:
    """Return these with the groups numbered anew. One that has only test rows is a new one."""
    assert rows.groups is not None
    present, indices = np.unique(rows.groups), np.full(len(grouping.labels) + 1, NEW)
    indices[present] = np.arange(len(present))
    labels = [grouping.labels[index] for index in present]
    test = test and test._replace(groups=indices[test.groups])
    return rows._replace(groups=indices[rows.groups]), test, replace(grouping, labels=labels)


def _check_groups(rows: Observations) -> None:
    assert rows.groups is not None
    if not 2 <= (count := rows.groups.max() + 1) <= _MOST_GROUPS:
        raise InputError(f"there are {count:,} group(s), and it takes from 2 to {_MOST_GROUPS:,}")
    if len(rows.target) < 2 * count:
        raise InputError(
            f"there are {count:,} groups in {len(rows.target):,} rows, and it takes two rows each"
        )


def _check_no_jump(forms: Sequence[Form]) -> None:
    """Refuse a coefficient inside a step: the fit has no slope by it to follow."""
    for form in forms:
        steps = [node for node in form.template.walk() if node.op == STEP_FUNCTION]
        if any(column >= len(form.symbols) for step in steps for column in columns_used(step)):
            raise InputError(
                f"with groups, the place of the jump in {form} must be a number. "
                "To fit it, write a steep tanh in place of the step"
            )


def _noise_models(likelihoods: Sequence[Likelihood], rows: Observations) -> list[Likelihood]:
    """Return those whose spread says all that a mixed model needs."""
    if any(likelihood.resists_outliers for likelihood in likelihoods):
        raise InputError("groups cannot be fitted under the robust loss")
    plain = [model for model in likelihoods[1:] if not model.follows_fit and model.scatter is None]
    if not rows.target.all():  # under a low floor, a formula gains most by hitting exact zeros
        plain = [model for model in plain if model.noise_floor is None]
    return [likelihoods[0], *plain * (not likelihoods[0].follows_fit)]


def _finalists(screen: GroupJudge, loosest: list[GroupedFit], options: Options) -> list[GroupedFit]:
    """Return the best fits and the user's forms, with their varying coefficients chosen."""
    users = [entry for entry in loosest if entry.candidate.fitted.form.role]
    if options.shared is not None:
        varying = _not_shared([entry.candidate.fitted.form for entry in users], options)
        return ranked(map(screen.with_varying, users, varying))
    free = [e for e in loosest if not e.candidate.fitted.form.role and e.is_determined]
    others = distinct((entry for entry in free if screen.is_allowed(entry)), _is_same)
    found = distinct(
        (f for entry in others[:_CHOSEN_FROM] for f in screen.best_choices(entry, _CHOICES)),
        _is_same,
    )
    # The likeliest law and the shorter formulas are shown too, however far they trail. The best
    # of all shows what the requirements cost.
    law = [entry for entry in others if entry.candidate.law][:1]
    shorter = [e for k, e in enumerate(others) if k and e.size < min(o.size for o in others[:k])]
    shown = [f for entry in law + shorter + free[:1] for f in screen.best_choices(entry, 1)]
    given = [f for entry in users for f in screen.best_choices(entry, _CHOICES)]
    return found[:_FINALISTS] + shown + given


def _not_shared(forms: Sequence[Form], options: Options) -> list[tuple[int, ...]]:
    """Return the coefficients that differ, in each form."""
    shared = [name.strip() for text in texts_of(options.shared) for name in text.split(",")]
    for name in filter(None, shared):
        if not any(name in form.names for form in forms):
            listed = " or ".join(map(str, forms))
            raise InputError(f"'{name}' is to be shared, but is no coefficient of {listed}")
    return [tuple(k for k, name in enumerate(f.names) if name not in shared) for f in forms]


def _is_same(first: GroupedFit, second: GroupedFit) -> bool:
    """Return whether two fits are one model in two spellings. The user's own is always kept."""
    if first.candidate.fitted.form.role or len(first.fit.varying) != len(second.fit.varying):
        return False
    misses = first.fit.prediction - second.fit.prediction
    residual = second.fit.model.rows.target - second.fit.prediction
    return bool(misses @ misses < max(1e-4, 0.1 / len(misses)) * (residual @ residual))


class _Finder:
    """Finds candidates: the catalogue's laws and the search's formulas."""

    def __init__(self, problem: PreparedTable, options: Options, symbols: Sequence[str]) -> None:
        self._problem, self._options, self._symbols = problem, options, symbols
        self._space = Space(options.loaded_grammar(), options.max_size)

    def _of_trees(self, trees: Iterable[Node]) -> list[Candidate]:
        usable = {
            tree.key: tree for tree in reversed([*trees]) if 0 < tree.unknowns <= MOST_COEFFICIENTS
        }
        return [Candidate.of_tree(tree, self._symbols) for tree in usable.values()]

    def _laws(
        self, rows: Observations, likelihood: Likelihood, leaders: list[Node]
    ) -> list[Candidate]:
        laws = close_laws(self._problem.laws, leaders, self._symbols, rows, likelihood, self._space)
        return [Candidate(law.fitted, law.law) for law in laws]

    def first_fits(self, screen: GroupJudge, given: list[Candidate]) -> list[GroupedFit]:
        """Return fits of what suits all rows together, the largest group, and the aligned rows."""
        rows, candidates = screen.rows, given.copy()
        assert rows.groups is not None
        largest = rows.take(rows.groups == np.bincount(rows.groups).argmax())
        leaders = quick_formulas(rows, screen.likelihood, self._options)
        leaders = [tree for tree in leaders if columns_used(tree)] or leaders
        candidates += self._of_trees(leaders) + self._laws(rows, screen.likelihood, leaders)
        if len(largest.target) >= _FEWEST_ROWS_ALONE and np.ptp(largest.columns, axis=1).all():
            candidates += self._laws(largest, screen.likelihood, leaders)
        fits = _fitted(screen, candidates)
        again = self._laws(aligned(fits[0].fit), Gaussian(), [fits[0].fit.fitted.tree, *leaders])
        return ranked([*fits, *screen.loosest(again)])

    def search(
        self, pilot: GroupedFit, runner: Runner, on_step: OnStep
    ) -> tuple[Searched, list[Candidate]]:
        """Return the search on the rows as the pilot aligns them, and what it found."""
        rows = aligned(pilot.fit)
        problem = self._problem._replace(
            observations=rows, likelihoods=[Gaussian()], sets_outliers_aside=False
        )
        searched = search_table(problem, self._options, runner, on_step)
        if searched.fillings:
            return searched, [
                Candidate(filling.fitted) for filling in searched.fillings[:_FROM_SEARCH]
            ]
        choice = choose(
            problem._replace(forms=[], laws=()), searched, self._symbols, _FROM_SEARCH, runner
        )
        formulas = [*choice.ranking[:_FROM_SEARCH], *choice.front]
        # A snapped constant depends on the units, and must not save a coefficient here.
        trees = [fit.tree for f in formulas for fit in f.generalisations[1:] or [f]]
        return searched, self._laws(rows, Gaussian(), trees[:4]) + self._of_trees(trees)
