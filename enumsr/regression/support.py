"""Leaving out formulas that claim what the rows do not show.

The evidence trusts every row alike. So it can favour a pole between two rows, or a term that only
serves to pass through one or two of them.
"""

from itertools import compress

import numpy as np

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.fitting.counts import Binomial
from enumsr.fitting.linearisation import traces
from enumsr.fitting.noise_choice import less_a_term
from enumsr.fitting.outliers import rests_on_one_row
from enumsr.regression.singularities import singular_parts
from enumsr.regression.waves import has_uncounted_turns, has_wave_as_bend
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.surroundings import between_rows, in_and_near

_DECISIVE_GAIN = 0.7  # nats a row: the residual is halved
_HIGH_LEVERAGE = 0.9
_OVERSHOOT = 1e-3  # of a probability, past 0 or 1
_FEWEST_SPARE_ROWS = 6  # with fewer, every formula rests on every row
_CHALLENGERS = 4  # the best formulas with fewer coefficients, beside the best with each number


def well_supported(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the ranking without unsupported waves and poles, and with a leader that is robust."""
    shown = _without_waves_as_bends(ranking, assess.observations.columns)
    counted = [formula for formula in shown if not has_uncounted_turns(formula, assess)]
    ranking = without_unsupported_poles(_within_limits(counted, assess), assess)
    while ranking[1:] and _rests_on_few_rows(ranking[0], ranking[1:], assess):
        ranking = ranking[1:]
    return ranking


def _without_waves_as_bends(ranking: list[Assessment], columns: np.ndarray) -> list[Assessment]:
    """Return the ranking without slow waves, but for those that nothing else comes near."""
    is_plain = [not has_wave_as_bend(formula, columns) for formula in ranking]
    shortest = min([f.description_length for f in compress(ranking, is_plain)], default=np.inf)
    to_beat = shortest - _DECISIVE_GAIN * columns.shape[1]
    pairs = zip(ranking, is_plain, strict=True)
    return [formula for formula, plain in pairs if plain or formula.description_length < to_beat]


def _within_limits(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the formulas of a probability that remain one near the rows too, if any does."""
    if not isinstance(assess.likelihood, Binomial):
        return ranking

    def is_a_probability(formula: Assessment) -> bool:
        points = np.hstack(in_and_near(assess.observations.columns, columns_used(formula.tree)))
        return not (np.abs(evaluate(formula.tree, points) - 0.5) > 0.5 + _OVERSHOOT).any()

    return list(filter(is_a_probability, ranking)) or ranking


def without_unsupported_poles(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the ranking without formulas whose singularities among the rows lack support.

    One needs a target that stands out on both its sides, or a far better fit all over.
    """
    columns, target = assess.observations.columns, assess.observations.target
    points, peak = np.hstack([columns, between_rows(columns)]), float(np.abs(target).max())
    deviations = np.abs(target - np.median(target))

    def doubtful_parts(tree: Node) -> list[Node]:
        parts = [part for part, _ in singular_parts(tree, points, peak)]
        return [d for d in parts if not _stands_out(evaluate(d, columns), deviations)]

    doubts = [[] if formula.exact else doubtful_parts(formula.tree) for formula in ranking]
    if all(doubts):
        return ranking
    best = doubts.index([])
    return [
        formula
        for place, (formula, parts) in enumerate(zip(ranking, doubts, strict=True))
        if not parts or (place < best and _wins_all_over(formula, parts, ranking[best], assess))
    ]


def _stands_out(part: np.ndarray, deviations: np.ndarray) -> bool:
    """Return whether the target is far from its median on two rows at each side of a zero."""
    for side in (part > 0, part < 0):
        nearest = np.argsort(np.abs(part[side]), kind="stable")[:3]
        if np.sum(deviations[side][nearest] > 3 * np.median(deviations)) < 2:
            return False
    return True


def _wins_all_over(
    formula: Assessment, parts: list[Node], rival: Assessment, assess: Assessor
) -> bool:
    """Return whether the formula beats its rival even without the row that this misses most."""
    rows = assess.observations
    misses = np.abs(assess.likelihood.standardised(rows, evaluate(rival.tree, rows.columns)))
    movable = any(part.unknowns for part in parts)  # else it cannot chase a few rows
    margin = _DECISIVE_GAIN * (len(misses) - 1) if movable else 0.0
    formula_length, rival_length = _lengths_without([misses.argmax()], [formula, rival], assess)
    return formula_length < rival_length - margin


def _rests_on_few_rows(leader: Assessment, others: list[Assessment], assess: Assessor) -> bool:
    """Return whether fewer coefficients win, without the rows that pull the leader most."""
    rank, columns = leader.rank, assess.observations.columns
    if columns.shape[1] < rank + _FEWEST_SPARE_ROWS:
        return False
    if leader.exact or rank < 2:
        return rests_on_one_row(leader.tree, columns)
    if not (pivotal := _pivotal_rows(leader, assess)):
        return False
    simpler = [other for other in others if other.rank < rank]
    best_by_rank = {other.rank: other for other in reversed(simpler)}
    challengers = [*simpler[:_CHALLENGERS], *best_by_rank.values()]
    shorter = filter(None, map(assess, less_a_term(leader.tree)))
    challengers += [other for other in shorter if other.rank < rank]
    own, *lengths = _lengths_without(pivotal, [leader, *challengers], assess)
    return min(lengths, default=np.inf) < own


def _pivotal_rows(formula: Assessment, assess: Assessor) -> list[int]:
    """Return one row, or two, that alone determine some combination of the coefficients."""
    chunks = traces(formula.tree, assess.rough_rows(formula.tree))
    jacobian = np.hstack([traced.jacobian for _, traced in chunks])
    if formula.parameter_map:
        jacobian = formula.parameter_map.mixing.T @ jacobian
    basis = np.linalg.qr(np.nan_to_num(jacobian.T @ formula.covariance_factor))[0]
    leverages = np.sum(basis**2, axis=1)
    first = int(leverages.argmax())
    if leverages[first] > _HIGH_LEVERAGE:
        return [first]
    # The largest eigenvalue of each pair's block of the hat matrix.
    middles, gaps = (leverages[first] + leverages) / 2, (leverages[first] - leverages) / 2
    joint = middles + np.hypot(gaps, basis @ basis[first])
    joint[first] = 0.0
    return [first, int(joint.argmax())] if joint.max() > _HIGH_LEVERAGE else []


def _lengths_without(
    left_out: list[int], formulas: list[Assessment], assess: Assessor
) -> list[float]:
    """Return each formula's description length on the other rows, with the prior that it had."""
    rest = np.delete(np.arange(len(assess.observations.target)), left_out)
    on_rest = Assessor(assess.observations.take(rest), assess.likelihood, assess.knowledge)
    lengths = []
    for formula in formulas:
        before, after = assess.as_it_is(formula.tree), on_rest(formula.tree)
        if before and after and after.rank >= before.rank:
            change = after.description_length - before.description_length
            lengths.append(formula.description_length + change)
        else:  # only those rows determined one of its coefficients
            lengths.append(np.inf)
    return lengths
