"""A search's progress in a file, from which a later run goes on."""

import logging
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest

from enumsr.errors import InputError
from enumsr.expression.encoding import decoded, encoded
from enumsr.output_files import check_replaceable, write_atomically
from enumsr.search.options import SearchOptions
from enumsr.search.state import SearchState
from enumsr.text_files import MOST_STORED_BYTES, read_bytes

FORMAT, VERSION = "enumsr checkpoint", 1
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


def _digest(arrays: Iterable[np.ndarray | None]) -> str:
    hashed = xxh3_64()
    for array in arrays:
        hashed.update(repr(None if array is None else array.shape).encode())
        hashed.update(b"" if array is None else np.ascontiguousarray(array, "<f8").data)
    return hashed.hexdigest()


def _checksum(file: _File) -> str:
    return xxh3_64_hexdigest(f"{file.work} {file.work_before} ".encode() + bytes(file.states))


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], search: Mapping[str, str]) -> None:
        """Refuses a file that is not this search's."""
        self._path, self._search = path, dict(search)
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
        header = self._decode(content, _Header)
        if header.format != FORMAT:
            raise self._refusal("is no enumsr checkpoint")
        if header.version != VERSION:
            versions = f"format version {header.version}, and this enumsr reads up to {VERSION}"
            raise InputError(f"the checkpoint '{self._path}' has {versions}. Upgrade enumsr")
        file: _File = self._decode(content, _File)
        if file.checksum != _checksum(file):
            raise self._refusal("is damaged: its checksum is wrong")
        for name in self._search | file.search:
            if (theirs := file.search.get(name)) != (ours := self._search.get(name)):
                values = f" ({theirs}, not {ours})" * (name not in ("data", "grammar"))
                raise self._refusal(f"belongs to a search that differs in its {name}{values}")
        return file

    def _decode(self, content: bytes | msgspec.Raw, kind: Any) -> Any:
        try:
            return msgspec.json.decode(content, type=kind, dec_hook=decoded)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise self._refusal(f"is damaged, or is no enumsr checkpoint: {error}") from None

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"'{self._path}' {reason}. Name another checkpoint, or delete this one")

    def progress(self, budget: int | None) -> tuple[list[SearchState | None], int, int]:
        """Return the states to restore, the work to catch up with, and that of the point before."""
        found, self._found = self._found, None
        if found is None:
            return [], 0, 0
        if budget is not None and budget <= found.work_before:
            _log.info(f"The checkpoint is past this budget, at {found.work:,}. Starting afresh.")
            return [], 0, 0
        _log.info(f"Continuing from {found.work:,} units of work.")
        return self._decode(found.states, list[SearchState | None]), found.work, found.work_before

    @property
    def is_due(self) -> bool:
        now = time.monotonic()
        return now - self._written > min(
            max((now - self._start) / 5, _SHORTEST_PAUSE), _LONGEST_PAUSE
        )

    def save(self, states: list[SearchState | None], work: int, work_before: int) -> None:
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


def open_checkpoint(options: SearchOptions, data: Iterable[np.ndarray | None]) -> Checkpoint | None:
    """Return the checkpoint of the search with these options and data, if it is to have one."""
    if (path := options.checkpoint) is None:
        return None
    search = options.course() | {"data": _digest(data)}
    if options.checkpoint_per_search:
        # In a grid of time limits, no candidate may start where another one ended.
        identity = msgspec.json.encode([search, str(options.time_limit)], order="sorted")
        path = f"{os.fspath(path)}.{xxh3_64_hexdigest(identity)}"
    return Checkpoint(path, search)
