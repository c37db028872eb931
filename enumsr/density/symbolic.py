"""A density as a SymPy expression."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy

from enumsr.density.model import Density
from enumsr.density.writing import write
from enumsr.expression.symbolic import to_sympy
from enumsr.expression.tree import Node


class _SympyWriter(NamedTuple):
    names: Sequence[str]

    def tree(self, tree: Node) -> sympy.Expr:
        return to_sympy(tree, self.names)

    def product(self, parts: list[sympy.Expr]) -> sympy.Expr:
        return sympy.Mul(*parts)

    def sum(self, parts: list[sympy.Expr]) -> sympy.Expr:
        return sympy.Add(*parts)

    def guarded(self, part: sympy.Expr, conditions: list[Node]) -> sympy.Expr:
        inside = sympy.And(*[self.tree(condition) >= 0 for condition in conditions])
        return sympy.Piecewise((part, inside), (0, True))


def density_to_sympy(density: Density, names: Sequence[str]) -> sympy.Expr:
    return write(density, _SympyWriter(names))
