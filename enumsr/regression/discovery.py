"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names, symbols_for
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.losses import LOSSES, Automatic, likelihoods_for
from enumsr.fitting.observations import split, with_replicates
from enumsr.forms.catalogue import load_laws
from enumsr.forms.given import given_forms
from enumsr.knowledge.input_errors import Calibration
from enumsr.knowledge.known import Known
from enumsr.knowledge.requirements import check_consistent, parse_requirements, region_of
from enumsr.knowledge.units import Units
from enumsr.regression.assembling import result_of
from enumsr.regression.calibrating import calibrated, with_input_errors
from enumsr.regression.choice import choose
from enumsr.regression.groups.coefficients import Grouping
from enumsr.regression.groups.describing import grouped_result
from enumsr.regression.groups.discovery import choose_by_group, without_empty_groups
from enumsr.regression.groups.labels import numbered_groups, telling_labels
from enumsr.regression.options import Options
from enumsr.regression.result import Formula, Result
from enumsr.regression.searching import (
    OnStep,
    PreparedTable,
    Searched,
    search_table,
    with_fitted_forms,
)
from enumsr.runtime.runner import Runner
from enumsr.search.options import box_of, texts_of
from enumsr.search.running import running
from enumsr.selection.rivals import MOST_RIVALS

_MOST_PROOFS = 50  # groups


def discover(
    observations: Observations,
    names: Names,
    options: Options,
    test: Observations | None = None,
    on_step: OnStep = None,
    labels: Grouping | Mapping[str, np.ndarray] | None = None,
) -> Result:
    """Return the formulas behind a table: search, choose, and describe.

    `labels` are those of the rows' groups. For rows without groups they may be unused columns that
    could be groups, as a number for each of the rows' own labels.
    """
    symbols = symbols_for(names.columns, names.target)
    target = symbols_for([names.target or "y"])[0]
    is_negative = bool(np.median(observations.target) < 0)
    given = given_forms(options, symbols, [names.target or "y", *names.others], is_negative)
    options.check_test(test is not None)
    known = _known(observations, names, symbols, target, options)
    if options.holdout:
        observations, test = split(observations, options.holdout)
    if isinstance(labels, Grouping):
        observations, test, labels = without_empty_groups(observations, test, labels)
    likelihoods, laws = likelihoods_for(options.loss, observations), load_laws(options.laws)
    table = LOSSES[options.loss]().prepared(observations)
    later = [part for part in (table.trials, table.groups, table.sigma_x) if part is not None]
    with running(options, [*table[: table._fields.index("labels")], *later]) as runner:
        table = likelihoods[0].prepared(with_replicates(observations))
        is_automatic = options.loss == Automatic.name
        problem = PreparedTable(table, likelihoods, given, [], laws, is_automatic, known)
        calibration = None if table.sigma_x is None else Calibration(table, names.columns)
        problem = calibrated(problem, calibration, options, symbols) if calibration else problem
        problem = with_fitted_forms(problem)
        if isinstance(labels, Grouping):
            by_group = choose_by_group(problem, options, symbols, runner, on_step)
            result = replace(
                grouped_result(problem, by_group, names, symbols, test, options.top),
                grouping=labels,
            )
        else:
            searched = search_table(problem, options, runner, on_step)
            if calibration and searched.branches and (leader := searched.best):
                rows = calibration.under(
                    partial(evaluate, leader), problem.likelihoods[0].is_in_logs
                )
                problem = problem._replace(observations=rows)
            result = _chosen(problem, searched, names, test, options, runner, labels or {})
        result = with_input_errors(result, table) if calibration else result
        return _with_known(result, known, symbols)


def _known(
    rows: Observations, names: Names, symbols: Sequence[str], target: str, options: Options
) -> Known:
    """Return the requirements and the units, checked."""
    units = Units.of(options.units, names, symbols)
    if not (requirements := parse_requirements(texts_of(options.require), symbols, target)):
        return Known(units=units)
    by_header = {
        dict(zip(symbols, names.columns, strict=True)).get(str(k), k): v
        for k, v in (options.bounds or {}).items()
    }
    region = region_of(rows.columns, box_of(by_header, names.columns))
    if any(np.isinf(np.array(ends, float)).any() for ends in by_header.values()):
        raise InputError("bounds must be finite. For infinity, require a limit: y(x=inf) >= 0")
    check_consistent(requirements, region)
    scale = float(np.ptp(rows.target) or np.abs(rows.target).max() or 1)
    return Known(requirements, region, scale, units)


def _chosen(
    problem: PreparedTable,
    searched: Searched,
    names: Names,
    test: Observations | None,
    options: Options,
    runner: Runner,
    labels: Mapping[str, np.ndarray],
) -> Result:
    """Return the result of a search on rows without groups."""
    symbols = symbols_for(names.columns, names.target)
    known = problem.known
    top = max(options.top, MOST_RIVALS)
    choice = choose(problem, searched, symbols, top, runner)
    result = result_of(problem, searched, choice, names, test, options.top, runner)
    best, rows = choice.ranking[0], choice.assess.observations
    if not (best.exact or best.matches_digits):
        candidates = {names.columns[k]: groups for k, groups in numbered_groups(rows).items()}
        candidates |= {name: groups[rows.labels] for name, groups in labels.items()}
        result = replace(
            result,
            telling_labels=telling_labels(best.tree, rows, choice.noise.likelihood, candidates),
        )
    if not known.requirements:
        return result
    unhindered = problem._replace(known=known.only(), given=problem.given._replace(failures=[]))
    free = choose(unhindered, searched, symbols, top, runner).ranking
    costs = {}
    for requirement in known.requirements:
        meeting = next((f for f in free if known.only(requirement).verdicts(f.tree)), best)
        shortest = min(meeting.description_length, best.description_length)
        costs[requirement.text] = max(shortest - free[0].description_length, 0.0)
    return replace(result, requirement_costs=costs)


def _with_known(result: Result, known: Known, symbols: Sequence[str]) -> Result:
    """Return the result with how each formula meets the requirements, and with units."""

    def completed(formula: Formula) -> Formula:
        trees, by_group = [formula.tree], formula.by_group
        if by_group:  # which takes a proof for each group
            is_few = len(by_group.values) <= _MOST_PROOFS and formula is result.chosen
            trees = [
                by_group.tree_of(k, len(symbols)) for k in range(len(by_group.values) * is_few)
            ]
        verdicts = [
            "proved" if trees and all(known.is_proved(r, tree) for tree in trees) else "sampled"
            for r in known.requirements
        ]
        tables = filter(
            None,
            [formula.law.parameters if formula.law else None, formula.unsnapped, formula.estimates],
        )
        units = {t.form: known.units.of_coefficients(t, symbols) for t in tables if known.units}
        texts = [requirement.text for requirement in known.requirements]
        return replace(formula, checks=dict(zip(texts, verdicts, strict=True)), units=units)

    if not (known.requirements or known.units):
        return result
    region = dict(zip(symbols, map(tuple, known.region.T.tolist()), strict=False))
    column_units = known.units.names if known.units else []
    return replace(
        result,
        formulas=[*map(completed, result.formulas)],
        region=region,
        value_bounds=known.value_bounds,
        column_units=column_units,
    )
