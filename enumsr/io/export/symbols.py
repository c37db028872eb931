"""Column names as LaTeX, in commands that both pdfLaTeX and matplotlib's mathtext know.

A name is split into tokens, and each is translated. None of its text passes through as a command.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from enumsr.expression.naming import without_unit
from enumsr.expression.printing import ATOM, POWER, SUM, Text

_LONGEST_NAME = 60  # characters
_CONSTANTS = (r"\pi", r"\mathrm{e}")
_GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho
    sigma tau upsilon phi chi psi omega
    Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega""".split()  # noqa: SIM905
_LETTERS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES, strict=True))
_LETTERS |= {"ħ": "hbar", "∆": "Delta", "∂": "partial", "∇": "nabla", "∞": "infty"}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot", "\u0308": "ddot"}
# What LaTeX's default font has. Any accent but the ogonek can be put on a letter.
_TEXT_WORD = re.compile("([A-Za-z0-9ßæÆœŒøØłŁ]|(?<=[A-Za-z])[\u0300-\u0304\u0306-\u030c\u0327])+")
_SIGNS = {sign: sign for sign in "+-/.,:;!?|()[]"} | {
    **{"−": "-", "*": r"\cdot ", "·": r"\cdot ", "×": r"\times ", "±": r"\pm ", " ": r"\ "},
    **{"%": r"\%", "#": r"\#", "_": r"\_", "⟨": r"\langle ", "⟩": r"\rangle "},
    "\N{HYPHEN}": r"\text{-}",
}
_RAISED_SIGNS = {"'": r"\prime", "’": r"\prime", "\u2032": r"\prime", "°": r"\circ"}

_LETTER = f"[{''.join(_LETTERS)}]"
_STEM = rf"(?:{_LETTER}[\u0300-\u036f]?|(?:(?!{_LETTER})[^\W\d_][\u0300-\u036f]?)+)"
_OPERAND = rf"\{{[^{{}}]+\}}|\([^()]+\)|\[[^][]+\]|[-+−]?[0-9]+(?:\.[0-9]+)?|{_STEM}[0-9]*"
_TOKEN = re.compile(
    rf"""(?:√|sqrt(?=\())\ ?(?P<root>{_OPERAND})
    | (?:\^|\*\*)(?P<superscript>{_OPERAND})
    | _(?P<subscript>\{{[^{{}}]+\}})
    | (?P<word>{_STEM}[0-9]*(?:_+[^\W_]+)*)
    | (?P<number>[0-9]+(?:[eE][-+−]?[0-9]+)?)
    | (?P<sign>.)""",
    re.VERBOSE,
)
# Before a plain word, - is a hyphen. Two names with one initial, like Tmax-Tmin, are subtracted.
_HYPHENATED = re.compile(r"\b([^\W\d_])[^\W_]*-(?!\1)(?=[A-Za-z][a-z]{2,}\b(?!\())")
_ONE_LETTER_UNITS = "AÅCFHJKLMNSTVWΩdghlms"


class _NotTypesettable(Exception):
    """The name has a character that pdfLaTeX or mathtext lacks, or that would mislead."""


def column_symbols(names: Sequence[str], stand_ins: Sequence[str]) -> list[Text]:
    """Return a distinct symbol for each name, or its stand-in if the name cannot be typeset.

    A unit is left out, unless only that tells two names apart.
    """
    short = [symbol(name if _is_call(name, names) else without_unit(name)) for name in names]
    uses = Counter(short)
    symbols = [
        symbol(name) if written and uses[written] > 1 else written
        for name, written in zip(names, short, strict=True)
    ]
    taken, distinct = set(_CONSTANTS), {}
    for column in sorted(range(len(names)), key=lambda column: symbols[column] is None):
        written = symbols[column] or Text(stand_ins[column], ATOM, 1)
        while written.text in taken:
            stem = written.text if written.binding == ATOM else f"({written.text})"
            written = Text(f"{stem}'", ATOM, 1)
        taken.add(written.text)
        distinct[column] = written
    return [distinct[column] for column in range(len(names))]


def _is_call(name: str, names: Sequence[str]) -> bool:
    """Return whether a name ends in arguments and no unit, as f(x) and P(A|B) do, but not T(K)."""
    if not (call := re.search(r"\w\(([^()]+)\)$", name)):
        return False
    is_variable = len(call[1]) == 1 and call[1].isalpha() and call[1] not in _ONE_LETTER_UNITS
    return is_variable or call[1] in map(without_unit, names) or bool(re.search("[|,]", call[1]))


