"""A user's own formula as a density: started on the bins, and fitted by likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from enumsr.density.block import Setting, binned
from enumsr.density.choice import Candidate, Finals
from enumsr.density.domain import Domain
from enumsr.density.integration.rule import MEDIUM
from enumsr.density.scaled_forms import ScaledForm, scaled_form
from enumsr.density.sifting import distinct
from enumsr.density.units import round_origins
from enumsr.errors import InputError
from enumsr.expression.canonical import apply
from enumsr.expression.editing import scale_terms, with_variables
from enumsr.expression.operators import EXP
from enumsr.expression.tree import variable
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.fitting.linearisation import loss_of
from enumsr.forms.fitting import fit_form, search_values
from enumsr.forms.form import Fitted, Form
from enumsr.forms.holes import Filling, HoleSearch, tidied
from enumsr.forms.starts import rescaled
from enumsr.selection.assessment import Assessor

_FITTED_ROWS = 100_000
_OFF_CENTRE = 5  # spreads from zero, beyond which a power or an exponential may overflow


class FormFitter:
    """Forms are in all columns, and need no normalising constant."""

    def __init__(self, domain: Domain, setting: Setting, decades: Sequence[int]) -> None:
        self._domain, self._setting, self._decades = domain, setting, decades
        centre = round_origins(domain.sample.points + domain.origin[:, None], _OFF_CENTRE)
        self._centre = np.where(domain.origin, domain.origin, centre)
        self._rows, domain.fitted_edges = binned(domain, setting.options), True
        steps = 0 if setting.options.objective == "kde" else 60
        self._assess = domain.assessor(~domain.sample.held_out, _FITTED_ROWS, MEDIUM, steps)

    def _on_domain(self, form: Form) -> ScaledForm:
        return scaled_form(form, self._decades, self._domain.origin, self._centre)

    def _filled_text(self, form: Form, filling: Filling) -> str:
        """Return the user's form with its holes filled, which is in the domain's coordinates."""
        shifted = []
        for symbol, decade, origin in zip(
            form.symbols, self._decades, self._domain.origin.tolist(), strict=True
        ):
            text = f"({symbol}/1e{decade})" if decade else symbol
            shifted.append(f"({text.strip('()')} - {origin!r})" if origin else text)
        count = len(shifted)
        later = [variable(count + index) for index in range(count + len(form.names))]
        template = with_variables(form.template, [*map(variable, range(count)), *later[count:]])
        both = replace(form, template=template, symbols=[*form.symbols, *shifted])
        return str(both.filled([with_variables(tree, later) for tree in filling.trees])[0])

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
        """Return the form on the domain, fitted to the bins."""
        form, noise, rows = self._on_domain(form), Gaussian(), self._rows_among_samples()
        fits = [fit_form(_with_height(form), rows, noise)]
        if rescaled(form.shape, 2) and (plain := search_values(form, rows, noise)):
            fits.append(plain)  # which no second factor can turn negative
        best = min(fits, key=lambda fit: loss_of(fit.tree, noise.rough_rows(rows)))
        return Fitted(form, best.values[: len(form.names)])

    def _candidate(self, start: Fitted) -> Candidate | None:
        if (trained := self._assess.of_form(start)) is None or trained.tie is None:
            return None
        finals = Finals(self._domain, trained.tree, self._setting.options)
        final = finals.refit.of_form(Fitted(start.form, trained.tie.values)) or trained
        candidate = finals.candidate(final, trained)
        if candidate is None or candidate.form is None:
            return None
        return candidate._replace(form=cast(ScaledForm, start.form).as_written(candidate.form))

    def required(self, start: Fitted) -> Candidate:
        """Return what `start` gave, fitted by likelihood, or refuse it."""
        if candidate := self._candidate(start):
            return candidate
        raise InputError(
            f"{start.form} is no density on these samples' support: at its best fit it is zero at "
            "a sample, negative somewhere, without a finite integral, or beyond the range or the "
            "precision of floating-point numbers. Give bounds, or another form"
        )

    def hole_search(self, form: Form) -> HoleSearch:
        """Return the search that fills the form's holes."""
        form, setting = _with_height(self._on_domain(form)), self._setting
        return HoleSearch(form, self._rows, setting.plan(), setting.runner.workers)

    def filled(self, form: Form, search: HoleSearch) -> Sequence[Candidate]:
        """Return the search's best fillings, fitted by likelihood."""
        scaled, assess, top = self._on_domain(form), Assessor(self._rows, Gaussian()), 12
        starts = {}
        for filling in search.fillings()[: 3 * top]:
            filling = (tidied(filling, assess, fully=False) or [filling])[0]
            whole, values = filling._replace(form=scaled, values=filling.values[:-1]).fitted
            added = map(variable, range(len(form.names), len(whole.names)))
            whole = ScaledForm(
                whole.template,
                whole.symbols,
                whole.names,
                text=self._filled_text(form, filling),
                conversions=[*scaled.conversions, *added],
            )
            starts[whole.shape.key] = Fitted(whole, values)
        trained = {
            id(fit): (fit, start)
            for start in starts.values()
            if (fit := self._assess.of_form(start))
        }
        best = distinct(fit for fit, _ in trained.values())[:top]
        return [candidate for fit in best if (candidate := self._candidate(trained[id(fit)][1]))]


def _with_height(form: Form) -> Form:
    """With one more name, for the positive factor that the bins' heights have."""
    factor = apply(EXP, variable(len(form.symbols) + len(form.names)))
    return replace(form, template=scale_terms(form.template, factor), names=[*form.names, "_"])
