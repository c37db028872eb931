"""Formulas as NumPy and C functions. A column's own name appears only quoted, in a comment."""

import json
import re
from collections.abc import Callable, Sequence

from enumsr.density.model import Density, Factor, Product, factors_of
from enumsr.density.result import DensityResult
from enumsr.density.writing import TextWriter, conditions_of, plain_tree, sides
from enumsr.errors import InputError
from enumsr.expression.operators import FUNCTIONS
from enumsr.expression.printing import ATOM, Printer, Text
from enumsr.expression.tree import Node
from enumsr.regression.result import Result

# Keywords, and what <math.h> and compilers define as macros or the function needs.
_RESERVED_IN_C = re.compile(
    """alignas|alignof|asm|auto|bool|break|case|char|const|constexpr|continue|default|do|double|else
    |enum|extern|false|float|for|goto|if|inline|int|long|nullptr|register|restrict|return|short
    |signed|sizeof|static|static_assert|struct|switch|thread_local|true|typedef|typeof|union
    |typeof_unqual|unsigned|void|volatile|while|linux|unix|i386|errno|math_errhandling|pow|fabs
    |NAN|INFINITY|MAXFLOAT|HUGE|DOMAIN|SING|OVERFLOW|UNDERFLOW|[TP]LOSS
    |HUGE_VAL.?|M_(E|LOG|LN|PI|1_|2_|SQRT).*|(FP|MATH|SNAN)_.*|_.*""",
    re.VERBOSE,
)


class _CodePrinter(Printer):
    def number(self, magnitude: float) -> tuple[list[Text], list[Text]]:
        """Always a floating-point literal, which C does not divide as an integer."""
        return [Text(repr(magnitude), ATOM, 1)] * (magnitude != 1), []

    def tests(self, conditions: list[Node]) -> list[str]:
        return [f"({self.write(a).text} {sign} {b!r})" for a, sign, b in map(sides, conditions)]

    def guarded(self, part: Text, conditions: list[Node]) -> Text:
        raise NotImplementedError


class _NumpyPrinter(_CodePrinter):
    def call(self, name: str, argument: Text) -> Text:
        known = {function.name: function.evaluate.__name__ for function in FUNCTIONS.values()}
        return super().call(f"np.{known.get(name, name)}", argument)

    def guarded(self, part: Text, conditions: list[Node]) -> Text:
        return Text(f"np.where({' & '.join(self.tests(conditions))}, {part.text}, 0.0)", ATOM, 1)


class _CPrinter(_CodePrinter):
    def call(self, name: str, argument: Text) -> Text:
        known = {function.name: function.c_name for function in FUNCTIONS.values()}
        return super().call(known.get(name) or name, argument)

    def raised(self, base: Text, exponent: Text) -> Text:
        return Text(f"pow({base.text}, {exponent.text})", ATOM, 1)

    def guarded(self, part: Text, conditions: list[Node]) -> Text:
        return Text(f"({' && '.join(self.tests(conditions))} ? {part.text} : 0.0)", ATOM, 1)


def _density(density: Density, printer: _CodePrinter) -> Text:
    """Zero outside the support."""
    if isinstance(density, Factor):
        written, conditions = printer.write(plain_tree(density)), conditions_of(density)
        return printer.guarded(written, conditions) if conditions else written
    parts = [_density(part, printer) for part in density.parts]
    if isinstance(density, Product):
        return printer.product(parts)
    weighted = zip(map(printer.coefficient, density.weights), parts, strict=True)
    return TextWriter(printer).sum([printer.product(list(pair)) for pair in weighted])


def _function(result: Result | DensityResult, printer: _CodePrinter) -> tuple[str, str, list[str]]:
    """Its name, its expression, and a comment on each column that has another name."""
    named = zip(printer.names, result.variables.values(), strict=True)
    notes = [f"{own} is the column {json.dumps(name)}" for own, name in named if own != name]
    if isinstance(result, Result):
        return "predict", printer.write(result.chosen.tree).text, notes
    for factor in factors_of(result.chosen.density):
        if factor.support.region is not None:
            raise InputError(
                f"this density's support is {factor.support.region}, which has no formula. "
                "For code, fit it with the support 'box'"
            )
    return "density", _density(result.chosen.density, printer).text, notes


def _arguments(symbols: Sequence[str], is_usable: Callable[[str], bool]) -> list[str]:
    names = list(symbols)
    for at, name in enumerate(symbols):
        if not is_usable(name):
            names[at] = f"x{at}"
            while names.count(names[at]) > 1:
                names[at] += "_"
    return names


def python_function(result: Result | DensityResult) -> str:
    names = _arguments(list(result.variables), lambda name: name not in ("np", "__debug__"))
    function, expression, notes = _function(result, _NumpyPrinter(names))
    arguments = ", ".join(names)
    if isinstance(result, Result) and not result.columns_used:
        expression = f"np.full({names[0]}.shape, {expression}, np.float64)"
    floats = ", ".join(f"np.asarray({name}, np.float64)" for name in names)
    lines = [f"# {note}" for note in notes]
    lines += [f"{arguments}{',' * (len(names) == 1)} = np.broadcast_arrays({floats})"]
    lines += ['with np.errstate(all="ignore"):', f"    return {expression}"]
    body = "".join(f"    {line}\n" for line in lines)
    return f"import numpy as np\n\n\ndef {function}({arguments}):\n{body}"


def c_function(result: Result | DensityResult) -> str:
    names = _arguments(
        list(result.variables), lambda n: n.isascii() and not _RESERVED_IN_C.fullmatch(n)
    )
    function, expression, notes = _function(result, _CPrinter(names))
    lines = [f"// {note}" for note in notes]
    lines += [f"(void){name};" for at, name in enumerate(names) if at not in result.columns_used]
    body = "".join(f"    {line}\n" for line in (*lines, f"return {expression};"))
    arguments = ", ".join(f"double {name}" for name in names)
    return f"#include <math.h>\n\ndouble {function}({arguments})\n{{\n{body}}}\n"
