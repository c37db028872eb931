"""The plain stretches of a long table, which Arrow reads a hundred times as fast as Python."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from enumsr.cli.numbers import MISSING

ArrowText = Any  # a pyarrow array of strings
Part = Sequence[str] | ArrowText


class Block(NamedTuple):
    """Records of one width."""

    numbers: np.ndarray  # their lines in the file
    columns: list[Part]


def read_block(text: str, first_line: int, separator: str) -> Block | None:
    """None unless every line is a plain record. Each ends in a newline."""
    import pyarrow as pa
    from pyarrow import compute, csv

    if "#" in text or ('"' in text and f'{separator} "' in text) or _may_hold_a_subtotal(text):
        return None
    if separator == " " and any(gap in text for gap in ("  ", "\t", "\n ", " \n")):
        if '"' in text:
            return None
        text = "".join([" ".join(line.split()) + "\n" for line in text.split("\n")[:-1]])
    names = [str(at) for at in range(text.count(separator, 0, text.index("\n")) + 1)]
    try:
        table = csv.read_csv(
            io.BytesIO(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=2**30),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    if '"' in text and table.num_rows != text.count("\n"):
        return None
    columns = [column.combine_chunks() for column in table.columns]
    if not text.isascii() or any(own in text for own in {" ", "\t"} - {separator}):
        columns = list(map(compute.utf8_trim_whitespace, columns))
    filled = np.array([np.from_dlpack(compute.binary_length(column)) > 0 for column in columns])
    if not (records := filled.any(axis=0)).any():
        return None
    columns = columns[: np.flatnonzero(filled.any(axis=1))[-1] + 1]
    if not records.all():
        if np.sum(~records) != text.split("\n").count("") - 1:  # not just blank lines
            return None
        columns = [column.filter(records) for column in columns]
    return Block(first_line + np.flatnonzero(records), columns)


def _may_hold_a_subtotal(text: str) -> bool:
    """Looking for one letter is far quicker than for a word."""
    return any(word[0] in text and word in text for word in ("otal", "OTAL"))


def texts(part: Part) -> Sequence[str]:
    return part if isinstance(part, Sequence) else part.to_pylist()


def plain_numbers(part: Part, point: str) -> np.ndarray | None:
    """NaN for a missing value. None if some cell needs a closer look."""
    values = _plain_texts(part, point) if isinstance(part, Sequence) else _plain_arrow(part, point)
    return None if values is None or np.isinf(values).any() else values


def _plain_texts(cells: Sequence[str], point: str) -> np.ndarray | None:
    try:
        return np.array(cells, float) if point == "." and "_" not in "".join(cells) else None
    except ValueError:
        return None


def _plain_arrow(cells: ArrowText, point: str) -> np.ndarray | None:
    import pyarrow as pa
    from pyarrow import compute

    def converted(own: ArrowText) -> np.ndarray | None:
        try:
            return np.from_dlpack(own.cast(pa.float64()))  # `to_numpy` would import pandas
        except pa.ArrowInvalid:
            return None

    if point == "." and (values := converted(cells)) is not None:
        return values
    missing = compute.is_in(compute.utf8_lower(cells), pa.array(sorted(MISSING)))
    cells = compute.if_else(missing, "nan", cells)
    if point == ",":  # a point then groups digits, and must not pass for a decimal mark
        cells = compute.replace_substring(compute.replace_substring(cells, ".", "_"), ",", ".")
    return converted(cells)


class Cells:
    """One column, in parts that Python or Arrow has read."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[str]:
        for part in self.parts:
            yield from texts(part)

    def every(self, step: int) -> list[str]:
        found: list[str] = []
        start = 0
        for part in self.parts:
            found += texts(part[start::step]) if start < len(part) else ()
            start = (start - len(part)) % step
        return found
