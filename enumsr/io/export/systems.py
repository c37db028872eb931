"""A system of differential equations for a paper or a program."""

import json
from collections.abc import Callable

from enumsr.dynamics.result import ODEResult
from enumsr.expression.printing import ATOM, PRODUCT, Text
from enumsr.io.export.code import (
    CPrinter,
    NumpyPrinter,
    argument_names,
    c_file,
    is_usable_in_c,
    python_module,
)
from enumsr.io.export.latex import LatexPrinter, legend_of
from enumsr.io.export.symbols import column_symbols

_OWN_NAMES = ("np", "__debug__", "state", "inputs", "rates", "out")


def _latex_symbols(result: ODEResult) -> list[tuple[Text, str]]:
    """Return the symbol and the column's name of each variable, each input and the time."""
    names = [*result.headers.variables, *result.headers.inputs, result.headers.time]
    stand_ins = [*[f"x_{{{column}}}" for column in range(len(names) - 1)], "t"]
    return list(zip(column_symbols(names, stand_ins), names, strict=True))


def system_legend(result: ODEResult) -> dict[str, str]:
    """Return the column's name for each symbol that does not spell it."""
    return legend_of(_latex_symbols(result))


def latex_equations(result: ODEResult) -> list[tuple[str, str]]:
    """Return both sides of each equation. With a velocity there is one, of second order."""
    chosen, symbols = result.chosen, [symbol for symbol, _ in _latex_symbols(result)]
    plain = LatexPrinter(symbols)
    time, *states = [plain.within(symbol, ATOM) for symbol in (symbols[-1], *symbols)]
    lefts = [rf"\frac{{d\,{state}}}{{d\,{time}}}" for state in states[: len(result.variables)]]
    if len(chosen.rates) > len(lefts):
        symbols.insert(1, Text(lefts[0], PRODUCT, 1))
        lefts = [rf"\frac{{d^2\,{states[0]}}}{{d\,{time}^2}}"]
    printer = LatexPrinter(symbols, chosen.digits)
    rights = [printer.write(rate).text for rate in chosen.rates[-len(lefts) :]]
    return list(zip(lefts, rights, strict=True))


def latex_rows(result: ODEResult) -> str:
    """Return the equations as the rows of an `aligned` environment."""
    return " \\\\\n".join(f"{left} &= {right}" for left, right in latex_equations(result))


def latex_system(result: ODEResult) -> str:
    """Return the system, below a comment on which column each symbol is."""
    notes = [f"% {text} is the column {name!r}\n" for text, name in system_legend(result).items()]
    return f"{''.join(notes)}\\begin{{aligned}}\n{latex_rows(result)}\n\\end{{aligned}}\n"


def _names(result: ODEResult, is_usable: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Return the names in code of the states, the inputs and the time; and comments on them."""
    names = argument_names(result.chosen.symbols, lambda n: is_usable(n) and n not in _OWN_NAMES)
    headers, count = result.headers, len(result.chosen.rates)
    pairs = [*zip(names, headers.variables, strict=False)]
    pairs += zip(names[count:], [*headers.inputs, headers.time], strict=True)
    return names, [f"{a} is the column {json.dumps(b)}" for a, b in pairs if a != b]


def python_system(result: ODEResult) -> str:
    """Return a module with the function `rates`, as `scipy.integrate.solve_ivp` takes it."""
    (names, notes), count = _names(result, lambda _: True), len(result.chosen.rates)
    printer, inputs = NumpyPrinter(names), names[count:-1]
    lines = [*[f"# {note}" for note in notes], f"[{', '.join(names[:count])}] = state"]
    lines += [f"[{', '.join(inputs)}] = np.atleast_1d(inputs({names[-1]}))"] * bool(inputs)
    rates = [f"    {printer.write(rate).text}," for rate in result.chosen.rates]
    body = "".join(f"    {line}\n" for line in (*lines, "return [", *rates, "]"))
    return python_module(printer, f"rates({names[-1]}, state{', inputs' * bool(inputs)})", body)


def c_system(result: ODEResult) -> str:
    """Return a C99 file with the function `rates`, which writes them to its last argument."""
    (names, notes), count = _names(result, is_usable_in_c), len(result.chosen.rates)
    printer, inputs = CPrinter(names), names[count:-1]
    sources = [f"state[{k}]" for k in range(count)] + [f"inputs[{k}]" for k in range(len(inputs))]
    lines = [f"// {note}" for note in notes]
    lines += [f"const double {a} = {b};" for a, b in zip(names, sources, strict=False)]
    lines += [" ".join(f"(void){name};" for name in names)]
    lines += [f"out[{k}] = {printer.write(r).text};" for k, r in enumerate(result.chosen.rates)]
    arrays = "const double state[], " + "const double inputs[], " * bool(inputs)
    header = f"void rates(double {names[-1]}, {arrays}double out[])"
    return c_file(printer, header, "".join(f"    {line}\n" for line in lines))
