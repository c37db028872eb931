"""A result's chosen formula for a paper or a program."""

from enumsr.density.result import DensityResult
from enumsr.errors import InputError
from enumsr.io.export.code import c_function, python_function
from enumsr.io.export.latex import latex_equation
from enumsr.regression.result import Result

_EXPORTS = {"latex": latex_equation, "python": python_function, "c": c_function}


def export(result: Result | DensityResult, to: str) -> str:
    """Return the chosen formula as "latex", "python" or "c"."""
    if to not in tuple(_EXPORTS):
        raise InputError(f"cannot export to {to!r}. Known: {', '.join(_EXPORTS)}")
    return _EXPORTS[to](result)
