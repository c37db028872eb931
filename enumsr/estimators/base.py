"""What both estimators do alike: take tables, and be saved, exported and shown."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from enumsr.errors import InputError
from enumsr.estimators.inputs import as_table, column_labels, select_columns
from enumsr.io import models as model_files
from enumsr.io.export import export
from enumsr.io.export.latex import latex_formula
from enumsr.output_files import write_atomically
from enumsr.search.options import PLACEMENT
from enumsr.selection.findings import Row


class SymbolicEstimator(BaseEstimator):
    """The base of `SymbolicRegressor` and `SymbolicDensity`."""

    _is_clone = False

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def _settings(self) -> dict[str, Any]:
        """Return the search's options.

        Cross-validation fits many clones on other rows or settings, which cannot share one file.
        """
        return self.get_params() | {"checkpoint_per_search": self._is_clone}

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Undo a fit that fails. One that Ctrl-C cut short is kept, and the interrupt passed on."""
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
        if self.result_.stop_reason == "interrupted":
            raise KeyboardInterrupt

    def _table_to_fit(self, X: Any) -> Any:
        table = as_table(X)
        self._labels = column_labels(table)
        return table

    def _names(self) -> list[str]:
        return list(
            getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        )

    def _keep(self, result: Any) -> Self:
        self.result_, self.formula_ = result, result.chosen.formula
        self.front_, self.ranking_ = result.front, result.ranking
        plain = result.as_json()
        self.coefficients_, self.rivals_ = plain["coefficients"], plain["rivals"]
        return self

    def _keep_fit(self, result: Any, data: Any, arguments: dict[str, Any]) -> None:
        """Keep a result with its data, and the call that repeats it from `fit`'s arguments."""
        defaults, settings = type(self)().get_params(), self.get_params()
        settings |= {key: defaults[key] for key in PLACEMENT}
        if self.time_limit or result.stop_reason == "interrupted":
            settings |= {"budget": result.work or None, "time_limit": None}
        changed = [f"{key}={value!r}" for key, value in settings.items() if value != defaults[key]]
        given = [key for key, value in arguments.items() if value is not None]
        given = [key if key in ("X", "y") else f"{key}={key}" for key in given]
        call = f"{type(self).__name__}({', '.join(changed)}).fit({', '.join(given)})"
        self._origin, self._data = model_files.Origin(call), data
        self._keep(result)

    def _columns(self, X: Any) -> np.ndarray:
        """Return X with the shape (variables, rows). Labelled columns match by label."""
        check_is_fitted(self, "n_features_in_")
        labels = column_labels(X := as_table(X))
        shared = set(self._labels) & set(labels)
        if shared and len(shared) == len(self._labels):
            X = select_columns(X, self._labels)
        elif shared and not hasattr(self, "feature_names_in_"):  # else scikit-learn objects
            raise InputError(f"the columns are {labels}, but the model's are {self._labels}")
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False).T)

    @classmethod
    def _restored(cls, saved: model_files.Saved) -> Self:
        estimator, names = cls(), list(saved.result.variables.values())
        estimator.n_features_in_, estimator._labels = (
            len(names),
            names if saved.named else saved.labels or [],
        )
        if saved.named:
            estimator.feature_names_in_ = np.array(names, object)
        estimator._origin, estimator._data = saved.origin, None
        return estimator._keep(saved.result)

    def __getstate__(self) -> dict[str, Any]:
        """Like a saved model, a pickled one holds no data, and no connection."""
        state = dict(super().__getstate__())
        dropped = ["_data"] + ["scheduler"] * (not isinstance(state.get("scheduler"), str))
        return {key: None if key in dropped else value for key, value in state.items()}

    def select(self, row: int | Row) -> Self:
        """Return a copy with another formula: an entry of `front_` or `ranking_`, or its `row`."""
        check_is_fitted(self)
        other = copy.copy(self)
        other._data = self._data
        return other._keep(self.result_.with_row(row.row if isinstance(row, Row) else row))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `enumsr.load` and the command line."""
        check_is_fitted(self)
        numbered = self._labels and all(isinstance(label, int | float) for label in self._labels)
        named, labels = hasattr(self, "feature_names_in_"), self._labels if numbered else None
        model_files.save(self.result_, path, self._origin, named, labels)

    def sympy(self) -> Any:
        """Return the chosen formula as a SymPy expression."""
        raise NotImplementedError

    def latex(self) -> str:
        """Return the chosen formula, with as many digits as its uncertainties allow."""
        check_is_fitted(self)
        return latex_formula(self.result_)

    def export(self, to: str) -> str:
        """Return an equation for "latex", or the source of a function for "python" or "c"."""
        check_is_fitted(self)
        return export(self.result_, to)

    def _rows(self, X: Any, *arguments: Any, **keywords: Any) -> Any:
        """Further data, given as to `fit`."""
        raise NotImplementedError

    def _rows_to_show(self, *data: Any, **keywords: Any) -> Any:
        check_is_fitted(self)
        if data or keywords:
            return self._rows(*data, **keywords)
        if self._data is None:
            raise InputError("a stored model holds no data: pass them here, as they were for `fit`")
        return self._data

    def plot(self, *data: Any, **keywords: Any) -> Any:
        """Return a matplotlib figure: the formula with its data, or with data given as to `fit`."""
        from matplotlib import pyplot

        from enumsr.report.page import draw

        rows = self._rows_to_show(*data, **keywords)
        draw(figure := pyplot.figure(layout="constrained"), self.result_, rows)
        return figure

    def report(self, path: str | os.PathLike[str], *data: Any, **keywords: Any) -> None:
        """Write one HTML file, with the data as for `plot`."""
        from enumsr.report.page import report

        rows = self._rows_to_show(*data, **keywords)
        write_atomically(path, report(self.result_, rows, self._origin.command))

    def _repr_html_inner(self) -> str:
        """What scikit-learn shows in a notebook."""
        if not hasattr(self, "result_"):
            return str(super()._repr_html_inner())
        from enumsr.report.page import front_as_html

        return front_as_html(self.result_)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}
