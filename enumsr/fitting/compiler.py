"""How kernels are compiled and cached."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from xxhash import xxh32_hexdigest

from enumsr.expression import operators

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# numba's cache notices edits to the file that defines a kernel only. Naming the cache after all the
# sources that kernels draw on makes it notice the others too.
_KERNELS = sorted(Path(__file__).with_name("kernels").glob("*.py"))
_SOURCES = [*_KERNELS, Path(operators.__file__), Path(__file__)]
_SOURCE_DIGEST = xxh32_hexdigest(b"".join(path.read_bytes() for path in _SOURCES))
_dispatchers: list[Any] = []


def compiled_share() -> float:
    """Return the share of the kernels that this process has compiled."""
    return sum(bool(dispatcher.signatures) for dispatcher in _dispatchers) / len(_dispatchers)


def _compiler(cache: bool = False, **options: Any) -> Callable[[Kernel], Kernel]:
    """Return a decorator that compiles with numba, with these options besides the usual ones."""
    options = {"error_model": "numpy", "fastmath": {"contract"}, **options}
    if not cache:  # called from other kernels only
        options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}

    def decorate(function: Kernel) -> Kernel:
        function.__qualname__ += f"_{_SOURCE_DIGEST}"
        try:
            dispatcher = numba.njit(cache=cache, nogil=True, **options)(function)
        except RuntimeError:  # nowhere to write a cache
            dispatcher = numba.njit(nogil=True, **options)(function)
        if "inline" not in options:
            _dispatchers.append(dispatcher)
        return cast(Kernel, dispatcher)

    return decorate


# Called from Python; may allocate.
entry_point = _compiler(cache=True)
# Allocates nothing, so its array views need no reference counts.
kernel = _compiler()
# Part of its caller's loop, so that the loop vectorises.
inlined = _compiler(forceinline=True)
# Has one caller. Compiled apart, all that it calls would be optimised once more, for seconds.
single_use = _compiler(inline="always")
# May reorder a sum to vectorise it. The order is still the same on every run.
reduction = _compiler(fastmath={"contract", "reassoc"})
