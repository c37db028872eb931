"""Writing files so that nothing is lost."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from enumsr.errors import InputError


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
