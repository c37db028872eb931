"""Quick measures of a fitted sentence, by which the search orders its work."""

import math

from enumsr.expression.canonical import split_scale
from enumsr.expression.operators import ADD, FUNCTIONS, MUL, POW
from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import EXACT_LOSS

NATS_PER_COMPLEXITY = 1.2
_SPARE_SCALE = 5.0


def complexity(tree: Node) -> int:
    """A quick stand-in for the cost of the structure: a free exponent is more than a square."""
    return tree.size + 2 * tree.unknowns


def spelling_adjustment(tree: Node) -> float:
    """What `quick_score` misses: functions are dear, and tidying takes a bracket's spare scale."""
    nats = 0.0
    for node in tree.walk():
        if node.op in FUNCTIONS:
            nats += FUNCTIONS[node.op].cost - NATS_PER_COMPLEXITY
        elif node.op in (MUL, POW):
            nats -= _SPARE_SCALE * sum(map(_scales_freely, node.args))
    return nats


def _scales_freely(part: Node) -> bool:
    return part.op == ADD and all(split_scale(term)[0].unknowns for term in part.args)


def quick_score(tree: Node, loss: float, rows: int) -> float:
    """An estimate of the description length, good enough to order the search.

    Each coefficient uses up a row: it is stated to the precision that the residual allows.
    """
    freedom = max(rows - tree.unknowns, 0)
    precision = 0.25 * math.log(rows) * tree.unknowns
    fit = 0.5 * freedom * math.log(max(loss, EXACT_LOSS))
    return fit + precision + NATS_PER_COMPLEXITY * complexity(tree)
