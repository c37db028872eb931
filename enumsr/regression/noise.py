"""Settling a table's noise model and its outliers, given some formulas that fit it well."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.counts import Binomial, separates, softened
from enumsr.fitting.fits import QUICK, fit_trees
from enumsr.fitting.likelihoods import EXACT_LOSS, Gaussian, Likelihood, Observations, Robust
from enumsr.fitting.losses import Automatic
from enumsr.fitting.noise_choice import NoiseJudge, less_a_term, witnesses
from enumsr.fitting.outliers import confirmed, suspects
from enumsr.forms.fitting import search_values
from enumsr.forms.form import Fitted
from enumsr.regression.result import Outlier
from enumsr.regression.searching import PreparedTable
from enumsr.selection.assessment import Assessment

_JUDGED_ROWS, _NEARLY_EXACT = 1024, 1e-9
_REFITTED, _MOST_LISTED = 4, 1000  # formulas; outliers


class SettledNoise(NamedTuple):
    """The noise model under which all of a table's formulas are compared."""

    likelihood: Likelihood
    outliers: np.ndarray  # a mask of the rows that are set aside
    tree: Node | None = None  # the formula that it suits best
    is_separated: bool = False  # whether a formula tells 0s from 1s, so that its slope has no bound

    def kept(self, table: Observations) -> Observations:
        """Return the rows to fit."""
        rows = self.likelihood.prepared(table)
        rows = softened(rows) if self.is_separated else rows
        return rows.take(~self.outliers) if self.outliers.any() else rows


def settle_noise(
    prepared: PreparedTable, trees: Sequence[Node], law_costs: Mapping[Node, float] | None = None
) -> SettledNoise:
    """Return the noise model and the outliers that give one of the trees the best evidence."""
    table, first = prepared.observations, prepared.likelihoods[0]
    if not isinstance(first, Binomial):
        return _settled(table, prepared.likelihoods, trees, prepared.sets_outliers_aside, law_costs)
    # A density of 0s and 1s cannot be compared with their probability, so no other model is tried.
    is_separated = any(separates(evaluate(tree, table.columns), table) for tree in trees)
    return SettledNoise(first, np.zeros(len(table.target), bool), None, is_separated)


def noise_of_exact_fit(
    prepared: PreparedTable, leaders: Sequence[Node], likelihood: Likelihood
) -> SettledNoise:
    """Return the search's noise model, unless its exact leader misses or only serves outliers."""
    rows, exact = prepared.observations.thinned(_JUDGED_ROWS), leaders[0]
    is_binomial = isinstance(prepared.likelihoods[0], Binomial)
    if is_binomial or fit_trees([exact], likelihood.rough_rows(rows), QUICK)[0].loss > EXACT_LOSS:
        return settle_noise(prepared, leaders)
    for tree in less_a_term(exact) if prepared.sets_outliers_aside else ():
        is_close = np.isclose(evaluate(tree, rows.columns), rows.target, _NEARLY_EXACT, 0)
        if (
            is_close.mean() > 0.5
            and (noise := settle_noise(prepared, [exact, tree])).outliers.any()
        ):
            return noise
    return SettledNoise(likelihood, np.zeros(len(prepared.observations.target), bool))


def _settled(
    table: Observations,
    models: Sequence[Likelihood],
    trees: Sequence[Node],
    with_outliers: bool,
    law_costs: Mapping[Node, float] | None = None,
) -> SettledNoise:
    no_rows, judged = np.zeros(len(table.target), bool), table.thinned(_JUDGED_ROWS)
    has_choice = with_outliers or len(models) > 1
    if not (
        best := has_choice
        and NoiseJudge(judged, models, None, law_costs).best(trees, with_outliers)
    ):
        return SettledNoise(models[0], no_rows)
    likelihood, tree = best.likelihood, best.tree
    if len(judged.target) == len(table.target):
        return SettledNoise(likelihood, best.outliers, tree)
    if not with_outliers or likelihood.is_for_counts:
        return SettledNoise(likelihood, no_rows, tree)
    prediction = evaluate(tree, table.columns)
    suspected = suspects(table, likelihood, prediction, tree.unknowns) & np.isfinite(prediction)
    outliers = confirmed(table, likelihood, prediction, suspected, columns_used(tree))
    return SettledNoise(likelihood, outliers, tree)


def trees_of_forms(prepared: PreparedTable, forms: Sequence[Fitted]) -> list[Node]:
    """Return each form's fit and, where extreme rows may have spoilt that, a more robust one."""
    rows, likelihood = prepared.observations.thinned(_JUDGED_ROWS), prepared.likelihoods[0]
    trees = [fitted.tree for fitted in forms]
    for fitted in forms if isinstance(likelihood, Binomial) else ():  # it may have run away
        soft = search_values(fitted.form, softened(rows), likelihood)
        trees += [soft.tree] if soft else []
    for fitted in forms if prepared.sets_outliers_aside and not likelihood.is_for_counts else ():
        prediction = evaluate(fitted.tree, rows.columns)
        if suspects(rows, likelihood, prediction, len(fitted.values)).any():
            robust = search_values(fitted.form, rows, Robust(likelihood.noise_floor))
            trees += [robust.tree] if robust else []
    return trees


def listed_outliers(
    prepared: PreparedTable,
    noise: SettledNoise,
    ranking: Sequence[Assessment],
    front: Sequence[Assessment],
) -> list[Outlier]:
    """Return the outliers, the worst first. Those that the loss keeps in the fit are named too."""
    table, best = prepared.observations, ranking[0]
    if prepared.sets_outliers_aside:
        noise = noise._replace(tree=best.tree)
    elif isinstance(noise.likelihood, Gaussian | Robust) and not (
        best.exact or best.matches_digits
    ):
        leaders, shorter = (
            [(fit.unsnapped or fit).tree for fit in fits] for fits in (ranking[:_REFITTED], front)
        )
        trees = leaders if best.role == "form" else witnesses(leaders, shorter)
        noise = _settled(table, Automatic.candidates(table), trees, with_outliers=True)
    if noise.tree is None or not noise.outliers.any():
        return []
    rows = table.take(noise.outliers)
    expected = evaluate(noise.tree, rows.columns)
    misses = np.abs(noise.likelihood.standardised(rows, expected))
    labels = np.flatnonzero(noise.outliers) if rows.labels is None else rows.labels
    return [
        Outlier(int(labels[row]), float(rows.target[row]), float(expected[row]))
        for row in np.argsort(-misses, kind="stable")[:_MOST_LISTED]
    ]
