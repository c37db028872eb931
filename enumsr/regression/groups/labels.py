"""Columns that label groups of rows, in a table that was fitted without them."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import fdtrc

from enumsr.expression.editing import columns_used, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.evidence import waves_in
from enumsr.fitting.likelihoods import Likelihood, Observations
from enumsr.knowledge.known import Known
from enumsr.regression.groups.candidates import MOST_COEFFICIENTS, Candidate, GroupJudge
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.ranking import by_description_length

_FEWEST_ROWS = 3  # of a typical group
_SIGNIFICANCE = 1e-3
_MOST_ROWS, _MOST_COLUMNS = 5000, 6  # of a table in which numbers are suspected to be labels
_TRIED = 6  # formulas, as mixed models


def numbered_groups(rows: Observations) -> dict[int, np.ndarray]:
    """Return the columns that may number groups from 0 or 1 on, with each row's group."""
    found = {}
    is_small = len(rows.target) <= _MOST_ROWS and 1 < len(rows.columns) <= _MOST_COLUMNS
    for column, values in enumerate(rows.columns if is_small else ()):
        levels, groups = np.unique(values, return_inverse=True)
        is_numbered = (levels % 1 == 0).all() and levels[0] >= 0 and (np.diff(levels) == 1).all()
        if is_numbered and 3 <= len(levels) <= len(values) / _FEWEST_ROWS:
            found[column] = groups
    return found


def _bends(tree: Node, column: int, rows: Observations) -> bool:
    """Return whether a formula has a wave along a column, or turns more than once on its levels."""
    if any(column in columns_used(wave) for wave in waves_in(tree)):
        return True
    levels = np.unique(rows.columns[column])
    points = np.repeat(np.median(rows.columns, axis=1)[:, None], len(levels), axis=1)
    points[column] = levels
    signs = np.sign(np.diff(evaluate(tree, points)))
    return bool(np.count_nonzero(np.diff(signs[signs != 0])) > 1)


def without_bends_through_labels(
    ranking: list[Assessment], assess: Assessor, symbols: Sequence[str], known: Known
) -> list[Assessment]:
    """Return the ranking without formulas that bend through a column's numbers as if by chance.

    That is where coefficients which differ at random between its levels explain the rows as well.
    """
    rows = assess.observations
    for column, groups in numbered_groups(rows).items():
        if not ranking or ranking[0].exact or not _bends(ranking[0].tree, column, rows):
            continue
        leaves = [*map(variable, range(len(rows.columns)))]
        leaves[column] = coefficient(np.median(rows.columns[column]))
        plain = [formula for formula in ranking if not _bends(formula.tree, column, rows)]
        trees = [
            normal_form(with_variables(f.tree, leaves), rows.columns)
            for f in ranking[:_TRIED] + plain[:_TRIED]
        ]
        blind = list(filter(None, map(assess, trees)))
        usable = [f.tree for f in blind if 0 < f.tree.unknowns <= MOST_COEFFICIENTS]
        judge = GroupJudge(rows._replace(groups=groups), assess.likelihood, known)
        fits = judge.loosest(Candidate.of_tree(tree, symbols) for tree in usable)
        lengths = [f.description_length for entry in fits[:2] for f in judge.best_choices(entry, 1)]
        if min(lengths, default=np.inf) < ranking[0].description_length:
            ranking = sorted([*plain, *blind], key=by_description_length)
    return ranking


def telling_labels(
    tree: Node, rows: Observations, likelihood: Likelihood, labels: Mapping[str, np.ndarray]
) -> list[str]:
    """Return the columns of labels between whose groups the residual differs, by an F test."""
    residuals, telling = likelihood.standardised(rows, evaluate(tree, rows.columns)), {}
    residuals = residuals / (np.abs(residuals).max() or 1)
    for name, groups in labels.items():
        sizes = np.bincount(groups := np.unique(groups, return_inverse=True)[1])
        if 2 <= len(sizes) <= len(groups) / _FEWEST_ROWS:
            within = np.sum((residuals - (np.bincount(groups, residuals) / sizes)[groups]) ** 2)
            among = len(groups) * residuals.var() - within
            freedoms = (len(sizes) - 1, len(groups) - len(sizes))
            telling[name] = fdtrc(*freedoms, among / freedoms[0] / (within / freedoms[1]))
    return sorted(
        (name for name in telling if telling[name] < _SIGNIFICANCE), key=telling.__getitem__
    )
