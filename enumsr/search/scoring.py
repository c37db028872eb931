"""Quick measures of a fitted sentence, by which the search orders its work."""

import math

from enumsr.expression.operators import FUNCTIONS, MUL, POW
from enumsr.expression.rewriting.identities import scales_freely
from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit
from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.search.tuning import NATS_PER_COMPLEXITY

_SPARE_SCALE = 5.0  # nats


def complexity(tree: Node) -> int:
    """Return the size, with each coefficient counted thrice: a free exponent is more than a 2."""
    return tree.size + 2 * tree.unknowns


def quick_score(fit: Fit, rows: int) -> float:
    """Return an estimate of the description length, good enough to order the search.

    Each coefficient uses up a row: it is stated to the precision that the residual allows.
    """
    unknowns = fit.shape.unknowns
    misfit = 0.5 * max(rows - unknowns, 0) * math.log(max(fit.loss, EXACT_LOSS))
    return misfit + 0.25 * math.log(rows) * unknowns + NATS_PER_COMPLEXITY * complexity(fit.shape)


def spelling_adjustment(tree: Node) -> float:
    """Return the nats that `quick_score` misses: functions cost more, and spare scales will go."""
    nats = 0.0
    for node in tree.walk():
        if node.op in FUNCTIONS:
            nats += FUNCTIONS[node.op].cost - NATS_PER_COMPLEXITY
        elif node.op in (MUL, POW):
            nats -= _SPARE_SCALE * sum(map(scales_freely, node.args))
    return nats
