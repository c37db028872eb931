"""How probable each formula of a ranking is. `benchmarks/lab_tables.py` tests the calibration."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit, softmax

from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.fitting.evidence import formula_cost
from enumsr.selection.assessment import Assessment
from enumsr.selection.rivals import MOST_RIVALS, TEMPERATURE
from enumsr.selection.surroundings import in_and_near

# Intervals take a higher temperature, and so stand in for formulas that were missed.
_TEMPERATURE_OF_INTERVALS = 2.0
RIVAL_REACH = TEMPERATURE * math.log(100)  # a rival is a hundredth as probable as the best

# The log odds that the law is among the formulas that were found. They fall with the prior cost of
# the best one, because a long formula is more often an imitation of another that was missed.
_LOG_ODDS_OF_A_LAW, _LOG_ODDS_PER_NAT, _LOG_ODDS_OF_STRUCTURE = 5.4, -0.21, -7.0

_INDISTINCT = 0.02  # of the residual: closer functions, among and near the rows, count as one
_MOST_AVERAGED, _LEAST_WEIGHT = 24, 0.002

Weighted = list[tuple[Assessment, float]]


def chance_of_a_law(best: Assessment, columns: np.ndarray, has_structure: bool) -> float:
    """Return the probability that one of a search's formulas is the law."""
    if best.exact:
        return 1.0
    cost = min(formula_cost(best.tree, columns), best.law.cost if best.law else math.inf)
    log_odds = _LOG_ODDS_OF_A_LAW + _LOG_ODDS_PER_NAT * cost
    return float(expit(log_odds + _LOG_ODDS_OF_STRUCTURE * (has_structure or best.is_shrunk)))


def likeliest_functions(
    ranking: Sequence[Assessment],
    columns: np.ndarray,
    is_same: Callable[[Assessment, Assessment], bool],
) -> Weighted:
    """Return the best formula and its rivals, with their shares of the whole ranking's evidence.

    A respelling or a special case of a better formula is no rival. Those of the best add to it.
    """
    shares: dict[int, float] = {}
    points = np.hstack(in_and_near(columns, columns_used(ranking[0].tree)))

    def is_covered(formula: Assessment, better: Assessment) -> bool:
        if formula.role:
            return False
        values, expected = evaluate(formula.tree, points), evaluate(better.tree, points)
        margin = _INDISTINCT * better.rmse + 1e-9 * np.nanmedian(np.abs(expected))
        if np.allclose(values, expected, 1e-7, margin, equal_nan=True):
            return True
        return not formula.exact and any(is_same(own, better) for own in formula.generalisations)

    for rank, share in enumerate(_weights(ranking, TEMPERATURE)):
        if share > _LEAST_WEIGHT / 10 or not rank:
            owner = next((k for k in shares if is_covered(ranking[rank], ranking[k])), rank)
            if owner in (0, rank):
                shares[owner] = shares.get(owner, 0.0) + share
    rivals = [(ranking[rank], share) for rank, share in shares.items() if share >= shares[0] / 100]
    return rivals[:MOST_RIVALS]


def averaged(ranking: Sequence[Assessment]) -> Weighted:
    """Return the formulas over which intervals are averaged, with their weights."""
    ranking = ranking[:_MOST_AVERAGED]
    pairs = zip(ranking, _weights(ranking, _TEMPERATURE_OF_INTERVALS), strict=True)
    return [(formula, weight) for formula, weight in pairs if weight >= _LEAST_WEIGHT]


def _weights(ranking: Sequence[Assessment], temperature: float) -> list[float]:
    return list(softmax([-f.description_length / temperature for f in ranking]).tolist())
