"""A user's formula as a density: started on the bins, and fitted by likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from enumsr.density.candidate import Candidate
from enumsr.density.choice import Normaliser
from enumsr.density.domain import Domain
from enumsr.density.formula_search import RunContext, binned
from enumsr.density.integration.rule import MEDIUM
from enumsr.density.sifting import distinct
from enumsr.density.units import round_origins
from enumsr.errors import InputError
from enumsr.expression.canonical import add, apply, factors, multiply, power, terms
from enumsr.expression.editing import columns_used, scale_terms, with_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import EXP, LOG, NUMBER, POW
from enumsr.expression.tree import Node, number, variable
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.fitting.linearisation import loss_of
from enumsr.forms.centring import Centring, axes_of, respelled_text, spellings
from enumsr.forms.fitting import fit_form, search_values
from enumsr.forms.form import Fitted, Form
from enumsr.forms.holes import Filling, HoleSearch, tidied
from enumsr.forms.starts import rescaled
from enumsr.selection.assessment import Assessment, Assessor
from enumsr.selection.coordinates import Coordinates

_FITTED_ROWS, _STEPS = 100_000, 60
_FILLINGS = 12  # that are normalised and ranked
_OFF_CENTRE = 5  # spreads from zero, beyond which a power or an exponential may overflow


class FormFitter:
    """Fits forms to a sample. They are in all columns, and need no normalising constant."""

    def __init__(self, domain: Domain, context: RunContext, decades: Sequence[int]) -> None:
        self._domain, self._context = domain, context
        self._units = np.array([float(f"1e{decade}") for decade in decades])
        centre = round_origins(domain.sample.points + domain.origin[:, None], _OFF_CENTRE)
        self._centre = np.where(domain.origin, domain.origin, centre)
        domain.is_for_forms = True
        self._rows = binned(domain, context.options)
        steps = 0 if context.options.objective == "kde" else _STEPS
        self._assess = domain.assessor(~domain.sample.held_out, _FITTED_ROWS, MEDIUM, steps)

    def _on_domain(self, form: Form, fillings: Sequence[Node] = ()) -> Form:
        """Return the form in the domain's coordinates, with a way back to the user's values."""
        domain, offered = self._domain, Coordinates(self._centre * self._units, self._units)
        points = (domain.sample.points + domain.origin[:, None]) * self._units[:, None]
        centring = Centring(form, points, offered, is_density=True)
        centre = np.where(centring.origins, 0.0, self._centre)  # in the form's coordinates
        stretch = self._units / centring.units
        template = form.template
        if centre.any():
            template = _near_one_at(centre * stretch, form, bool(domain.origin.any()))
        axes = axes_of(self._centre - centre - domain.origin, 1 / stretch)
        names = map(variable, range(len(axes), len(axes) + len(form.names)))

        def as_written(fit: Assessment) -> Assessment:
            assert fit.parameter_map
            values = fit.parameter_map.values
            shifts = centring.shifts
            origins = 0 * centring.origins
            if not (centring.can_carry_shifts(values) and centring.is_exact(shifts, values)):
                shifts, origins = [], centring.origins
            columns = spellings(axes_of(origins, np.ones(len(origins))), form.symbols)
            fit = fit._replace(
                parameter_map=fit.parameter_map._replace(form=self._text(form, columns, fillings))
            )
            return centring.as_written([*shifts, *centring.stretches], fit)

        template = with_variables(template, [*axes, *names])
        return replace(form, template=template, as_written=as_written)

    def _text(self, form: Form, columns: Sequence[str], fillings: Sequence[Node]) -> str:
        """Return the form with these texts for its columns. Fillings are in the domain's."""
        if not fillings:
            return respelled_text(form, columns)
        inside = spellings(axes_of(self._domain.origin * self._units, self._units), form.symbols)
        count = len(inside)
        later = [variable(count + index) for index in range(count + len(form.names))]
        template = with_variables(form.template, [*map(variable, range(count)), *later[count:]])
        both = replace(form, template=template, symbols=[*columns, *inside])
        return str(both.filled([with_variables(tree, later) for tree in fillings])[0])

    def _rows_among_samples(self) -> Observations:
        """Return the filled bins and the outermost samples, on which a form must be defined."""
        rows, points = self._rows.take(self._rows.target > 0), self._domain.sample.points
        outermost = points[:, self._domain.outermost]
        unknown = np.zeros(outermost.shape[1])
        sigma = rows.weights if rows.sigma is None else rows.sigma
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
        """Return the form fitted by likelihood and normalised, or None if it is no density."""
        if (trained := self._assess.of_form(start)) is None or trained.parameter_map is None:
            return None
        normaliser = Normaliser(self._domain, trained.tree, self._context.options)
        final = (
            normaliser.refit.of_form(Fitted(start.form, trained.parameter_map.values)) or trained
        )
        candidate = normaliser.candidate(final, trained)
        if candidate is None or candidate.form is None:
            return None
        return candidate._replace(form=start.form.as_written(candidate.form))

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
        form, context = _with_height(self._on_domain(form)), self._context
        return HoleSearch(form, self._rows, context.plan(), context.runner.workers)

    def best_fillings(self, form: Form, search: HoleSearch) -> Sequence[Candidate]:
        """Return the form with each of the search's best fillings, fitted by likelihood."""
        on_bins, starts = Assessor(self._rows, Gaussian()), {}
        for filling in search.fillings()[: 3 * _FILLINGS]:
            _, trees, values = (tidied(filling, on_bins, fully=False) or [filling])[0]
            in_fitted_units = self._on_domain(form, trees)
            # The last value scales the form to the bins. Normalising takes its place.
            start = Filling(in_fitted_units, trees, values[:-1]).fitted
            complete = replace(start.form, as_written=in_fitted_units.as_written)
            starts[complete.shape.key] = Fitted(complete, start.values)
        fits = [(fit, start) for start in starts.values() if (fit := self._assess.of_form(start))]
        best = distinct(fit for fit, _ in fits)[:_FILLINGS]
        best_starts = [start for kept in best for fit, start in fits if fit is kept]
        return list(filter(None, map(self._candidate, best_starts)))


