"""Filling a form's holes.

For each row, the form is solved for the value that one hole should take, with weights that carry
the error through. An ordinary search fits that table. Its best fillings are refitted inside the
form, together with the form's named coefficients, and the next round starts from the best of them.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.canonical import add, multiply, negate, split_scale, terms
from enumsr.expression.editing import parts, rewrite, with_coefficients, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COEFFICIENT, HOLE, POW
from enumsr.expression.tree import Node, coefficient, number, variable
from enumsr.fitting.fits import slope
from enumsr.fitting.likelihoods import Gaussian, Likelihood, Observations
from enumsr.forms.fitting import assess_form, improved, search_values
from enumsr.forms.form import Fitted, Form
from enumsr.grammar.membership import membership
from enumsr.runtime.jobs import Workers
from enumsr.runtime.runner import StopReason
from enumsr.runtime.work import WorkCount
from enumsr.search.loop import Plan, Search
from enumsr.search.rows import STAGES, NoiseGauge, well_spread
from enumsr.search.scaling import Wrapping
from enumsr.search.state import SearchState
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.coordinates import coordinates_for
from enumsr.selection.tidying import prune, respelled, snapped

_FIRST_ALLOWANCE, _GROWTH = 1500, 1.5  # of a round's work: short rounds refit the form sooner
_WORK_PER_REFIT = 40
_REFITTED, _PRUNED = 12, 4  # fillings, in each round
_MOST_LINES = 12  # columns that are tried as the first filling
_ROWS = 1024
_NEWTON_STEPS = 150


class Filling(NamedTuple):
    """A tree for each hole, and a value for each of the form's names."""

    form: Form
    trees: Sequence[Node]
    values: np.ndarray

    @property
    def fitted(self) -> Fitted:
        """Return the form with its holes filled."""
        form, more = self.form.filled(self.trees)
        return Fitted(form, np.r_[self.values, more])

    def with_tree(self, hole: int, tree: Node) -> "Filling":
        """Return the filling with another tree in one hole."""
        return self._replace(trees=[*self.trees[:hole], tree, *self.trees[hole + 1 :]])

    def with_values(self, values: np.ndarray) -> "Filling":
        """Return the filling with new values: those of the names, then of each tree."""
        counts = [len(self.values), *[tree.unknowns for tree in self.trees]]
        named, *inner = np.split(values, np.cumsum(counts)[:-1])
        return Filling(self.form, list(map(with_coefficients, self.trees, inner)), named)


class _HoleJudge:
    """Lets tidying work on one hole's tree, and leave the form as the user wrote it."""

    def __init__(self, filling: Filling, hole: int, assess: Assessor) -> None:
        self.observations = assess.observations
        self._filling, self._hole, self._assess = filling, hole, assess
        self.wholes: dict[Node, tuple[Filling, Assessment]] = {}

    def __call__(self, tree: Node, refit: bool = True) -> Assessment | None:
        filling = self._filling.with_tree(self._hole, tree)
        whole = assess_form(filling.fitted, self._assess)
        if whole is None or whole.parameter_map is None:
            return None
        filling = filling.with_values(whole.parameter_map.values)
        tree = filling.trees[self._hole]
        self.wholes[tree] = filling, whole
        before = len(filling.values) + sum(other.unknowns for other in filling.trees[: self._hole])
        paths = [path for path, node in parts(tree) if node.op == COEFFICIENT]
        estimates = zip(whole.estimates[before:], paths, strict=False)
        return whole._replace(tree=tree, estimates=[e._replace(path=p) for e, p in estimates])


