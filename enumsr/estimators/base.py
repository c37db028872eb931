"""What both estimators do alike: take tables, and be saved and typeset."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from enumsr import storage
from enumsr.errors import InputError


class SymbolicEstimator(BaseEstimator):
    def _table_to_fit(self, X: Any) -> Any:
        """A Series is one column."""
        X = X.to_frame() if hasattr(X, "to_frame") else X
        self._labels = list(getattr(X, "columns", ()))
        return X

    def _names(self) -> list[str]:
        return list(
            getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        )

    def _keep(self, result: Any) -> Self:
        self.result_, self.formula_ = result, result.chosen.formula
        self.front_, self.ranking_ = result.front, result.ranking
        return self

    def _keep_or_raise(self, result: Any) -> Self:
        self._keep(result)
        if result.stop_reason == "interrupted":
            raise KeyboardInterrupt
        return self

    def _columns(self, X: Any) -> np.ndarray:
        """The shape is (variables, rows). Labelled columns match by label."""
        check_is_fitted(self)
        X = X.to_frame() if hasattr(X, "to_frame") else X
        if self._labels and hasattr(X, "columns") and set(self._labels) <= set(X.columns):
            X = X[self._labels]
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False).T)

    @classmethod
    def _restored(cls, saved: storage.Saved) -> Self:
        estimator, names = cls(), list(saved.result.variables.values())
        estimator.n_features_in_, estimator._labels = len(names), names if saved.named else []
        if saved.named:
            estimator.feature_names_in_ = np.array(names, object)
        return estimator._keep(saved.result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `enumsr.load` and the command line."""
        check_is_fitted(self)
        storage.save(self.result_, path, named=hasattr(self, "feature_names_in_"))

    def sympy(self) -> Any:
        """The chosen formula as a SymPy expression."""
        raise NotImplementedError

    def latex(self) -> str:
        import sympy

        expression = self.sympy()
        names = {s: sympy.latex(sympy.Symbol(s.name.strip("_"))) for s in expression.free_symbols}
        return str(sympy.latex(expression, symbol_names=names))


def per_row(values: Any, name: str, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    values = np.full(rows, values) if np.isscalar(values) else values
    checked = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if checked.shape != (rows,):
        raise InputError(f"{name} has the shape {checked.shape}, but there are {rows} rows")
    return np.asarray(checked)
