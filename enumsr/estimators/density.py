"""The scikit-learn estimator for a sample's density."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pyarrow_chunked_array
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from enumsr.density.options import Bounds, Column, DensityOptions
from enumsr.density.sample import Draws
from enumsr.estimators.base import SymbolicEstimator, with_shared_docs
from enumsr.estimators.inputs import check_test_rows, per_row
from enumsr.expression.naming import Names
from enumsr.io.models import Origin


@with_shared_docs
@dataclass(repr=False, eq=False)
class SymbolicDensity(DensityMixin, SymbolicEstimator):
    """Finds a closed-form, normalised density. The same data and settings give the same one.

    Parameters
    ----------
    grammar : "density", another built-in grammar, or the path of a .lark file.
    {parameters}
    bounds : known limits, as {{column: (low, high)}}. None leaves a side to be estimated.
    clusters : "auto", "off", or DBSCAN's radius in standard deviations.
    groups : "auto", "off", or lists of columns that are independent of the other lists.
    support : its shape, such as "box" or "hull". See docs/densities.md.
    bandwidth : the KDE's, in standard deviations. By default it is tuned.
    objective : "likelihood", or "kde" for least squares on the KDE.
    warm_start : whether marginal and conditional searches seed the joint one.

    Attributes
    ----------
    formula_ : the whole normalised density inside its support.
    support_ : that support, as inequalities. Empty if it is all of space.
    {attributes}
    """

    grammar: str | os.PathLike[str] = "density"
    _: KW_ONLY
    bounds: Bounds | None = None
    clusters: str | float = "auto"
    groups: str | Sequence[Sequence[Column]] = "auto"
    support: str = "auto"
    bandwidth: float | None = None
    objective: str = "likelihood"
    warm_start: bool = True

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        test: Any = None,
        *,
        X_val: Any = None,
    ) -> Self:
        """Search for the density, and return the estimator.

        A 1-D X is one column. Whole weights are counts; others say how rows compare.
        `test` holds further rows, on which each density is tested. `X_val` is the name for them
        in a Pipeline's `transform_input`.
        Ctrl-C keeps the best densities so far in the estimator, and is then raised.
        """
        from enumsr.density.discovery import discover_density

        options = DensityOptions(**self._settings())
        given = {"X": X, "sample_weight": sample_weight, "test": test, "X_val": X_val}
        check_test_rows(test, X_val)
        test = X_val if test is None else test
        with self._fitting(_as_column(X)) as table:
            X = validate_data(self, table, dtype=np.float64)
            draws = Draws(X.T, per_row(sample_weight, "sample_weight", len(X)))
            test_rows = None if test is None else self._rows(test)
            result = discover_density(draws, Names(self._column_names()), options, test_rows)
            return self._set_result(result, draws, self._replay_call(result, given))

    def _rows(self, X: Any, y: Any = None, sample_weight: Any = None) -> Draws:
        check_is_fitted(self, "n_features_in_")
        columns = self._columns(_as_column(X) if self.n_features_in_ == 1 else X)
        return Draws(columns, per_row(sample_weight, "sample_weight", columns.shape[1]))

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        self.support_ = result.chosen.support
        return super()._set_result(result, data, origin)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log density: minus infinity outside the support."""
        columns = self._rows(X).points
        return np.asarray(self.result_.predict(columns))

    def score_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Return the low and high end for each row's log density."""
        columns = self._rows(X).points
        return np.asarray(self.result_.interval(columns, level).T)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the log-likelihood of all rows together, as for `KernelDensity`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Return draws, with the shape (n_samples, columns).

        As in scikit-learn, a `random_state` of None is the one that `numpy.random.seed` sets.
        """
        check_is_fitted(self)
        if isinstance(random_state, np.random.RandomState | None):
            random_state = check_random_state(random_state).randint(2**31)
        return np.asarray(self.result_.sample(n_samples, np.random.default_rng(random_state)).T)

    def sympy(self) -> Any:
        """Return the density inside its support, as a SymPy expression."""
        from enumsr.density.symbolic import density_to_sympy

        return density_to_sympy(self._fitted_result().chosen.density, list(self.result_.variables))


def _as_column(X: Any) -> Any:
    """Return a flat array or list as one column, and anything else as it is."""
    is_unnamed = isinstance(X, list | np.ndarray) or is_pyarrow_chunked_array(X)
    flat = is_unnamed and np.ndim(X) == 1
    return np.asarray(X).reshape(-1, 1) if flat else X
