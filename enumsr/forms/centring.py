"""Fitting a form to columns that are far from zero or of extreme scale, in tables and densities.

If the form's names can make up for any shift or stretch of a column, it is the same family of
functions of `(column - origin) / unit`. So it is fitted there, and its values are carried back.
How fast each name must move is found by regressing the change's effect on the Jacobian.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.canonical import add, multiply
from enumsr.expression.editing import columns_used, rewrite, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, HOLE, NUMBER
from enumsr.expression.printing import to_text
from enumsr.expression.tree import Node, number, variable
from enumsr.fitting.evidence import waves_in
from enumsr.fitting.fits import slope, triangular_factor
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.fitting.linearisation import linearise
from enumsr.fitting.weighted import norm
from enumsr.forms.fitting import fit_form, improved, plainest
from enumsr.forms.form import Fitted, Form
from enumsr.search.rows import well_spread
from enumsr.selection.assessment import Assessment
from enumsr.selection.coordinates import Coordinates, coordinates_for
from enumsr.selection.uncertainty import row_lengths

_ROWS = 512
_ROUNDING = 1e-12  # of an effect: names that leave less of it have made up for it
_NEGLIGIBLE = 1e-9  # of an effect: a name that contributes less does not move
_EXTREME = 1e50  # the largest factor by which a value is carried back from an origin
_WIDEST = 1e20  # of the points at which a change is tested, so that no part overflows
_AS_GOOD = 1 + 1e-6  # times the loss


class _Change(NamedTuple):
    """A shift or stretch of some columns, and how the names make up for it."""

    columns: list[int]
    is_stretch: bool
    amount: float  # the shift in units, or the logarithm of the stretch
    scaled: np.ndarray  # which names are multiplied by a factor; the others are added to
    rates: np.ndarray  # by unit amount; NaN for those that depend on the values


class Centring:
    """The origins and units that a form's names can take up, of those that are offered."""

    def __init__(
        self, form: Form, columns: np.ndarray, offered: Coordinates, is_density: bool = False
    ) -> None:
        self._form, self._is_density = form, is_density
        generator, count = np.random.default_rng(0), len(form.symbols)
        self._points = generator.uniform(-3, 3, (count + len(form.holes), _ROWS))
        rows = columns[:, np.linspace(0, columns.shape[1] - 1, _ROWS).astype(int)]
        # A part with a fixed scale, such as sin(x/365), only shows its shape across the real span.
        spanned = (rows - offered.origins[:, None]).clip(-_WIDEST, _WIDEST)
        self._points[:count, ::2] = spanned[:, ::2]
        self._arbitrary = generator.uniform(0.5, 1.5, (2, len(form.names)))  # values of the names
        self._template = rewrite(form.template, self._hole_as_column)
        self.origins, self.units = np.zeros(count), np.ones(count)
        used = [column for column in columns_used(form.template) if column < count]
        self.stretches = self._stretches([c for c in used if offered.units[c] != 1], offered.units)
        self.shifts: list[_Change] = []
        for column in np.flatnonzero(offered.origins).tolist():
            amount = offered.origins[column] / self.units[column]
            if column in used and (shift := self._change([column], False, amount)):
                self.shifts.append(shift)
                self.origins[column] = offered.origins[column]
        self._points[:count] = (rows - self.origins[:, None]) / self.units[:, None]

    def _hole_as_column(self, node: Node) -> Node:
        first = len(self._form.symbols) + len(self._form.names)
        return variable(first + node.index) if node.op == HOLE else node

    def _stretches(self, columns: list[int], units: np.ndarray) -> list[_Change]:
        """Return a stretch for each column or, as for x² + y², one for the rest together."""
        stretches = []
        for group in [*[[column] for column in columns], columns]:
            if group := [column for column in group if self.units[column] == 1]:
                unit = units[group].max()
                stretch = self._change(group, True, math.log(unit))
                if stretch and self.is_exact([stretch], self._arbitrary[0]):
                    stretches.append(stretch)
                    self.units[group] = unit
        return stretches

    def _change(self, columns: list[int], is_stretch: bool, amount: float) -> _Change | None:
        """Return the change, if the names make up for it at arbitrary values and points."""
        if _is_moved_by_hand(self._form, columns, is_stretch):
            return None
        velocity_at = partial(self._velocity, columns, is_stretch)
        (first, second), names = self._arbitrary, np.eye(len(self._form.names))
        if np.isnan(velocity := velocity_at(first)).any() or not len(first):
            return None
        doubled = np.diag([velocity_at(first * (1 + name)) for name in names])
        # A name whose velocity doubles with it is scaled, as a is in a*exp(b*x) under a shift.
        scaled = (velocity != 0) & np.isclose(doubled, 2 * velocity, 1e-4, 0)
        rates, others = [velocity_at(values) / values**scaled for values in (first, second)]
        # A location must move by exactly the shift, which may be a billion times its error.
        rates = np.where(np.isclose(rates, rates.round(3), 0, 1e-6), rates.round(3), rates)
        rates[~np.isclose(rates, others, 1e-5, 0)] = np.nan
        return _Change(columns, is_stretch, amount, scaled, rates)

    def _velocity(self, columns: list[int], is_stretch: bool, values: np.ndarray) -> np.ndarray:
        """Return how fast the names must move to undo a change; NaN if they cannot."""
        count, tree = len(self._form.symbols), self._template
        named = np.repeat(values[:, None], _ROWS, axis=1)
        points = np.vstack([self._points[:count], named, self._points[count:]])
        effect = sum(slope(tree, points, c) * points[c] ** is_stretch for c in columns)
        jacobian = [slope(tree, points, count + name) for name in range(len(values))]
        factor = [evaluate(tree, points)] * self._is_density  # a density's overall factor is free
        table = np.array([*factor, *jacobian, effect])
        peaks = np.abs(table).max(axis=0)  # so that no point near a pole outweighs the rest
        table = (table / peaks)[:, (peaks > 1e-290) & (peaks < math.inf)]
        if table.shape[1] <= len(table) or not table[-1].any():
            return np.full(len(values), np.nan)
        norms = np.array([*map(norm, table)]).clip(1e-300)
        design, effect = table[:-1].T / norms[:-1], table[-1] / norms[-1]
        design *= np.abs(np.diag(triangular_factor(design))) > _ROUNDING  # such names stay put
        shares = np.linalg.lstsq(design, effect)[0]
        if norm(design @ shares - effect) > _ROUNDING:
            return np.full(len(values), np.nan)
        shares[np.abs(shares) < _NEGLIGIBLE] = 0.0
        return np.asarray(-shares * norms[-1] / norms[:-1])[len(factor) :]

    def _rates(self, change: _Change, values: np.ndarray) -> np.ndarray:
        """Return each name's velocity at these values, relative to itself if it is scaled."""
        if not np.isnan(change.rates).any():
            return change.rates
        rates = self._velocity(change.columns, change.is_stretch, values) / values**change.scaled
        return np.where(np.isnan(change.rates), rates, change.rates)

    def carried(
        self, values: np.ndarray, changes: Sequence[_Change]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values from before these changes, and their derivatives by the fitted ones."""
        count = len(self._form.names)  # further names belong to the fillings of holes
        fitted, result, derivatives = values[:count], values.copy(), np.eye(len(values))
        carried, by_fitted = result[:count], derivatives[:count, :count]
        for change in changes:
            moves = partial(self._rates, change)
            steps = np.diag(1e-5 * np.where(fitted, fitted, 1))
            slopes = [(moves(fitted + s) - moves(fitted - s)) / (2 * s.sum()) for s in steps]
            move = change.amount * moves(fitted)
            factors = np.exp(np.where(change.scaled, move, 0))
            carried[:] = np.where(change.scaled, carried * factors, carried + move)
            by_fitted *= factors[:, None]
            by_fitted += np.transpose(slopes * carried**change.scaled * change.amount)
        return result, derivatives

    def can_carry_shifts(self, values: np.ndarray) -> bool:
        """Return whether the values stay moderate if the origins are taken back."""
        factors = np.abs(np.diag(self.carried(values, self.shifts)[1]))
        return bool(((factors > 1 / _EXTREME) & (factors < _EXTREME)).all())

    def is_exact(self, changes: Sequence[_Change], values: np.ndarray) -> bool:
        """Return whether `carried` is exact. It is not if the rates change, as in a cubic."""
        values = values[: len(self._form.names)]
        nudges = [c._replace(amount=0.1 * self._span(c)) for c in changes]
        moved = self.carried(values, nudges)[0]
        rates = [(self._rates(change, moved), self._rates(change, values)) for change in changes]
        return all(np.allclose(after, before, 1e-6, 0) for after, before in rates)

    def _span(self, change: _Change) -> float:
        return 1.0 if change.is_stretch else float(self._points[change.columns].std())

    def as_written(self, changes: Sequence[_Change], fit: Assessment) -> Assessment:
        """Return a fit with its names' values and errors from before these changes."""
        if fit.parameter_map is None or not changes:
            return fit
        values, derivatives = self.carried(fit.parameter_map.values, changes)
        if lost := [
            fit.parameter_map.names[name]
            for name in _unrepresentable(values, fit.parameter_map.values)
        ]:
            raise InputError(
                f"on these data, {lost[0]} in {self._form} is beyond 1e±308, which a "
                "floating-point number cannot hold. Scale the variable in the form, as in x/1e200"
            )
        covariance_factor = derivatives @ fit.covariance_factor
        estimates = [
            estimate._replace(value=value, stderr=stderr)
            for estimate, value, stderr in zip(
                fit.estimates, values, row_lengths(covariance_factor), strict=True
            )
        ]
        parameter_map = fit.parameter_map._replace(
            values=values, mixing=fit.parameter_map.mixing @ np.linalg.inv(derivatives)
        )
        return fit._replace(
            parameter_map=parameter_map, covariance_factor=covariance_factor, estimates=estimates
        )


def _is_moved_by_hand(form: Form, columns: list[int], is_stretch: bool) -> bool:
    """Return whether the form already has a number as a column's origin, or an extreme one."""
    nodes = list(form.template.walk())
    if is_stretch:
        return any(n.op == NUMBER and not 1 / _EXTREME < abs(n.value) < _EXTREME for n in nodes)
    sums = [node for node in nodes if node.op == ADD and node.args[-1].op == NUMBER]
    return any(columns_used(node) == columns and node.size <= 5 for node in sums)


def _unrepresentable(values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the indices of the values that overflowed or underflowed on being carried back."""
    is_normal = (np.finfo(float).tiny < np.abs(values)) & np.isfinite(values)
    return np.flatnonzero(~is_normal & (fitted != 0))


def axes_of(origins: np.ndarray, units: np.ndarray) -> list[Node]:
    """Return (column - origin) / unit for each column."""
    return [
        multiply(add(variable(column), number(-origin)), number(float(f"{1 / unit:.15g}")))
        for column, (origin, unit) in enumerate(zip(origins, units, strict=True))
    ]


def spellings(axes: Sequence[Node], symbols: Sequence[str]) -> list[str]:
    """Return each axis as text that can stand in place of a symbol."""
    return [f"({to_text(axis, symbols)})" if axis.args else symbols[axis.index] for axis in axes]


def respelled_text(form: Form, columns: Sequence[str]) -> str:
    """Return the form as the user wrote it, with these texts in place of its symbols."""
    by_symbol = dict(zip(form.symbols, columns, strict=True))
    return re.sub(r"\w+", lambda word: by_symbol.get(word[0], word[0]), form.text)


def _measured(form: Form, origins: np.ndarray, units: np.ndarray) -> Form:
    """Return the form of (column - origin) / unit, with its text saying so."""
    axes = axes_of(origins, units)
    names = map(variable, range(len(axes), len(axes) + len(form.names)))
    template = with_variables(form.template, [*axes, *names], merge=False)
    text = respelled_text(form, spellings(axes, form.symbols))
    return replace(form, template=template, text=text)


def fit_form_anywhere(
    form: Form, observations: Observations, likelihood: Likelihood, prefers_origins: bool = False
) -> Fitted:
    """Return a table's best fit of the form. It keeps the origins and units that it must.

    If it `prefers_origins`, it also keeps those without which an amplitude or a phase means little.
    """
    most_centred = max(coordinates_for(observations.columns), key=lambda c: sum(c.origins != 0))
    centring = Centring(form, observations.columns, most_centred)
    origins, units = centring.origins, centring.units
    fitted = fit_form(_measured(form, origins, units), observations, likelihood)
    is_distorted = waves_in(form.shape) or any(shift.scaled.any() for shift in centring.shifts)
    keeps_origins = prefers_origins and is_distorted
    if centring.shifts and not keeps_origins and centring.can_carry_shifts(fitted.values):
        values = centring.carried(fitted.values, centring.shifts)[0]
        from_zero = Fitted(_measured(form, 0 * origins, units), values)
        if refitted := _if_as_good(from_zero, fitted, well_spread(observations, _ROWS), likelihood):
            fitted, origins = refitted, 0 * origins
    values = centring.carried(fitted.values, centring.stretches)[0]
    if len(_unrepresentable(values, fitted.values)):
        return fitted
    text = _measured(form, origins, np.ones(len(units))).text
    as_written = partial(centring.as_written, centring.stretches)
    return fitted._replace(form=replace(fitted.form, text=text, as_written=as_written))


def _if_as_good(
    start: Fitted, centred: Fitted, sample: Observations, likelihood: Likelihood
) -> Fitted | None:
    """Return `start` refitted, unless rounding leaves it worse or vaguer than `centred`."""
    data = likelihood.rough_rows(sample)
    (loss, refitted), least = improved(start, data), improved(centred, data)[0]
    ranks = [linearise(fit.tree, data, fit.mixing) for fit in (refitted, centred)]
    rank, full_rank = [len(linear.singular) if linear else 0 for linear in ranks]
    is_as_good = loss <= _AS_GOOD * least + EXACT_LOSS and rank >= full_rank
    return plainest(refitted, sample.columns) if is_as_good else None
