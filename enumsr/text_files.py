"""Files as bytes, and bytes as text."""

import codecs
import os
import sys
from contextlib import nullcontext

import webencodings

from enumsr.errors import InputError

MOST_STORED_BYTES = 500_000_000  # in a model or a checkpoint

# Bytes that are not UTF-8 are what Western Windows saves.
codecs.register_error(
    "enumsr.windows-1252",
    lambda error: (error.object[error.start : error.end].decode("cp1252", "replace"), error.end),  # type: ignore[union-attr]
)


def read_bytes(path: str | os.PathLike[str] | None, most: int) -> bytes:
    """Return a file's bytes, or those of standard input for None. Raises `OSError` too."""
    with nullcontext(sys.stdin.buffer) if path is None else open(path, "rb") as file:
        size = 0 if path is None else os.fstat(file.fileno()).st_size
        chunks = [file.read(size)] if 0 < size <= most else []
        while size <= most and (chunk := file.read(1 << 20)):  # a pipe has no size
            chunks.append(chunk)
            size += len(chunk)
    if size > most:
        raise InputError(f"'{path or '-'}' is larger than the limit of {most:,} bytes")
    return b"".join(chunks)


def decode(content: bytes) -> str:
    """Return the text of UTF-8, UTF-16 with a byte-order mark, or Windows-1252."""
    return webencodings.decode(content, "utf-8", errors="enumsr.windows-1252")[0]
