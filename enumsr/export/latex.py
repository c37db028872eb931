"""Formulas in LaTeX, using only what matplotlib's typesetter knows too."""

import json
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from enumsr.density.model import factors_of
from enumsr.density.result import DensityResult
from enumsr.density.uncertainty import digits_for_paper
from enumsr.density.writing import TextWriter, common_conditions, sides, write
from enumsr.expression.operators import FUNCTIONS
from enumsr.expression.printing import ATOM, POWER, PRODUCT, Digits, Printer, Text
from enumsr.expression.tree import Node
from enumsr.regression.naming import symbols_for
from enumsr.regression.result import Result

_GREEK = set(
    """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega""".split()  # noqa: SIM905
)
_FUNCTIONS = {own.name: own.latex for own in FUNCTIONS.values()} | {"sqrt": r"\sqrt{%s}"}
_SHORT = 7  # nodes of an exponent


def _spelled_out(word: str) -> str:
    """A Greek letter's name; any other word as it is."""
    name = unicodedata.name(word, "") if len(word) == 1 else ""
    if match := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", name):
        letter = match[2].lower().replace("lamda", "lambda")
        return own if (own := letter if match[1] == "SMALL" else letter.title()) in _GREEK else word
    return word


def _word(word: str) -> str:
    if (name := _spelled_out(word)) in _GREEK:
        return rf"\{name}"
    if word.isascii() and (len(word) == 1 or word.isdigit()):
        return word
    command = "mathrm" if word.isascii() else "text"
    return r"\_".join(rf"\{command}{{{part}}}" * bool(part) for part in word.split("_"))


def symbol(name: str) -> str:
    """Such as T_{0} for T0, or an upright word."""
    match = re.fullmatch(r"([^\W\d_]+)(?:_([^\W_]+)|(\d+))", name)
    if match and (len(match[1]) == 1 or match[1] in _GREEK):
        return f"{_word(match[1])}_{{{_word(match[2] or match[3])}}}"
    return _word(name.rstrip("_") or name)


def _distinct_symbols(names: Sequence[str]) -> list[str]:
    written: list[str] = []
    for name in names:
        own = symbol(name)
        while own in written or own in (r"\pi", r"\mathrm{e}"):
            own += "'"
        written.append(own)
    return written


class LatexPrinter(Printer):
    def __init__(self, names: Sequence[str], digits: Digits = None) -> None:
        super().__init__(_distinct_symbols(names), digits)

    def within(self, part: Text, binding: int) -> str:
        return part.text if part.binding >= binding else rf"\left({part.text}\right)"

    def call(self, name: str, argument: Text) -> Text:
        text, size = argument.text, argument.size + 1
        command = _FUNCTIONS[name] or rf"\mathrm{{{name}}}"
        if "%s" in command:
            return Text(command % text, ATOM, size)
        if name == "exp" and size <= _SHORT and not re.search(r"\\frac|\^", text):
            return Text(rf"\mathrm{{e}}^{{{text}}}", POWER, size)
        return Text(rf"{command}\left({text}\right)", POWER, size)

    def product(self, parts: list[Text]) -> Text:
        first, *others = [self.within(part, PRODUCT) for part in parts]
        text = first + "".join(
            (r" \cdot " if own[0].isdigit() else r" \, ") + own for own in others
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
        + printer.literal(f"{abs(limit):.10g}").text
        for rest, sign, limit in map(sides, conditions)
    )


_SIGNS = {">=": r"\geq", "<=": r"\leq"}


def _indicator(printer: Printer, part: Text, conditions: list[Node]) -> Text:
    indicator = rf"\mathbf{{1}}\left[{_inequalities(printer, conditions)}\right]"
    return printer.product([part, Text(indicator, ATOM, 1)])


def latex_formula(result: Result | DensityResult) -> str:
    """With as many digits as the uncertainties allow."""
    symbols = list(result.variables)
    if isinstance(result, Result):
        return LatexPrinter(symbols, result.chosen.digits).write(result.chosen.tree).text
    density, points = result.chosen.density, result.sample(200, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        digits = digits_for_paper(density, points, result.effective_rows)
    return write(density, TextWriter(LatexPrinter(symbols, digits), _indicator)).text


def latex_sides(result: Result | DensityResult) -> tuple[str, str]:
    """What stands before the formula, and after it."""
    symbols = list(result.variables)
    if isinstance(result, Result):
        target = result.target if re.search(r"[^\W\d_]", result.target) else "y"
        return _distinct_symbols([*symbols, symbols_for([*symbols, target])[-1]])[-1] + " = ", ""
    printer, density = LatexPrinter(symbols), result.chosen.density
    limits = [_inequalities(printer, common_conditions(density))]
    limits += [rf"\text{{{own}}}" for f in factors_of(density) if (own := f.support.region)]
    after = r", \; ".join(filter(None, limits))
    return f"p({', '.join(printer.names)}) = ", after and rf" \quad \text{{for }} {after}"


def latex_equation(result: Result | DensityResult) -> str:
    before, after = latex_sides(result)
    notes = [
        f"% {own} is the column {json.dumps(name)}\n"
        for own, name in result.variables.items()
        if own != name
    ]
    return f"{''.join(notes)}{before}{latex_formula(result)}{after}\n"
