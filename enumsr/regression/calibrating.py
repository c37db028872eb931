"""A table whose inputs have errors: its preparation, and what its result says of them."""

from dataclasses import replace

from enumsr.errors import InputError
from enumsr.fitting.likelihoods import Gaussian, Likelihood, Observations
from enumsr.fitting.losses import Automatic, likelihoods_for
from enumsr.knowledge.input_errors import Calibration
from enumsr.regression.options import Options
from enumsr.regression.result import Result
from enumsr.regression.searching import PreparedTable, quick_formulas, with_fitted_forms


def calibrated(problem: PreparedTable, calibration: Calibration, options: Options) -> PreparedTable:
    """Return the problem with the inputs' errors in the target's, by the slopes of a first fit."""
    rows, has_bars = calibration.rough, problem.observations.sigma is not None
    if options.loss not in (Automatic.name, Gaussian.name) or rows.trials is not None:
        raise InputError(
            "errors in the inputs take normal noise in the target: drop the loss or the trials"
        )
    likelihoods: list[Likelihood] = [Gaussian()]
    if problem.given.replaces_search:
        for _ in range(2):
            rows = calibration.under(
                with_fitted_forms(problem._replace(observations=rows, likelihoods=likelihoods))
                .forms[0]
                .tree
            )
    else:
        rows = calibration.under(quick_formulas(rows, Gaussian(), options)[0])
    # Without error bars, all of the target's own noise is a scatter.
    likelihoods = likelihoods_for(options.loss if has_bars else Automatic.name, rows)[
        0 if has_bars else 1 :
    ]
    return problem._replace(observations=rows, likelihoods=likelihoods)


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
