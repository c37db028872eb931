"""JSON files that state their format and its version: saved models and checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from enumsr.errors import InputError
from enumsr.output_files import FilePath
from enumsr.text_files import MOST_STORED_BYTES, read_bytes


class Header(msgspec.Struct):
    """The keys that every version of every format has."""

    format: str
    version: int


class FileFormat(NamedTuple):
    """A kind of file, of which every version from 1 to `version` can be read."""

    name: str
    version: int
    advice: str = ""  # ends the message that refuses a file

    def read(self, path: FilePath) -> bytes:
        """Return a file's content. Refuse one of another format, or of a newer version."""
        try:
            content = read_bytes(path, MOST_STORED_BYTES)
        except OSError as error:
            raise InputError(f"cannot read '{path}': {error.strerror}") from None
        with self.decoding(path):
            header = msgspec.json.decode(content, type=Header)
        if header.format != self.name:
            raise self.refusal(path, f"is no {self.name}")
        if not 1 <= header.version <= self.version:
            versions = f"version {header.version}, and this enumsr reads up to {self.version}"
            raise InputError(f"'{path}' has format {versions}. Upgrade enumsr")
        return content

    @contextmanager
    def decoding(self, path: FilePath) -> Iterator[None]:
        """Turn the errors that damaged content causes into an `InputError`."""
        try:
            yield
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise self.refusal(path, f"is damaged, or is no {self.name}: {error}") from None

    def refusal(self, path: FilePath, reason: str) -> InputError:
        """Return the error that says why a file cannot be used."""
        return InputError(f"'{path}' {reason}{self.advice}")
