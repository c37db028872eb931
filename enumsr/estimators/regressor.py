"""The scikit-learn estimator for a table's formula."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from enumsr.errors import InputError
from enumsr.estimators.base import SymbolicEstimator
from enumsr.estimators.inputs import check_test_rows, per_row
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.observations import observe
from enumsr.regression.discovery import Options, discover
from enumsr.search.options import Texts


class SymbolicRegressor(RegressorMixin, SymbolicEstimator):
    """Finds the formula behind a table. The same data and settings give the same formula.

    Parameters
    ----------
    grammar : "default", "classic", "rational", or the path of a .lark file.
    budget : the work to spend. The default takes about 10 s; an exact fit ends it sooner.
    time_limit : seconds to search for, in place of the default budget.
    n_jobs : cores; -1 is every usable one. They never change the result.
    loss : the noise: "auto", "squared", "relative", "poisson", or "robust" to outliers.
    max_size : the most nodes that a formula may have.
    exhaustive : fit every formula up to `max_size`, whatever it costs.
    form : the text of a formula to fit in place of the search, or several. See docs/forms.md.
    guess : the text of a formula to start from and to rank with the rest, or several.
    holdout : the share of the rows to keep out of the fit, and to test on.
    top : the length of `ranking_`.
    memory : the most to use, in bytes or as a text such as "800MB".
    checkpoint : a file in which progress is saved, and from which a later fit continues.
    scheduler : a Dask client, or a scheduler's address. It never changes the result.
    priority : "guided", or "length-against-error" for the heuristic of Kammerer et al.

    Attributes
    ----------
    formula_ : the chosen formula, in full precision.
    front_ : the formulas that fit best for their size, by growing size.
    ranking_ : the best by description length, the chosen one first.
    coefficients_ : each coefficient's name, with its value and standard error.
    rivals_ : the formulas that the data cannot tell apart, with their probabilities.
    result_ : all that `enumsr fit --json` reports.
    """

    def __init__(
        self,
        grammar: str | os.PathLike[str] = "default",
        budget: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = -1,
        *,
        loss: str = "auto",
        max_size: int | None = None,
        exhaustive: bool = False,
        form: Texts = None,
        guess: Texts = None,
        holdout: float | None = None,
        top: int = 10,
        priority: str = "guided",
        memory: str | int = "2GB",
        checkpoint: str | os.PathLike[str] | None = None,
        scheduler: Any = None,
    ) -> None:
        self.grammar = grammar
        self.budget = budget
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.loss = loss
        self.max_size = max_size
        self.exhaustive = exhaustive
        self.form = form
        self.guess = guess
        self.holdout = holdout
        self.top = top
        self.memory = memory
        self.checkpoint = checkpoint
        self.scheduler = scheduler
        self.priority = priority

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
        """Search. `sample_weight` says how rows compare, and `sigma` holds the error bars of y.

        `test` is a further pair (X, y), on which each formula is tested. `X_val` and `y_val` are
        that pair as two arguments, so that a Pipeline's `transform_input` can name the first.
        Ctrl-C keeps the best formulas so far in the estimator, and is then raised.
        """
        options = Options(**self._settings())
        given = {"X": X, "y": y, "sample_weight": sample_weight, "sigma": sigma}
        given |= {"test": test, "X_val": X_val, "y_val": y_val}
        test = _test_pair(test, X_val, y_val)
        name = getattr(y, "name", None)
        with self._fitting():
            X, y = validate_data(self, self._table_to_fit(X), y, dtype=np.float64, y_numeric=True)
            weights = per_row(sample_weight, "sample_weight", len(y))
            observations = observe(X.T, y.astype(float), weights, per_row(sigma, "sigma", len(y)))
            target_name = name if isinstance(name, str) and name not in self._names() else ""
            names = Names(self._names(), target_name)
            result = discover(observations, names, options, self._rows(*test) if test else None)
            self._keep_fit(result, observations, given)
        return self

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

        check_is_fitted(self)
        return to_sympy(self.result_.chosen.tree, list(self.result_.variables))


def _test_pair(test: Any, X_val: Any, y_val: Any) -> Any:
    """Return the test rows as (X, y), whichever way they were given, or None."""
    check_test_rows(test, X_val)
    if (X_val is None) != (y_val is None):
        raise InputError("give X_val and y_val together")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("test must be a pair (X, y)")
    return test if X_val is None else (X_val, y_val)
