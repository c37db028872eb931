"""Files as bytes, and bytes as text."""

import os
import sys
from contextlib import nullcontext

from enumsr.errors import InputError

MOST_STORED_BYTES = 500_000_000  # in a model or a checkpoint


def read_bytes(path: str | os.PathLike[str] | None, most: int) -> bytes:
    """None is standard input. Raises `OSError` too."""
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
    """As a byte-order mark says; or else UTF-8; or else what Western Windows saves."""
    from bs4.dammit import UnicodeDammit

    if not content:  # which it would warn about
        return ""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
