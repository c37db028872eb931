"""A result's chosen formula for a paper or a program."""

from enumsr.dynamics.result import ODEResult
from enumsr.errors import InputError
from enumsr.io.export.code import c_function, python_function
from enumsr.io.export.latex import latex_equation
from enumsr.io.export.systems import c_system, latex_system, python_system
from enumsr.io.models import AnyResult

_EXPORTS = {"latex": latex_equation, "python": python_function, "c": c_function}
_SYSTEM_EXPORTS = {"latex": latex_system, "python": python_system, "c": c_system}


def export(result: AnyResult, to: str) -> str:
    """Return the chosen formula as "latex", "python" or "c"."""
    if to not in tuple(_EXPORTS):
        raise InputError(f"cannot export to {to!r}. Known: {', '.join(_EXPORTS)}")
    return _SYSTEM_EXPORTS[to](result) if isinstance(result, ODEResult) else _EXPORTS[to](result)
