"""From an assessment to a row of the result, with all that is reported of it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from enumsr.expression.editing import coefficient_values, columns_used, with_digits
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import coefficient_names
from enumsr.expression.operators import COEFFICIENT
from enumsr.expression.printing import FormPrinter, Printer, to_text
from enumsr.fitting.likelihoods import Likelihood, Observations, StudentT
from enumsr.fitting.weighted import norm
from enumsr.regression.diagnostics import FEWEST_ROWS_TO_TEST, columns_with_structure, lacks_fit
from enumsr.regression.intervals import Band
from enumsr.regression.result import ChiSquared, Formula, NamedLaw
from enumsr.regression.singularities import singularities
from enumsr.selection.assessment import Assessment
from enumsr.selection.uncertainty import Coefficients, digits_allowed, row_lengths

_ROUNDING_ROWS, _STRUCTURE_ROWS = 2048, 20_000  # the most on which each is judged
_ROUNDING_SHARE = 0.05  # of the residual, by which rounding for display may move the predictions


def share_explained(rows: Observations, likelihood: Likelihood, prediction: np.ndarray) -> float:
    """Return R², the share of the target's variance that a fit explains, on the noise's scale."""
    if not np.ptp(rows.target):
        return 1.0
    shares = rows.weights if rows.trials is None else rows.weights * rows.trials
    if rows.sigma is not None:
        spread = likelihood.spread(rows, prediction)
        shares = shares * (spread.min() / spread) ** 2
    target, roots = likelihood.stabilised(rows.target), np.sqrt(shares)
    variation = norm(roots * (target - shares / shares.sum() @ target))
    return (
        1 - (norm(roots * (target - likelihood.stabilised(prediction))) / (variation or 1.0)) ** 2
    )


class Describer:
    """Turns the assessments of one table into rows of its result."""

    def __init__(
        self,
        observations: Observations,
        test: Observations | None,
        likelihood: Likelihood,
        symbols: Sequence[str],
    ) -> None:
        self._observations, self._test = observations, test
        self._likelihood, self._symbols = likelihood, symbols
        self._sample = observations.thinned(_ROUNDING_ROWS)
        # Equal rows count once for a formula, but as replicates for its errors.
        self._copies = observations.rows / float(observations.weights.sum())

    def __call__(self, fit: Assessment, row: int) -> Formula:
        text, _, size = Printer(self._symbols).write(fit.tree)
        digits, family = self._digits_needed(fit), fit.generalisations[-1]
        snapped = family.rank > fit.rank
        return Formula(
            row=row,
            formula=text,
            rounded=to_text(fit.tree, self._symbols, digits),
            size=size,
            n_coefficients=len(fit.estimates) if not fit.law else fit.rank,
            description_length=fit.description_length,
            given={fit.role: fit.parameter_map.form} if fit.parameter_map and fit.role else {},
            rmse=fit.rmse,
            test_rmse=self._test_rmse(fit),
            r2=share_explained(
                self._observations, self._likelihood, evaluate(fit.tree, self._observations.columns)
            ),
            chi2=self._chi_squared(fit),
            exact=fit.exact,
            matches_digits=fit.matches_digits,
            structure=self.structure(fit),
            negative_log_likelihood=fit.negative_log_likelihood,
            noise=fit.noise.unbiased_scale(fit.rank),
            tails=self._tails(fit),
            estimates=self._estimates(fit),
            unsnapped=self._estimates(family) if snapped and not fit.exact else None,
            digits={} if fit.exact and fit.noise.residuals else self._digits_allowed(fit),
            tree=fit.tree,
            band=self.band(fit),
            is_shrunk=fit.is_shrunk,
            law=fit.law and NamedLaw(fit.law.name, fit.law.also, self._estimates(fit.law.fit)),
            singularities=singularities(fit.tree, self._observations, self._symbols),
        )

    def band(self, fit: Assessment) -> Band:
        """Return the uncertainty of a formula's values, with none of its constants snapped."""
        family = fit.generalisations[-1]
        return Band(family.tree, np.nan_to_num(self._covariance_factor_of_tree(family)))

    def _covariance_factor(self, fit: Assessment) -> np.ndarray:
        """Return the covariance factor of the estimates, with equal rows as replicates."""
        return fit.covariance_factor / math.sqrt(self._copies)

    def _tails(self, fit: Assessment) -> StudentT | None:
        """Return the distribution of a new row's residual, unless it is normal."""
        rows = self._observations.thinned(_STRUCTURE_ROWS)
        if (tails := self._likelihood.tails(rows, evaluate(fit.tree, rows.columns))) is None:
            return None
        unbiased = fit.noise.unbiased_scale(fit.rank) / fit.noise.scale
        return tails._replace(scale=tails.scale * unbiased)

    def _covariance_factor_of_tree(self, fit: Assessment) -> np.ndarray:
        """Return the covariance factor of the tree's coefficients, not of a form's names."""
        return (
            fit.parameter_map.mixing @ self._covariance_factor(fit)
            if fit.parameter_map
            else self._covariance_factor(fit)
        )

    def _estimates(self, fit: Assessment) -> Coefficients:
        """Return the coefficients, named in the order in which they are printed."""
        if fit.parameter_map:
            form = fit.parameter_map.form
            names = fit.parameter_map.names
            order = list(range(len(fit.estimates)))
        else:
            names = coefficient_names(len(fit.estimates), self._symbols)
            printer = FormPrinter(self._symbols, names)
            form = printer.write(fit.tree).text
            nodes = [node for node in fit.tree.walk() if node.op == COEFFICIENT]
            places = {id(node): index for index, node in enumerate(nodes)}
            order = [places[id(node)] for node in printer.coefficients]
        fixed = [name for name, k in zip(names, order, strict=True) if fit.estimates[k].is_fixed]
        estimates = Coefficients.of(
            form,
            {name: fit.estimates[index].value for name, index in zip(names, order, strict=True)},
            self._covariance_factor(fit)[order],
            [fit.estimates[index].determined for index in order],
            fit.noise.freedom(fit.rank),
        )
        return replace(estimates, fixed=fixed)

    def _digits_needed(self, fit: Assessment) -> int:
        """Return the digits at which rounding moves the predictions little beside the residual."""
        columns, target = self._sample.columns, self._sample.target
        prediction = evaluate(fit.tree, columns)
        allowed = max(_ROUNDING_SHARE * norm(target - prediction), 1e-10 * norm(target - target[0]))

        def moved(digits: int) -> float:
            return norm(evaluate(with_digits(fit.tree, digits), columns) - prediction)

        return next((digits for digits in range(4, 17) if moved(digits) <= allowed), 17)

    def _digits_allowed(self, fit: Assessment) -> dict[float, int]:
        """Return each coefficient's digits for a paper: rounding raises χ² by less than 1."""
        sample, prediction = self._sample, evaluate(fit.tree, self._sample.columns)
        spread = fit.noise.scale * self._likelihood.wary_spread(sample, prediction)
        weights = np.sqrt(sample.weights * self._observations.rows / sample.weights.sum()) / spread

        def is_close(digits: dict[float, int]) -> bool:
            rounded = evaluate(with_digits(fit.tree, digits), sample.columns)
            return norm(weights * (rounded - prediction)) < 1

        errors = row_lengths(self._covariance_factor_of_tree(fit)).tolist()
        return digits_allowed(coefficient_values(fit.tree).tolist(), errors, is_close)

    def _test_rmse(self, fit: Assessment) -> float | None:
        if (test := self._test) is None:
            return None
        residual = test.target - evaluate(fit.tree, test.columns)
        rmse = norm(np.sqrt(test.weights / test.weights.sum()) * residual)
        return rmse if math.isfinite(rmse) else None

    def _chi_squared(self, fit: Assessment) -> ChiSquared | None:
        rows = self._observations
        pearson = self._likelihood.chi_squared(rows, evaluate(fit.tree, rows.columns))
        if pearson is None or fit.noise.p_value is None:
            return None
        value, terms = pearson
        return ChiSquared(value, terms - fit.rank, fit.noise.p_value)

    def structure(self, fit: Assessment) -> list[str] | None:
        """Return the symbols along which the residual has a trend. None if rows are too few."""
        if fit.exact or fit.matches_digits:
            return []
        if lacks_fit(fit.tree, fit.rank, self._observations, self._likelihood):
            return [self._symbols[column] for column in columns_used(fit.tree) or [0]]
        if round(self._observations.weights.sum()) < FEWEST_ROWS_TO_TEST:
            return None
        rows = self._observations.thinned(_STRUCTURE_ROWS)
        columns = columns_with_structure(fit.tree, rows, self._likelihood)
        return [self._symbols[column] for column in columns]
