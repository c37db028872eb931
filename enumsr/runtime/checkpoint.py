"""A search's progress in a file, from which a later run continues."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest

from enumsr.errors import InputError
from enumsr.expression.encoding import encoded
from enumsr.grammar.loading import load_grammar
from enumsr.output_files import FilePath, check_replaceable, write_atomically
from enumsr.versioned_json import FileFormat, Header

VERSION = 2
_FORMAT = FileFormat("enumsr checkpoint", VERSION, ". Name another checkpoint, or delete this one")
# Between two saves lies a share of the time so far, within bounds in seconds. A longer pause
# costs less writing, and loses more to a kill.
_PAUSE_SHARE, _SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 1.0, 10.0
_DEFAULT_GRAMMAR_OF_VERSION_1 = "59138403cb74bf17"  # its digest
_log = logging.getLogger("enumsr")


class _File(Header):
    search: dict[str, str]  # the options, and digests of the data and the grammar
    work: int
    work_before: int  # one step earlier: any larger budget reaches `work`
    checksum: str
    states: msgspec.Raw


def digest(arrays: Iterable[np.ndarray | None]) -> str:
    """Return a hash of the data, by which a checkpoint recognises its search."""
    hashed = xxh3_64()
    for array in arrays:
        hashed.update(repr(None if array is None else array.shape).encode())
        hashed.update(b"" if array is None else np.ascontiguousarray(array, "<f8").data)
    return hashed.hexdigest()


def _checksum(work: int, work_before: int, states: msgspec.Raw) -> str:
    return xxh3_64_hexdigest(f"{work} {work_before} ".encode() + bytes(states))


class Checkpoint:
    """The checkpoint file of one search. A file that belongs to another is refused.

    `read_states` decodes a file's states, given its format version.
    """

    def __init__(
        self, path: FilePath, search: Mapping[str, str], read_states: Callable[[bytes, int], Any]
    ) -> None:
        self._path, self._search, self._read_states = path, dict(search), read_states
        check_replaceable(path)
        self._read()  # so that a wrong file is refused before any work is done
        self._start_time = self._save_time = time.monotonic()
        self._has_warned = False

    def _read(self) -> _File | None:
        """Return the file, or None if it is missing or, like a new temporary file, empty."""
        if not os.path.exists(path := self._path) or not os.path.getsize(path):
            return None
        content = _FORMAT.read(path)
        with _FORMAT.decoding(path):
            file = msgspec.json.decode(content, type=_File)
        if file.checksum != _checksum(file.work, file.work_before, file.states):
            raise _FORMAT.refusal(path, "is damaged: its checksum is wrong")
        was_default = file.search.get("grammar") == _DEFAULT_GRAMMAR_OF_VERSION_1
        if was_default and self._search.get("grammar") == load_grammar("default").digest:
            file.search["grammar"] = self._search["grammar"]  # which derives all that it did
        for name in self._search | file.search:
            if (stored := file.search.get(name)) != (wanted := self._search.get(name)):
                values = "" if name in ("data", "grammar") else f" ({stored}, not {wanted})"
                difference = f"differs in its {name}{values}"
                raise _FORMAT.refusal(path, f"belongs to a search that {difference}")
        return file

    def progress(self, budget: int | None) -> tuple[list[Any], int, int]:
        """Return the states to restore, the work that was done, and that of one step earlier."""
        if (file := self._read()) is None:
            return [], 0, 0
        if budget is not None and budget <= file.work_before:
            _log.info(f"The checkpoint is past this budget, at {file.work:,}. Starting afresh.")
            return [], 0, 0
        _log.info(f"Continuing from {file.work:,} units of work.")
        with _FORMAT.decoding(self._path):
            return self._read_states(bytes(file.states), file.version), file.work, file.work_before

    @property
    def is_due(self) -> bool:
        """Return whether it is time to save again."""
        now = time.monotonic()
        pause = min(max(_PAUSE_SHARE * (now - self._start_time), _SHORTEST_PAUSE), _LONGEST_PAUSE)
        return now > self._save_time + pause

    def save(self, states: list[Any], work: int, work_before: int) -> None:
        """Write the file, unless it already holds as much work. A failure is only logged."""
        try:
            if (stored := self._read()) is None or stored.work < work:
                raw = msgspec.Raw(msgspec.json.encode(states, enc_hook=encoded))
                checksum = _checksum(work, work_before, raw)
                file = _File(_FORMAT.name, VERSION, self._search, work, work_before, checksum, raw)
                write_atomically(self._path, msgspec.json.encode(file) + b"\n")
            self._has_warned = False
        except InputError as error:
            if not self._has_warned:
                _log.warning(f"The search goes on, but its progress is not saved: {error}")
            self._has_warned = True
        self._save_time = time.monotonic()
