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
        if tree.op == MUL and args[-1].is_Number:
            return _scaled(args[-1], args[:-1])
        return _OPERATORS[tree.op](*args)


def _scaled(scale: sympy.Expr, factors: list[sympy.Expr]) -> sympy.Expr:
    """Return a product that `lambdify` leaves whole, which it does only after a positive scale."""
    if not scale.is_negative:
        return sympy.Mul(scale, *factors)
    if nested := [factor for factor in factors if factor.is_Mul]:
        return sympy.Mul(-scale, *[-part if part is nested[0] else part for part in factors])
    return sympy.Mul(-1, sympy.Mul(-scale, *factors))


def _magnitudes(*expressions: sympy.Expr) -> set[sympy.Expr]:
    return {abs(atom) for expression in expressions for atom in expression.atoms(sympy.Number)}


def _constant(scalar: Node) -> sympy.Expr:
    if scalar.op == NUMBER and scalar.value.is_integer() and abs(scalar.value) < 1e15:
        return sympy.Integer(int(scalar.value))
    if scalar.op == NUMBER and (exact := spelling(abs(scalar.value))):
        above, below = (sympy.Mul(*map(sympy.S, side)) for side in (exact.above, exact.below))
        return (1 if scalar.value > 0 else -1) * above / below
    return sympy.Float(repr(scalar.value), precision=53)
