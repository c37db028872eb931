"""The scikit-learn estimator for a sample's density."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pyarrow_chunked_array
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from enumsr.density.options import Bounds, Column, DensityOptions
from enumsr.density.sample import Draws
from enumsr.estimators.base import SymbolicEstimator
from enumsr.estimators.inputs import check_test_rows, per_row
from enumsr.expression.naming import Names
from enumsr.search.options import Texts


class SymbolicDensity(DensityMixin, SymbolicEstimator):
    """Finds a closed-form, normalised density. The same data and settings give the same one.

    Parameters
    ----------
    grammar : "density", another built-in grammar, or the path of a .lark file.
    budget : the work to spend. The default takes about 10 s of search.
    time_limit : seconds to search for, in place of the default budget.
    n_jobs : cores; -1 is every usable one. They never change the result.
    bounds : known limits, as {column: (low, high)}. None leaves a side to be estimated.
    clusters : "auto", "off", or DBSCAN's radius in standard deviations.
    groups : "auto", "off", or lists of columns that are independent of the other lists.
    support : "auto", "box", "hull" or "level-set".
    bandwidth : the KDE's, in standard deviations. By default it is tuned.
    objective : "likelihood", or "kde" for least squares on the KDE.
    warm_start : whether marginal and conditional searches seed the joint one.
    max_size : the most nodes in the formula of one group and cluster.
    form : the text of a formula to fit in place of the search, or several. See docs/forms.md.
    guess : the text of a formula to start from and to rank with the rest, or several.
    holdout : the share of the rows to keep out of the fit, and to test on.
    top : the length of `ranking_`.
    memory : the most to use, in bytes or as a text such as "800MB".
    checkpoint : a file in which progress is saved, and from which a later fit continues.
    scheduler : a Dask client, or a scheduler's address. It never changes the result.

    Attributes
    ----------
    formula_ : the whole normalised density inside its support.
    support_ : that support, as inequalities. Empty if it is all of space.
    front_ : the densities that fit best for their size, by growing size.
    ranking_ : the best by description length, the chosen one first.
    coefficients_ : each coefficient's name, with its value and standard error.
    rivals_ : the formulas that the data cannot tell apart, with their probabilities.
    result_ : all that `enumsr density --json` reports.
    """

    def __init__(
        self,
        grammar: str | os.PathLike[str] = "density",
        budget: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = -1,
        *,
        bounds: Bounds | None = None,
        clusters: str | float = "auto",
        groups: str | Sequence[Sequence[Column]] = "auto",
        support: str = "auto",
        bandwidth: float | None = None,
        objective: str = "likelihood",
        warm_start: bool = True,
        max_size: int | None = None,
        form: Texts = None,
        guess: Texts = None,
        holdout: float | None = None,
        top: int = 10,
        memory: str | int = "2GB",
        checkpoint: str | os.PathLike[str] | None = None,
        scheduler: Any = None,
    ) -> None:
        self.grammar = grammar
        self.budget = budget
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.bounds = bounds
        self.clusters = clusters
        self.groups = groups
        self.support = support
        self.bandwidth = bandwidth
        self.objective = objective
        self.warm_start = warm_start
        self.max_size = max_size
        self.form = form
        self.guess = guess
        self.holdout = holdout
        self.top = top
        self.memory = memory
        self.checkpoint = checkpoint
        self.scheduler = scheduler

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        test: Any = None,
        *,
        X_val: Any = None,
    ) -> Self:
        """Search. Whole weights are counts; others say how rows compare. A 1-D X is one column.

        `test` holds further rows, on which each density is tested. `X_val` is the name for them
        in a Pipeline's `transform_input`.
        Ctrl-C keeps the best densities so far in the estimator, and is then raised.
        """
        from enumsr.density.discovery import discover_density

        options = DensityOptions(**self._settings())
        given = {"X": X, "sample_weight": sample_weight, "test": test, "X_val": X_val}
        check_test_rows(test, X_val)
        test = X_val if test is None else test
        with self._fitting():
            X = validate_data(self, self._table_to_fit(_as_column(X)), dtype=np.float64)
            draws = Draws(X.T, per_row(sample_weight, "sample_weight", len(X)))
            test_rows = None if test is None else self._rows(test)
            result = discover_density(draws, Names(self._names()), options, test_rows)
            self._keep_fit(result, draws, given)
        return self

    def _rows(self, X: Any, y: Any = None, sample_weight: Any = None) -> Draws:
        check_is_fitted(self, "n_features_in_")
        columns = self._columns(_as_column(X) if self.n_features_in_ == 1 else X)
        return Draws(columns, per_row(sample_weight, "sample_weight", columns.shape[1]))

    def _keep(self, result: Any) -> Self:
        self.support_ = result.chosen.support
        return super()._keep(result)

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

        check_is_fitted(self)
        return density_to_sympy(self.result_.chosen.density, list(self.result_.variables))


def _as_column(X: Any) -> Any:
    is_unnamed = isinstance(X, list | np.ndarray) or is_pyarrow_chunked_array(X)
    flat = is_unnamed and np.ndim(X) == 1
    return np.asarray(X).reshape(-1, 1) if flat else X
