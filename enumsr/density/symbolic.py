"""A density as a SymPy expression."""

from collections.abc import Sequence
from itertools import starmap

import sympy
from sympy.core.parameters import distribute

from enumsr.density.model import Density
from enumsr.density.writing import product_of_sums
from enumsr.expression.symbolic import to_sympy
from enumsr.expression.tree import Node

_LARGEST = 1e200  # of a constant that SymPy may work out, with room for the factors beside it


def density_to_sympy(density: Density, names: Sequence[str]) -> sympy.Expr:
    """Return the density as a SymPy expression."""

    def converted(tree: Node) -> sympy.Expr:
        with distribute(False):  # else exp(-2*(x - 1000)) becomes 3.9e868*exp(-2*x)
            expression = to_sympy(tree, names)
        if all(1 / _LARGEST < abs(value) < _LARGEST for value in expression.atoms(sympy.Float)):
            return expression
        with sympy.evaluate(False):  # else (1e300*x)**2 becomes 1e600*x**2
            return to_sympy(tree, names)

    def term(tree: Node, conditions: list[Node]) -> sympy.Expr:
        body, inside = converted(tree), sympy.And(*[converted(edge) >= 0 for edge in conditions])
        return sympy.Piecewise((body, inside), (0, True)) if conditions else body

    return sympy.Mul(*[sympy.Add(*starmap(term, terms)) for terms in product_of_sums(density)])
