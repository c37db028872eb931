"""From a choice of formulas to a result."""

from collections.abc import Sequence

import numpy as np
import scipy  # which imports its slow `spatial` on first use

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.fitting.noise_choice import scatter_error
from enumsr.regression.choice import Choice, is_same
from enumsr.regression.describing import Describer
from enumsr.regression.intervals import Member
from enumsr.regression.noise import listed_outliers
from enumsr.regression.probabilities import averaged, chance_of_a_law, likeliest_functions
from enumsr.regression.result import Result, Scatter
from enumsr.regression.searching import PreparedTable, Searched
from enumsr.runtime.runner import Runner
from enumsr.selection.assessment import Assessment
from enumsr.selection.findings import Layout
from enumsr.selection.rivals import Disagreement, disagreements

_CONVINCING = 0.9  # the probability from which a formula without rivals stands alone
_DISAGREEMENT_ROWS = 4096


def result_of(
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
        formulas=runner.map(lambda entry: describe(*entry), layout.numbered, len(rows.target)),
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
            nearest = scipy.spatial.KDTree(rows.columns[used].T / units).query(
                points[used].T / units
            )[1]
        return rivals[0].noise.scale * likelihood.spread(rows.take(nearest), level)

    named = {column: symbols[column] for column in used}
    if not (used and rivals[1:]):
        return []
    return disagreements(values_at, noise_at, layout.shares, rows.columns, named)
