"""Trees as SymPy expressions, built node by node: no text is parsed."""

from collections.abc import Sequence

import sympy

from enumsr.expression.constants import spelling
from enumsr.expression.operators import ABS, ADD, CBRT, FUNCTIONS, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node

_IRRATIONALS = {
    "pi": sympy.pi,
    "pi**2": sympy.pi**2,
    "pi**3": sympy.pi**3,
    "sqrt(2*pi)": sympy.sqrt(2 * sympy.pi),
    "sqrt(pi)": sympy.sqrt(sympy.pi),
    "sqrt(2)": sympy.sqrt(2),
    "sqrt(3)": sympy.sqrt(3),
}
_OPERATORS = {
    ADD: sympy.Add,
    MUL: sympy.Mul,
    POW: sympy.Pow,
    ABS: sympy.Abs,
    # SymPy's own cube root of a negative number is complex.
    CBRT: lambda x: sympy.sign(x) * sympy.cbrt(sympy.Abs(x)),
}


def _product(factors: Sequence[str]) -> sympy.Expr:
    return sympy.Mul(*[_IRRATIONALS.get(text) or sympy.Integer(int(text)) for text in factors])


def to_sympy(tree: Node, names: Sequence[str]) -> sympy.Expr:
    if tree.op == VARIABLE:
        return sympy.Symbol(names[tree.index])
    if tree.args:
        operator = _OPERATORS.get(tree.op) or getattr(sympy, FUNCTIONS[tree.op].name)
        return operator(*[to_sympy(arg, names) for arg in tree.args])
    if tree.op == NUMBER and tree.value.is_integer() and abs(tree.value) < 1e15:
        return sympy.Integer(int(tree.value))
    if tree.op == NUMBER and (exact := spelling(abs(tree.value))):
        return (1 if tree.value > 0 else -1) * _product(exact.above) / _product(exact.below)
    return sympy.Float(repr(tree.value), precision=53)
