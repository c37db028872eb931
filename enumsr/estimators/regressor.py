"""The scikit-learn estimator for a table's formula."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from enumsr.errors import InputError
from enumsr.estimators.base import SymbolicEstimator, with_shared_docs
from enumsr.estimators.inputs import as_test_pair, per_row
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.observations import FEWEST_ROWS, observe
from enumsr.io.models import Origin
from enumsr.regression.discovery import Options, discover


@dataclass(repr=False, eq=False, kw_only=True)
class TableEstimator(SymbolicEstimator):
    """What the regressor and the classifier share: the formula of a table."""

    exhaustive: bool = False
    priority: str = "guided"
    laws: str | os.PathLike[str] = "default"

    def _discover(
        self, rows: Observations, options: Options, test: Any, given: dict[str, Any]
    ) -> Self:
        """Search, and set the fitted attributes. `given` holds the arguments of `fit`."""
        columns, name = self._column_names(), getattr(given["y"], "name", None)
        names = Names(columns, name if isinstance(name, str) and name not in columns else "")
        result = discover(rows, names, options, self._rows(*test) if test else None)
        return self._set_result(result, rows, self._replay_call(result, given))

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        self.law_ = result.chosen.law and result.chosen.law.as_json()
        return super()._set_result(result, data, origin)

    def _values(self, X: Any) -> np.ndarray:
        columns = self._columns(X)
        return evaluate(self.result_.chosen.tree, columns, Options(n_jobs=self.n_jobs).cores)

    def sympy(self) -> Any:
        """Return the chosen formula as a SymPy expression."""
        from enumsr.expression.symbolic import to_sympy

        return to_sympy(self._fitted_result().chosen.tree, list(self.result_.variables))


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class SymbolicRegressor(RegressorMixin, TableEstimator):
    """Finds the formula behind a table. The same data and settings give the same formula.

    Parameters
    ----------
    grammar : "default", "classic", "rational", or the path of a .lark file.
    {parameters}
    loss : the noise model, such as "poisson" or "robust". See docs/uncertainty.md.
    exhaustive : fit every formula up to `max_size`, whatever it costs.
    priority : "guided", or "length-against-error" for the heuristic of Kammerer et al.
    laws : the catalogue of named laws: "default", "off", or the path of a .toml file.

    Attributes
    ----------
    formula_ : the chosen formula, in full precision.
    law_ : its name and usual parameters, if it is a named law; otherwise None.
    {attributes}
    """

    loss: str = "auto"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sigma: Any = None,
        test: Any = None,
        *,
        trials: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Search for the formula, and return the estimator.

        `sample_weight` says how rows compare, and `sigma` holds the error bars of y.
        With `trials`, y counts the successes in so many trials, and the formula is their chance.
        `test` is a further pair (X, y), on which each formula is tested; with trials, its y is the
        share of successes. `X_val` and `y_val` are that pair as two arguments, so that a
        Pipeline's `transform_input` can name the first.
        Ctrl-C keeps the best formulas so far in the estimator, and is then raised.
        """
        options = Options(**self._settings())
        given = {"X": X, "y": y, "sample_weight": sample_weight, "sigma": sigma}
        given |= {"test": test, "trials": trials, "X_val": X_val, "y_val": y_val}
        test = as_test_pair(test, X_val, y_val)
        with self._fitting(X) as table:
            X, y = validate_data(self, table, y, dtype=np.float64, y_numeric=True)
            rows = _observed(X.T, y.astype(float), sample_weight, sigma, trials, FEWEST_ROWS)
            return self._discover(rows, options, test, given)

    def _rows(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        sigma: Any = None,
        trials: Any = None,
    ) -> Observations:
        columns = self._columns(X)
        if (target := per_row(y, "y", columns.shape[1])) is None:
            raise InputError("X needs its y")
        return _observed(columns, target, sample_weight, sigma, trials, fewest=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the formula's values: NaN where it is undefined. Named columns match by name."""
        return self._values(X)

    def predict_interval(self, X: Any, level: float = 0.95, noise: bool = False) -> np.ndarray:
        """Return each row's interval: for the formula's value or, with `noise`, a new row's."""
        columns = self._columns(X)
        if noise and not self.result_.knows_new_noise:
            own = "error bar" if self.result_.has_error_bars else "number of trials"
            raise InputError(
                f"a new row's noise is set by its own {own}, which the model cannot know"
            )
        return np.asarray(self.result_.interval(columns, level, noise).T)


def _observed(
    columns: np.ndarray, target: np.ndarray, weights: Any, sigma: Any, trials: Any, fewest: int
) -> Observations:
    rows = len(target)
    weights, sigma = per_row(weights, "sample_weight", rows), per_row(sigma, "sigma", rows)
    return observe(columns, target, weights, sigma, None, fewest, per_row(trials, "trials", rows))
