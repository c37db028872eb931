"""Fitting a form whose columns lie far from zero.

If the form's coefficients can make up for any shift of a column, measuring that column from a
nearby origin changes nothing but the conditioning. So the form is fitted there, and the values
are carried back. Where they cannot be represented, the form keeps the origin.
"""

import re
from dataclasses import replace

import numpy as np

from enumsr.expression.canonical import add
from enumsr.expression.editing import columns_used, with_variables
from enumsr.expression.printing import to_text
from enumsr.expression.tree import number, variable
from enumsr.fitting.fits import norm, slope, trace, unweighted
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.fitting.linearisation import linearise
from enumsr.forms.fitting import fit_form, improved, plainest, search_values
from enumsr.forms.form import Fitted, Form
from enumsr.search.rows import well_spread
from enumsr.selection.coordinates import round_origins

_ROWS = 512
_MADE_UP = 1e-7  # the share of a shift's effect that the coefficients may leave
_AS_GOOD = 1 + 1e-6


def fit_form_anywhere(form: Form, observations: Observations, likelihood: Likelihood) -> Fitted:
    """Return the form's best fit: as written or, if only that can be represented, centred."""
    sample = well_spread(observations, _ROWS)
    origins = round_origins(observations.columns)
    origins[~np.isin(np.arange(len(origins)), columns_used(form.template))] = 0.0
    centred = None
    while origins.any() and centred is None:  # each round that fails gives up an origin
        centred = search_values(_measured_from(form, origins), sample, likelihood)
        far = np.flatnonzero(origins).tolist()
        fixed = [at for at in far if not centred or _velocity(centred, sample.columns, at) is None]
        if fixed:
            centred, origins[fixed] = None, 0.0
    if centred is None:
        return fit_form(form, observations, likelihood)
    data = likelihood.rough_rows(sample)
    as_written = Fitted(form, _carried_back(centred, origins, sample.columns))
    if np.isfinite(as_written.values).all():
        loss, as_written = improved(as_written, data)
        linear = [linearise(fit.tree, data, fit.mixing) for fit in (as_written, centred)]
        ranks = [len(one.singular) if one else 0 for one in linear]
        least = improved(centred, data)[0]
        if loss <= _AS_GOOD * least + EXACT_LOSS and ranks[0] >= ranks[1]:
            return plainest(as_written, sample.columns)
    return centred


def _measured_from(form: Form, origins: np.ndarray) -> Form:
    """Return the form with x - origin in place of each column x."""
    shifts = [*origins.tolist(), *[0.0] * len(form.names)]
    axes = [add(variable(at), number(-shift)) for at, shift in enumerate(shifts)]
    written = {
        symbol: f"({to_text(axis, form.symbols)})"
        for symbol, axis in zip(form.symbols, axes, strict=False)
        if axis.args
    }
    text = re.sub(r"\w+", lambda word: written.get(word[0], word[0]), form.text)
    return replace(form, template=with_variables(form.template, axes, merge=False), text=text)


def _velocity(fitted: Fitted, columns: np.ndarray, column: int) -> np.ndarray | None:
    """Return how fast the values must change to act like a shift of a column, if they can."""
    jacobian = fitted.mixing.T @ trace(fitted.tree, unweighted(columns)).jacobian
    effect, lengths = slope(fitted.tree, columns, column), np.array([*map(norm, jacobian)])
    if not (np.isfinite(effect).all() and np.isfinite(lengths).all() and lengths.all()):
        return None
    design = jacobian.T / lengths
    solution = np.linalg.lstsq(design, effect)[0]
    solution[np.abs(solution) < _MADE_UP * norm(effect)] = 0.0
    is_made_up = norm(design @ solution - effect) <= 10 * _MADE_UP * norm(effect)
    return solution / lengths if is_made_up else None


def _carried_back(centred: Fitted, origins: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return starting values for the form as written.

    A location or a phase moves in step with the origin. The factor of an exponential moves in
    proportion to itself. Any other linear coefficient is solved for afresh by the fit.
    """
    values = centred.values.copy()
    for column in np.flatnonzero(origins).tolist():
        velocity = _velocity(centred, columns, column)
        assert velocity is not None
        for name in np.flatnonzero(velocity):
            larger = centred.moved(0.01 * centred.values * (np.arange(len(values)) == name))
            faster, change = _velocity(larger, columns, column), -origins[column] * velocity[name]
            if faster is not None and abs(faster[name] / velocity[name] - 1.01) < 1e-3:
                values[name] *= np.exp(change / centred.values[name])
            else:
                values[name] += change
    return values
