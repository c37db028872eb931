"""Formulas as NumPy and C functions. A column's name appears only quoted, in a comment."""

import json
import re
from collections.abc import Callable, Sequence

from enumsr.density.model import Density, Factor, Product
from enumsr.density.result import DensityResult
from enumsr.density.writing import TextWriter, conditions_of, plain_tree, sides
from enumsr.expression.canonical import add
from enumsr.expression.operators import FUNCTIONS
from enumsr.expression.printing import ATOM, Printer, Text
from enumsr.expression.tree import number, variable
from enumsr.io.export.regions import region_function
from enumsr.regression.result import Result

# Keywords, and what <math.h> and compilers define as macros or the function needs.
_RESERVED_IN_C = re.compile(
    """alignas|alignof|asm|auto|bool|break|case|char|const|constexpr|continue|default|do|double|else
    |enum|extern|false|float|for|goto|if|inline|int|long|nullptr|register|restrict|return|short
    |signed|sizeof|static|static_assert|struct|switch|thread_local|true|typedef|typeof|union
    |typeof_unqual|unsigned|void|volatile|while|linux|unix|i386|errno|math_errhandling|pow|fmax|floor
    |NAN|INFINITY|MAXFLOAT|HUGE|DOMAIN|SING|OVERFLOW|UNDERFLOW|[TP]LOSS
    |HUGE_VAL.?|M_(E|LOG|LN|PI|1_|2_|SQRT).*|(FP|MATH|SNAN)_.*|_.*""",
    re.VERBOSE,
)
_PREFIX = "enumsr_"  # of the helpers that exported code defines
_ARRAY_FUNCTIONS = {f.name: f.array_function for f in FUNCTIONS.values()} | {"sqrt": "numpy.sqrt"}
_MORE_ARGUMENTS = {f.name: f.numpy_arguments for f in FUNCTIONS.values()}
_C_FUNCTIONS = {f.name: f.c or f.name for f in FUNCTIONS.values()} | {"sqrt": "sqrt"}


class _CodePrinter(Printer):
    """What the NumPy and the C printer share."""

    is_c = False

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        # What the written expressions need before them, such as imports and helpers, by name.
        self.definitions: dict[str, str] = {}

    def number(self, magnitude: float) -> tuple[list[Text], list[Text]]:
        """Return a floating-point literal, which C does not divide as an integer."""
        return [Text(repr(magnitude), ATOM, 1)] * (magnitude != 1), []

    def factor(self, factor: Factor) -> Text:
        """Return code that is zero outside the support, or where the formula is not positive."""
        tests = [
            f"({self.write(left).text} {sign} {limit!r})"
            for left, sign, limit in map(sides, conditions_of(factor))
        ]
        if factor.is_discrete:
            count = self.names[factor.columns[0]]
            tests.append(f"({'floor' if self.is_c else 'np.floor'}({count}) == {count})")
        if factor.support.region is not None:
            name = f"{_PREFIX}in_region_{len(self.definitions)}"
            self.definitions[name] = region_function(name, factor.support.region, self.is_c)
            shifts = zip(factor.columns, factor.origin.tolist(), strict=True)
            axes = [self.write(add(variable(column), number(-shift))) for column, shift in shifts]
            point = ", ".join(axis.text for axis in axes)
            tests.append(f"{name}((double[]){{{point}}})" if self.is_c else f"{name}([{point}])")
        code = f"{'fmax' if self.is_c else 'np.fmax'}({self.write(plain_tree(factor)).text}, 0.0)"
        if tests and self.is_c:
            code = f"({' && '.join(tests)} ? {code} : 0.0)"
        elif tests:
            code = f"np.where({' & '.join(tests)}, {code}, 0.0)"
        return Text(code, ATOM, 1)


class NumpyPrinter(_CodePrinter):
    """Writes trees as NumPy code."""

    def call(self, name: str, *arguments: Text) -> Text:
        module, _, function = _ARRAY_FUNCTIONS[name].rpartition(".")
        arguments += tuple(Text(repr(value), ATOM, 1) for value in _MORE_ARGUMENTS.get(name, ()))
        if module == "numpy":
            return super().call(f"np.{function}", *arguments)
        self.definitions[name] = f"from {module} import {function} as {_PREFIX}{name}\n"
        return super().call(_PREFIX + name, *arguments)


class CPrinter(_CodePrinter):
    """Writes trees as C code."""

    is_c = True

    def call(self, name: str, *arguments: Text) -> Text:
        if (code := _C_FUNCTIONS[name]).isidentifier():
            return super().call(code, *arguments)
        header = f"{_PREFIX}{name}({', '.join(['double x', 'double y'][: len(arguments)])})"
        self.definitions[name] = f"static double {header} {{ return {code}; }}\n"
        return super().call(_PREFIX + name, *arguments)

    def raised(self, base: Text, exponent: Text) -> Text:
        return Text(f"pow({base.text}, {exponent.text})", ATOM, 1)


