"""The scikit-learn estimator."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from enumsr.errors import InputError
from enumsr.regression.discovery import Options, discover, observe


class SymbolicRegressor(RegressorMixin, BaseEstimator):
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
        X = _as_table(X)
        self._labels = list(getattr(X, "columns", ()))
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
        weights = _per_row(sample_weight, "sample_weight", len(y))
        observations = observe(X.T, y.astype(float), weights, _per_row(sigma, "sigma", len(y)))
        self.result_ = discover(observations, list(names), options)
        self.formula_ = self.result_.chosen.formula
        self.front_, self.ranking_ = self.result_.front, self.result_.ranking
        if self.result_.stop_reason == "interrupted":
            raise KeyboardInterrupt
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The chosen formula's values: NaN where it is undefined. Named columns match by name."""
        check_is_fitted(self)
        X, names = _as_table(X), self._labels
        if names and hasattr(X, "columns") and set(names) <= set(X.columns):
            X = X[names]
        return self.result_.predict(validate_data(self, X, dtype=np.float64, reset=False).T)

    def sympy(self) -> Any:
        """The chosen formula as a SymPy expression."""
        from enumsr.expression.symbolic import to_sympy

        check_is_fitted(self)
        return to_sympy(self.result_.chosen.tree, list(self.result_.variables))

    def latex(self) -> str:
        import sympy

        expression = self.sympy()
        names = {s: sympy.latex(sympy.Symbol(s.name.strip("_"))) for s in expression.free_symbols}
        return sympy.latex(expression, symbol_names=names)


def _as_table(X: Any) -> Any:
    """A Series is one column."""
    return X.to_frame() if hasattr(X, "to_frame") else X


def _per_row(values: Any, name: str, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    values = np.full(rows, values) if np.isscalar(values) else values
    checked = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if checked.shape != (rows,):
        raise InputError(f"{name} has the shape {checked.shape}, but there are {rows} rows")
    return checked
