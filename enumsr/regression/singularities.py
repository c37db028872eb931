"""Where a formula breaks down: at a pole, an essential singularity or the edge of its domain."""

from collections.abc import Iterator, Sequence

import numpy as np

from enumsr.expression.canonical import split_power
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import LOG
from enumsr.expression.printing import to_text
from enumsr.expression.tree import Node
from enumsr.fitting.evidence import waves_in
from enumsr.fitting.likelihoods import Observations
from enumsr.regression.result import Singularity
from enumsr.selection.surroundings import in_and_near

_CROSSINGS = 8  # points at which a part's zero is tried
_BISECTIONS = 24  # with more, rounding error would show in sin(x)/x and its like


def singular_parts(
    tree: Node, points: np.ndarray, peak: float
) -> Iterator[tuple[Node, np.ndarray]]:
    """Yield each part whose zero among the points is a singularity, and a point at which it is.

    There the formula goes far beyond `peak` or is undefined, or a wave turns without end.
    """
    in_waves = {id(node) for wave in waves_in(tree) for node in wave.walk()}
    for node in tree.walk():
        base, exponent = split_power(node)
        if node.op == LOG:
            base = node.args[0]
        elif exponent.value >= 0 and exponent.value % 1 == 0:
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
            is_bounded = (np.abs(evaluate(tree, np.hstack([above, below]))) < 2 * peak).all()
            if id(node) in in_waves or not is_bounded:
                yield base, above[:, 0]


def singularities(tree: Node, rows: Observations, symbols: Sequence[str]) -> list[Singularity]:
    """Return a formula's singularities among the rows and near them."""
    peak, found = float(np.abs(rows.target).max()), dict[str, Singularity]()
    inside, near = in_and_near(rows.columns, columns_used(tree))
    for is_inside, points in ((True, inside), (False, np.hstack([inside, near]))):
        for part, zero in singular_parts(tree, points, peak):
            at = {symbols[column]: float(zero[column]) for column in columns_used(part)}
            text = to_text(part, symbols, 4)
            found.setdefault(text, Singularity(text, is_inside, at))
    return list(found.values())
