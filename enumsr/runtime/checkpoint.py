"""A search's progress in a file, from which a later run goes on."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest

from enumsr.errors import InputError
from enumsr.expression.encoding import encoded
from enumsr.output_files import check_replaceable, write_atomically
from enumsr.text_files import MOST_STORED_BYTES, read_bytes

FORMAT, VERSION = "enumsr checkpoint", 2
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0  # seconds between two writes
_log = logging.getLogger("enumsr")


class _Header(msgspec.Struct):
    format: str
    version: int


class _File(_Header):
    search: dict[str, str]  # all that decides the search's course
    work: int
    work_before: int  # at the last point before that: any larger budget reaches `work`
    checksum: str
    states: msgspec.Raw


def digest(arrays: Iterable[np.ndarray | None]) -> str:
    """Return a hash of the data, by which a checkpoint knows its search."""
    hashed = xxh3_64()
    for array in arrays:
        hashed.update(repr(None if array is None else array.shape).encode())
        hashed.update(b"" if array is None else np.ascontiguousarray(array, "<f8").data)
    return hashed.hexdigest()


def _checksum(file: _File) -> str:
    return xxh3_64_hexdigest(f"{file.work} {file.work_before} ".encode() + bytes(file.states))


class Checkpoint:
    """The file of one search. It is refused if it belongs to another."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        search: Mapping[str, str],
        read_states: Callable[[bytes, int], list[Any]],
    ) -> None:
        """`read_states` decodes the states of a file, given its format version."""
        self._path, self._search, self._read_states = path, dict(search), read_states
        check_replaceable(path)
        self._found = self._read()
        self._start = self._written = time.monotonic()
        self._has_failed = False

    def _read(self) -> _File | None:
        try:
            content = read_bytes(self._path, MOST_STORED_BYTES)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read '{self._path}': {error.strerror}") from None
        if not content:  # such as a temporary file that was made for the purpose
            return None
        header = self._decoded(partial(msgspec.json.decode, content, type=_Header))
        if header.format != FORMAT:
            raise self._refusal("is no enumsr checkpoint")
        if not 1 <= header.version <= VERSION:
            versions = f"format version {header.version}, and this enumsr reads up to {VERSION}"
            raise InputError(f"the checkpoint '{self._path}' has {versions}. Upgrade enumsr")
        file: _File = self._decoded(partial(msgspec.json.decode, content, type=_File))
        if file.checksum != _checksum(file):
            raise self._refusal("is damaged: its checksum is wrong")
        for name in self._search | file.search:
            if (theirs := file.search.get(name)) != (ours := self._search.get(name)):
                values = f" ({theirs}, not {ours})" * (name not in ("data", "grammar"))
                raise self._refusal(f"belongs to a search that differs in its {name}{values}")
        return file

    def _decoded(self, decode: Callable[[], Any]) -> Any:
        try:
            return decode()
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise self._refusal(f"is damaged, or is no enumsr checkpoint: {error}") from None

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"'{self._path}' {reason}. Name another checkpoint, or delete this one")

    def progress(self, budget: int | None) -> tuple[list[Any], int, int]:
        """Return the states to restore, the work to catch up with, and that of the point before."""
        found, self._found = self._found, None
        if found is None:
            return [], 0, 0
        if budget is not None and budget <= found.work_before:
            _log.info(f"The checkpoint is past this budget, at {found.work:,}. Starting afresh.")
            return [], 0, 0
        _log.info(f"Continuing from {found.work:,} units of work.")
        states = self._decoded(partial(self._read_states, bytes(found.states), found.version))
        return states, found.work, found.work_before

    @property
    def is_due(self) -> bool:
        now = time.monotonic()
        return now - self._written > min(
            max((now - self._start) / 5, _SHORTEST_PAUSE), _LONGEST_PAUSE
        )

    def save(self, states: list[Any], work: int, work_before: int) -> None:
        """Write the file, unless it has come further. A failure costs the search nothing."""
        raw = msgspec.Raw(msgspec.json.encode(states, enc_hook=encoded))
        file = _File(FORMAT, VERSION, self._search, work, work_before, "", raw)
        file.checksum = _checksum(file)
        try:
            if (found := self._read()) is None or found.work < work:
                write_atomically(self._path, msgspec.json.encode(file) + b"\n")
            self._has_failed = False
        except InputError as error:
            if not self._has_failed:
                _log.warning(f"The search goes on, but its progress is not saved: {error}")
            self._has_failed = True
        self._written = time.monotonic()