def symbol(name: str) -> Text | None:
    """Return a name in LaTeX, with how tightly it binds, or None if it cannot be typeset."""
    plain = " ".join(_with_explicit_scripts(name).split()).strip("_")
    if len(name) > _LONGEST_NAME or not re.search(r"[^\W\d_]", plain):
        return None
    try:
        return _expression(_HYPHENATED.sub(lambda word: word[0][:-1] + "\N{HYPHEN}", plain))
    except _NotTypesettable:
        return None


def _with_explicit_scripts(name: str) -> str:
    """Return T^{2} for T², and μ for the micro sign."""
    templates = {"<super>": "^{%s}", "<sub>": "_{%s}"}
    runs = groupby(name, lambda sign: unicodedata.decomposition(sign).partition(" ")[0])
    text = "".join(templates.get(tag, "%s") % "".join(run) for tag, run in runs)
    return unicodedata.normalize("NFKC", text)


def _expression(text: str) -> Text:
    """Return a name in LaTeX, token by token."""
    latex, kinds = "", ""
    for token in _TOKEN.finditer(text):
        kind, written = _token(str(token.lastgroup), token[str(token.lastgroup)])
        if kind in ("^", "_") and re.search(rf"\{kind}[_^]*$", kinds):
            if not latex.endswith(r"\prime}"):
                raise _NotTypesettable  # x²^3 would read as x²³
            latex += "{}"
        elif kind in ("^", "_") and re.search(r"(^|[o(])$", kinds):
            latex += "{}"  # a script needs a base
        separator = " " * bool(re.search(r"\\[A-Za-z]+$", latex) and written[0].isalpha())
        latex, kinds = latex + separator + written, kinds + kind
    return Text(latex, _binding(text, kinds), 1)


def _token(group: str, text: str) -> tuple[str, str]:
    """Return the token's kind, as characters for `_binding`, and its LaTeX."""
    if group in ("root", "superscript", "subscript"):
        operand = _expression(text[1:-1] if text[0] in "{(" else text).text
        if group == "root":
            return "r", rf"\sqrt{{{operand}}}"
        kind = "^" if group == "superscript" else "_"
        return kind, f"{kind}{{{operand}}}"
    if group == "word":
        written = _identifier(text)
        return "w_" if "_{" in written else "w", written
    if group == "number":
        mantissa, _, power = text.lower().replace("−", "-").partition("e")
        return ("o^", rf"{mantissa}\times 10^{{{int(power)}}}") if power else ("o", text)
    if text in _RAISED_SIGNS:
        return "^", f"^{{{_RAISED_SIGNS[text]}}}"
    if text not in _SIGNS:
        raise _NotTypesettable
    return "(" if text in "([⟨" else ")" if text in ")]⟩" else "o", _SIGNS[text]


def _binding(text: str, kinds: str) -> int:
    """Return SUM, which gets brackets in any product, unless the name is plainly one factor.

    Kinds are w for a word, r for a root, ^ and _ for scripts, brackets, and o for all others.
    """
    for _ in range(kinds.count("(")):
        kinds = re.sub(r"\([^()]*\)", "g", kinds)  # a group
    if "(" in kinds or ")" in kinds:
        raise _NotTypesettable  # it would pair with one of the formula's
    if re.fullmatch(r"[wg]_?", kinds):
        return ATOM
    difference = "w?" * (text[0] in "Δ∆δ")
    return POWER if re.fullmatch(rf"{difference}[wgr][_^]*|w_?g", kinds) else SUM


def _identifier(name: str) -> str:
    """Return T_{0} for T0, and an upright word for a longer name."""
    match = re.fullmatch(rf"({_STEM})(?:_([^\W_]+)|([0-9]+))", name)
    if match and not (stem := _word(match[1])).startswith((r"\mathrm", r"\text")):
        return f"{stem}_{{{_word(match[2] or match[3])}}}"
    return r"\_".join(_word(part) if part else "" for part in name.split("_"))


def _word(word: str) -> str:
    """Return letters in LaTeX: Greek as commands, one letter in italics, and more upright."""
    if (name := _LETTERS.get(word, word)) in _LETTERS.values():
        return rf"\{name}"
    if word.isascii():
        return word if len(word) == 1 or word.isdigit() else rf"\mathrm{{{word}}}"
    decomposed = unicodedata.normalize("NFD", word)
    if len(decomposed) == 2 and decomposed[1] in _ACCENTS:
        return rf"\{_ACCENTS[decomposed[1]]}{{{_word(decomposed[0])}}}"
    if len(parts := re.findall(rf"{_STEM}|[0-9]+|.", word)) > 1:
        return " ".join(map(_word, parts))
    if _TEXT_WORD.fullmatch(decomposed) and max(word) < "\u0180":  # the end of Latin Extended-A
        return rf"\text{{{word}}}"
    raise _NotTypesettable
