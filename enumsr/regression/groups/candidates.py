"""Formulas as mixed models: how they are set up, compared, and used to align the groups."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from enumsr.expression.editing import coefficient_values, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import coefficient_names
from enumsr.expression.printing import FormPrinter, printed_size
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import Node
from enumsr.fitting.evidence import either, formula_cost
from enumsr.fitting.likelihoods import Gaussian, Likelihood, Observations
from enumsr.forms.catalogue import Law
from enumsr.forms.form import Fitted, Form
from enumsr.forms.parsing import parse_template
from enumsr.knowledge.known import Known
from enumsr.regression.groups.mixed import MixedFit, MixedModel
from enumsr.regression.laws import law_cost
from enumsr.selection.assessment import Assessor
from enumsr.selection.ranking import by_description_length

MOST_COEFFICIENTS = 7  # of a search's formula


class Candidate(NamedTuple):
    """A form with typical values to start from."""

    fitted: Fitted
    law: Law | None = None

    @classmethod
    def of_tree(cls, tree: Node, symbols: Sequence[str]) -> "Candidate":
        """Return a search's formula, with its coefficients named as they are printed."""
        names = coefficient_names(tree.unknowns, symbols)
        printer = FormPrinter(symbols, names)
        text = printer.write(with_coefficients(tree, coefficient_values(tree))).text
        form = Form(parse_template(text, (*symbols, *names)), symbols, names, text=text)
        return cls(Fitted(form, np.array([node.value for node in printer.coefficients])))


class GroupedFit(NamedTuple):
    """A candidate's fit, as an entry of a ranking."""

    candidate: Candidate
    fit: MixedFit
    description_length: float

    @property
    def size(self) -> int:
        """The number of nodes in the printed formula."""
        return printed_size(self.fit.fitted.tree)

    @property
    def is_determined(self) -> bool:
        """Whether the rows determine every coefficient, so that none only cancels another."""
        fitted = self.fit.fitted
        typical = Assessor(aligned(self.fit), Gaussian()).as_it_is(
            fitted.tree, fitted.parameter_map
        )
        return bool(typical and all(estimate.determined for estimate in typical.estimates))


