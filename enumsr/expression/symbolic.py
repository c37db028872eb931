"""Trees as SymPy expressions, built node by node: no user's text is parsed."""

from collections.abc import Callable, Sequence
from functools import partial

import sympy

from enumsr.expression.constants import spelling
from enumsr.expression.operators import ADD, FUNCTIONS, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node

_OPERATORS: dict[int, Callable[..., sympy.Expr]] = {ADD: sympy.Add, MUL: sympy.Mul, POW: sympy.Pow}
for op, function in FUNCTIONS.items():
    custom = function.sympy
    _OPERATORS[op] = partial(custom, sympy) if custom else getattr(sympy, function.name)


def to_sympy(tree: Node, names: Sequence[str]) -> sympy.Expr:
    """Return the tree as a SymPy expression with the same constants.

    A part stays unevaluated if SymPy would work out new ones. It would otherwise undo a column's
    shift or scale, and turn exp(-2.0*(x - 1000)) into 3.9e868*exp(-2.0*x).
    """
    if not tree.args:
        return sympy.Symbol(names[tree.index]) if tree.op == VARIABLE else _constant(tree)
    args = [to_sympy(arg, names) for arg in tree.args]
    expression = _OPERATORS[tree.op](*args)
    if _magnitudes(expression) <= _magnitudes(*args) | {sympy.S.One}:
        return expression
    with sympy.evaluate(False):
        if tree.op != MUL or not args[-1].is_Number:
            return _OPERATORS[tree.op](*args)
        # SymPy's printers would multiply a negative factor into the bracket after it.
        product = sympy.Mul(abs(args[-1]), *args[:-1])
        return sympy.Mul(-1, product) if args[-1].is_negative else product


def _magnitudes(*expressions: sympy.Expr) -> set[sympy.Expr]:
    return {abs(atom) for expression in expressions for atom in expression.atoms(sympy.Number)}


def _constant(scalar: Node) -> sympy.Expr:
    if scalar.op == NUMBER and scalar.value.is_integer() and abs(scalar.value) < 1e15:
        return sympy.Integer(int(scalar.value))
    if scalar.op == NUMBER and (exact := spelling(abs(scalar.value))):
        above, below = (sympy.Mul(*map(sympy.S, side)) for side in (exact.above, exact.below))
        return (1 if scalar.value > 0 else -1) * above / below
    return sympy.Float(repr(scalar.value), precision=53)
