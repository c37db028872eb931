"""A user's form, rewritten so that its values and coefficients stay near 1 on the samples.

A density has no overall factor. So `exp(-x/s)` may be fitted as `exp(-(x - 1000)/s)`, and
`x**k` as `(x/1000)**k`. Each part of the form is split into a tree of moderate size and a power of
ten, which cancels, is taken up by a coefficient, or is dropped at the top.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from enumsr.density.units import PLAIN_DECADES
from enumsr.errors import InputError
from enumsr.expression.canonical import (
    add,
    apply,
    factors,
    invert,
    monomial,
    multiply,
    negate,
    power,
    split_power,
    terms,
)
from enumsr.expression.editing import columns_used, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ABS, ADD, EXP, HOLE, LOG, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import ZERO, Node, number, variable
from enumsr.fitting.fits import slope
from enumsr.forms.form import Form
from enumsr.selection.assessment import Assessment
from enumsr.selection.uncertainty import row_lengths

_TEN, _LN_TEN = number(10), math.log(10)
_MOST_DEGREE = 8  # of a monomial that is expanded around the centre


@dataclass(frozen=True, eq=False)
class ScaledForm(Form):
    """A form in a block's coordinates, whose coefficients may differ from the user's."""

    conversions: Sequence[Node] = ()  # each of the user's coefficients, as a tree in this form's

    def as_written(self, fit: Assessment) -> Assessment:
        """Return a fit of this form with the user's coefficients and their errors."""
        if fit.tie is None or not self.names:
            return fit
        fitted = fit.tie.values[:, None]
        values = np.array([evaluate(tree, fitted)[0] for tree in self.conversions])
        derivatives = np.zeros((len(values), len(values)))
        for row, tree in enumerate(self.conversions):
            if fitted[row] and not np.finfo(float).tiny < abs(values[row]) < math.inf:
                raise InputError(
                    f"on these samples, {self.names[row]} in {self} is beyond 1e±308, which a "
                    "floating-point number cannot hold. Shift and scale the variable in the form, "
                    "as in (x - 1000)/s"
                )
            for name in columns_used(tree):
                derivatives[row, name] = slope(tree, fitted, name)[0] if tree.args else 1.0
        root = derivatives @ fit.root
        estimates = [
            estimate._replace(value=value, stderr=stderr)
            for estimate, value, stderr in zip(
                fit.estimates, values, row_lengths(root), strict=True
            )
        ]
        return fit._replace(tie=fit.tie._replace(values=values), root=root, estimates=estimates)


def scaled_form(
    form: Form, decades: Sequence[int], origin: np.ndarray, centre: np.ndarray
) -> ScaledForm:
    """Return the form in `column / 10**decades - origin`, of moderate size around `centre`."""
    rewriter = _Rewriter(form, decades, centre, bool(origin.any()))
    template, columns = rewriter.split(form.template).tree, len(form.symbols)
    names = [variable(columns + name) for name in range(len(form.names))]
    axes = [add(variable(axis), number(shift)) for axis, shift in enumerate(origin)]
    names_first = [ZERO] * columns + [variable(name) for name in range(len(names))]
    conversions = [with_variables(rewriter.conversion(name), names_first) for name in names]
    template = with_variables(template, [*axes, *names])
    return ScaledForm(
        template, form.symbols, form.names, form.holes, form.text, form.role, conversions
    )


def _variables(tree: Node, seen: set[bytes]) -> Iterator[int]:
    """Yield each use of a variable, but none in an exponential that was seen before."""
    if tree.op == VARIABLE:
        yield tree.index
    if tree.op != EXP or tree.key not in seen:
        seen.add(tree.key)
        for arg in tree.args:
            yield from _variables(arg, seen)


def _is_free_power(tree: Node) -> bool:
    """Return whether it is like (x/1000)**k."""
    return tree.op == POW and tree.args[0].op == MUL and tree.args[1].op != NUMBER


def _decade(value: float) -> int:
    log = math.log10(abs(value)) if 0 < abs(value) < math.inf else 0
    return round(log) if abs(log) > PLAIN_DECADES else 0


