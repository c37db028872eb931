"""The scikit-learn estimator for a table's formula."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from enumsr.estimators.base import SymbolicEstimator, per_row
from enumsr.regression.discovery import Options, discover, observe


class SymbolicRegressor(RegressorMixin, SymbolicEstimator):
    """Finds the formula behind a table. The same data and settings give the same formula.

    Parameters
    ----------
    grammar : "default", "classic", "rational", or the path of a .lark file.
    budget : the work to spend. The default takes about 10 s; an exact fit ends it sooner.
    time_limit : seconds to search for, in place of the default budget.
    n_jobs : threads; -1 is every usable core. They never change the result.
    loss : "auto", or "squared" for noise of one size, or "relative" for noise in proportion.
    max_size : the most nodes that a formula may have.
    exhaustive : fit every formula up to `max_size`, whatever it costs.
    top : the length of `ranking_`.
    priority : "guided", or "length-against-error" for the heuristic of Kammerer et al.

    Attributes
    ----------
    formula_ : the chosen formula, in full precision.
    front_ : the formulas that fit best for their size, by growing size.
    ranking_ : the best by description length, the chosen one first.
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
        top: int = 10,
        priority: str = "guided",
    ) -> None:
        self.grammar = grammar
        self.budget = budget
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.loss = loss
        self.max_size = max_size
        self.exhaustive = exhaustive
        self.top = top
        self.priority = priority

    def fit(self, X: Any, y: Any, sample_weight: Any = None, sigma: Any = None) -> Self:
        """Search. `sample_weight` says how rows compare, and `sigma` holds the error bars of y.

        Ctrl-C keeps the best formulas so far in the estimator, and is then raised.
        """
        options = Options(**self.get_params())
        name = getattr(y, "name", None)
        X, y = validate_data(self, self._table_to_fit(X), y, dtype=np.float64, y_numeric=True)
        weights = per_row(sample_weight, "sample_weight", len(y))
        observations = observe(X.T, y.astype(float), weights, per_row(sigma, "sigma", len(y)))
        target_name = name if isinstance(name, str) and name not in self._names() else ""
        return self._keep_or_raise(discover(observations, self._names(), options, target_name))

    def predict(self, X: Any) -> np.ndarray:
        """The chosen formula's values: NaN where it is undefined. Named columns match by name."""
        columns = self._columns(X)
        return np.asarray(self.result_.predict(columns))

    def sympy(self) -> Any:
        """The chosen formula as a SymPy expression."""
        from enumsr.expression.symbolic import to_sympy

        check_is_fitted(self)
        return to_sympy(self.result_.chosen.tree, list(self.result_.variables))
