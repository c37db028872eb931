"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.likelihoods import LOSSES, Likelihood, Observations, likelihoods_for
from enumsr.fitting.observations import split
from enumsr.forms.centring import fit_form_anywhere
from enumsr.forms.given import given_forms, seeds_from
from enumsr.regression.choice import choose, sample_of
from enumsr.regression.describing import Describer
from enumsr.regression.outliers import find_outliers
from enumsr.regression.result import Result
from enumsr.regression.searching import (
    OnStep,
    PreparedTable,
    Searched,
    search_formulas,
    search_holes,
)
from enumsr.runtime.runner import Limits, Runner
from enumsr.search.loop import PRIORITIES, Plan
from enumsr.search.options import SearchOptions
from enumsr.search.running import running
from enumsr.selection.assessment import Assessment
from enumsr.selection.findings import Layout
from enumsr.selection.rivals import MOST_RIVALS, Disagreement, disagreements

_KEPT_FOR_PROOFS = 3  # times as many of each size, as the search's score is only an estimate
_DISAGREEMENT_ROWS = 4096


@dataclass(frozen=True)
class Options(SearchOptions):
    """The options of a fit, beyond those of any search."""

    loss: str = "auto"
    exhaustive: bool = False
    priority: str = "guided"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("loss", LOSSES)
        self._check_choice("priority", PRIORITIES)
        self._check_choice("exhaustive", (False, True))
        if self.exhaustive and self.max_size is None:
            raise InputError("an exhaustive search needs a maximum size")

    @property
    def limits(self) -> Limits:
        return Limits(self.budget, self.time_limit) if self.exhaustive else super().limits


def discover(
    observations: Observations,
    names: Names,
    options: Options,
    test: Observations | None = None,
    on_step: OnStep = None,
) -> Result:
    """Return the formulas behind a table: search, choose, and describe."""
    symbols = symbols_for(names.columns, names.target)
    given = given_forms(options, symbols, [names.target, *names.others])
    options.check_test(test is not None)
    if options.holdout:
        observations, test = split(observations, options.holdout)
    likelihoods = likelihoods_for(options.loss, observations)
    if likelihoods[0].is_for_counts:  # equal counts are no copies, and their digits say nothing
        evidence = observations.weights * observations.rows / len(observations.target)
        observations = observations._replace(weights=evidence, steps=None)
    with running(options, observations[:-1]) as runner:
        forms = given.each(
            lambda form: fit_form_anywhere(form, observations, likelihoods[0]), given.complete
        )
        problem = PreparedTable(observations, sample_of(observations), likelihoods, given, forms)
        searched = _search(problem, options, runner, on_step)
        top = max(options.top, MOST_RIVALS)
        ranking, front, likelihood = choose(problem, searched, top, runner)
        users = [
            formula for formula in ranking if formula.parameter_map and formula.parameter_map.role
        ]
        layout = Layout(ranking, front, users, options.top)
        describe = Describer(observations, test, likelihood, symbols)
        return Result(
            variables=dict(zip(symbols, names.columns, strict=True)),
            formulas=runner.map(lambda entry: describe(*entry), layout.numbered),
            **layout.fields(searched.task, searched.stop_reason),
            disagreements=_disagreements(layout, observations, likelihood, symbols),
            failed_guesses=given.failures,
            rows=observations.rows,
            test_rows=test.rows if test else 0,
            target=names.target,
            loss=likelihood.name,
            noise_floor=likelihood.noise_floor,
            has_error_bars=observations.sigma is not None,
            outliers=find_outliers(ranking, observations, likelihood),
        )


def _search(problem: PreparedTable, options: Options, runner: Runner, on_step: OnStep) -> Searched:
    """Run the search that the options call for."""
    if problem.given.replaces_search:
        return Searched()
    grammar = options.loaded_grammar()
    plan = Plan(
        grammar,
        problem.likelihoods,
        options.memory_plan,
        seeds=seeds_from(problem.forms, grammar, options.max_size),
        priority=options.priority,
        exhaustive=options.exhaustive,
        max_size=options.max_size,
        kept_per_size=options.kept_per_size * (_KEPT_FOR_PROOFS if options.exhaustive else 1),
    )
    if form := problem.given.with_holes:
        return search_holes(form, problem, plan, runner, on_step)
    return search_formulas(problem, plan, runner, on_step)


def _disagreements(
    layout: Layout[Assessment], table: Observations, likelihood: Likelihood, symbols: Sequence[str]
) -> list[Disagreement]:
    """Return where the rivals differ most, in units of the noise at the nearest row."""
    rivals, rows = layout.rivals, table.thinned(_DISAGREEMENT_ROWS)
    used = sorted({column for rival in rivals for column in columns_used(rival.tree)})

    def values_at(points: np.ndarray) -> np.ndarray:
        return np.array([evaluate(rival.tree, points) for rival in rivals])

    def noise_at(points: np.ndarray, level: np.ndarray) -> np.ndarray:
        nearest = np.zeros(len(level), int)
        if rows.sigma is not None:
            units = np.ptp(rows.columns[used], axis=1).clip(1e-300)
            nearest = KDTree(rows.columns[used].T / units).query(points[used].T / units)[1]
        return rivals[0].noise.scale * likelihood.spread(rows.take(nearest), level)

    named = {column: symbols[column] for column in used}
    return disagreements(values_at, noise_at, layout.shares, rows.columns, named) if used else []