def _name_decades(form: Form, decades: Sequence[int]) -> list[int]:
    """Return each coefficient's power of ten, by dimensional analysis.

    The terms of a sum should be of one size, and the argument of a function near 1.
    """
    count = len(form.names)
    one = np.eye(count + 1)[-1]  # a size is linear in the unknown decades and this
    sizes = [*np.outer(decades, one), *np.eye(count + 1)[:-1]]
    zeros = [0 * one]

    def size(node: Node) -> np.ndarray:
        if not node.args:
            return sizes[node.index] if node.op == VARIABLE else _decade(node.value) * one
        first, *others = parts = [size(arg) for arg in node.args]
        if node.op in (MUL, ABS):
            return np.asarray(sum(parts))
        if node.op == POW and node.args[1].op == NUMBER:
            return node.args[1].value * first
        if node.op == ADD:
            lead = min(parts, key=lambda part: (np.isnan(part).any(), np.count_nonzero(part[:-1])))
            zeros.extend(part - lead for part in parts)
            return lead
        zeros.extend(parts)
        # The size of x**k depends on the value of k.
        return one * (math.nan if others and first[-1] and not first[:-1].any() else 0)

    size(form.template)
    table = np.array([row for row in zeros if np.isfinite(row).all()])
    return [round(decade) for decade in np.linalg.lstsq(table[:, :-1], -table[:, -1])[0]]


class _Split(NamedTuple):
    """A part of the form, as `tree * 10**decades`."""

    tree: Node
    decades: Node = ZERO  # a tree in the coefficients


