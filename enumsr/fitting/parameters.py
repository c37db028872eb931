"""What a fit varies: a tree's coefficients, or named parameters from which they follow."""

from typing import NamedTuple, Protocol

import numpy as np

from enumsr.expression.editing import coefficient_values, with_coefficients
from enumsr.expression.tree import Node


class ParameterMap(NamedTuple):
    """The named parameters of a user's form, and how its tree's coefficients depend on them."""

    form: str
    role: str  # "form" or "guess"; empty if the search filled it
    names: list[str]
    values: np.ndarray
    mixing: np.ndarray  # the derivatives of the tree's coefficients, (coefficients, names)


class Parameters(Protocol):
    """A formula at one point of its parameter space."""

    @property
    def tree(self) -> Node:
        """Return the formula with the values in place."""

    @property
    def mixing(self) -> np.ndarray | None:
        """Return the coefficients' derivatives by the parameters; None if they are the same."""

    def moved(self, step: np.ndarray) -> "Parameters":
        """Return the formula with `step` added to its parameters."""


class FreeCoefficients(NamedTuple):
    """`Parameters` for a tree in which each coefficient varies by itself."""

    tree: Node
    mixing: None = None

    def moved(self, step: np.ndarray) -> "FreeCoefficients":
        """Return the tree with `step` added to its coefficients."""
        return FreeCoefficients(with_coefficients(self.tree, coefficient_values(self.tree) + step))
