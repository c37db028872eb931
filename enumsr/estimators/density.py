"""The scikit-learn estimator for a sample's density."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pyarrow_chunked_array
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from enumsr.density.options import DensityOptions
from enumsr.density.recording import Draws, censoring_marks
from enumsr.errors import InputError
from enumsr.estimators.base import SymbolicEstimator, with_shared_docs
from enumsr.estimators.inputs import check_test_rows, per_row
from enumsr.expression.naming import Names
from enumsr.io.models import Origin
from enumsr.search.options import Bounds, Column, Texts, box_of, position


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
    family : named families to fit in place of the search, such as "gamma" or a list of names.
    discrete : whether one column's whole numbers are counts: "auto", True or False.
    weights_are : "counts" of equal rows, "relative" weights, or "auto".

    Attributes
    ----------
    formula_ : the whole normalised density inside its support.
    support_ : that support, as inequalities. Empty if it is all of space.
    family_ : the name of the formula's family, or None.
    parameters_ : that family's usual parameters, each with its value and standard error.
    families_ : the named families of one column, best first, with their `nats` behind the formula.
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
    family: Texts = None
    discrete: bool | str = "auto"
    weights_are: str = "auto"

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        test: Any = None,
        *,
        X_val: Any = None,
        censored: Any = None,
        bins: Any = None,
    ) -> Self:
        """Search for the density, and return the estimator.

        A 1-D X is one column. `censored` is true where its value is only a lower limit. `bins`
        has the lower and upper edge of each row's class, in place of X, which may be None.
        `test` holds further rows, on which each density is tested. `X_val` is the name for them
        in a Pipeline's `transform_input`.
        Ctrl-C keeps the best densities so far in the estimator, and is then raised.
        """
        from enumsr.density.discovery import discover_density

        options = DensityOptions(**self._settings())
        given = {"X": X, "sample_weight": sample_weight, "test": test, "X_val": X_val}
        given |= {"censored": censored, "bins": bins}
        check_test_rows(test, X_val)
        test = X_val if test is None else test
        X = _classes(bins, None).points.T if X is None and bins is not None else X
        with self._fitting(_as_column(X)) as table:
            X = validate_data(self, table, dtype=np.float64, ensure_all_finite=bins is None)
            draws = _draws(X.T, sample_weight, censored, bins)
            test_rows = None if test is None else self._rows(test)
            result = discover_density(draws, Names(self._column_names()), options, test_rows)
            return self._set_result(result, draws, self._replay_call(result, given))

    def _rows(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
        bins: Any = None,
    ) -> Draws:
        check_is_fitted(self, "n_features_in_")
        if bins is not None:
            return _classes(bins, sample_weight)
        columns = self._columns(_as_column(X) if self.n_features_in_ == 1 else X)
        return _draws(columns, sample_weight, censored, None)

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        self.support_, named = result.chosen.support, result.families_as_json()
        self.family_, self.parameters_ = named["family"], named["parameters"]
        self.families_ = named["families"]
        return super()._set_result(result, data, origin)

    def _position(self, column: Column | None) -> int:
        check_is_fitted(self)
        if column is None and self.n_features_in_ > 1:
            raise InputError(
                f"this density has {self.n_features_in_} columns: pass one as `column`"
            )
        return (
            self._labels.index(column)
            if column in self._labels
            else position(column or 0, self._column_names())
        )

    def cdf(self, x: Any, column: Column | None = None) -> np.ndarray:
        """Return the probability of a value up to each x. Of several columns, name one."""
        return np.asarray(self._marginal(column).cdf(_flat(x, "x")))

    def sf(self, x: Any, column: Column | None = None) -> np.ndarray:
        """Return the probability of a value above each x, which keeps its digits in the tail."""
        return np.asarray(self._marginal(column).sf(_flat(x, "x")))

    def ppf(self, q: Any, column: Column | None = None) -> np.ndarray:
        """Return the quantiles at these levels, which lie between 0 and 1."""
        return np.asarray(self._marginal(column).ppf(_flat(q, "q")))

    def ppf_interval(self, q: Any, level: float = 0.95, column: Column | None = None) -> np.ndarray:
        """Return the low and high end for each quantile, with the doubt about the formula."""
        index = self._position(column)
        return np.asarray(self.result_.quantile_interval(index, _flat(q, "q"), level).T)

    def moments(self, column: Column | None = None) -> dict[str, float | None]:
        """Return the mean, sd, skewness and excess kurtosis. One that does not exist is None."""
        return dict(self._marginal(column).moments()._asdict())

    def _marginal(self, column: Column | None) -> Any:
        index = self._position(column)
        return self.result_.marginal(index)

    def probability(self, box: Bounds) -> float:
        """Return the probability of a box, {column: (low, high)}. None leaves a side open."""
        check_is_fitted(self)
        ranges: Bounds = {self._position(column): ends for column, ends in box.items()}
        return float(self.result_.probability(box_of(ranges, self._column_names())))

    def to_scipy(self) -> Any:
        """Return the density of one column as a frozen `scipy.stats` distribution."""
        from enumsr.density.distribution.frozen import frozen

        if len(self._fitted_result().variables) > 1:
            raise InputError("only a density of one column is a scipy.stats distribution")
        return frozen(self.result_)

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


def _flat(values: Any, name: str) -> np.ndarray:
    """Return a number, a flat array or one column as a flat array."""
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers") from None
    if array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must be flat or one column, not of the shape {array.shape}")
    return array.ravel()


def _classes(bins: Any, sample_weight: Any) -> Draws:
    edges = check_array(bins, dtype=np.float64, ensure_all_finite=False, input_name="bins")
    if edges.shape[1] != 2:
        raise InputError(f"bins must have the shape (rows, 2), not {edges.shape}")
    return Draws.in_classes(edges.T, per_row(sample_weight, "sample_weight", len(edges)))


def _draws(columns: np.ndarray, sample_weight: Any, censored: Any, bins: Any) -> Draws:
    """Return the rows that were passed to `fit`. `columns` has the shape (variables, rows)."""
    if bins is None:
        draws = Draws(columns, per_row(sample_weight, "sample_weight", columns.shape[1]))
        marks = per_row(censored, "censored", columns.shape[1])
        return draws if marks is None else draws.censored(censoring_marks(marks, "censored"))
    if censored is not None:
        raise InputError("give either bins or censored: a censored value is a class with no end")
    if (draws := _classes(bins, sample_weight)).points.shape != columns.shape:
        raise InputError("with bins, X must be None, or one column with a row for each class")
    return draws
