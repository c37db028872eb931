"""Finding and replacing parts of a tree."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from enumsr.expression.canonical import add, build, multiply, split_power, terms
from enumsr.expression.operators import COEFFICIENT, NUMBER, VARIABLE
from enumsr.expression.printing import Digits, rounded
from enumsr.expression.tree import Node, branch, coefficient, number

Path = tuple[int, ...]


def parts(tree: Node, path: Path = ()) -> Iterator[tuple[Path, Node]]:
    """Yield every subtree with its path, children first: the order of `Node.scalars`."""
    for position, arg in enumerate(tree.args):
        yield from parts(arg, (*path, position))
    yield path, tree


def part_at(tree: Node, path: Path) -> Node:
    """Return the subtree at a path of operand positions."""
    for position in path:
        tree = tree.args[position]
    return tree


def replace(
    tree: Node, path: Path, replacement: Node, rebuild: Callable[..., Node] = build
) -> Node:
    """Return the canonical tree with another part at `path`. Only that path is rehashed."""
    if not path:
        return replacement
    args = list(tree.args)
    args[path[0]] = replace(args[path[0]], path[1:], replacement, rebuild)
    return rebuild(tree.op, tuple(args))


def grafted(tree: Node, path: Path, replacement: Node) -> Node:
    """Return the tree with another part at `path`, which stays there: nothing merges or moves."""
    return replace(tree, path, replacement, branch)


def rewrite(tree: Node, rule: Callable[[Node], Node]) -> Node:
    """Return the tree with `rule` applied to every node, children first."""
    if tree.args:
        args = tuple([rewrite(arg, rule) for arg in tree.args])
        if args != tree.args:
            tree = build(tree.op, args)
    return rule(tree)


def with_scalars(tree: Node, scalars: Iterable[float]) -> Node:
    """Return the tree with new coefficient values, given in the order of `Node.scalars`."""
    return _refilled(tree, iter(scalars))


def _refilled(node: Node, remaining: Iterator[float]) -> Node:
    if not node.unknowns:
        for _ in node.scalars:
            next(remaining)
        return node
    if node.op == COEFFICIENT:
        return coefficient(next(remaining))
    return branch(node.op, tuple([_refilled(arg, remaining) for arg in node.args]))


def with_coefficients(tree: Node, values: np.ndarray) -> Node:
    """Return the tree with new coefficient values, given without the fixed numbers."""
    scalars = np.array(tree.scalars)
    scalars[[node.op == COEFFICIENT for node in tree.walk() if node.op <= NUMBER]] = values
    return with_scalars(tree, scalars.tolist())


def coefficient_values(tree: Node) -> np.ndarray:
    """Return the coefficients' values, in postfix order."""
    return np.array([node.value for node in tree.walk() if node.op == COEFFICIENT])


def with_digits(tree: Node, digits: Digits) -> Node:
    """Return the tree with each coefficient rounded as it would be printed."""
    return with_scalars(tree, [float(rounded(value, digits)) for value in tree.scalars])


def with_variables(tree: Node, replacements: Sequence[Node], merge: bool = True) -> Node:
    """Return the tree with a tree for each variable. Without `merge`, each of those stays whole."""
    if not tree.args:
        return replacements[tree.index] if tree.op == VARIABLE else tree
    args = tuple([with_variables(arg, replacements, merge) for arg in tree.args])
    return build(tree.op, args) if merge else branch(tree.op, args)


def scale_terms(tree: Node, factor: Node) -> Node:
    """Return `factor * tree`, multiplied into each term of a sum."""
    return add(*[multiply(term, factor) for term in terms(tree)])


def of_scaled_variables(tree: Node, scales: np.ndarray) -> Node:
    """Return the tree with scale * x for each variable x. Coefficients take up the scales."""
    base, exponent = split_power(tree)
    if base.op == VARIABLE:
        return multiply(tree, number(scales[base.index] ** exponent.value))
    if not tree.args:
        return tree
    return build(tree.op, [of_scaled_variables(arg, scales) for arg in tree.args])


def columns_used(tree: Node) -> list[int]:
    """Return the columns that the tree reads, in order."""
    return sorted({node.index for node in tree.walk() if node.op == VARIABLE})
