"""Poles among the rows, and whether the rows support them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import split_power
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.surroundings import between_rows

_CROSSINGS = 8
_DECISIVE_GAIN = 0.7  # nats a row: the residual is halved


class Pole(NamedTuple):
    divisor: Node
    points: np.ndarray  # a few at which it is zero


def without_unsupported_poles(ranking: list[Assessment], assess: Assessor) -> list[Assessment]:
    """A pole needs a target that stands out on both its sides, or a far better fit all over."""
    columns, target = assess.observations.columns, assess.observations.target
    points = np.hstack([columns, between_rows(columns)])
    deviations = np.abs(target - np.median(target))

    def unsupported(found: Assessment) -> list[Node]:
        divisors = [own.divisor for own in poles(found.tree, points, float(np.abs(target).max()))]
        return [own for own in divisors if not _stands_out(evaluate(own, columns), deviations)]

    doubts = [[] if found.exact else unsupported(found) for found in ranking]
    plain = [not own for own in doubts]
    if not any(plain):
        return ranking
    best = plain.index(True)
    return [
        found
        for at, found in enumerate(ranking)
        if plain[at] or (at < best and _wins_all_over(found, doubts[at], ranking[best], assess))
    ]


def poles(tree: Node, points: np.ndarray, peak: float) -> Iterator[Pole]:
    """Each divisor that passes through zero among the points, and takes the formula to infinity."""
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
            for _ in range(24):  # not so close that rounding error shows in sin(x)/x and its like
                middle = (above + below) / 2
                positive = evaluate(base, middle) > 0
                above, below = np.where(positive, middle, above), np.where(positive, below, middle)
            if not (np.abs(evaluate(tree, above)) < 2 * peak).all():
                yield Pole(base, above)


def _stands_out(divisor: np.ndarray, deviations: np.ndarray) -> bool:
    for side in (divisor > 0, divisor < 0):
        nearest = np.argsort(np.abs(divisor[side]), kind="stable")[:3]
        standing_out = deviations[side][nearest] > 3 * np.median(deviations)
        if standing_out.sum() < min(2, max(1, len(nearest))):
            return False
    return True


def _wins_all_over(
    found: Assessment, divisors: list[Node], rival: Assessment, assess: Assessor
) -> bool:
    """Even without the row that the rival misses most, which may be an outlier."""
    observations = assess.observations
    misses = np.abs(observations.target - evaluate(rival.tree, observations.columns))
    rest = np.delete(np.arange(len(misses)), np.argmax(misses))
    on_rest = Assessor(observations.take(rest), assess.likelihood)
    own, other = on_rest(found.tree), on_rest(rival.tree)
    if own is None or other is None:
        return False
    movable = any(divisor.unknowns for divisor in divisors)  # else it cannot chase a few rows
    return own.description_length < other.description_length - movable * _DECISIVE_GAIN * len(rest)
