"""Saved models: one versioned JSON format for formulas and densities."""

import os
from typing import NamedTuple

import msgspec

from enumsr.density.result import DensityResult
from enumsr.errors import InputError
from enumsr.expression.encoding import decoded, encoded
from enumsr.output_files import write_atomically
from enumsr.regression.result import Result
from enumsr.text_files import MOST_STORED_BYTES, read_bytes

FORMAT, VERSION = "enumsr model", 2


class _Header(msgspec.Struct):
    format: str
    version: int


class Origin(NamedTuple):
    command: str  # that gives the result again
    weights: str | None = None  # the columns that it read those from
    sigma: str | None = None


class Saved(_Header, omit_defaults=True):
    named: bool  # False if the columns were an array's, which match by position
    origin: Origin
    fit: Result | None = None
    density: DensityResult | None = None
    labels: list[int | float] | None = None  # of columns that had numbers for names

    @property
    def result(self) -> Result | DensityResult:
        result = self.fit or self.density
        if result is None:
            raise ValueError("it holds neither a fit nor a density")
        return result


def save(
    result: Result | DensityResult,
    path: str | os.PathLike[str],
    origin: Origin,
    named: bool = True,
    labels: list[int | float] | None = None,
) -> None:
    if isinstance(result, Result):
        saved = Saved(FORMAT, VERSION, named, origin, fit=result, labels=labels)
    else:
        saved = Saved(FORMAT, VERSION, named, origin, density=result, labels=labels)
    write_atomically(path, msgspec.json.encode(saved, enc_hook=encoded) + b"\n")


def read(path: str | os.PathLike[str]) -> Saved:
    try:
        content = read_bytes(path, MOST_STORED_BYTES)
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format == FORMAT and 1 <= header.version <= VERSION:  # later fields have defaults
            saved = msgspec.json.decode(content, type=Saved, dec_hook=decoded)
            saved.result.check()
            return saved
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"'{path}' is damaged, or is no enumsr model: {error}") from None
    if header.format != FORMAT:
        raise InputError(f"'{path}' is no enumsr model")
    raise InputError(
        f"'{path}' has format version {header.version}, and this enumsr reads up to {VERSION}. "
        "Upgrade enumsr"
    )