def _density(density: Density, printer: _CodePrinter) -> Text:
    if isinstance(density, Factor):
        return printer.factor(density)
    parts = [_density(part, printer) for part in density.parts]
    if isinstance(density, Product):
        return printer.product(parts)
    weighted = zip(map(printer.coefficient, density.weights), parts, strict=True)
    return TextWriter(printer).sum([printer.product(list(pair)) for pair in weighted])


def _function(result: Result | DensityResult, printer: _CodePrinter) -> tuple[str, str, list[str]]:
    """Return its name, its expression, and a comment on each column that has another name."""
    named = zip(printer.names[-len(result.variables) :], result.variables.values(), strict=True)
    notes = [
        f"{symbol} is the column {json.dumps(name)}" for symbol, name in named if symbol != name
    ]
    if isinstance(result, Result):
        return "predict", printer.write(result.printed[0]).text, notes + _by_group(result, printer)
    return "density", _density(result.chosen.density, printer).text, notes


def _by_group(result: Result, printer: _CodePrinter) -> list[str]:
    """Return comments with each group's values of the arguments that follow the columns."""
    if not ((by_group := result.chosen.by_group) and by_group.varying and result.grouping):
        return []
    names = ", ".join(printer.names[: -len(result.variables)])
    labels = [*map(json.dumps, result.grouping.labels), "a new group"]
    rows = [", ".join(map(repr, row)) for row in by_group.values[:, by_group.varying].tolist()]
    lines = [f"  {label}: {row}" for label, row in zip(labels, rows, strict=True)]
    return [f"{names} by {json.dumps(result.grouping.column)}:", *lines]


def _symbols(result: Result | DensityResult) -> list[str]:
    return result.printed[1] if isinstance(result, Result) else [*result.variables]


def _columns_first(names: list[str], result: Result | DensityResult) -> list[str]:
    return names[-len(result.variables) :] + names[: -len(result.variables)]


def argument_names(symbols: Sequence[str], is_usable: Callable[[str], bool]) -> list[str]:
    """Return the symbols, with x0, x1, ... for those that the language does not allow."""
    names = list(symbols)
    for column, name in enumerate(symbols):
        if not is_usable(name) or name.startswith(_PREFIX):
            names[column] = f"x{column}"
            while names.count(names[column]) > 1:
                names[column] += "_"
    return names


def python_function(result: Result | DensityResult) -> str:
    """Return the source of a module with the NumPy function `predict` or `density`."""
    names = argument_names(_symbols(result), lambda name: name not in ("np", "__debug__"))
    function, expression, notes = _function(result, printer := NumpyPrinter(names))
    names = _columns_first(names, result)
    arguments = ", ".join(names)
    if isinstance(result, Result) and not result.columns_used:
        expression = f"np.full({names[0]}.shape, {expression}, np.float64)"
    floats = ", ".join(f"np.asarray({name}, np.float64)" for name in names)
    lines = [f"# {note}" for note in notes]
    lines += [f"{arguments}{',' * (len(names) == 1)} = np.broadcast_arrays({floats})"]
    lines += ['with np.errstate(all="ignore"):', f"    return {expression}"]
    body = "".join(f"    {line}\n" for line in lines)
    return python_module(printer, f"{function}({arguments})", body)


def python_module(printer: NumpyPrinter, header: str, body: str) -> str:
    """Return a module with one function, after all that the printer's code needs."""
    helpers = "".join(f"{source}\n\n" for source in printer.definitions.values())
    return f"import numpy as np\n\n\n{helpers}def {header}:\n{body}"


def is_usable_in_c(name: str) -> bool:
    """Return whether C allows a name for a variable."""
    return name.isascii() and not (_RESERVED_IN_C.fullmatch(name) or name in _C_FUNCTIONS.values())


def c_function(result: Result | DensityResult) -> str:
    """Return the source of a C99 file with the function `predict` or `density`."""
    names = argument_names(_symbols(result), is_usable_in_c)
    function, expression, notes = _function(result, printer := CPrinter(names))
    names = _columns_first(names, result)
    lines = [f"// {note}" for note in notes]
    unused = [
        column for column in range(len(result.variables)) if column not in result.columns_used
    ]
    lines += [f"(void){names[column]};" for column in unused]
    body = "".join(f"    {line}\n" for line in (*lines, f"return {expression};"))
    arguments = ", ".join(f"double {name}" for name in names)
    return c_file(printer, f"double {function}({arguments})", body)


def c_file(printer: CPrinter, header: str, body: str) -> str:
    """Return a C99 file with one function, after all that the printer's code needs."""
    helpers = "".join(f"{source}\n" for source in printer.definitions.values())
    posix = "#define _XOPEN_SOURCE 700\n" * bool(re.search(r"\bj[01]\(", body))
    return f"{posix}#include <math.h>\n\n{helpers}{header}\n{{\n{body}}}\n"
