"""Fewer variables for a law, from the symmetries of a formula that only imitates it.

A close fit has nearly the law's slopes, whatever its form. If two slopes are proportional, the law
holds those variables in one sum. If the slopes by the logarithms obey a linear relation, it holds
one variable only in products with others and as a power in front, as in dimensional analysis.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import (
    add,
    apply,
    build,
    factors,
    multiply,
    power,
    split_power,
    split_scale,
)
from enumsr.expression.editing import columns_used, rewrite, scale_terms
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COS, EXP, MUL, POW, SIN, VARIABLE
from enumsr.expression.tree import ONE, Node, coefficient, number, variable
from enumsr.fitting.fits import STEADY, fit_trees, slope
from enumsr.fitting.weighted import Data, norm

MOST_VARIABLES = 12
_MOST_PARTNERS = 3  # of a variable that is taken into products
_LARGEST_EXPONENT = 6
_SHORT_PART = 12  # nodes: a longer part of a product may only imitate a short one
_TOLERANCES = (1.5, 0.3, 5.0)  # times the guide's misfit: how much a merger may change it
_MOST_ERROR, _POOREST_GUIDE = 0.04, 0.02  # of the target, and of its square


class Reduction(NamedTuple):
    """The target is `factor` times a function of the `groups`."""

    factor: Node
    groups: list[Node]

    @property
    def name(self) -> str:
        """A hash that is blind to coefficients."""
        return b"".join(tree.key[:4] for tree in (self.factor, *self.groups)).hex()

    def rows(self, data: Data) -> Data | None:
        """Return the rows of the reduced problem, if it is defined on all."""
        columns = np.array([evaluate(group, data.columns) for group in self.groups])
        factor = evaluate(self.factor, data.columns)
        reduced = Data(columns, data.target / factor, data.weights * np.abs(factor))
        return reduced if all(np.isfinite(part).all() for part in reduced) else None

    def restored(self, tree: Node) -> list[Node]:
        """Return ways to write a formula of the groups in the variables."""
        inner = self.in_variables(tree)
        return [scale_terms(inner, self.factor), multiply(inner, self.factor, coefficient(1.0))]

    def in_variables(self, tree: Node) -> Node:
        """Return a formula of the groups with those written out."""
        base, exponent = split_power(tree)
        if base.op == VARIABLE:
            return _raised(self.groups[base.index], exponent)
        return build(tree.op, [*map(self.in_variables, tree.args)]) if tree.args else tree


def _raised(product: Node, exponent: Node) -> Node:
    if product.op not in (MUL, POW):
        return power(product, exponent)
    powers = map(split_power, factors(product))
    return multiply(*[power(base, multiply(inner, exponent)) for base, inner in powers])


class _Group(NamedTuple):
    """A combination of variables through which they enter the law."""

    tree: Node
    values: np.ndarray
    slopes: np.ndarray  # of the weighted fit


class _Merger(NamedTuple):
    """A way to do without one group."""

    error: float  # that it would make in the weighted fit
    factor: Node
    groups: list[_Group]


def _sums(groups: list[_Group]) -> Iterator[_Merger]:
    """Yield each pair of groups as one sum, in which their slopes would be proportional."""
    for first, second in itertools.combinations(groups, 2):
        ratio = first.slopes @ second.slopes / (second.slopes @ second.slopes)
        error = norm(first.slopes - ratio * second.slopes) * first.values.std()
        tree = add(multiply(first.tree, coefficient(ratio)), multiply(second.tree, coefficient(1)))
        merged = _Group(tree, ratio * first.values + second.values, second.slopes)
        others = [group for group in groups if group is not first and group is not second]
        yield _Merger(error, ONE, [*others, merged])


def _products(groups: list[_Group], level: np.ndarray, partners: int) -> Iterator[_Merger]:
    """Yield each group taken into products with so many others, and into the factor in front."""
    elasticities = np.array([group.values * group.slopes for group in groups] + [level])
    for at, taken in enumerate(groups):
        others = [other for other in range(len(groups)) if other != at]
        for chosen in itertools.combinations(others, partners) if taken.values.min() > 0 else ():
            design = elasticities[[*chosen, -1]]
            exponents = np.round(2 * np.linalg.lstsq(design.T, elasticities[at])[0]) / 2
            if not exponents[:-1].all() or np.abs(exponents).max() > _LARGEST_EXPONENT:
                continue
            error = norm(elasticities[at] - exponents @ design) * np.log(taken.values).std()
            merged = [groups[other] for other in others if other not in chosen]
            for other, exponent in zip(chosen, exponents.tolist(), strict=False):
                group, scale = groups[other], taken.values**exponent
                tree = multiply(group.tree, _raised(taken.tree, number(exponent)))
                merged.append(_Group(tree, group.values * scale, group.slopes / scale))
            # Of the spellings of one relation, that without roots is the likeliest.
            error *= 1.5 if (exponents % 1).any() else 1
            yield _Merger(error, _raised(taken.tree, number(exponents[-1])), merged)


def _renamed(old: Node, new: Node, node: Node) -> Node:
    return new if node.key == old.key else node


def _with_wave_as_variable(tree: Node, variables: int) -> tuple[Node, list[Node]]:
    """Return the tree in new variables, and those. A law is often algebraic in one wave."""
    old = [variable(at) for at in range(variables)]
    for wave in (node for node in tree.walk() if node.op in (SIN, COS)):
        outer = rewrite(tree, partial(_renamed, wave, variable(variables)))
        if not {*columns_used(wave)} & {*columns_used(outer)}:
            return outer, [*old, wave]
    return tree, old


def reductions_of(guide: Node, data: Data) -> list[Reduction]:
    """Return the ways to fewer variables that the guide's slopes suggest."""
    (fit,) = fit_trees([guide], data, STEADY)
    if not fit.loss < _POOREST_GUIDE:
        return []
    tree, inputs = _with_wave_as_variable(fit.tree(), len(data.columns))
    columns = np.array([evaluate(part, data.columns) for part in inputs])
    hidden = columns_used(inputs[-1]) if inputs[-1].args else []
    level = data.weights * evaluate(tree, columns)
    groups = [
        _Group(part, columns[at], data.weights * slope(tree, columns, at))
        for at, part in enumerate(inputs)
        if at not in hidden
    ]
    if not np.isfinite([level, *[group.slopes for group in groups]]).all():
        return []
    misfit = max(fit.loss, 1e-18) ** 0.5
    errors = dict.fromkeys(min(tolerance * misfit, _MOST_ERROR) for tolerance in _TOLERANCES)
    reductions = [_merged(groups, level, allowed) for allowed in errors]
    fewer = [way for way in reductions if hidden or len(way.groups) < len(data.columns)]
    return [*fewer, *_separations(fit.tree())]


