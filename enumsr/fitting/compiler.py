"""How kernels are compiled and cached."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from xxhash import xxh32_hexdigest

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# numba's cache notices edits to a kernel's own file only. Naming the cache after all the
# sources that kernels draw on makes it notice the others too.
_FOLDER = Path(__file__).parent
_SOURCES = [*sorted((_FOLDER / "kernels").glob("*.py")), _FOLDER.parent / "expression/operators.py"]
_EDITION = xxh32_hexdigest(b"".join(path.read_bytes() for path in [*_SOURCES, Path(__file__)]))


def _compiler(cache: bool = False, **options: Any) -> Callable[[Kernel], Kernel]:
    options = {"error_model": "numpy", "fastmath": {"contract"}, **options}
    if not cache:  # called from other kernels only
        options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}

    def decorate(function: Kernel) -> Kernel:
        function.__qualname__ += f"_{_EDITION}"
        try:
            return cast(Kernel, numba.njit(cache=cache, nogil=True, **options)(function))
        except RuntimeError:  # nowhere to write a cache
            return cast(Kernel, numba.njit(nogil=True, **options)(function))

    return decorate


# Called from Python; may allocate.
entry_point = _compiler(cache=True)
# Allocates nothing, so its array views need no reference counts.
kernel = _compiler()
# Part of its caller's loop, so that the loop vectorises.
inlined = _compiler(forceinline=True)
# May reorder a sum to vectorise it. The order is still the same on every run.
reduction = _compiler(fastmath={"contract", "reassoc"})
