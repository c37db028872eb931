"""What all estimators do alike: take tables, and be saved, exported and shown."""

import copy
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from enumsr.errors import InputError
from enumsr.estimators.inputs import as_table, column_labels, select_columns
from enumsr.io.export import export
from enumsr.io.export.latex import latex_formula
from enumsr.io.models import Origin, SavedModel, save_model
from enumsr.report.replay import replay_settings
from enumsr.search.options import Texts
from enumsr.selection.findings import Findings, Row

Estimator = TypeVar("Estimator", bound=type)

_SHARED_PARAMETERS = """\
budget : the work to spend. The default takes about 10 s of search.
time_limit : seconds to search for, in place of the default budget.
n_jobs : cores; -1 is every usable one. They never change the result.
max_size : the most nodes in a formula; of a density, in that of one group and cluster.
form : the text of a formula to fit in place of the search, or several. See docs/forms.md.
guess : the text of a formula to start from and to rank with the rest, or several.
holdout : the share of the rows to keep out of the fit, and to test on.
top : the number of formulas in `ranking_`.
memory : the most to use, in bytes or as a text such as "800MB".
checkpoint : a file in which progress is saved, and from which a later fit continues.
scheduler : a Dask client, or a scheduler's address. It never changes the result."""
_SHARED_ATTRIBUTES = """\
front_ : the formulas that fit best for their size, by growing size.
ranking_ : the best by description length, the chosen one first.
coefficients_ : each coefficient's name, with its value and standard error.
rivals_ : the formulas that the data cannot tell apart, with their probabilities.
result_ : all that the command line reports with `--json`."""


def with_shared_docs(estimator: Estimator) -> Estimator:
    """Fill in {parameters} and {attributes} in an estimator's docstring."""
    shared = {"parameters": _SHARED_PARAMETERS, "attributes": _SHARED_ATTRIBUTES}
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").format(**shared)
    return estimator


@dataclass(repr=False, eq=False)
class SymbolicEstimator(BaseEstimator):
    """The base of all estimators. scikit-learn reads their parameters from `__init__`."""

    grammar: str | os.PathLike[str] = "default"
    budget: int | None = None
    time_limit: float | None = None
    n_jobs: int | None = -1
    _: KW_ONLY
    max_size: int | None = None
    form: Texts = None
    guess: Texts = None
    holdout: float | None = None
    top: int = 10
    memory: str | int = "2GB"
    checkpoint: str | os.PathLike[str] | None = None
    scheduler: Any = None

    _is_clone = False

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._is_clone = True
        return clone

    def _settings(self) -> dict[str, Any]:
        """Return the search's options. Clones fit other rows, and cannot share a checkpoint."""
        return self.get_params() | {"checkpoint_per_search": self._is_clone}

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Any]:
        """Yield X as a table, and undo a fit that fails. Ctrl-C is raised once the fit is kept."""
        before = vars(self).copy()
        try:
            self._labels = column_labels(table := as_table(X))
            yield table
        except BaseException:
            self.__dict__ = before
            raise
        if self.result_.stop_reason == "interrupted":
            raise KeyboardInterrupt

    def _column_names(self) -> list[str]:
        numbered = [f"x{column}" for column in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _replay_call(self, result: Any, arguments: dict[str, Any]) -> Origin:
        """Return the Python call that gives a result again, from the arguments of its `fit`."""
        settings = replay_settings(result, self.get_params(), type(self)().get_params())
        changed = [f"{name}={value!r}" for name, value in settings.items()]
        given = [name for name, value in arguments.items() if value is not None]
        given = [name if name in ("X", "y", "t") else f"{name}={name}" for name in given]
        return Origin(f"{type(self).__name__}({', '.join(changed)}).fit({', '.join(given)})")

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        """Set the fitted attributes. `data` is kept for plots, and is None in a stored model."""
        self.result_, self._data, self._origin = result, data, origin
        self.formula_ = result.chosen.formula
        self.front_, self.ranking_ = result.front, result.ranking
        plain = Findings.as_json(result)
        self.coefficients_, self.rivals_ = plain["coefficients"], plain["rivals"]
        return self

    def _fitted_result(self) -> Any:
        check_is_fitted(self)
        return self.result_

    def _columns(self, X: Any) -> np.ndarray:
        """Return X with the shape (variables, rows). Labelled columns match by label."""
        check_is_fitted(self, "n_features_in_")
        labels = column_labels(X := as_table(X))
        shared = set(self._labels) & set(labels)
        if shared and len(shared) == len(self._labels):
            X = select_columns(X, self._labels)
        elif shared and not hasattr(self, "feature_names_in_"):  # else scikit-learn refuses
            raise InputError(f"the columns are {labels}, but the model's are {self._labels}")
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False).T)

    @classmethod
    def _from_saved(cls, saved: SavedModel) -> Self:
        estimator, names = cls(), list(saved.result.variables.values())
        estimator.n_features_in_ = len(names)
        estimator._labels = names if saved.named else saved.labels or []
        if saved.classes:
            estimator.classes_ = np.array(saved.classes)
        if saved.named:
            estimator.feature_names_in_ = np.array(names, object)
        return estimator._set_result(saved.result, None, saved.origin)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle: as in a saved model, without data or a connection."""
        scheduler = self.scheduler if isinstance(self.scheduler, str) else None
        return {**super().__getstate__(), "_data": None, "scheduler": scheduler}

    def select(self, row: int | Row) -> Self:
        """Return a copy with another formula: an entry of `front_` or `ranking_`, or its `row`."""
        result = self._fitted_result().with_row(row.row if isinstance(row, Row) else row)
        return copy.copy(self)._set_result(result, self._data, self._origin)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `enumsr.load` and the command line."""
        result, named = self._fitted_result(), hasattr(self, "feature_names_in_")
        numbered = self._labels and all(isinstance(label, int | float) for label in self._labels)
        classes = tuple(self.classes_.tolist()) if hasattr(self, "classes_") else None
        save_model(result, path, self._origin, named, self._labels if numbered else None, classes)

    def latex(self) -> str:
        """Return the chosen formula, with as many digits as its uncertainties allow."""
        return latex_formula(self._fitted_result())

    def export(self, to: str) -> str:
        """Return an equation for "latex", or the source of a function for "python" or "c"."""
        return export(self._fitted_result(), to)

    def _rows(self, X: Any, *arguments: Any, **keywords: Any) -> Any:
        """Return further data, given as to `fit`, in the form that a search takes."""
        raise NotImplementedError

    def _rows_to_show(self, *data: Any, **keywords: Any) -> Any:
        """Return the given data or, without any, those of the last `fit`."""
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
        from enumsr.report.page import write_report

        rows = self._rows_to_show(*data, **keywords)
        write_report(path, self.result_, rows, self._origin.command)

    def _repr_html_inner(self) -> str:
        """Return what a notebook shows: the front, once there is one."""
        if not hasattr(self, "result_"):
            return str(super()._repr_html_inner())
        from enumsr.report.page import front_as_html

        return front_as_html(self.result_)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}
