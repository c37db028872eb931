"""`SymbolicODE`: the differential equations behind a time series."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_array, check_is_fitted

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
        variables = [k for k in range(len(names)) if k not in inputs]
        if not variables or (times := per_row(t, "t", len(values))) is None:
            raise InputError("it takes times, and a column that is no input")
        time = name if isinstance(name := getattr(t, "name", None), str) and name else "t"
        if time in names:
            raise InputError(f"X holds a column '{time}', which is the time's name. Leave it out")
        runs = grouping.indices(labels) if grouping else None
        by = grouping.column if grouping else None
        headers = Headers([names[k] for k in variables], [names[k] for k in inputs], time, by)
        return series_of(times, values[:, variables], values[:, inputs], runs), headers

    def _set_result(self, result: Any, data: Any, origin: Origin) -> Self:
        self.formulas_ = result.chosen.right_sides()
        if data is None:  # a stored model knows its own columns
            self.by, self.inputs = result.headers.by, result.headers.inputs or None
        return super()._set_result(result, data, origin)

    def _rows(self, X: Any, t: Any = None) -> Series:
        series, headers = self._series(X, t)
        if headers[:2] != self.result_.headers[:2]:
            raise InputError(f"the columns must be those of the fit: {self._names()}")
        return series

    def _names(self) -> list[str]:
        """Return the columns that the rates take: the variables, any velocity, and the inputs."""
        headers, states = self.result_.headers, self.result_.chosen.states
        return [*headers.variables, *states[len(headers.variables) :], *headers.inputs]

    def predict(self, X: Any, t: Any = None) -> np.ndarray:
        """Return the rate of each state, for rows of states and inputs. Some rates need times."""
        check_is_fitted(self)
        names, rates = self._names(), self.result_.chosen.rates
        if set(names) <= set(column_labels(X := as_table(X))):
            values = _numbers(select_columns(X, names))
        elif (values := _numbers(X)).shape[1] != len(names) or isinstance(
            next(iter(column_labels(X)), None), str
        ):
            raise InputError(f"X needs the columns {', '.join(names)}")
        else:  # an array has its inputs where the fit's had them
            places = [int(name[1:]) for name in names] if _are_numbered(names) else slice(None)
            values = values[:, places]
        if t is None and any(len(names) in columns_used(rate) for rate in rates):
            raise InputError("the rates depend on the time: pass it as t")
        times = per_row(0.0 if t is None else t, "t", len(values))
        return np.asarray(self.result_.predict(np.c_[values, times].T).T)

    def simulate(self, start: Any, t: Any, inputs: Any = None) -> np.ndarray:
        """Return the states at the times t, from `start` at the earliest. Past a blow-up, NaN.

        `inputs` holds their values at those times.
        """
        result, times = self._fitted_result(), _numbers(t)[:, 0]
        if hasattr(start, "keys") and set(wanted := self._names()[: len(self.formulas_)]) <= {
            *start.keys()
        }:
            start = [start[name] for name in wanted]
        names = result.headers.inputs
        if names and set(names) <= set(column_labels(inputs := as_table(inputs))):
            inputs = select_columns(inputs, names)
        drives = np.empty((len(times), 0)) if inputs is None else _numbers(inputs)
        if drives.shape != (len(times), len(names)) or not np.isfinite(times).all():
            raise InputError(f"it takes finite times, and {len(names)} input(s) at each")
        states = result.simulate(np.ravel(np.asarray(start, float)), times, drives)
        if (failed := np.isnan(states).any(axis=1)).any():
            warnings.warn(f"the integration fails before t = {times[failed].min():g}", stacklevel=2)
        return np.asarray(states)

    def score(self, X: Any, t: Any) -> float:
        """Return the variance-weighted R² of the solutions that start from each first row of X."""
        series = self._rows(X, t)
        states = simulated_like(self._fitted_result(), series)[:, : series.values.shape[1]]
        rows = np.isfinite(series.values).all(axis=1)
        if not np.isfinite(states).all():
            return -np.inf
        return float(r2_score(series.values[rows], states[rows], multioutput="variance_weighted"))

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


def _are_numbered(names: Sequence[str]) -> bool:
    return sorted(names) == sorted(f"x{k}" for k in range(len(names)))
