"""Saved models: one versioned JSON format for formulas and densities."""

import math
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from enumsr.density.result import DensityResult
from enumsr.errors import InputError
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node, branch, coefficient, number, variable
from enumsr.regression.result import Result

FORMAT, VERSION = "enumsr model", 1

_LEAVES = {COEFFICIENT: "coefficient", NUMBER: "number", VARIABLE: "variable"}
_NAMES = {ADD: "add", MUL: "mul", POW: "pow", **{op: f.name for op, f in FUNCTIONS.items()}}
_OPERATORS = {name: op for op, name in _NAMES.items()}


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

    @property
    def result(self) -> Result | DensityResult:
        result = self.fit or self.density
        if result is None:
            raise ValueError("it holds neither a fit nor a density")
        return result


def _encoded(value: Any) -> Any:
    if isinstance(value, Node):
        if value.op in _LEAVES:
            return [_LEAVES[value.op], value.value]
        return [_NAMES[value.op], *value.args]
    if isinstance(value, np.ndarray) and not np.isfinite(value).all():  # JSON has no infinity
        return [own if math.isfinite(own) else str(own) for own in value.tolist()]
    return value.tolist()


def _tree(parts: list[Any]) -> Node:
    name, *operands = parts
    if name in _LEAVES.values():
        (value,) = operands
        if name == "variable":
            return variable(msgspec.convert(value, int))
        return (number if name == "number" else coefficient)(msgspec.convert(value, float))
    op = _OPERATORS.get(name, -1)
    if op < 0 or (len(operands) < 2 if op < POW else len(operands) != 1 + (op == POW)):
        raise ValueError(f"{name!r} with {len(operands)} operand(s) is no operator")
    # Not the canonical constructors: a stored formula is evaluated in the order that it was stored.
    return branch(op, tuple(map(_tree, operands)))


def _decoded(kind: type, value: Any) -> Any:
    return _tree(value) if kind is Node else np.array(value, float)


def check_writable(path: str, in_use: Sequence[str]) -> None:
    """So that no search is wasted on a result that has nowhere to go, and no data are lost."""
    target = Path(path)
    if any(Path(other).resolve() == target.resolve() for other in in_use):
        raise InputError(f"cannot write '{path}': this command also reads or writes that file")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write '{path}': it is not a plain file")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write '{path}': its folder is missing or read-only")


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    target = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".enumsr-") as folder:
            with open(draft := Path(folder, target.name), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror}") from None


def save(
    result: Result | DensityResult, path: str | os.PathLike[str], origin: Origin, named: bool = True
) -> None:
    if isinstance(result, Result):
        saved = Saved(FORMAT, VERSION, named, origin, fit=result)
    else:
        saved = Saved(FORMAT, VERSION, named, origin, density=result)
    write_atomically(path, msgspec.json.encode(saved, enc_hook=_encoded) + b"\n")


def read(path: str | os.PathLike[str]) -> Saved:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format == FORMAT and header.version == VERSION:
            saved = msgspec.json.decode(content, type=Saved, dec_hook=_decoded)
            saved.result.check()
            return saved
    except (ValueError, TypeError, IndexError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"'{path}' is damaged, or is no enumsr model: {error}") from None
    if header.format != FORMAT:
        raise InputError(f"'{path}' is no enumsr model")
    raise InputError(
        f"'{path}' has format version {header.version}, and this enumsr reads up to {VERSION}. "
        "Upgrade enumsr"
    )
