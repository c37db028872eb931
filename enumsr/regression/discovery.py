"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.losses import LOSSES, Automatic, likelihoods_for
from enumsr.fitting.noise_choice import scatter_error
from enumsr.fitting.observations import split, with_replicates
from enumsr.forms.catalogue import load_laws
from enumsr.forms.centring import fit_form_anywhere
from enumsr.forms.given import as_sentence, given_forms
from enumsr.grammar.productions import MOST_NODES
from enumsr.regression.choice import Choice, choose, is_same
from enumsr.regression.describing import Describer
from enumsr.regression.intervals import Member
from enumsr.regression.noise import listed_outliers
from enumsr.regression.probabilities import averaged, chance_of_a_law, likeliest_functions
from enumsr.regression.result import Result, Scatter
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

_CONVINCING = 0.9  # the probability from which a formula without rivals stands alone
_KEPT_FOR_PROOFS = 3  # times as many of each size, as the search's score is only an estimate
_DISAGREEMENT_ROWS = 4096


@dataclass(frozen=True)
class Options(SearchOptions):
    """The options of a fit, beyond those of any search."""

    loss: str = "auto"
    exhaustive: bool = False
    priority: str = "guided"
    laws: str | os.PathLike[str] = "default"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("loss", LOSSES)
        self._check_choice("priority", PRIORITIES)
        self._check_choice("exhaustive", (False, True))
        if self.exhaustive and self.max_size is None:
            raise InputError("an exhaustive search needs a maximum size")
        if not isinstance(self.laws, str | os.PathLike):
            raise InputError(f'laws must be "default", "off" or a path, not {self.laws!r}')

    def identity(self) -> dict[str, str]:
        """Return what decides the search's course. The catalogue only joins in afterwards."""
        return {name: value for name, value in super().identity().items() if name != "laws"}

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
    likelihoods, laws = likelihoods_for(options.loss, observations), load_laws(options.laws)
    table = LOSSES[options.loss]().prepared(observations)
    digested = [
        *table[: table._fields.index("labels")],
        *[table.trials] * (table.trials is not None),
    ]
    with running(options, digested) as runner:
        table = likelihoods[0].prepared(with_replicates(observations))
        forms = given.each(
            lambda form: fit_form_anywhere(form, table, likelihoods[0]), given.complete
        )
        is_automatic = options.loss == Automatic.name
        problem = PreparedTable(table, likelihoods, given, forms, laws, is_automatic)
        searched = _search(problem, options, runner, on_step)
        choice = choose(problem, searched, symbols, max(options.top, MOST_RIVALS), runner)
        return _result(problem, searched, choice, names, test, options.top, runner)


def _result(
    problem: PreparedTable,
    searched: Searched,
    choice: Choice,
    names: Names,
    test: Observations | None,
    top: int,
    runner: Runner,
) -> Result:
    """Return all that is reported of a choice."""
    (ranking, front, noise, assess), symbols = choice, symbols_for(names.columns, names.target)
    rows, likelihood, best = assess.observations, noise.likelihood, ranking[0]
    describe = Describer(rows, test, likelihood, symbols)
    has_structure = bool(searched.task and describe.structure(best))
    chance = chance_of_a_law(best, rows.columns, has_structure) if searched.task else 1.0
    rivals = [(f, chance * p) for f, p in likeliest_functions(ranking, rows.columns, is_same)]
    rivals = [(formula, p) for formula, p in rivals if formula.exact or not best.exact]
    stands_alone = len(rivals) == 1 and (best.exact or rivals[0][1] >= _CONVINCING)
    users = [formula for formula in ranking if formula.role]
    layout = Layout(ranking, front, users, [] if stands_alone else rivals, top)
    members = averaged(ranking) if searched.task and not best.exact and best.role != "form" else []
    return Result(
        variables=dict(zip(symbols, names.columns, strict=True)),
        formulas=runner.map(lambda entry: describe(*entry), layout.numbered),
        **layout.fields(searched.task, searched.stop_reason),
        disagreements=_disagreements(layout, rows, likelihood, symbols),
        failed_guesses=problem.given.failures,
        rows=problem.observations.rows,
        test_rows=test.rows if test else 0,
        target=names.target,
        loss=likelihood.name,
        noise_floor=likelihood.noise_floor,
        has_error_bars=rows.sigma is not None,
        has_trials=rows.trials is not None,
        is_separated=noise.is_separated,
        outliers=listed_outliers(problem, noise, ranking, front),
        outliers_set_aside=problem.observations.rows - rows.rows,
        scatter=_scatter(best, rows, likelihood),
        probability=rivals[0][1] if searched.task else None,
        none_of_these=1 - chance if searched.task else None,
        average=[Member(weight, describe.band(formula)) for formula, weight in members],
    )


def _scatter(best: Assessment, rows: Observations, likelihood: Likelihood) -> Scatter | None:
    if not likelihood.scatter:
        return None
    stderr = scatter_error(likelihood, rows, evaluate(best.tree, rows.columns))
    return Scatter(likelihood.scatter, stderr, relative=likelihood.noise_floor is not None)


def _search(problem: PreparedTable, options: Options, runner: Runner, on_step: OnStep) -> Searched:
    """Run the search that the options call for."""
    if problem.given.replaces_search:
        return Searched()
    grammar, largest = options.loaded_grammar(), options.max_size or MOST_NODES
    columns = problem.observations.columns
    seeds = [as_sentence(guess.tree, columns, grammar, largest) for guess in problem.forms]
    plan = Plan(
        grammar,
        problem.likelihoods,
        options.memory_plan,
        seeds=list(filter(None, seeds)),
        sets_outliers_aside=problem.sets_outliers_aside,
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
        return np.array([evaluate(rival.tree, points) for rival in rivals]).clip(*likelihood.limits)

    def noise_at(points: np.ndarray, level: np.ndarray) -> np.ndarray:
        nearest = np.zeros(len(level), int)
        if rows.sigma is not None:
            units = np.ptp(rows.columns[used], axis=1).clip(1e-300)
            nearest = KDTree(rows.columns[used].T / units).query(points[used].T / units)[1]
        return rivals[0].noise.scale * likelihood.spread(rows.take(nearest), level)

    named = {column: symbols[column] for column in used}
    if not (used and rivals[1:]):
        return []
    return disagreements(values_at, noise_at, layout.shares, rows.columns, named)
