"""From a ranking of mixed models to a result."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, softmax

from enumsr.errors import InputError
from enumsr.expression.naming import Names
from enumsr.expression.printing import Printer, printed_size, rounded, to_text
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.fitting.weighted import norm
from enumsr.regression.describing import Describer, share_explained
from enumsr.regression.groups.candidates import GroupedFit, aligned
from enumsr.regression.groups.coefficients import NEW, GroupCoefficients
from enumsr.regression.groups.discovery import GroupChoice
from enumsr.regression.groups.mixed import MixedFit
from enumsr.regression.laws import law_cost
from enumsr.regression.probabilities import chance_of_a_law
from enumsr.regression.result import ChiSquared, Formula, Result
from enumsr.regression.searching import PreparedTable
from enumsr.selection.assessment import Assessment, Assessor, LawFit, estimates_of
from enumsr.selection.findings import Layout
from enumsr.selection.ranking import front_through_best
from enumsr.selection.rivals import MOST_RIVALS, TEMPERATURE
from enumsr.selection.uncertainty import errors_in_interval

_FEWEST_DIGITS, _ROUNDING = 4, 0.03  # and how far rounding may move a fit, in units of its residual
_FRONT_REACH = 3.0  # nats by which a larger formula on the front may trail the best


def _root(covariance: np.ndarray) -> np.ndarray:
    """Return a factor of each covariance matrix."""
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray(directions * np.sqrt(variances.clip(0))[..., None, :])


def _coefficients(fit: MixedFit) -> GroupCoefficients:
    """Return each group's coefficients, and those of a new group, in the form's own terms."""
    model, form, groups = fit.model, fit.fitted.form, len(fit.effects)
    scale = fit.noise.unbiased_scale(len(fit.typical))
    # A spread that is estimated from few groups has Student's tails.
    widening = errors_in_interval(0.95, max(groups - 1, 1)) / errors_in_interval(0.95, None)
    of_new = fit.solved.typical_covariance + widening**2 * np.diag(fit.ratios)
    coordinates = np.vstack([fit.typical + fit.effects, fit.typical])
    roots = _root(np.concatenate([fit.solved.covariances, of_new[None]]))
    factors = scale * model.slopes(coordinates)[:, :, None] * roots
    spreads = scale * np.sqrt(fit.ratios) * np.abs(model.slopes(fit.typical))
    varying = list(fit.varying)
    values = model.values(coordinates)
    in_logs = np.flatnonzero(model.in_logs).tolist()
    return GroupCoefficients(
        form.template, [*form.names], varying, values, factors, spreads[varying].tolist(), in_logs
    )


def _typical(entry: GroupedFit, rows: Observations) -> Assessment:
    """Return the typical formula on the aligned rows, with the errors of the mixed model."""
    fit, law = entry.fit, entry.candidate.law
    tree, parameter_map = fit.fitted.tree, fit.fitted.parameter_map
    if not (typical := Assessor(rows, Gaussian()).as_it_is(tree, parameter_map)):
        raise InputError(f"{fit.fitted.form} is undefined on some row for a typical group")
    factor = fit.model.slopes(fit.typical)[:, None] * _root(fit.solved.typical_covariance)
    factor *= fit.noise.unbiased_scale(len(fit.typical))
    known = np.array([estimate.determined for estimate in typical.estimates])
    typical = typical._replace(
        estimates=estimates_of(tree, parameter_map, factor, known),
        covariance_factor=factor,
        description_length=entry.description_length,
        noise=typical.noise._replace(residuals=rows.rows),
        exact=False,
    )
    named = law and LawFit(law.name, law.also, typical, law_cost(law, tree, rows.columns))
    return typical._replace(law=named)


def _rmse(rows: Observations, prediction: np.ndarray) -> float:
    return norm(np.sqrt(rows.weights / rows.weights.sum()) * (rows.target - prediction))


def _chi_squared(fit: MixedFit) -> ChiSquared | None:
    """Return the test against error bars or the noise of counts, if there are any."""
    if not (pearson := fit.model.likelihood.chi_squared(fit.model.rows, fit.prediction)):
        return None
    value, freedom = pearson[0], max(round(pearson[1] - fit.solved.parameters), 1)
    return ChiSquared(value, freedom, float(chdtrc(freedom, value)))


def _digits(fit: MixedFit, by_group: GroupCoefficients) -> int | None:
    """Return how many digits of the shared coefficients reproduce the fit."""
    rows, is_own = fit.model.rows, np.isin(range(len(by_group.names)), by_group.varying)
    assert rows.groups is not None
    for digits in range(_FEWEST_DIGITS, 16):
        shared = [float(rounded(value, digits)) for value in by_group.values[NEW]]
        short = replace(by_group, values=np.where(is_own, by_group.values, shared))
        change = norm(short.predict(rows.columns, rows.groups) - fit.prediction)
        if change <= _ROUNDING * norm(rows.target - fit.prediction):
            return digits
    return None


def _describe(
    entry: GroupedFit, row: int, symbols: Sequence[str], test: Observations | None
) -> Formula:
    fit, typical_rows = entry.fit, aligned(entry.fit)
    typical = Describer(typical_rows, None, Gaussian(), symbols)(_typical(entry, typical_rows), row)
    by_group, rows = _coefficients(fit), fit.model.rows
    tree, words = by_group.tree(len(symbols)), [*by_group.varying_names, *symbols]
    test_rmse = math.nan
    if test and test.groups is not None:
        test_rmse = _rmse(test, by_group.predict(test.columns, test.groups))
    estimates = replace(typical.estimates, keep_sign=[by_group.names[k] for k in by_group.in_logs])
    return replace(
        typical,
        estimates=estimates,
        law=typical.law and replace(typical.law, parameters=estimates),
        formula=Printer(words).write(tree).text,
        rounded=to_text(tree, words, _digits(fit, by_group)),
        size=printed_size(tree),
        rmse=_rmse(rows, fit.prediction),
        test_rmse=test_rmse if math.isfinite(test_rmse) else None,
        r2=share_explained(rows, fit.model.likelihood, fit.prediction),
        chi2=_chi_squared(fit),
        negative_log_likelihood=fit.noise.negative_log_likelihood,
        noise=fit.noise.unbiased_scale(len(fit.typical)),
        by_group=by_group,
    )


def grouped_result(
    problem: PreparedTable,
    choice: GroupChoice,
    names: Names,
    symbols: Sequence[str],
    test: Observations | None,
    top: int,
) -> Result:
    """Return all that is reported of the groups' laws."""
    (ranking, searched, costs), rows = choice, problem.observations
    best, likelihood, chance = ranking[0], ranking[0].fit.model.likelihood, 1.0
    if searched.task:
        has_structure = bool(_describe(best, 0, symbols, None).structure)
        chance = chance_of_a_law(_typical(best, aligned(best.fit)), rows.columns, has_structure)
    shares = chance * softmax([-entry.description_length / TEMPERATURE for entry in ranking])
    weighted = list(zip(ranking, shares.tolist(), strict=True))
    rivals = [(entry, share) for entry, share in weighted if share > shares[0] / 100][:MOST_RIVALS]
    if not any(entry.candidate.law for entry, _ in rivals):  # readers will ask how a known law does
        rivals += [(entry, share) for entry, share in weighted if entry.candidate.law][:1]
    likely = best.description_length + _FRONT_REACH
    front = front_through_best(
        [entry for entry in ranking if entry.description_length < likely or entry.size < best.size],
        lambda entry: entry.size,
        lambda entry: _rmse(entry.fit.model.rows, entry.fit.prediction),
    )
    users = [entry for entry in ranking if entry.candidate.fitted.form.role]
    layout = Layout(ranking, front, users, rivals if rivals[1:] else [], top)
    return Result(
        variables=dict(zip(symbols, names.columns, strict=True)),
        formulas=[_describe(entry, row, symbols, test) for entry, row in layout.numbered],
        **layout.fields(searched.task, searched.stop_reason),
        disagreements=[],
        failed_guesses=problem.given.failures,
        rows=rows.rows,
        test_rows=test.rows if test else 0,
        target=names.target,
        loss=likelihood.name,
        noise_floor=likelihood.noise_floor,
        has_error_bars=rows.sigma is not None,
        has_trials=rows.trials is not None,
        outliers=[],
        requirement_costs=costs,
        probability=rivals[0][1] if searched.task else None,
        none_of_these=1 - chance if searched.task else None,
    )
