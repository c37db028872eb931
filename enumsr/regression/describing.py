"""From an assessment to a row of the result, with all that is reported of it."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from enumsr.expression.editing import coefficient_values, with_digits
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import coefficient_names
from enumsr.expression.operators import COEFFICIENT
from enumsr.expression.printing import FormPrinter, Printer, to_text
from enumsr.fitting.fits import norm
from enumsr.fitting.likelihoods import Likelihood, Observations, StudentT
from enumsr.regression.diagnostics import FEWEST_ROWS_TO_TEST, columns_with_structure
from enumsr.regression.result import Band, ChiSquared, Formula
from enumsr.selection.assessment import Assessment
from enumsr.selection.uncertainty import Coefficients, digits_allowed, row_lengths

_ROUNDING_ROWS, _STRUCTURE_ROWS = 2048, 20_000


class Describer:
    def __init__(
        self,
        observations: Observations,
        test: Observations | None,
        likelihood: Likelihood,
        symbols: Sequence[str],
    ) -> None:
        self._observations, self._test = observations, test
        self._likelihood, self._symbols = likelihood, symbols
        self._few = observations.thinned(_ROUNDING_ROWS)
        # Equal rows count once for a formula, but as replicates for its errors.
        self._copies = observations.rows / float(observations.weights.sum())
        shares, target = observations.weights / observations.weights.sum(), observations.target
        self._variation = norm(np.sqrt(shares) * (target - shares @ target)) * bool(np.ptp(target))

    def __call__(self, found: Assessment, row: int) -> Formula:
        text, _, size = Printer(self._symbols).write(found.tree)
        digits, family = self._digits_needed(found), found.unsnapped or found
        snapped = len(family.estimates) > len(found.estimates)
        return Formula(
            row=row,
            formula=text,
            rounded=to_text(found.tree, self._symbols, digits),
            size=size,
            n_coefficients=len(found.estimates),
            description_length=found.description_length,
            given={found.tie.role: found.tie.form} if found.tie and found.tie.role else {},
            rmse=found.rmse,
            test_rmse=self._test_rmse(found),
            r2=1 - (found.rmse / self._variation) ** 2 if self._variation else 1.0,
            chi2=self._chi_squared(found),
            exact=found.exact,
            matches_digits=found.matches_digits,
            structure=self._structure(found),
            negative_log_likelihood=found.negative_log_likelihood,
            noise=found.noise.unbiased_scale(found.root.shape[1]),
            tails=self._tails(found),
            estimates=self._estimates(found),
            unsnapped=self._estimates(family) if snapped and not found.exact else None,
            digits={} if found.exact and found.noise.residuals else self._digits_allowed(found),
            tree=found.tree,
            band=Band(family.tree, np.nan_to_num(self._root_of_tree(family))),
        )

    def _root(self, found: Assessment) -> np.ndarray:
        return found.root / math.sqrt(self._copies)

    def _tails(self, found: Assessment) -> StudentT | None:
        rows = self._observations.thinned(_STRUCTURE_ROWS)
        if (tails := self._likelihood.tails(rows, evaluate(found.tree, rows.columns))) is None:
            return None
        unbiased = found.noise.unbiased_scale(found.root.shape[1]) / found.noise.scale
        return tails._replace(scale=tails.scale * unbiased)

    def _root_of_tree(self, found: Assessment) -> np.ndarray:
        return found.tie.mixing @ self._root(found) if found.tie else self._root(found)

    def _estimates(self, found: Assessment) -> Coefficients:
        if found.tie:
            form, names, order = found.tie.form, found.tie.names, list(range(len(found.estimates)))
        else:
            names = coefficient_names(len(found.estimates), self._symbols)
            printer = FormPrinter(self._symbols, names)
            form = printer.write(found.tree).text
            nodes = [node for node in found.tree.walk() if node.op == COEFFICIENT]
            places = {id(node): at for at, node in enumerate(nodes)}
            order = [places[id(node)] for node in printer.coefficients]
        return Coefficients.of(
            form,
            {name: found.estimates[at].value for name, at in zip(names, order, strict=True)},
            self._root(found)[order],
            [found.estimates[at].determined for at in order],
            found.noise.freedom(found.root.shape[1]),
        )

    def _digits_needed(self, found: Assessment) -> int:
        """So many that rounding moves the predictions by little beside the residual."""
        columns, target = self._few.columns, self._few.target
        prediction = evaluate(found.tree, columns)
        allowed = max(0.05 * norm(target - prediction), 1e-10 * norm(target - target[0]))

        def moved(digits: int) -> float:
            return norm(evaluate(with_digits(found.tree, digits), columns) - prediction)

        return next((digits for digits in range(4, 17) if moved(digits) <= allowed), 17)

    def _digits_allowed(self, found: Assessment) -> dict[float, int]:
        """Rounding raises χ² by less than 1."""
        few, prediction = self._few, evaluate(found.tree, self._few.columns)
        spread = found.noise.scale * self._likelihood.wary_spread(few, prediction)
        weights = np.sqrt(few.weights * self._observations.rows / few.weights.sum()) / spread

        def is_close(digits: dict[float, int]) -> bool:
            rounded = evaluate(with_digits(found.tree, digits), few.columns)
            return norm(weights * (rounded - prediction)) < 1

        errors = row_lengths(self._root_of_tree(found)).tolist()
        return digits_allowed(coefficient_values(found.tree).tolist(), errors, is_close)

    def _test_rmse(self, found: Assessment) -> float | None:
        if (test := self._test) is None:
            return None
        residual = test.target - evaluate(found.tree, test.columns)
        rmse = norm(np.sqrt(test.weights / test.weights.sum()) * residual)
        return rmse if math.isfinite(rmse) else None

    def _chi_squared(self, found: Assessment) -> ChiSquared | None:
        rows = self._observations
        pearson = self._likelihood.chi_squared(rows, evaluate(found.tree, rows.columns))
        if pearson is None or (freedom := pearson[1] - found.root.shape[1]) < 1:
            return None
        value = pearson[0]
        return ChiSquared(value, freedom, float(chdtrc(freedom, value)))

    def _structure(self, found: Assessment) -> list[str] | None:
        if found.exact or found.matches_digits:
            return []
        if len(self._observations.target) < FEWEST_ROWS_TO_TEST:
            return None
        rows = self._observations.thinned(_STRUCTURE_ROWS)
        columns = columns_with_structure(found.tree, rows, self._likelihood)
        return [self._symbols[column] for column in columns]
