"""Whether a change of units changes nothing in a grammar's formulas but their coefficients."""

import itertools

from enumsr.expression.canonical import is_scalar
from enumsr.expression.operators import COEFFICIENT, HOLE, MUL, POW, VARIABLE
from enumsr.expression.tree import Node
from enumsr.grammar.productions import Grammar

# What a part does when a variable is rescaled. In a product, the highest wins.
_STEADY, _SCALES, _ABSORBS, _CHANGES = range(4)


def is_unit_free(grammar: Grammar) -> bool:
    """Return whether each variable always stands in a product with a coefficient."""
    by_symbol: list[set[int]] = [set() for _ in grammar.rules]
    scalars = set(range(len(grammar.rules)))  # the symbols that derive nothing else

    def is_constant(node: Node) -> bool:
        return is_scalar(node) or (node.op == HOLE and node.index in scalars)

    def behaviours(node: Node) -> set[int]:
        """Return all that this part of a production may do when a variable is rescaled."""
        if node.op == HOLE:
            return by_symbol[node.index]
        if not node.args:
            return {{VARIABLE: _SCALES, COEFFICIENT: _ABSORBS}.get(node.op, _STEADY)}
        combinations = itertools.product(*map(behaviours, node.args))
        if node.op == MUL:
            return set(map(max, combinations))
        if node.op == POW and is_constant(node.args[1]):
            return {_STEADY if base == _ABSORBS else base for base, _ in combinations}
        return {_CHANGES if {_SCALES, _CHANGES} & {*args} else _STEADY for args in combinations}

    templates = [[p.build(p.operands) for p in rule] for rule in grammar.rules]
    for _ in templates:
        scalars = {symbol for symbol in scalars if all(map(is_constant, templates[symbol]))}
    for _ in range(4 * len(templates)):
        before, by_symbol = by_symbol, [set().union(*map(behaviours, rule)) for rule in templates]
        if by_symbol == before:
            break
    return not by_symbol[0] & {_SCALES, _CHANGES}
