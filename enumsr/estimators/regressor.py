"""The scikit-learn estimator for a table's formula."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from enumsr.errors import InputError
from enumsr.estimators.base import SymbolicEstimator, with_shared_docs
from enumsr.estimators.inputs import (
    as_table,
    as_test_pair,
    check_labelled,
    column_labels,
    per_row,
    split_groups,
)
from enumsr.expression.evaluation import evaluate
from enumsr.expression.naming import Names
from enumsr.fitting.likelihoods import Observations
from enumsr.fitting.observations import FEWEST_ROWS, observe
from enumsr.io.models import Origin
from enumsr.regression.discovery import discover
from enumsr.regression.groups.coefficients import NEW, Grouping, about_new_groups
from enumsr.regression.options import Options
from enumsr.search.options import Bounds, Texts, position


@dataclass(repr=False, eq=False, kw_only=True)
class TableEstimator(SymbolicEstimator):
    """What the regressor and the classifier share: the formula of a table."""

    exhaustive: bool = False
    priority: str = "guided"
    laws: str | os.PathLike[str] = "default"
    units: str | Mapping[str, str] = "auto"
    require: Texts = None
    bounds: Bounds | None = None

    def _discover(
        self,
        rows: Observations,
        options: Options,
        test: Any,
        given: dict[str, Any],
        grouping: Grouping | None = None,
    ) -> Self:
        """Search, and set the fitted attributes. `given` holds the arguments of `fit`."""
        columns, name = self._column_names(), getattr(given["y"], "name", None)
        names = Names(columns, name if isinstance(name, str) and name not in columns else "")
        result = discover(
            rows, names, options, self._rows(*test) if test else None, labels=grouping
        )
        return self._set_result(result, rows, self._replay_call(result, given))

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        self.law_ = result.chosen.law and result.chosen.law.as_json()
        self.units_ = result.units
        return super()._set_result(result, data, origin)

    def _values(self, X: Any) -> np.ndarray:
        columns = self._columns(X)
        return evaluate(self.result_.chosen.tree, columns, Options(n_jobs=self.n_jobs).cores)

    def sympy(self) -> Any:
        """Return the chosen formula as a SymPy expression."""
        from enumsr.expression.symbolic import to_sympy

        return to_sympy(*self._fitted_result().printed)


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class SymbolicRegressor(RegressorMixin, TableEstimator):
    """Finds the formula behind a table. The same data and settings give the same formula.

    Parameters
    ----------
    grammar : "default", "classic", "rational", or the path of a .lark file.
    {parameters}
    loss : the noise model, such as "poisson" or "robust". See docs/uncertainty.md.
    exhaustive : fit every formula up to `max_size`, whatever it costs.
    priority : "guided", or "length-against-error" for the heuristic of Kammerer et al.
    laws : the catalogue of named laws: "default", "off", or the path of a .toml file.
    by : the column of X that labels groups of rows, which share one law. See docs/groups.md.
    shared : with `by` and a form, the coefficients that all groups have in common.
    units : "auto" for those in the headers, "off", or {{column: unit}}, with "y" for the target.
    require : what the formula must meet, such as ["y >= 0", "dy/dx <= 0"]. See docs/knowledge.md.
    bounds : where those inequalities must hold, as {{column: (low, high)}}.

    Attributes
    ----------
    formula_ : the chosen formula, in full precision.
    law_ : its name and usual parameters, if it is a named law; otherwise None.
    by_ : with groups, their `column`, and the `values` of the coefficients that differ.
    units_ : each coefficient's unit, if those of the columns are known.
    {attributes}
    """

    loss: str = "auto"
    by: str | int | None = None
    shared: Texts = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sigma: Any = None,
        test: Any = None,
        *,
        trials: Any = None,
        sigma_x: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Search for the formula, and return the estimator.

        `sample_weight` says how rows compare, and `sigma` holds the error bars of y.
        `sigma_x` holds those of some inputs, as {column: errors}.
        With `trials`, y counts the successes in so many trials, and the formula is their chance.
        `test` is a further pair (X, y), on which each formula is tested; with trials, its y is the
        share of successes. `X_val` and `y_val` are that pair as two arguments, so that a
        Pipeline's `transform_input` can name the first.
        Ctrl-C keeps the best formulas so far in the estimator, and is then raised.
        """
        options = Options(**self._settings())
        given = {"X": X, "y": y, "sample_weight": sample_weight, "sigma": sigma}
        given |= {
            "test": test,
            "trials": trials,
            "sigma_x": sigma_x,
            "X_val": X_val,
            "y_val": y_val,
        }
        test = as_test_pair(test, X_val, y_val)
        X, labels, grouping = split_groups(X, self.by)
        if grouping:
            check_labelled(labels, grouping)
        with self._fitting(X) as table:
            X, y = validate_data(self, table, y, dtype=np.float64, y_numeric=True)
            self._grouping, extras = grouping, (sample_weight, sigma, trials)
            groups = grouping.indices(labels) if grouping else None
            errors = self._input_errors(sigma_x, len(y))
            rows = _observed(X.T, y.astype(float), *extras, FEWEST_ROWS, groups, errors)
            return self._discover(rows, options, test, given, grouping)

    def _input_errors(self, sigma_x: Any, rows: int) -> np.ndarray | None:
        """Return the error bars of all inputs, (variables, rows), with 0 where there are none."""
        if sigma_x is None:
            return None
        if not isinstance(sigma_x, Mapping):
            raise InputError("sigma_x must map columns to their error bars")
        errors, names = np.zeros((self.n_features_in_, rows)), self._column_names()
        for column, values in sigma_x.items():
            index = (
                self._labels.index(column) if column in self._labels else position(column, names)
            )
            errors[index] = per_row(values, "sigma_x", rows)
        return errors if errors.any() else None

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        self._grouping, by_group = result.grouping, result.chosen.by_group
        self.by_ = by_group and by_group.as_json(result.grouping)
        return super()._set_result(result, data, origin)

    def _columns_and_groups(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Return X with the shape (variables, rows), and each row's group if the fit had groups."""
        check_is_fitted(self, "n_features_in_")
        if not (grouping := self._grouping):
            return self._columns(X), None
        if grouping.position is None and not column_labels(as_table(X)):
            raise InputError(f"X needs column names, to find its groups in {grouping.column!r}")
        by = grouping.column if grouping.position is None else grouping.position
        X, labels, _ = split_groups(X, by)
        if (new := (groups := grouping.indices(labels)) == NEW).any():
            warnings.warn(about_new_groups(int(new.sum()), grouping), stacklevel=3)
        return self._columns(X), groups

    def _rows(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        sigma: Any = None,
        trials: Any = None,
    ) -> Observations:
        columns, groups = self._columns_and_groups(X)
        if (target := per_row(y, "y", columns.shape[1])) is None:
            raise InputError("X needs its y")
        return _observed(columns, target, sample_weight, sigma, trials, 1, groups)

    def predict(self, X: Any) -> np.ndarray:
        """Return the formula's values: NaN where it is undefined. Named columns match by name."""
        check_is_fitted(self)
        return (
            self.result_.predict(*self._columns_and_groups(X))
            if self._grouping
            else self._values(X)
        )

    def predict_interval(self, X: Any, level: float = 0.95, noise: bool = False) -> np.ndarray:
        """Return each row's interval: for the formula's value or, with `noise`, a new row's."""
        columns, groups = self._columns_and_groups(X)
        if noise and not self.result_.knows_new_noise:
            own = "number of trials" if self.result_.loss == "binomial" else "error bar"
            raise InputError(
                f"a new row's noise is set by its own {own}, which the model cannot know"
            )
        return np.asarray(self.result_.interval(columns, level, noise, groups).T)


def _observed(
    columns: np.ndarray,
    target: np.ndarray,
    weights: Any,
    sigma: Any,
    trials: Any,
    fewest: int,
    groups: np.ndarray | None,
    sigma_x: np.ndarray | None = None,
) -> Observations:
    rows = len(target)
    weights, sigma = per_row(weights, "sample_weight", rows), per_row(sigma, "sigma", rows)
    trials = per_row(trials, "trials", rows)
    return observe(columns, target, weights, sigma, None, fewest, trials, groups, sigma_x)