def _separations(guide: Node) -> Iterator[Reduction]:
    """Yield each long part of a product that has variables of its own, with the rest in front."""
    parts: list[tuple[set[int], list[Node]]] = []
    for factor in split_scale(guide)[1]:
        is_product = factor.op == EXP and factor.args[0].op == ADD
        for piece in map(partial(apply, EXP), factor.args[0].args) if is_product else [factor]:
            columns, pieces = {*columns_used(piece)}, [piece]
            for shared in [part for part in parts if part[0] & columns]:
                parts.remove(shared)
                columns, pieces = columns | shared[0], pieces + shared[1]
            parts += [(columns, pieces)] * bool(columns)
    for columns, pieces in sorted(parts, key=lambda part: -multiply(*part[1]).size):
        others = [piece for part in parts if part[1] is not pieces for piece in part[1]]
        if others and multiply(*pieces).size > _SHORT_PART:
            yield Reduction(multiply(*others), [*map(variable, sorted(columns))])


def _merged(groups: list[_Group], level: np.ndarray, allowed: float) -> Reduction:
    """Return the groups merged, the simplest way first, while a merger errs less than allowed."""
    factor = ONE
    while len(groups) > 1:
        stages = [
            _products(groups, level, 0),
            itertools.chain(_sums(groups), _products(groups, level, 1)),
            *[_products(groups, level, count) for count in range(2, _MOST_PARTNERS + 1)],
        ]
        close = ([merger for merger in stage if merger.error < allowed] for stage in stages)
        if (mergers := next(filter(None, close), None)) is None:
            break
        best = min(mergers, key=lambda merger: merger.error)
        factor, groups = multiply(factor, best.factor), best.groups
    return Reduction(factor, sorted([group.tree for group in groups], key=lambda tree: tree.key))
