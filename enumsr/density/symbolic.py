"""A density as a SymPy expression."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy
from sympy.core.parameters import distribute

from enumsr.density.model import Density
from enumsr.density.writing import write
from enumsr.expression.symbolic import to_sympy
from enumsr.expression.tree import Node

_LARGEST = 1e200  # of a constant that SymPy may work out, with room for the factors beside it


class _SympyWriter(NamedTuple):
    names: Sequence[str]

    def tree(self, tree: Node) -> sympy.Expr:
        with distribute(False):  # else exp(-2*(x - 1000)) becomes 3.9e868*exp(-2*x)
            expression = to_sympy(tree, self.names)
        if all(1 / _LARGEST < abs(value) < _LARGEST for value in expression.atoms(sympy.Float)):
            return expression
        with sympy.evaluate(False):  # else (1e300*x)**2 becomes 1e600*x**2
            return to_sympy(tree, self.names)

    def product(self, parts: list[sympy.Expr]) -> sympy.Expr:
        return sympy.Mul(*parts)

    def sum(self, parts: list[sympy.Expr]) -> sympy.Expr:
        return sympy.Add(*parts)

    def guarded(self, part: sympy.Expr, conditions: list[Node]) -> sympy.Expr:
        inside = sympy.And(*[self.tree(condition) >= 0 for condition in conditions])
        return sympy.Piecewise((part, inside), (0, True))


def density_to_sympy(density: Density, names: Sequence[str]) -> sympy.Expr:
    """Return the density as a SymPy expression."""
    return write(density, _SympyWriter(names))
