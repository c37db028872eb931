"""A fitted family as a normalised formula, and its usual parameters with their errors."""

import math
from typing import NamedTuple

import numpy as np

from enumsr.density.families.fitting import FamilyFit
from enumsr.density.families.rows import FamilyRow, Parameter
from enumsr.density.integration.panels import Panels
from enumsr.density.model import Factor
from enumsr.density.support.shapes import Support
from enumsr.expression.canonical import add, apply, build, multiply, negate, power, terms
from enumsr.expression.editing import (
    coefficient_values,
    rewrite,
    scale_terms,
    with_coefficients,
)
from enumsr.expression.evaluation import evaluate, log_values
from enumsr.expression.operators import EXP, LOG, MUL, NUMBER, POW
from enumsr.expression.tree import Node, variable
from enumsr.forms.families import renamed
from enumsr.forms.form import Form
from enumsr.selection.uncertainty import Coefficients, row_lengths

_STEP = 1e-3  # standard errors
_TRUNCATED = 1e-3  # the share of a family that bounds must cut off for its name to say so


class Named(NamedTuple):
    """What is said of a fitted family, in the table's units."""

    row: FamilyRow
    coefficients: Coefficients

    @property
    def label(self) -> str:
        """Return a text such as "normal (mean 3, sd 2)"."""
        sizes = [p.stderr or abs(p.value) for p in self.row.parameters.values()]
        texts = [
            f"{name} {p.value:.{max(4, 2 + round(math.log10(abs(p.value) / size)))}g}"
            if p.value
            else f"{name} 0"
            for (name, p), size in zip(self.row.parameters.items(), sizes, strict=True)
        ]
        return f"{self.row.family} ({', '.join(texts)})"


def _around(fit: FamilyFit) -> np.ndarray:
    """Return the fit's coordinates, and then those a small step along each independent error."""
    steps = _STEP * fit.covariance_factor.T
    return fit.coordinates + np.vstack([np.zeros(len(fit.coordinates)), steps])


def named(fit: FamilyFit, unit: float, middle: float, symbol: str) -> Named | None:
    """Return a fit's name and parameters for values `unit` times larger, if it has any there."""
    likelihood, family, points = fit.likelihood, fit.likelihood.family, _around(fit)
    space = likelihood.space if unit == 1 else likelihood.space.in_unit(unit)
    values = space.values(points)
    if unit != 1:  # which takes a family with a parameter of scale
        fitted = log_values(family.template, [middle, *likelihood.space.values(points)[:, 0]])
        restored = log_values(family.template, [middle * unit, *values[:, 0]]) + math.log(unit)
        if not abs(fitted - restored) < 1e-6:
            return None
    factor = (values[:, 1:] - values[:, :1]) / _STEP
    if np.any(fit.further_errors):
        factor = np.hstack([factor, np.diag(fit.further_errors)])
    errors = [error or None for error in row_lengths(factor).tolist()]
    parameters = dict(zip(family.kinds, map(Parameter, values[:, 0].tolist(), errors), strict=True))
    log_total = float(likelihood.log_likelihoods(points[:1])[1][0])
    is_cut = family.is_normalised and not family.is_truncated and log_total < -_TRUNCATED
    words = {name: _as_text(p.value) for name, p in parameters.items() if name in space.fixed}
    form = renamed(family.form, words | ({} if symbol in family.kinds else {"x": symbol}))
    kept = [name not in space.fixed for name in family.kinds]
    fitted_values = {name: p.value for name, p in parameters.items() if name not in space.fixed}
    shift = likelihood.record.exact.total * math.log(unit)
    row = FamilyRow(
        "truncated " * is_cut + family.name,
        -fit.cost - shift,
        fit.description_length + shift,
        parameters,
    )
    return Named(row, Coefficients.of(form, fitted_values, factor[kept], [True] * sum(kept)))


def _as_text(value: float) -> str:
    return f"({value!r})" if value < 0 else repr(value).removesuffix(".0")


def _with_powers_multiplied_out(node: Node) -> Node:
    if node.op == POW and node.args[0].op == MUL and node.args[1].op == NUMBER:
        base, exponent = node.args
        if exponent.value.is_integer():
            return multiply(*[power(factor, exponent) for factor in base.args])
    return node


def _logarithm(node: Node) -> Node:
    """Return the logarithm of a product of positive parts, as a sum."""
    if node.op == MUL:
        return add(*map(_logarithm, node.args))
    if node.op == POW:
        return scale_terms(_logarithm(node.args[0]), node.args[1])
    return node.args[0] if node.op == EXP else apply(LOG, node)


def _canonical(node: Node) -> Node:
    return build(node.op, [*map(_canonical, node.args)]) if node.args else node


def as_factor(fit: FamilyFit, column: int, filled: np.ndarray) -> Factor | None:
    """Return the fit as a density of a column, or None if no formula of floats gives it."""
    likelihood, family, points = fit.likelihood, fit.likelihood.family, _around(fit)
    values = likelihood.space.values(points)
    (low,), (high,), is_cut = likelihood.support(values[:, :1])
    if any(fit.margins):  # a short number, which the coordinates give only to rounding
        low, high = (float(f"{end:.15g}") for end in (low, high))
    template, names = rewrite(family.template, _with_powers_multiplied_out), [*family.kinds]
    if is_cut or not family.is_normalised:
        template = scale_terms(template, apply(EXP, negate(variable(1 + len(names)))))
        values, names = np.vstack([values, likelihood.log_likelihoods(points)[1]]), [*names, "_"]
    panels = Panels.around(filled, low, high, family.is_discrete)
    span, x = np.ptp(filled), panels.rule(0).nodes[:, ::7]
    # Next to a bound, the two spellings round their distances from it differently.
    first, last = np.clip([filled[0] - span, filled[-1] + span], low, high)
    x = x[:, (first + 1e-6 * span < x[0]) & (x[0] < last - 1e-6 * span)]
    logs = np.broadcast_to(log_values(template, [x[0], *values[:, 0]]), x[0].shape)
    # Factors such as x**400 overflow where their logarithms do not.
    in_logs = add(*[apply(EXP, _logarithm(term)) for term in terms(template)])
    for form in (Form(spelling, ["x"], names) for spelling in (template, in_logs)):
        slots = np.array([evaluate(slot, values) for slot in form.slots])
        trees = [_canonical(with_coefficients(form.shape, row)) for row in slots.T]
        is_stable = np.isfinite(slots).all() and len({tree.key for tree in trees}) == 1
        if is_stable and np.allclose(evaluate(trees[0], x), np.exp(logs), 1e-6, 1e-30):
            table = np.array([*map(coefficient_values, trees)])
            return Factor(
                [column],
                np.zeros(1),
                trees[0],
                Support(np.array([low]), np.array([high])),
                panels,
                (table[1:] - table[0]) / _STEP,
                margins=np.array(fit.margins) if any(fit.margins) else None,
            )
    return None
