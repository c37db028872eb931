"""Poles among the rows, and whether the rows support them."""

from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import split_power
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.surroundings import between_rows

_CROSSINGS = 8  # points at which a divisor's zero is tried
_BISECTIONS = 24  # with more, rounding error would show in sin(x)/x and its like
_DECISIVE_GAIN = 0.7  # nats a row: the residual is halved


def without_unsupported_poles(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """Return the ranking without formulas whose poles among the rows lack support.

    A pole needs a target that stands out on both its sides, or a far better fit all over.
    """
    columns, target = assess.observations.columns, assess.observations.target
    points, peak = np.hstack([columns, between_rows(columns)]), float(np.abs(target).max())
    deviations = np.abs(target - np.median(target))

    def doubtful_divisors(tree: Node) -> list[Node]:
        divisors = [divisor for divisor, _ in poles(tree, points, peak)]
        return [d for d in divisors if not _stands_out(evaluate(d, columns), deviations)]

    doubts = [[] if formula.exact else doubtful_divisors(formula.tree) for formula in ranking]
    if all(doubts):
        return ranking
    best = doubts.index([])
    return [
        formula
        for rank, (formula, divisors) in enumerate(zip(ranking, doubts, strict=True))
        if not divisors
        or (rank < best and _wins_all_over(formula, divisors, ranking[best], assess))
    ]


def poles(tree: Node, points: np.ndarray, peak: float) -> Iterator[tuple[Node, np.ndarray]]:
    """Yield each divisor whose zero among the points takes the formula far beyond `peak`.

    With it come a few points at which it is zero.
    """
    for node in tree.walk():
        base, exponent = split_power(node)
        if exponent.value >= 0:
            continue
        values = evaluate(base, points)
        above, below = points[:, values > 0], points[:, values < 0]
        if count := min(above.shape[1], below.shape[1], _CROSSINGS):
            above, below = (
                side[:, :: side.shape[1] // count][:, :count] for side in (above, below)
            )
            for _ in range(_BISECTIONS):
                middle = (above + below) / 2
                positive = evaluate(base, middle) > 0
                above, below = np.where(positive, middle, above), np.where(positive, below, middle)
            if not (np.abs(evaluate(tree, above)) < 2 * peak).all():
                yield base, above


def _stands_out(divisor: np.ndarray, deviations: np.ndarray) -> bool:
    """Return whether the target is far from its median next to a zero, on both sides."""
    for side in (divisor > 0, divisor < 0):
        nearest = np.argsort(np.abs(divisor[side]), kind="stable")[:3]
        standing_out = deviations[side][nearest] > 3 * np.median(deviations)
        if standing_out.sum() < min(2, max(1, len(nearest))):
            return False
    return True


def _wins_all_over(
    formula: Assessment, divisors: list[Node], rival: Assessment, assess: Assessor
) -> bool:
    """Return whether the formula beats its rival even without the row that this misses most."""
    observations = assess.observations
    misses = np.abs(observations.target - evaluate(rival.tree, observations.columns))
    rest = np.delete(np.arange(len(misses)), np.argmax(misses))
    on_rest = Assessor(observations.take(rest), assess.likelihood)
    refit, rival_refit = on_rest(formula.tree), on_rest(rival.tree)
    if refit is None or rival_refit is None:
        return False
    movable = any(divisor.unknowns for divisor in divisors)  # else it cannot chase a few rows
    margin = _DECISIVE_GAIN * len(rest) if movable else 0.0
    return refit.description_length < rival_refit.description_length - margin
