"""Rows that sum up other rows, known by their values and their place."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from enumsr.io.tables.cells import is_number, is_word
from enumsr.io.tables.table import Column
from enumsr.io.tables.times import is_time

_LAST_ROWS = 8  # in which statistics are looked for
_MOST_ROWS = 5000  # in a longer table, subtotals are known by their label alone
_FEWEST_SUMMED = 3  # 1, 2, 3 is data
_FEWEST_UNLABELLED = 5  # rows, for a sum to be known by its values alone
_MOST_COLUMNS = 30  # that are compared
_CLOSE = 0.05  # standard deviations; rounding to few digits must not make a match by chance
_TELLING_DIGITS = 5  # that no value shares with a sum by chance
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe):?", re.I)
_MEAN = re.compile(r"(mean|average|avg|mittelwert):?", re.I)
_OTHER = re.compile(
    r"(min(imum)?|max(imum)?|median|count|n|s[de]m?|std|std?\.? ?dev|var(iance)?)\W?", re.I
)

Statistic = Callable[[np.ndarray], Any]
_TOTALS: list[Statistic] = [np.sum, np.mean, partial(np.std, ddof=1)]
# A record often equals one of these, so they count only beside one of the above.
_OTHERS: list[Statistic] = [np.min, np.max, np.median, np.std, len, partial(np.var, ddof=1)]
_OTHERS += [lambda values: values.std(ddof=1) / len(values) ** 0.5]
_OTHERS += [lambda values: values.std(ddof=1) / values.mean()]


def find_summaries(columns: list[Column]) -> np.ndarray:
    """Return for each record whether it is a subtotal, or one of the statistics at the end."""
    first = columns[0]
    numeric = list(islice((c for c in columns if c.sample and not c.is_text), _MOST_COLUMNS))
    is_summary = first.sheet.find(first.place, "ubtotal", "ub-total", "UBTOTAL")[first.rows]
    if (count := len(first.rows)) <= _MOST_ROWS and numeric:
        is_summary[_subtotals(first, numeric)] = True
    start = count
    while start > max(count - _LAST_ROWS, 2) and not is_number(_label(first, start - 1)):
        start -= 1
    records = np.flatnonzero(~is_summary)
    for top in records[records >= min(start, count - 1)]:
        above, rows = records[records < top], records[records >= top]
        # The rows of a summary follow each other to the end, and one of them is telling.
        is_labelled = not first.is_text or all(_is_named(_label(first, row)) for row in rows)
        is_labelled |= _is_named(_label(first, top)) and _is_statistic(numeric, top, above)
        if (is_labelled and _is_total(first, numeric, top, above, _TOTALS)) or (
            all(_is_statistic(numeric, row, above) for row in rows[1:])
            and any(_is_total(first, numeric, row, above, _TOTALS) for row in rows)
            and _is_statistic(numeric, top, above)
        ):
            is_summary[rows] = True
            break
    return is_summary


def _is_named(label: str) -> bool:
    return any(word.fullmatch(label) for word in (_TOTAL, _MEAN, _OTHER))


def _label(first: Column, row: int) -> str:
    return first.sheet.cells(first.place, first.rows[[row]])[0]


def _subtotals(first: Column, numeric: list[Column]) -> list[int]:
    """Return the labelled rows that are the sum of those since the last such row."""
    found, start, total = [], 0, 0.0
    for row, value in enumerate(np.nan_to_num(numeric[-1].rough, posinf=0, neginf=0).tolist()):
        is_close = abs(value - total) <= _CLOSE * abs(total) > 0
        total += value
        if (
            is_close
            and not is_number(_label(first, row))
            and _is_total(first, numeric, row, np.arange(start, row), [np.sum])
        ):
            found.append(row)
            start, total = row + 1, 0.0
    return found if len(found) > 1 or not first.is_text else []


def _is_total(
    first: Column, numeric: list[Column], row: int, above: np.ndarray, statistics: list[Statistic]
) -> bool:
    """Return whether a row is a statistic of those above it, beyond what chance would give."""
    label, filled = _label(first, row), [c for c in numeric if np.isfinite(c.rough[row])]
    if _TOTAL.fullmatch(label) and first.sample.count(label) <= 1:
        return True
    if is_word(label) and not is_time(label) and (first.holds_times or not first.is_text):
        # A word among numbers or dates labels no record.
        is_formula = any(cell[:1] == "=" for cell in first.sheet.row(first.rows[row]))
        matches = (_matches(c, row, above, s) for c in filled for s in statistics)
        return _is_named(label) or is_formula or any(matches)
    if not filled or np.isfinite(filled[0].rough[above]).sum() < _FEWEST_SUMMED:
        return False
    is_long = len(above) >= _FEWEST_UNLABELLED
    digits = max(len(f"{abs(c.rough[row]):.12g}".replace(".", "").strip("0")) for c in filled)
    for statistic in statistics[:1] if is_number(label) else statistics:
        if all(_matches(column, row, above, statistic) for column in filled):
            is_sum = statistic is np.sum
            if is_number(label) or _is_like_others(first, label, above):
                if not (is_sum and is_long and digits):
                    return False
            elif not label or _MEAN.fullmatch(label) or (is_sum and is_long and digits > 1):
                return True
            # If y = 2x, a match in y follows from that in x: it takes two independent ones.
            values = np.nan_to_num([c.rough[above] for c in filled], posinf=0, neginf=0)
            values -= 0 if is_sum else values.mean(axis=1, keepdims=True)
            return (is_sum and digits >= _TELLING_DIGITS) or bool(np.linalg.matrix_rank(values) > 1)
    return False


def _is_like_others(first: Column, label: str, above: np.ndarray) -> bool:
    """Return whether the label differs from one just above it only in digits, as `R5` from `R4`."""
    others = first.sheet.cells(first.place, first.rows[above[-_LAST_ROWS:]])
    return re.sub(r"\d", "", label) in {re.sub(r"\d", "", other) for other in others}


def _is_statistic(numeric: list[Column], row: int, above: np.ndarray) -> bool:
    filled = [column for column in numeric if np.isfinite(column.rough[row])]
    return any(all(_matches(c, row, above, s) for c in filled) for s in _TOTALS + _OTHERS)


def _matches(column: Column, row: int, above: np.ndarray, statistic: Statistic) -> bool:
    """Return whether the row's cell is the statistic of the cells above it, rounded."""
    value, values = column.rough[row], column.rough[above]
    if len(values := values[np.isfinite(values)]) < 2:
        return False
    with np.errstate(all="ignore"):
        error = abs(statistic(values) - value) - 1e-12 * abs(value)
        decimals = len(np.format_float_positional(value).partition(".")[2])
        return bool(error <= 0.5 * 10.0**-decimals and error <= _CLOSE * values.std())