def tidied(filling: Filling, assess: Assessor, fully: bool) -> tuple[Filling, Assessment] | None:
    """Return the filling pruned and, if `fully`, respelled and snapped; with its assessment."""
    for hole in range(len(filling.trees)):
        judge = _HoleJudge(filling, hole, assess)
        if (fit := prune(filling.trees[hole], judge)) is None:
            return None
        fit = snapped(respelled(fit, judge), judge, None) if fully else fit
        other = judge(negate(fit.tree)) if split_scale(fit.tree)[0].value == -1 else None
        if other and other.negative_log_likelihood < fit.negative_log_likelihood + 1e-3:
            fit = other  # one of the form's names took the sign
        filling, whole = judge.wholes[fit.tree]
        whole = whole._replace(description_length=fit.description_length)
    return filling, whole


class HoleSearch:
    """The `Task` that searches for the fillings of a form's holes."""

    def __init__(
        self, form: Form, observations: Observations, plan: Plan, workers: Workers
    ) -> None:
        self._is_plain = _is_plain(form)
        self._sample, self._plan, self._workers = well_spread(observations, _ROWS), plan, workers
        self._assess = Assessor(self._sample, plan.likelihoods[0])
        self._kept: dict[tuple[bytes, ...], tuple[Filling, Assessment]] = {}
        self._current = _first_filling(form, self._sample, plan.likelihoods[0])
        self._afresh: set[bytes] = set()
        self._search: Search | None = None
        self._earlier, self._earlier_size = WorkCount(), 0  # of the searches before that
        self._round_ends: list[SearchState | None] = []
        self._restored: list[SearchState | None] = []
        self._systems = coordinates_for(observations.columns)
        self._leaders: dict[tuple[int, int], list[Node]] = {}  # by system and hole
        self._system, self._hole, self._refits = 0, 0, 0
        self.ending: StopReason | None = None
        self._steps = self._schedule()

    @property
    def spent(self) -> WorkCount:
        """Return the work of all searches and refits so far."""
        refits = WorkCount(_WORK_PER_REFIT * self._refits, fits=self._refits)
        return self._earlier.plus(refits, self._search.spent if self._search else WorkCount())

    @property
    def exhaustive_size(self) -> int:
        """Return the size up to which every filling was tried."""
        latest = self._search.exhaustive_size if self._search else 0
        return max(self._earlier_size, latest) * self._is_plain

    def states(self) -> list[SearchState | None]:
        """Return each round's state. The refits between them are quick, and are done again."""
        return self._round_ends + (self._search.states() if self._search else [])

    def restore(self, states: list[SearchState | None]) -> None:
        """Take the states from which the rounds resume."""
        self._restored = states

    @property
    def best(self) -> Node:
        """Return the whole formula with the best filling so far."""
        return self._current.fitted.tree

    def step(self) -> None:
        """Take one step of a round's search, or refit its leaders."""
        next(self._steps, None)

    def fillings(self) -> list[Filling]:
        """Return the fillings so far, best first."""
        refits = self._refits
        self._refit(self._plan.kept_per_size * 3)
        self._refits = refits  # the work stays that which replays the search
        return [filling for filling, _ in self._ranked()]

    def _schedule(self) -> Iterator[None]:
        """Run the rounds, one for each hole in each system of coordinates, and yield each step."""
        holes, gauge = len(self._current.form.holes), NoiseGauge(self._sample)
        cycle = holes * len(self._systems)
        exhausted, was_noisy, was_exact = 0, None, False
        for turn in itertools.count():
            self._system, self._hole = divmod(turn % cycle, holes)
            noisy = turn > 0 and gauge.smoothness(self.best) < STAGES[1].smoothness
            search = self._next_search(noisy, self._is_plain and cycle == 1 and noisy == was_noisy)
            until = search.work + _FIRST_ALLOWANCE * _GROWTH ** (turn // cycle)
            search.restore(self._restored[turn : turn + 1])
            was_noisy = noisy
            while not search.ending and search.work < until:
                search.step()
                yield
            exact = self._refit(_REFITTED)
            exhausted += search.ending is not None
            if exact and (was_exact or search.ending == "exact"):
                self.ending = "exact"
            elif exhausted >= (cycle if self._is_plain else 4 * cycle):
                self.ending = "exhausted"
            was_exact = exact
            yield

    def _next_search(self, noisy: bool, goes_on: bool) -> Search:
        """Return this round's search: the last one if it `goes_on`, or else one of a new table."""
        if last := self._search:
            (state,) = last.states()
            self._round_ends.append(state and state.finished())
            if goes_on:
                return last
            self._earlier, self._earlier_size = self._earlier.plus(last.spent), self.exhaustive_size
            last.recall()
        grammar = self._plan.grammar.starting_at(self._current.form.holes[self._hole])
        table = _table_for(self._current, self._hole, self._sample, self._assess.likelihood, noisy)
        system = self._systems[self._system]
        seeds = [filling.trees[self._hole] for filling, _ in self._ranked()[:_REFITTED]]
        if not system.are_the_users:
            seeds = self._leaders.get((self._system, self._hole), [])
        plan = replace(self._plan, grammar=grammar, likelihoods=[Gaussian()], seeds=seeds)
        self._search = Search(system.of(table), plan, self._workers)
        return self._search

    def _refit(self, count: int) -> bool:
        """Take the latest search's leaders into the form. Return whether the best is exact."""
        assert self._search
        outcome, data = self._search.outcome(count), self._assess.rough_rows(self.best)
        self._leaders[self._system, self._hole] = outcome.ranked[:count]
        for tree in {t.key: t for t in (*outcome.front, *outcome.ranked[:count])}.values():
            tree = self._systems[self._system].tree_in_users_columns(tree)
            filling = self._current.with_tree(self._hole, tree)
            self._refits += 1
            self._keep_fit(filling, improved(filling.fitted, data)[1])
        if self._current.form.names and self._kept:
            self._start_afresh()
        for filling, _ in self._ranked()[:_PRUNED]:
            self._refits += 3
            if pruned := tidied(filling, self._assess, fully=False):
                self._keep(*pruned)
        if not self._kept:
            return False
        self._current, best = self._ranked()[0]
        return best.exact

    def _start_afresh(self) -> None:
        """Try the best filling's parts alone: the rest may only make up for wrong coefficients."""
        best = self._ranked()[0][0]
        grammar = membership(self._plan.grammar.starting_at(best.form.holes[self._hole]))
        inside = [node.args[0] for node in best.trees[self._hole].walk() if node.op > POW]
        inside += [term for part in (*inside, best.trees[self._hole]) for term in terms(part)]
        new = {part.key: part for part in inside if part.key not in self._afresh}.values()
        for tree in sorted(filter(grammar.derives, new), key=lambda part: part.size)[:_PRUNED]:
            self._afresh.add(tree.key)
            self._refits += 10
            filling = best.with_tree(self._hole, tree)
            form = filling.fitted.form
            self._keep_fit(filling, search_values(form, self._sample, self._assess.likelihood))

    def _ranked(self) -> list[tuple[Filling, Assessment]]:
        return sorted(self._kept.values(), key=lambda pair: pair[1].description_length)

    def _keep_fit(self, filling: Filling, fitted: Fitted | None) -> None:
        if fitted and (fit := self._assess.as_it_is(fitted.tree, fitted.parameter_map)):
            self._keep(filling.with_values(fitted.values), fit)

    def _keep(self, filling: Filling, fit: Assessment) -> None:
        key = tuple(tree.key for tree in filling.trees)
        if key not in self._kept or fit.description_length < self._kept[key][1].description_length:
            self._kept[key] = filling, fit


def _is_plain(form: Form) -> bool:
    """Return whether the form has one hole and no names."""
    return len(form.holes) == 1 and not form.names


def exhaustive_search(form: Form, rows: Observations, plan: Plan, workers: Workers) -> Search:
    """Return a search of every filling of a form's one hole, each fitted inside the form."""
    if not _is_plain(form):
        raise InputError("an exhaustive search takes a form with one hole and no coefficients")
    plan = replace(plan, grammar=plan.grammar.starting_at(form.holes[0]), seeds=())
    sample, likelihood = well_spread(rows, STAGES[1].rows), plan.likelihoods[0]
    table = _table_for(_first_filling(form, sample, likelihood), 0, sample, likelihood, False)
    if sum(node.op == HOLE for node in form.template.walk()) == 1:
        return Search(rows, replace(plan, wrapping=Wrapping(form.template, table)), workers)
    # As in tan(<expr>): the search fits no coefficient that stands twice.
    return Search(table, replace(plan, likelihoods=[Gaussian()]), workers)


def ranked_fillings(fillings: Sequence[Filling], assess: Assessor) -> list[Filling]:
    """Return those that are defined on every row, best first."""
    fits = [(assess.as_it_is(filling.fitted.tree), filling) for filling in fillings]
    lengths = [(fit.description_length, filling) for fit, filling in fits if fit]
    return [filling for _, filling in sorted(lengths, key=itemgetter(0))]


def _first_filling(form: Form, sample: Observations, likelihood: Likelihood) -> Filling:
    """Return the form with a constant or a line in every hole, whichever fits best."""
    columns = map(variable, range(min(len(form.symbols), _MOST_LINES)))
    lines = [add(multiply(column, coefficient()), coefficient()) for column in columns]
    assess, starts = Assessor(sample, likelihood), []
    for tree in (coefficient(), *lines):
        filling = Filling(form, [tree] * len(form.holes), np.ones(len(form.names)))
        fitted = search_values(filling.fitted.form, sample, likelihood)
        if fitted and (fit := assess.as_it_is(fitted.tree, fitted.parameter_map)):
            starts.append((fit.negative_log_likelihood, filling.with_values(fitted.values)))
    if not starts:
        raise InputError(f"{form} is undefined on some row, for all fillings that were tried")
    return min(starts, key=itemgetter(0))[1]


def _table_for(
    filling: Filling, hole: int, sample: Observations, likelihood: Likelihood, noisy: bool
) -> Observations:
    """Return what one hole should give. Solving would bias noisy rows, so they get one step."""
    form, last = filling.form, len(filling.form.symbols)
    trees = filling.with_tree(hole, variable(last)).trees
    outer = with_variables(
        form.template, [*map(variable, range(last)), *map(number, filling.values)]
    )
    outer = rewrite(outer, lambda node: trees[node.index] if node.op == HOLE else node)
    points = np.vstack([sample.columns, evaluate(filling.trees[hole], sample.columns)])
    data = likelihood.rough_rows(sample, evaluate(outer, points) if noisy else None)
    if not noisy:
        points = _solved(outer, points, sample.target)
    slopes = slope(outer, points, last)
    wanted = points[last] + (sample.target - evaluate(outer, points)) / slopes
    sigma = 1 / np.abs(slopes * data.weights)
    usable = np.isfinite(wanted) & np.isfinite(sigma) & (sigma > 0)
    if usable.sum() < 3:
        raise InputError(f"{form} cannot reach the target's values, whatever fills its hole")
    return Observations(sample.columns, wanted, np.ones(len(wanted)), sigma).take(usable)


def _solved(outer: Node, points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the points with their last variable solved for by Newton's method, or else NaN."""
    misses, reach = target - evaluate(outer, points), np.ones(len(target))
    for _ in range(_NEWTON_STEPS):
        trial = points.copy()
        trial[-1] += reach * misses / slope(outer, points, len(points) - 1)
        trial_misses = target - evaluate(outer, trial)
        better = np.abs(trial_misses) < np.abs(misses)
        points, misses = np.where(better, trial, points), np.where(better, trial_misses, misses)
        reach = np.where(better, np.minimum(2 * reach, 1), reach / 4)
    solved = np.abs(misses) <= 1e-6 * np.abs(target) + 1e-12 * np.abs(target).max()
    return np.where(solved | (solved.mean() < 0.5), points, np.nan)