class GroupJudge(NamedTuple):
    """Fits candidates to some groups of rows, under one noise model."""

    rows: Observations
    likelihood: Likelihood
    known: Known

    def with_groups(self, most: int) -> "GroupJudge":
        """Return the judge of at most so many of the groups."""
        assert self.rows.groups is not None
        count = self.rows.groups.max() + 1
        # At random, since every second or third group may be a control.
        chosen = np.sort(np.random.default_rng(0).permutation(count)[:most])
        renumbered = self.rows._replace(groups=np.searchsorted(chosen, self.rows.groups))
        return self._replace(rows=renumbered.take(np.isin(self.rows.groups, chosen)))

    def model(self, candidate: Candidate, in_logs: Iterable[int] | None = None) -> MixedModel:
        """Return a candidate's model. By default, a law's positive parameters differ by factors."""
        (fitted, law), columns = candidate, self.rows.columns
        tree = normal_form(fitted.tree, columns)
        cost = formula_cost(tree, columns)
        cost = either(cost, law_cost(law, fitted.tree, columns)) if law else cost
        cost += self.known.dimensions.cost(tree) if self.known.dimensions else 0.0
        logs = (law.positive if law else []) if in_logs is None else list(in_logs)
        return MixedModel(
            fitted, np.isin(np.arange(len(fitted.values)), logs), cost, self.rows, self.likelihood
        )

    def loosest(self, candidates: Iterable[Candidate]) -> list[GroupedFit]:
        """Return the fits in which every coefficient differs, best first."""
        fits = [
            (c, self.model(c).fit(tuple(range(len(c.fitted.values)))))
            for c in candidates
            if len(c.fitted.values)
        ]
        return ranked(GroupedFit(c, fit, fit.description_length) for c, fit in fits if fit)

    def best_choices(self, entry: GroupedFit, count: int) -> list[GroupedFit]:
        """Return a candidate's fits with the likeliest few choices of varying coefficients."""
        candidate = entry.candidate._replace(fitted=entry.fit.fitted)
        fits = self.model(candidate).best_fits()[:count]
        return [GroupedFit(candidate, fit, fit.description_length) for fit in fits]

    def with_varying(self, entry: GroupedFit, varying: tuple[int, ...]) -> GroupedFit | None:
        """Return the best fit in which only these coefficients differ.

        Two rates can often trade places, so a shared one also starts from each other's value.
        """
        form, values = entry.fit.fitted.form, entry.fit.fitted.values
        starts = [values]
        for shared, other in product(sorted({*range(len(values))} - {*varying}), varying):
            starts.append(swapped := values.copy())
            swapped[[shared, other]] = values[[other, shared]]
        with np.errstate(all="ignore"):
            fits = ranked(self.refitted(entry, varying, Fitted(form, start)) for start in starts)
        return next(chain(filter(self.is_allowed, fits), fits), None)

    def refitted(
        self, entry: GroupedFit, varying: tuple[int, ...] | None = None, start: Fitted | None = None
    ) -> GroupedFit | None:
        """Return the fit to these rows, with coefficients that differ by factors if better."""
        candidate = entry.candidate._replace(fitted=start or entry.fit.fitted)
        varying = entry.fit.varying if varying is None else varying
        values = entry.fit.model.values(entry.fit.typical + entry.fit.effects)
        in_logs = set(np.flatnonzero(entry.fit.model.in_logs).tolist())
        of_one_sign = {k for k in varying if values[:, k].min() * values[:, k].max() > 0}
        ways = dict.fromkeys(frozenset(way) for way in (in_logs, in_logs | of_one_sign))
        fits = filter(None, [self.model(candidate, way).fit(varying) for way in ways])
        return min(
            (GroupedFit(candidate, f, f.description_length) for f in fits),
            key=by_description_length,
            default=None,
        )

    def with_best_noise(self, entry: GroupedFit, models: Sequence[Likelihood]) -> "GroupJudge":
        """Return the judge under the noise model that suits a fit best."""

        def cost(likelihood: Likelihood) -> float:
            fit = self._replace(likelihood=likelihood).refitted(entry)
            return fit.description_length + likelihood.cost if fit else math.inf

        return self._replace(likelihood=min(models, key=cost)) if models[1:] else self

    def is_allowed(self, entry: GroupedFit) -> bool:
        """Return whether the formula meets the requirements in every group."""
        if not self.known.requirements:
            return True
        fit, constraints = entry.fit, self.known.knowledge.constraints
        assert constraints
        values = fit.model.values(np.vstack([fit.typical + fit.effects, fit.typical]))
        trees = [Fitted(fit.fitted.form, own).tree for own in values]
        if any(constraints.broken(tree).any() for tree in trees):
            return False
        extremes = {*values.argmin(axis=0).tolist(), *values.argmax(axis=0).tolist()}
        return all(self.known.verdicts(trees[group]) for group in extremes)


def ranked(entries: Iterable[GroupedFit | None]) -> list[GroupedFit]:
    """Return the fits best first, without the failed ones."""
    return sorted(filter(None, entries), key=by_description_length)


def aligned(fit: MixedFit) -> Observations:
    """Return the rows as they would be in a typical group, with the noise as error bars.

    A search on these sees what all groups have in common, and what the formula misses of it.
    """
    rows, spread, own = fit.model.rows, fit.model.likelihood.wary_spread, fit.prediction
    typical = evaluate(fit.fitted.tree, rows.columns)
    typical = np.where(np.isfinite(typical), typical, own)
    sigma = spread(rows, typical)
    target = typical + (rows.target - own) * sigma / spread(rows, own)
    return Observations(rows.columns, target, rows.weights, fit.noise.scale * sigma)
