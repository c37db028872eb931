"""A user's own formula as a density: started on the bins, and fitted by likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from enumsr.density.block import Setting, binned
from enumsr.density.choice import Candidate, Finals
from enumsr.density.domain import Domain
from enumsr.density.integration.rule import MEDIUM
from enumsr.density.sifting import distinct
from enumsr.errors import InputError
from enumsr.expression.canonical import add, apply
from enumsr.expression.editing import scale_terms, with_variables
from enumsr.expression.operators import EXP
from enumsr.expression.tree import number, variable
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.fitting.linearisation import loss_of
from enumsr.regression.assessment import Assessor
from enumsr.regression.forms.fitting import fit_form, search_values
from enumsr.regression.forms.form import Fitted, Form
from enumsr.regression.forms.holes import HoleSearch, tidied
from enumsr.regression.forms.starts import rescaled

_FITTED_ROWS = 100_000


class FormFitter:
    """Forms are in all columns, and need no normalising constant."""

    def __init__(self, domain: Domain, setting: Setting) -> None:
        self._domain, self._setting = domain, setting
        self._rows, domain.fitted_edges = binned(domain, setting.options), True
        steps = 0 if setting.options.objective == "kde" else 60
        self._assess = domain.assessor(~domain.sample.held_out, _FITTED_ROWS, MEDIUM, steps)

    def _from_origin(self, form: Form) -> Form:
        shifts = [*self._domain.origin.tolist(), *[0.0] * len(form.names)]
        axes = [add(variable(at), number(shift)) for at, shift in enumerate(shifts)]
        named = zip(form.symbols, shifts, strict=False)
        symbols = [f"({symbol} - {shift!r})" if shift else symbol for symbol, shift in named]
        return replace(form, template=with_variables(form.template, axes), symbols=symbols)

    def _rows_among_samples(self) -> Observations:
        """A form may end just past the samples, but must be defined on the outermost."""
        rows, points = self._rows.take(self._rows.target > 0), self._domain.sample.points
        outermost = points[:, self._domain.outermost]
        unknown, sigma = (
            np.zeros(outermost.shape[1]),
            rows.weights if rows.sigma is None else rows.sigma,
        )
        return Observations(
            np.hstack([rows.columns, outermost]),
            np.r_[rows.target, unknown],
            np.r_[rows.weights, unknown + 1],
            np.r_[sigma, unknown + 1e6],
        )

    def start(self, form: Form) -> Fitted:
        form, noise, rows = self._from_origin(form), Gaussian(), self._rows_among_samples()
        fits = [fit_form(_scaled(form), rows, noise)]
        if rescaled(form.shape, 2) and (own := search_values(form, rows, noise)):
            fits.append(own)  # which no second factor can turn negative
        best = min(fits, key=lambda own: loss_of(own.tree, noise.rough_rows(rows)))
        return Fitted(form, best.values[: len(form.names)])

    def candidate(self, start: Fitted) -> Candidate | None:
        if (trained := self._assess.of_form(start)) is None or trained.tie is None:
            return None
        finals = Finals(self._domain, trained.tree, self._setting.options)
        final = finals.refit.of_form(Fitted(start.form, trained.tie.values))
        return finals.candidate(final or trained, trained)

    def required(self, start: Fitted) -> Candidate:
        if found := self.candidate(start):
            return found
        raise InputError(
            f"{start.form} is no density on these samples' support: at its best fit it is zero at "
            "a sample, negative somewhere, without a finite integral, or beyond 1e±300. Give "
            "bounds, or shift and scale the variable in the form, as in (x - 1000)/50"
        )

    def hole_search(self, form: Form) -> HoleSearch:
        form, setting = _scaled(self._from_origin(form)), self._setting
        return HoleSearch(form, self._rows, setting.plan(), setting.runner.workers)

    def filled(self, form: Form, search: HoleSearch) -> Sequence[Candidate]:
        form, assess, top = self._from_origin(form), Assessor(self._rows, Gaussian()), 12
        starts = {}
        for filling in search.fillings()[: 3 * top]:
            filling = (tidied(filling, assess, fully=False) or [filling])[0]
            start = filling._replace(form=form, values=filling.values[:-1]).fitted
            starts[start.form.shape.key] = start
        trained = {
            id(own): (own, start)
            for start in starts.values()
            if (own := self._assess.of_form(start))
        }
        best = distinct(own for own, _ in trained.values())[:top]
        return [found for own in best if (found := self.candidate(trained[id(own)][1]))]


def _scaled(form: Form) -> Form:
    """With one more name, for the positive factor that the bins' heights have."""
    factor = apply(EXP, variable(len(form.symbols) + len(form.names)))
    return replace(form, template=scale_terms(form.template, factor), names=[*form.names, "_"])
