"""Writing files so that nothing is lost."""

import os
import stat
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from enumsr.errors import InputError

FilePath = str | os.PathLike[str]
_STANDARD_OUTPUT = 1  # its file descriptor


def check_writable(path: FilePath, in_use: Sequence[str] = ()) -> None:
    """Refuse a path that cannot be written, or that names one of the files in use."""
    target = os.path.realpath(path)
    if target in map(os.path.realpath, in_use):
        raise InputError(f"cannot write '{path}': this command also reads or writes that file")
    status, folder = _status(path), os.path.dirname(target)
    if status and (stat.S_ISDIR(status.st_mode) or stat.S_ISSOCK(status.st_mode)):
        raise InputError(f"cannot write '{path}': it is not a plain file or a pipe")
    if status and not os.access(path, os.W_OK):
        raise InputError(f"cannot write '{path}': it is read-only")
    if not _is_stream(status) and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write '{path}': its folder is missing or read-only")


def check_replaceable(path: FilePath) -> None:
    """Refuse a path that cannot be written and then read back, such as a pipe."""
    if _is_stream(_status(path)):
        raise InputError(f"cannot write '{path}': it is not a plain file")
    check_writable(path)


def write_atomically(path: FilePath, content: bytes) -> None:
    """Write into a pipe or a device, or replace a file so that no reader sees a part of it."""
    check_writable(path)
    status = _status(path)
    try:
        if _is_stream(status):
            is_shared = _is_standard_output(status)  # opening that again would truncate it
            with open(_STANDARD_OUTPUT if is_shared else path, "wb", closefd=not is_shared) as file:
                file.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content, status)
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror}") from None


def _status(path: FilePath) -> os.stat_result | None:
    """Return what `os.stat` says of a path, or None if there is no such file."""
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror}") from None


def _is_standard_output(status: os.stat_result | None) -> bool:
    with suppress(OSError):  # it may be closed
        return status is not None and os.path.samestat(status, os.fstat(_STANDARD_OUTPUT))
    return False


def _is_stream(status: os.stat_result | None) -> bool:
    """Return whether a file must be written into: a pipe, a device, or standard output."""
    return status is not None and (not stat.S_ISREG(status.st_mode) or _is_standard_output(status))


def _replace(target: Path, content: bytes, previous: os.stat_result | None) -> None:
    """Replace a file by a complete draft, which gets the mode and owner of the previous one."""
    # The folder is private, so nobody can open the draft before it has its mode.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".enumsr-") as folder:
        with open(draft := Path(folder, target.name), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if previous:
            with suppress(OSError, AttributeError):  # Windows has no chown
                os.chown(draft, -1, previous.st_gid)
                os.chown(draft, previous.st_uid, -1)  # which only root may do
            draft.chmod(stat.S_IMODE(previous.st_mode))
        draft.replace(target)
