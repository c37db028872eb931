"""`SymbolicODE`: the differential equations behind a time series."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_array

from enumsr.dynamics.discovery import discover_system
from enumsr.dynamics.options import ODEOptions
from enumsr.dynamics.result import Headers
from enumsr.dynamics.series import Series, series_of
from enumsr.dynamics.starting import simulated_like
from enumsr.errors import InputError
from enumsr.estimators.base import SymbolicEstimator, with_shared_docs
from enumsr.estimators.inputs import (
    as_table,
    check_labelled,
    column_labels,
    per_row,
    select_columns,
    split_groups,
)
from enumsr.expression.editing import columns_used
from enumsr.io.export.systems import latex_rows
from enumsr.io.models import Origin
from enumsr.search.options import Column, position


def _numbers(X: Any) -> np.ndarray:
    """Return a table with the shape (rows, columns). It may have gaps, or be one flat column."""
    array = check_array(X, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan")
    return np.asarray(array[:, None] if array.ndim == 1 else array)


def _times(t: Any, rows: int) -> np.ndarray:
    """Return a time for each row."""
    if t is None or np.asarray(t).dtype.kind in "mMO":
        raise InputError(
            "t must hold numbers. Give dates as elapsed time, in a unit of your choice"
        )
    return np.asarray(per_row(t, "t", rows))


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class SymbolicODE(SymbolicEstimator):
    """Finds the differential equations behind a time series. See docs/odes.md.

    Parameters
    ----------
    grammar : the search space of each rate: "default", or the path of a .lark file.
    {parameters}
    by : the column of X that tells trajectories apart.
    inputs : the columns of X that were measured, but get no equation.

    Attributes
    ----------
    formulas_ : each variable's symbol, with its rate in full precision.
    {attributes}
    """

    by: Column | None = None
    inputs: Column | Sequence[Column] | None = None

    def fit(self, X: Any, t: Any) -> Self:
        """Search for the system, given the values X at the times t. A missing value is NaN."""
        settings = self._settings()
        for key in ("form", "guess"):
            if isinstance(equations := settings[key], Mapping):
                settings[key] = [f"{state} = {rate}" for state, rate in equations.items()]
        options = ODEOptions(**settings)
        with self._fitting(X):
            series, headers = self._series(X, t)
            self.n_features_in_ = len(headers.variables) + len(headers.inputs)
            result = discover_system(series, headers, options)
            return self._set_result(result, series, self._replay_call(result, {"X": X, "t": t}))

    def _series(self, X: Any, t: Any) -> tuple[Series, Headers]:
        """Return the rows of a fit, and their columns' names."""
        X, labels, grouping = split_groups(as_table(X), self.by)
        if grouping:
            check_labelled(labels, grouping)
        values, given = _numbers(X), column_labels(X)
        is_named = bool(given) and all(isinstance(label, str) for label in given)
        names = given if is_named else [f"x{k}" for k in range(values.shape[1])]
        wanted = [self.inputs] if isinstance(self.inputs, str | int) else self.inputs or []
        inputs = [*dict.fromkeys(position(column, names) for column in wanted)]
        if not (variables := [k for k in range(len(names)) if k not in inputs]):
            raise InputError("X needs a column that is no input")
        time = name if isinstance(name := getattr(t, "name", None), str) and name else "t"
        if time in names:
            raise InputError(f"X holds a column '{time}', which is the time's name. Leave it out")
        runs = grouping.indices(labels) if grouping else np.zeros(len(values), int)
        rows = Series(_times(t, len(values)), values[:, variables], values[:, inputs], runs)
        headers = Headers([names[k] for k in variables], [names[k] for k in inputs], time)
        if grouping:
            headers = headers._replace(by=grouping.column, labels=grouping.labels)
        return series_of(rows), headers._replace(input_places=inputs)

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        self.formulas_ = result.chosen.right_sides()
        if data is None:  # a stored model knows its own columns
            self.by, self.inputs = result.headers.by, result.headers.inputs or None
        return super()._set_result(result, data, origin)

    def _ordered(self, X: Any, states: int) -> np.ndarray:
        """Return so many states and then the inputs: by name, or an array's as the fit had them."""
        headers, symbols = self._fitted_result().headers, self.result_.chosen.states
        names = [*headers.variables, *symbols[len(headers.variables) : states], *headers.inputs]
        if set(names) <= set(labels := column_labels(X := as_table(X))):
            return _numbers(select_columns(X, names))
        if any(isinstance(label, str) for label in labels) or _numbers(X).shape[1] != len(names):
            raise InputError(f"X needs the columns {', '.join(names)}")
        places = [*headers.input_places] or [*range(states, len(names))]
        return np.c_[np.delete(_numbers(X), places, axis=1), _numbers(X)[:, places]]

    def _rows(self, X: Any, t: Any = None) -> Series:
        result = self._fitted_result()
        X, labels, grouping = split_groups(as_table(X), self.by)
        values = self._ordered(X, count := len(result.variables))
        runs = grouping.indices(labels) if grouping else np.zeros(len(values), int)
        times = _times(t, len(values))
        return series_of(Series(times, values[:, :count], values[:, count:], runs, result.held))

    def predict(self, X: Any, t: Any = None) -> np.ndarray:
        """Return the rate of each state, for rows of states and inputs. Some rates need times."""
        rates = self._fitted_result().chosen.rates
        values = self._ordered(X, len(rates))
        if t is None and any(values.shape[1] in columns_used(rate) for rate in rates):
            raise InputError("the rates depend on the time: pass it as t")
        times = _times(0.0 if t is None else t, len(values))
        return np.asarray(self.result_.predict(np.c_[values, times].T).T)

    def simulate(self, start: Any, t: Any, inputs: Any = None) -> np.ndarray:
        """Return the states at the times t, from `start` at the first. Past a blow-up, NaN.

        `inputs` holds their values at those times.
        """
        result, times = self._fitted_result(), _times(t, len(t))
        if hasattr(start, "keys") and any(isinstance(key, str) for key in dict(start)):
            names = [*result.headers.variables, *result.chosen.states[len(result.variables) :]]
            start = [dict(start).get(name, np.nan) for name in names]
        distinct, firsts, back = np.unique(times, return_index=True, return_inverse=True)
        drives, nothing = self._drives(inputs, len(times))[firsts], np.zeros(len(distinct), int)
        trajectory = series_of(Series(distinct, nothing[:, None], drives, nothing, result.held))
        states = result.simulate(np.ravel(np.asarray(start, float)), trajectory, back[0])[back]
        if (failed := np.isnan(states).any(axis=1)).any():
            warnings.warn(f"the integration fails before t = {times[failed][0]:g}", stacklevel=2)
        return np.asarray(states)

    def _drives(self, inputs: Any, rows: int) -> np.ndarray:
        """Return the inputs at each of so many times. A single number stands for all."""
        names = self.result_.headers.inputs
        if names and set(names) <= set(column_labels(inputs := as_table(inputs))):
            inputs = select_columns(inputs, names)
        inputs = np.full(rows, inputs) if np.isscalar(inputs) else inputs
        drives = np.empty((rows, 0)) if inputs is None else _numbers(inputs)
        if drives.shape != (rows, len(names)):
            raise InputError(f"it takes {len(names)} input(s) at each of the {rows} times")
        return drives

    def score(self, X: Any, t: Any) -> float:
        """Return the variance-weighted R² of the solutions from each trajectory's earliest row."""
        series = self._rows(X, t)
        states = simulated_like(self.result_, series)[:, : series.values.shape[1]]
        if not np.isfinite(states).all():
            return -np.inf
        variation = np.nansum((series.values - np.nanmean(series.values, axis=0)) ** 2)
        return float(1 - np.nansum((series.values - states) ** 2) / variation)

    def latex(self) -> str:
        """Return the system, as the rows of an `aligned` environment."""
        return latex_rows(self._fitted_result())

    def sympy(self) -> dict[Any, Any]:
        """Return each state's symbol with its rate, as SymPy expressions."""
        from enumsr.expression.symbolic import to_sympy
        from enumsr.expression.tree import variable

        chosen = self._fitted_result().chosen
        return {
            to_sympy(variable(k), chosen.symbols): to_sympy(rate, chosen.symbols)
            for k, rate in enumerate(chosen.rates)
        }
