"""Formulas in LaTeX, using only what matplotlib's typesetter knows too."""

import re
from collections.abc import Sequence

import numpy as np

from enumsr.density.model import factors_of
from enumsr.density.result import DensityResult
from enumsr.density.uncertainty import digits_for_paper
from enumsr.density.writing import TextWriter, common_conditions, sides, write
from enumsr.expression.operators import FUNCTIONS, VARIABLE
from enumsr.expression.printing import ATOM, POWER, PRODUCT, Digits, Printer, Text
from enumsr.expression.tree import Node
from enumsr.io.export.symbols import column_symbols
from enumsr.regression.result import Result

_FUNCTIONS = {f.name: f.latex for f in FUNCTIONS.values()} | {"sqrt": r"\sqrt{%s}"}
_GROUP_DIGITS = 4  # of the coefficients that groups share
_SHORT = 7  # nodes of an exponent


class LatexPrinter(Printer):
    """Writes trees in LaTeX. A symbol that is itself an expression gets brackets as one does."""

    def __init__(self, symbols: Sequence[Text], digits: Digits = None) -> None:
        super().__init__([symbol.text for symbol in symbols], digits)
        self._symbols = symbols

    def write(self, node: Node) -> Text:
        return self._symbols[node.index] if node.op == VARIABLE else super().write(node)

    def within(self, part: Text, binding: int) -> str:
        return part.text if part.binding >= binding else rf"\left({part.text}\right)"

    def call(self, name: str, *arguments: Text) -> Text:
        texts = tuple(argument.text for argument in arguments)
        text, size = ", ".join(texts), super().call(name, *arguments).size
        command = _FUNCTIONS[name] or rf"\mathrm{{{name}}}"
        if "%s" in command:
            return Text(command % texts, ATOM, size)
        if name == "exp" and size <= _SHORT and not re.search(r"\\frac|\^", text):
            return Text(rf"\mathrm{{e}}^{{{text}}}", POWER, size)
        return Text(rf"{command}\left({text}\right)", POWER, size)

    def product(self, parts: list[Text]) -> Text:
        first, *others = [self.within(part, PRODUCT) for part in parts]
        text = first + "".join(
            (r" \cdot " if factor[0].isdigit() else r" \, ") + factor for factor in others
        )
        return super().product(parts)._replace(text=text)

    def fraction(self, above: Text, below: Text) -> Text:
        return (
            super().fraction(above, below)._replace(text=rf"\frac{{{above.text}}}{{{below.text}}}")
        )

    def raised(self, base: Text, exponent: Text) -> Text:
        written = re.sub(r"^(-?)\\frac\{(\d+)\}\{(\d+)\}$", r"\1\2/\3", exponent.text)
        text = f"{self.within(base, ATOM)}^{{{written}}}"
        return super().raised(base, exponent)._replace(text=text)

    def literal(self, text: str) -> Text:
        if not text[0].isdigit():
            written = re.sub(r"sqrt\((.*)\)", r"\\sqrt{\1}", text).replace("pi", r"\pi")
            return super().literal(text)._replace(text=written.replace("**", "^").replace("*", " "))
        mantissa, _, power = text.partition("e")
        if not power:
            return Text(mantissa.removesuffix("."), ATOM, 1)
        return Text(rf"{mantissa.removesuffix('.')} \times 10^{{{int(power)}}}", PRODUCT, 1)


def _inequalities(printer: Printer, conditions: list[Node]) -> str:
    return r", \; ".join(
        rf"{printer.write(rest).text} {_SIGNS[sign]} {'-' * (limit < 0)}"
        + printer.literal(f"{abs(limit):.15g}").text
        for rest, sign, limit in map(sides, conditions)
    )


_SIGNS = {">=": r"\geq", "<=": r"\leq"}


def _indicator(printer: Printer, part: Text, conditions: list[Node]) -> Text:
    indicator = rf"\mathbf{{1}}\left[{_inequalities(printer, conditions)}\right]"
    return printer.product([part, Text(indicator, ATOM, 1)])


def _columns(result: Result | DensityResult) -> list[tuple[Text, str]]:
    """Return each input's symbol and name, and then a fit's target's."""
    names = list(result.variables.values())
    stand_ins = [f"x_{{{column}}}" for column in range(len(names))]
    if isinstance(result, Result):
        names, stand_ins = [*names, result.target], [*stand_ins, "y"]
    return list(zip(column_symbols(names, stand_ins), names, strict=True))


def latex_legend(result: Result | DensityResult) -> dict[str, str]:
    """Return the column's name for each symbol in use, unless it spells it, as T_{0} does T0."""
    columns = _columns(result)
    used = [columns[column] for column in result.columns_used] + columns[len(result.variables) :]
    return legend_of(used)


def legend_of(columns: Sequence[tuple[Text, str]]) -> dict[str, str]:
    """Return the name of each of these columns whose symbol does not spell it."""
    return {
        symbol.text: name
        for symbol, name in columns
        if name and re.sub(r"\\mathrm|[\\{}_]", "", symbol.text) != name.replace("_", "")
    }


def latex_formula(result: Result | DensityResult) -> str:
    """Return the equation's right side, with as many digits as the uncertainties allow."""
    symbols = [symbol for symbol, _ in _columns(result)]
    if isinstance(result, Result):
        (tree, words), by_group = result.printed, result.chosen.by_group
        varying = words[: -len(result.variables)]
        symbols[:0] = column_symbols(varying, [f"c_{{{k}}}" for k in range(len(varying))])
        printer = LatexPrinter(symbols, _GROUP_DIGITS if by_group else result.chosen.digits)
        return printer.write(tree).text
    density, points = result.chosen.density, result.sample(200, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        digits = digits_for_paper(density, points, result.effective_rows)
    return write(density, TextWriter(LatexPrinter(symbols, digits), _indicator)).text


def latex_sides(result: Result | DensityResult) -> tuple[str, str]:
    """Return what stands before the formula, and after it."""
    symbols = [symbol for symbol, _ in _columns(result)]
    if isinstance(result, Result):
        return f"{symbols[-1].text} = ", ""
    printer, density = LatexPrinter(symbols), result.chosen.density
    limits = [_inequalities(printer, common_conditions(density))]
    limits += [rf"\text{{{region}}}" for f in factors_of(density) if (region := f.support.region)]
    limits += [rf"{printer.names[0]} \in \mathbf{{Z}}"] * result.recording.is_discrete
    after = r", \; ".join(filter(None, limits))
    return f"p({', '.join(printer.names)}) = ", after and rf" \quad \text{{for }} {after}"


def latex_equation(result: Result | DensityResult) -> str:
    """Return the equation, below a comment on which column each symbol is."""
    before, after = latex_sides(result)
    # `repr` escapes whatever would end the comment's line.
    notes = [f"% {text} is the column {name!r}\n" for text, name in latex_legend(result).items()]
    return f"{''.join(notes)}{before}{latex_formula(result)}{after}\n"