class _Rewriter:
    def __init__(self, form: Form, decades: Sequence[int], centre: np.ndarray, far: bool) -> None:
        self._columns, self._centre, self._far = len(form.symbols), centre.tolist(), far
        names = _name_decades(form, decades) if any(decades) else [0] * len(form.names)
        self._units = [*map(number, [*decades, *names])]
        # The user's coefficient is (this form's + shift) * 10**decades.
        self._decades, self._shifts = list(self._units), [ZERO] * len(self._units)
        # An exponential that stands twice is rewritten once.
        self._exponentials: dict[bytes, _Split] = {}
        self._uses = Counter(_variables(form.template, set()))

    def conversion(self, name: Node) -> Node:
        """Return the user's coefficient, in those of the parts that were split."""
        return multiply(add(name, self._shifts[name.index]), power(_TEN, self._decades[name.index]))

    def split(self, node: Node) -> _Split:
        """Return the part in the scaled columns and coefficients."""
        if not node.args:
            if node.op == VARIABLE:
                return _Split(node, self._units[node.index])
            decade = _decade(node.value) if node.op == NUMBER else 0
            return _Split(multiply(node, number(float(f"1e{-decade}"))), number(decade))
        if node.op == EXP:
            return self._exponential(node)
        first, *others = parts = [self.split(arg) for arg in node.args]
        if node.op == MUL:
            trees, decades = zip(*parts, strict=True)
            return _Split(self._product(trees), add(*decades))
        if node.op == ADD:
            return self._sum(parts)
        if node.op == ABS:
            return _Split(apply(ABS, first.tree), first.decades)
        if node.op == LOG:
            return _Split(add(apply(LOG, first.tree), multiply(first.decades, number(_LN_TEN))))
        if node.op == POW:
            return self._power(first, self._joined(others[0]))
        return _Split(apply(node.op, self._joined(first)))

    def _exponential(self, node: Node) -> _Split:
        if node.key not in self._exponentials:
            argument, constant = self._centred(self._joined(self.split(node.args[0])))
            decades = multiply(constant, number(1 / _LN_TEN))
            self._exponentials[node.key] = _Split(apply(EXP, argument), decades)
        return self._exponentials[node.key]

    def _sum(self, parts: list[_Split]) -> _Split:
        lead = min(parts, key=self._rank_as_lead).decades
        total = add(*[self._joined(part, lead) for part in parts])
        intercept = self._amplitude(add(*filter(self._is_constant, terms(total))))
        is_polynomial = intercept and intercept[1] == 1 and not self._is_constant(total)
        return _Split(add(*self._centred(total)) if is_polynomial else total, lead)

    def _is_constant(self, tree: Node) -> bool:
        return not any(
            node.op == HOLE or (node.op == VARIABLE and node.index < self._columns)
            for node in tree.walk()
        )

    def _amplitude(self, tree: Node) -> tuple[int, float] | None:
        """Return a coefficient that only scales this product, and its exponent."""
        for base, exponent in map(split_power, factors(tree)):
            if base.op == VARIABLE and self._is_constant(base) and self._uses[base.index] == 1:
                return base.index, exponent.value
        return None

    def _rank_as_lead(self, part: _Split) -> tuple[bool, bool]:
        return self._amplitude(part.tree) is not None, self._is_constant(part.tree)

    def _joined(self, part: _Split, less: Node = ZERO) -> Node:
        """Return the part as one tree, divided by `10**less`."""
        if part.decades.key == less.key:
            return part.tree
        decades = add(part.decades, negate(less))
        if decades.op != NUMBER and (amplitude := self._amplitude(part.tree)):
            name, exponent = amplitude
            self._decades[name] = add(self._decades[name], multiply(decades, number(-1 / exponent)))
            self._uses[name] += 1  # others' conversions may now hold it
            return part.tree
        return multiply(part.tree, power(_TEN, decades))

    def _power(self, base: _Split, exponent: Node) -> _Split:
        if not self._is_constant(exponent):
            whole = self._joined(base)
            if not self._is_constant(whole):
                return _Split(power(whole, exponent))
            exponent, constant = self._centred(exponent)
            decades = multiply(constant, apply(LOG, whole), number(1 / _LN_TEN))
            return _Split(power(whole, exponent), decades)
        tree, decades = base
        is_column = tree.op == VARIABLE and tree.index < self._columns
        if is_column and exponent.op != NUMBER and (centre := self._centre[tree.index]) > 0:
            tree = multiply(tree, number(1 / centre))
            decades = add(decades, number(math.log10(centre)))
        return _Split(power(tree, exponent), multiply(decades, exponent))

    def _product(self, trees: Sequence[Node]) -> Node:
        """Far from zero, x**k and exp(-x/s) each overflow, so their logarithms are added."""
        parts = factors(multiply(*trees))
        steep = [part for part in parts if part.op == EXP or _is_free_power(part)]
        if not self._far or {part.op for part in steep} != {EXP, POW}:
            return multiply(*parts)
        logs = [
            part.args[0] if part.op == EXP else multiply(part.args[1], apply(LOG, part.args[0]))
            for part in steep
        ]
        return multiply(apply(EXP, add(*logs)), *[part for part in parts if part not in steep])

    def _monomial(self, term: Node) -> tuple[Node, tuple[int, ...]] | None:
        """Return the constant factor and each column's degree, if the term is a monomial."""
        degrees, constants = [0] * self._columns, []
        for factor in factors(term):
            base, exponent = split_power(factor)
            if self._is_constant(factor):
                constants.append(factor)
            elif base.op == VARIABLE and exponent.value in range(1, _MOST_DEGREE + 1):
                degrees[base.index] += int(exponent.value)
            else:
                return None
        return multiply(*constants), tuple(degrees)

    def _distributed(self, term: Node) -> list[Node]:
        """Return c*(x + y) as c*x and c*y. A sum with a constant is already shifted, and stays."""
        varying = [factor for factor in factors(term) if not self._is_constant(factor)]
        inner = terms(varying[0]) if len(varying) == 1 else ()
        if not inner or not all(self._monomial(t) and not self._is_constant(t) for t in inner):
            return [term]
        constants = [factor for factor in factors(term) if factor is not varying[0]]
        return [multiply(part, *constants) for part in inner]

    def _centred(self, exponent: Node) -> tuple[Node, Node]:
        """Return an exponent with its monomials expanded around the centre, and the rest of it."""
        if not any(self._centre):
            return exponent, ZERO
        kept: list[Node] = []
        written: dict[tuple[int, ...], Node] = {}
        for term in itertools.chain(*map(self._distributed, terms(exponent))):
            if split := self._monomial(term):
                written[split[1]] = add(written.get(split[1], ZERO), split[0])
            else:
                kept.append(term)
        offsets = [add(variable(axis), number(-centre)) for axis, centre in enumerate(self._centre)]
        carried: dict[tuple[int, ...], Node] = {}  # from higher degrees
        for degrees in sorted({low for high in written for low in _lower(high)}, reverse=True):
            factor, extra = written.get(degrees, ZERO), carried.get(degrees, ZERO)
            if not any(degrees) and degrees not in written:
                return add(*kept), extra
            if self._take_up(factor, extra):  # else a and b in a*x + b could not be told apart
                factor, total = add(factor, negate(extra)), factor
            else:
                total = add(factor, extra)
            kept.append(multiply(total, monomial(zip(offsets, degrees, strict=True))))
            for lower in _lower(degrees):
                binomials = zip(degrees, lower, self._centre, strict=True)
                share = math.prod(math.comb(n, k) * centre ** (n - k) for n, k, centre in binomials)
                carried[lower] = add(carried.get(lower, ZERO), multiply(factor, number(share)))
        return add(*kept), ZERO

    def _take_up(self, factor: Node, extra: Node) -> bool:
        """Let a coefficient of `factor` stand for `factor + extra`, if one can."""
        amplitude = self._amplitude(factor)
        if extra.key == ZERO.key or amplitude is None or amplitude[1] != 1:
            return False
        name = variable(amplitude[0])
        rest = multiply(*[part for part in factors(factor) if part is not name])
        self._shifts[name.index] = negate(multiply(extra, invert(rest)))
        self._uses[name.index] += 1
        return True


def _lower(degrees: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*[range(degree + 1) for degree in degrees])