def _near_one_at(centre: np.ndarray, form: Form, is_far: bool) -> Node:
    """Return the form with its steep factors divided by their values at the centre.

    So `x**k*exp(-x/s)` becomes `(x/c)**k*exp(-(x - c)/s)`. Far from zero each of those would still
    overflow, so their logarithms are added.
    """

    def at_centre(tree: Node) -> float:
        """Return the value there of a part that holds only columns, or else 0."""
        used = columns_used(tree)
        is_plain = used and used[-1] < len(centre) and centre[used].any() and not tree.has_hole
        return float(np.nan_to_num(evaluate(tree, centre[:, None])[0])) if is_plain else 0.0

    def from_centre(term: Node) -> Node:
        varying = [part for part in factors(term) if at_centre(part)]
        shifted = add(multiply(*varying), number(-at_centre(multiply(*varying))))
        others = [part for part in factors(term) if part not in varying]
        return multiply(shifted, *others) if all(map(form.is_constant, others)) else term

    is_far &= any(factor.op == EXP for factor in factors(form.template))
    exponents: list[Node] = []
    others = []
    for factor in factors(form.template):
        is_power = factor.op == POW and factor.args[1].op != NUMBER
        if factor.op == EXP:
            exponents += map(from_centre, terms(factor.args[0]))
        elif is_power and form.is_constant(factor.args[1]) and at_centre(factor.args[0]) > 0:
            base = multiply(factor.args[0], number(1 / at_centre(factor.args[0])))
            exponents += [multiply(factor.args[1], apply(LOG, base))] * is_far
            others += [power(base, factor.args[1])] * (not is_far)
        else:
            others.append(factor)
    return multiply(apply(EXP, add(*exponents)), *others) if exponents else multiply(*others)


def _with_height(form: Form) -> Form:
    """Return the form with one more name, for the positive factor of the bins' heights."""
    factor = apply(EXP, variable(len(form.symbols) + len(form.names)))
    return replace(form, template=scale_terms(form.template, factor), names=[*form.names, "_"])
