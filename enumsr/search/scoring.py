"""Quick measures of a fitted sentence, by which the search orders its work."""

import math

from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import EXACT_LOSS

NATS_PER_COMPLEXITY = 1.2


def complexity(tree: Node) -> int:
    """A quick stand-in for the cost of the structure: a free exponent is more than a square."""
    return tree.size + 2 * tree.unknowns


def quick_score(tree: Node, loss: float, rows: int) -> float:
    """An estimate of the description length, good enough to order the search.

    Each coefficient uses up a row: it is stated to the precision that the residual allows.
    """
    freedom = max(rows - tree.unknowns, 0)
    precision = 0.25 * math.log(rows) * tree.unknowns
    fit = 0.5 * freedom * math.log(max(loss, EXACT_LOSS))
    return fit + precision + NATS_PER_COMPLEXITY * complexity(tree)
