"""The scikit-learn estimator for a table's formula."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from enumsr.errors import InputError
from enumsr.estimators.base import SymbolicEstimator, with_shared_docs
from enumsr.estimators.inputs import check_test_rows, per_row
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.observations import observe
from enumsr.regression.discovery import Options, discover


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class SymbolicRegressor(RegressorMixin, SymbolicEstimator):
    """Finds the formula behind a table. The same data and settings give the same formula.

    Parameters
    ----------
    grammar : "default", "classic", "rational", or the path of a .lark file.
    {parameters}
    loss : the noise model, such as "poisson" or "robust". See docs/uncertainty.md.
    exhaustive : fit every formula up to `max_size`, whatever it costs.
    priority : "guided", or "length-against-error" for the heuristic of Kammerer et al.

    Attributes
    ----------
    formula_ : the chosen formula, in full precision.
    {attributes}
    """

    loss: str = "auto"
    exhaustive: bool = False
    priority: str = "guided"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sigma: Any = None,
        test: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Search for the formula, and return the estimator.

        `sample_weight` says how rows compare, and `sigma` holds the error bars of y.
        `test` is a further pair (X, y), on which each formula is tested. `X_val` and `y_val` are
        that pair as two arguments, so that a Pipeline's `transform_input` can name the first.
        Ctrl-C keeps the best formulas so far in the estimator, and is then raised.
        """
        options = Options(**self._settings())
        given = {"X": X, "y": y, "sample_weight": sample_weight, "sigma": sigma}
        given |= {"test": test, "X_val": X_val, "y_val": y_val}
        test = _test_pair(test, X_val, y_val)
        name = getattr(y, "name", None)
        with self._fitting(X) as table:
            X, y = validate_data(self, table, y, dtype=np.float64, y_numeric=True)
            weights = per_row(sample_weight, "sample_weight", len(y))
            observations = observe(X.T, y.astype(float), weights, per_row(sigma, "sigma", len(y)))
            columns = self._column_names()
            names = Names(columns, name if isinstance(name, str) and name not in columns else "")
            result = discover(observations, names, options, self._rows(*test) if test else None)
            return self._set_result(result, observations, self._replay_call(result, given))

    def _rows(
        self, X: Any, y: Any = None, sample_weight: Any = None, sigma: Any = None
    ) -> Observations:
        columns = self._columns(X)
        if (target := per_row(y, "y", rows := columns.shape[1])) is None:
            raise InputError("X needs its y")
        weights = per_row(sample_weight, "sample_weight", rows)
        return observe(columns, target, weights, per_row(sigma, "sigma", rows), fewest=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the formula's values: NaN where it is undefined. Named columns match by name."""
        columns = self._columns(X)
        return evaluate(self.result_.chosen.tree, columns, Options(n_jobs=self.n_jobs).cores)

    def predict_interval(self, X: Any, level: float = 0.95, noise: bool = False) -> np.ndarray:
        """Return each row's interval: for the formula's value or, with `noise`, a new row's."""
        columns = self._columns(X)
        if noise and self.result_.has_error_bars:
            raise InputError("a new row's noise is its own error bar, which the model cannot know")
        return np.asarray(self.result_.interval(columns, level, noise).T)

    def sympy(self) -> Any:
        """Return the chosen formula as a SymPy expression."""
        from enumsr.expression.symbolic import to_sympy

        return to_sympy(self._fitted_result().chosen.tree, list(self.result_.variables))


def _test_pair(test: Any, X_val: Any, y_val: Any) -> Any:
    """Return the test rows as (X, y), whichever way they were given, or None."""
    check_test_rows(test, X_val)
    if (X_val is None) != (y_val is None):
        raise InputError("give X_val and y_val together")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("test must be a pair (X, y)")
    return test if X_val is None else (X_val, y_val)
