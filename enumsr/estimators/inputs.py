"""What users pass to an estimator: dataframes of any library, values by row, and test rows."""

import inspect
import traceback
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_into_dataframe
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array

from enumsr.errors import InputError
from enumsr.regression.groups.coefficients import Grouping, in_order, label_text
from enumsr.search.options import position


def as_table(X: Any) -> Any:
    """Return a series or a record batch as a dataframe, and anything else as it is."""
    if (pyarrow := get_pyarrow()) and isinstance(X, pyarrow.RecordBatch):
        return pyarrow.table(X)
    return X.to_frame() if hasattr(X, "to_frame") else X


def column_labels(X: Any) -> list[Any]:
    """Return a dataframe's column labels, which pandas lets be numbers. An array has none."""
    return list(nw.from_native(X).columns) if is_into_dataframe(X) else []


def select_columns(frame: Any, labels: list[Any]) -> Any:
    """Return the dataframe's columns that have these labels, in this order."""
    positions = {label: position for position, label in enumerate(column_labels(frame))}
    selected = nw.from_native(frame, eager_only=True)[:, [positions[label] for label in labels]]
    return selected.to_native()


def split_groups(X: Any, by: str | int | None) -> tuple[Any, list[str], Grouping | None]:
    """Return X without its column of groups, that column's labels as text, and their grouping."""
    if by is None:
        return X, [], None
    if names := column_labels(X := as_table(X)):
        if by not in names and not (isinstance(by, int) and 0 <= by < len(names)):
            raise InputError(
                f"the groups' column {by!r} is none of X's: {', '.join(map(repr, names))}"
            )
        name = by if by in names else names[int(by)]
        cells = nw.from_native(select_columns(X, [name]), eager_only=True).to_numpy()[:, 0]
        rest = select_columns(X, [other for other in names if other != name])
        place = None if isinstance(name, str) else names.index(name)
    else:
        array = np.asarray(X, object if isinstance(X, list) else None)
        place = position(by, [f"x{k}" for k in range(array.shape[1] if array.ndim == 2 else 0)])
        name, cells, rest = f"x{place}", array[:, place], np.delete(array, place, axis=1)
    labels = list(map(label_text, cells.tolist()))
    return rest, labels, Grouping(str(name), in_order(labels), place)


def check_labelled(labels: list[str], grouping: Grouping) -> None:
    """Refuse rows to fit that have no group."""
    if missing := {"", "nan", "None", "<NA>", "NaT"} & set(labels):
        row = labels.index(min(missing))
        raise InputError(f"row {row} has no group in the column {grouping.column!r}")


def per_row(values: Any, name: str, rows: int) -> np.ndarray | None:
    """Return one finite number for each row. A single number stands for all rows."""
    if values is None:
        return None
    values = np.full(rows, values) if np.isscalar(values) else values
    checked = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if checked.shape != (rows,):
        raise InputError(f"{name} has the shape {checked.shape}, but there are {rows} rows")
    return np.asarray(checked)


def as_test_pair(test: Any, X_val: Any, y_val: Any) -> Any:
    """Return a table's test rows as (X, y), whichever way they were given, or None."""
    check_test_rows(test, X_val)
    if (X_val is None) != (y_val is None):
        raise InputError("give X_val and y_val together")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("test must be a pair (X, y)")
    return test if X_val is None else (X_val, y_val)


def check_test_rows(test: Any, X_val: Any) -> None:
    """Refuse test rows that are given twice, or that miss a transformation of the fitted rows."""
    if test is None and X_val is None:
        return
    if test is not None and X_val is not None:
        raise InputError("give either test or X_val, not both")
    argument, callers = "X_val" if test is None else "test", _callers_of_fit()
    for caller in callers:
        if isinstance(caller, TransformedTargetRegressor):
            raise InputError("TransformedTargetRegressor transforms no test rows. Use holdout")
        if not isinstance(caller, Pipeline) or not any(caller[-1] is inner for inner in callers):
            continue
        transforms = any(step not in (None, "passthrough") for _, step in caller.steps[:-1])
        if transforms and argument not in (caller.transform_input or ()):
            raise InputError(
                "the Pipeline transforms X but not the test rows. Pass them as X_val (and y_val) "
                'to a Pipeline with transform_input=["X_val"] and metadata routing, or use holdout'
            )


def _callers_of_fit() -> list[Any]:
    """Return the objects whose `fit` is running in this thread.

    A Pipeline tells its steps nothing of itself, so only the call stack shows it.
    """
    frames = traceback.walk_stack(inspect.currentframe())
    return [frame.f_locals.get("self") for frame, _ in frames if frame.f_code.co_name == "fit"]
