"""Rows that sum up other rows, known by their values and their place."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from enumsr.io.tables.cells import is_number, is_word
from enumsr.io.tables.table import Column

_LAST_ROWS = 8  # in which statistics are looked for
_MOST_ROWS_WITH_SUBTOTALS = 5000  # in a longer table, they are known by their label alone
_FEWEST_SUMMED = 3  # 1, 2, 3 is data
_CLOSE = 0.01  # standard deviations; rounding to few digits must not make a match by chance
_TELLING_DIGITS = 5  # that no value shares with a sum by chance
_LABEL = re.compile(r"(grand )?(totals?|sum|summe|mean|average|avg|mittelwert):?", re.I)

Statistic = Callable[[np.ndarray], float]
_TOTALS: list[Statistic] = [np.sum, np.mean, partial(np.std, ddof=1)]
_OTHERS: list[Statistic] = [np.min, np.max, np.median, np.std, len]  # which data often equal


def find_summaries(columns: list[Column]) -> np.ndarray:
    """Return for each record whether it is a subtotal, or one of the statistics at the end."""
    first, numeric = columns[0], [c for c in columns if c.sample and not c.is_text]
    is_summary = first.sheet.matches(first.place, "(?i)^sub-?total$")[first.rows]
    if not numeric:
        return is_summary
    if len(first.rows) <= _MOST_ROWS_WITH_SUBTOTALS:
        is_summary[_subtotals(first, numeric)] = True
    count = len(first.rows)
    labels = dict(
        zip(
            range(count - 1, 1, -1),
            _labels(first, np.arange(count)[: -_LAST_ROWS - 1 : -1]),
            strict=False,
        )
    )
    for start in sorted(labels):
        if any(is_number(labels[row]) for row in range(start + 1, count)):
            continue
        above = np.flatnonzero(~is_summary[:start])
        for row in range(start, count):
            is_named = _LABEL.fullmatch(labels[row]) and first.sample.count(labels[row]) <= 1
            if is_named or _sums_up(first, numeric, row, above, _TOTALS):
                is_summary[start:] = True
                return is_summary
            if not any(all(_matches(c, row, above, s) for c in numeric) for s in _OTHERS):
                break
    return is_summary


def _labels(first: Column, rows: np.ndarray) -> list[str]:
    return first.sheet.cells(first.place, first.rows[rows])


def _subtotals(first: Column, numeric: list[Column]) -> list[int]:
    """Return the labelled rows that are the sum of those since the last such row."""
    found, start, values = [], 0, np.nan_to_num(numeric[-1].rough, posinf=0, neginf=0).tolist()
    total = 0.0
    for row, (label, value) in enumerate(
        zip(_labels(first, np.arange(len(values))), values, strict=True)
    ):
        is_close = (
            row > start + 1 and abs(value - total) <= _CLOSE * abs(total) and not is_number(label)
        )
        total += value
        if is_close and _sums_up(first, numeric, row, np.arange(start, row), [np.sum]):
            found.append(row)
            start, total = row + 1, 0.0
    return found if len(found) > 1 or not first.is_text else []


def _sums_up(
    first: Column, numeric: list[Column], row: int, above: np.ndarray, statistics: list[Statistic]
) -> bool:
    """Return whether a row is a statistic of those above it, beyond what chance would give."""
    label, cells = _labels(first, np.array([row]))[0], first.sheet.row(first.rows[row])
    filled = [c for c in numeric if c.place < len(cells) and is_number(cells[c.place])]
    if is_word(label) and not first.is_text:  # a word among numbers labels no record
        return any(_matches(c, row, above, s) for c in filled for s in statistics + _OTHERS)
    if len(above) < _FEWEST_SUMMED or not filled:
        return False
    for statistic in statistics[:1] if is_number(label) else statistics:
        if all(_matches(column, row, above, statistic) for column in filled):
            digits = max(len(re.sub(r"\D", "", cells[c.place]).strip("0")) for c in filled)
            if not label or (digits >= _TELLING_DIGITS and statistic is np.sum):
                return True
            # If y = 2x, a match in y follows from that in x: it takes two independent ones.
            values = np.nan_to_num([c.rough[above] for c in filled], posinf=0, neginf=0)
            values -= 0 if statistic is np.sum else values.mean(axis=1, keepdims=True)
            return bool(np.linalg.matrix_rank(values) > 1)
    return False


def _matches(column: Column, row: int, above: np.ndarray, statistic: Statistic) -> bool:
    """Return whether the row's cell is the statistic of the cells above it, rounded."""
    value, values = (rough := column.rough)[row], rough[above]
    if len(values := values[np.isfinite(values)]) < 2 or not np.isfinite(value):
        return False
    with np.errstate(all="ignore"):
        decimals = len(np.format_float_positional(value).partition(".")[2])
        tolerance = min(0.5 * 10.0**-decimals, _CLOSE * values.std()) + 1e-12 * abs(value)
        return bool(abs(statistic(values) - value) <= tolerance)
