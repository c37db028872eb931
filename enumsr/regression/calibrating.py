"""A table whose inputs have errors: its preparation, and what its result says of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.evaluation import evaluate
from enumsr.fitting.likelihoods import Gaussian, LogNormal, Observations
from enumsr.fitting.losses import Automatic, likelihoods_for
from enumsr.fitting.noise_choice import bars_follow_values
from enumsr.knowledge.input_errors import Calibration
from enumsr.regression.groups.discovery import first_grouped_fit
from enumsr.regression.options import Options
from enumsr.regression.result import Result
from enumsr.regression.searching import PreparedTable, quick_formulas, with_fitted_forms


def calibrated(
    problem: PreparedTable, calibration: Calibration, options: Options, symbols: Sequence[str]
) -> PreparedTable:
    """Return the problem with the inputs' errors in the target's, by the slopes of a first fit."""
    rows, has_bars = calibration.rough, problem.observations.sigma is not None
    if (
        options.loss not in (Automatic.name, Gaussian.name, LogNormal.name)
        or rows.trials is not None
    ):
        raise InputError("errors in the inputs take normal or log-normal noise in the target")
    for _ in range(1 + problem.given.replaces_search):  # a form is cheap to fit again
        rows = calibration.under(pilot := _first_fit(problem, rows, options, symbols))
    level = pilot(rows.columns)
    may_be_logs = has_bars and any(model.is_in_logs for model in problem.likelihoods)
    in_logs = options.loss == LogNormal.name or (
        may_be_logs and bars_follow_values(calibration.rough, level)
    )
    rows = calibration.under(pilot, in_logs)
    models = likelihoods_for(LogNormal.name if in_logs else Automatic.name, rows)
    models = [model for model in models if model.is_in_logs == in_logs]
    if has_bars and options.loss == Gaussian.name:
        models = models[:1]
    # Without error bars, all of the target's own noise is a scatter.
    return problem._replace(observations=rows, likelihoods=models if has_bars else models[1:])


def _first_fit(
    problem: PreparedTable, rows: Observations, options: Options, symbols: Sequence[str]
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a least-squares fit to the rows, as a function of their columns."""
    first = with_fitted_forms(problem._replace(observations=rows, likelihoods=[Gaussian()]))
    if rows.groups is not None:
        return partial(first_grouped_fit(first, options, symbols).at, groups=rows.groups)
    if problem.given.replaces_search:
        return partial(evaluate, first.forms[0].tree)
    return partial(evaluate, quick_formulas(rows, Gaussian(), options)[0])


def with_input_errors(result: Result, given: Observations) -> Result:
    """Return the result in terms of the rows as they were given."""
    assert given.labels is not None
    values = (
        dict(zip(given.labels.tolist(), given.target.tolist(), strict=True))
        if result.outliers
        else {}
    )
    outliers = [replace(outlier, value=values[outlier.row]) for outlier in result.outliers]
    return replace(
        result, outliers=outliers, has_error_bars=given.sigma is not None, has_input_errors=True
    )
