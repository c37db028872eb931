"""From a user's text to a form. The text is parsed by Lark, and never run."""

import keyword
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

from lark import Lark, Token, Tree
from lark.exceptions import UnexpectedInput

from enumsr.errors import InputError
from enumsr.expression.canonical import add, apply, invert, multiply, negate, power
from enumsr.expression.editing import columns_used
from enumsr.expression.naming import UNRESERVED_FUNCTIONS, symbols_for
from enumsr.expression.operators import (
    ACOS,
    ADD,
    ASIN,
    ASINH,
    ATAN,
    COS,
    EXP,
    FUNCTIONS,
    LOG,
    MUL,
    POW,
    SIN,
    SINH,
    TAN,
)
from enumsr.expression.tree import MOST_VARIABLES, Node, hole, number, variable
from enumsr.forms.form import Form
from enumsr.grammar.productions import ALIASES, Alias

_MOST_CHARACTERS, _MOST_NESTING, _MOST_NAMES, _MOST_HOLES = 2000, 40, 40, 4
_NAME = r"[^\W\d]\w*"
_SYNTAX = rf"""
start: [sum "="] sum
?sum: product | sum "+" product -> add | sum "-" product -> sub
?product: signed | product "*" signed -> mul | product "/" signed -> div
?signed: power | "-" signed -> neg | "+" signed
?power: atom | atom ("**" | "^") signed -> pow
?atom: NUMBER -> number | NAME -> name | "<" NAME ">" -> hole | call | "(" sum ")" | "[" sum "]"
call: NAME "(" sum ("," sum)* ")" | NAME "[" sum ("," sum)* "]"
NAME: /{_NAME}/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
%ignore /\s+/
"""
_TARGET = variable(MOST_VARIABLES - 1)
_BASES = {1 / math.log(base): base for base in (2, 10)}  # by a logarithm's factor
_INVERSES = {EXP: LOG, SIN: ASIN, COS: ACOS, TAN: ATAN, SINH: ASINH}
_INVERSES |= {inverse: op for op, inverse in _INVERSES.items()}
_TYPOGRAPHY = str.maketrans("−×·÷", "-**/")
_CALLS: dict[str, Alias] = {
    **{name: ALIASES[name] for name in ("sqrt", *(f.name for f in FUNCTIONS.values()))},
    **{f"arc{name}": ALIASES[f"a{name}"] for name in ("sin", "cos", "tan", "sinh")},
    "ln": ALIASES["log"],
    "log2": Alias(1, 1, lambda x: multiply(apply(LOG, x), number(1 / math.log(2)))),
    "log10": Alias(1, 1, lambda x: multiply(apply(LOG, x), number(1 / math.log(10)))),
}


@cache
def _parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr")


def _symbol(word: str) -> str:
    """Return the symbol that a column of this name would have."""
    plain = unicodedata.normalize("NFKC", f"{word}")
    return plain + "_" * keyword.iskeyword(plain)


def symbols_in(text: str) -> set[str]:
    """Return every word that may be a column's symbol."""
    return set(map(_symbol, re.findall(_NAME, text)))


class _Reader:
    """Reads one formula, and collects its coefficients' names and its holes' rules."""

    def __init__(self, text: str, symbols: Sequence[str], others: Sequence[str]) -> None:
        self._text, self._symbols, self._others = text, list(symbols), list(others)
        self.names: list[str] = []
        self.holes: list[str] = []
        self.takes_root = False  # whether solving for the target chose a sign
        self.is_solved = False  # whether the left side was a function of the target
        self._targets: set[str] = set()  # its names, while that side is read

    def error(self, problem: str, position: int | None) -> InputError:
        """Return an error that points at a place in the formula."""
        line = re.sub(r"\s", " ", self._text)
        return InputError(f"{problem}\n  {line}\n  {' ' * (position or 0)}^")

    def tree(self, rules: Sequence[str]) -> Node:
        """Return the formula's tree, in which each name is a variable after the columns."""
        self._rules = rules
        try:
            left, right = _parser().parse(self._text.translate(_TYPOGRAPHY)).children
        except UnexpectedInput as error:
            if getattr(error, "token", Token("", "")).type == "$END":
                raise self.error("the formula ends too soon", len(self._text)) from None
            hint = "Write each product with *, and a hole as <expr>"
            raise self.error(
                f"the formula cannot go on like this. {hint}", error.pos_in_stream
            ) from None
        if left is None or (isinstance(left, Tree) and left.data == "name"):
            if left is not None and (name := left.children[0]) in self._symbols:
                raise self.error(f"'{name}' is an input, so it cannot stand on the left", 0)
            return self._read(right, 0)
        self.is_solved, formula = True, self._read(right, 0)
        self._targets = {"y", *self._others[:1]} - {*self._symbols, *self.names}
        return self._solved(self._read(left, 0), formula)

    def _solved(self, left: Node, right: Node) -> Node:
        """Return the formula for the target that makes the two sides equal."""
        while left is not _TARGET:
            holders = [arg for arg in left.args if _TARGET in arg.walk()]
            if len(holders) != 1 or left.op not in (ADD, MUL, POW, *_INVERSES):
                problem = "the left side must hold the target once, in functions with an inverse"
                raise self.error(f"{problem}, as in log(y) or 1/y", 0)
            others = [arg for arg in left.args if arg is not holders[0]]
            if left.op == MUL and holders[0].op == LOG and others[-1].value in _BASES:
                right = power(
                    number(_BASES[others[-1].value]), multiply(right, *map(invert, others[:-1]))
                )
                holders = [*holders[0].args]
            elif left.op == ADD:
                right = add(right, *map(negate, others))
            elif left.op == MUL:
                right = multiply(right, *map(invert, others))
            elif left.op == POW and holders[0] is left.args[0]:
                right = power(right, invert(others[0]))
                self.takes_root |= holders[0] is _TARGET and others[0].value % 2 == 0
            elif left.op == POW:
                right = multiply(apply(LOG, right), invert(apply(LOG, others[0])))
            else:
                right = apply(_INVERSES[left.op], right)
            left = holders[0]
        return right

    def _read(self, parsed: Tree[Token] | Token, depth: int) -> Node:
        """Return the formula for a node of Lark's parse tree."""
        assert isinstance(parsed, Tree)
        kind, first = parsed.data, parsed.children[0]
        if depth > _MOST_NESTING:
            raise InputError(f"the formula nests more than {_MOST_NESTING} deep")
        if not isinstance(first, Token):
            if kind == "pow" and self._is_euler(first):
                return apply(EXP, self._read(parsed.children[1], depth + 1))
            return ALIASES[kind].build(*[self._read(part, depth + 1) for part in parsed.children])
        if kind == "number":
            if math.isinf(float(first)):
                raise self.error("this number is too large", first.start_pos)
            return number(float(first))
        if kind == "call":
            return self._call(first, [self._read(part, depth + 1) for part in parsed.children[1:]])
        return self._hole(first) if kind == "hole" else self._name(first)

    def _call(self, name: Token, arguments: list[Node]) -> Node:
        if name not in _CALLS:
            problem = f"'{name}' is no function. Is a * missing? Known: {', '.join(_CALLS)}"
            raise self.error(problem, name.start_pos)
        if len(arguments) != (wanted := _CALLS[name].operands):
            problem = f"'{name}' takes {wanted} argument(s), not {len(arguments)}"
            raise self.error(problem, name.start_pos)
        return _CALLS[name].build(*arguments)

    def _is_euler(self, base: Tree[Token]) -> bool:
        return base.children == ["e"] and base.data == "name" and "e" not in self._symbols

    def _hole(self, rule: Token) -> Node:
        if not self._rules:
            raise self.error("a guess cannot have a hole: give it as the form", rule.start_pos)
        if rule not in ("expr", *self._rules):
            known = ", ".join(dict.fromkeys(["expr", *self._rules]))
            raise self.error(f"the grammar has no rule '{rule}'. It has: {known}", rule.start_pos)
        self.holes.append(str(rule) if rule in self._rules else "start")
        return hole(len(self.holes) - 1)

    def _name(self, token: Token) -> Node:
        """Return the column, constant or coefficient that a name stands for."""
        if any(unicodedata.category(sign) == "No" for sign in token):
            raise self.error("write a power with ** or ^", token.start_pos)
        name = _symbol(token)
        if name in self._symbols:
            return variable(self._symbols.index(name))
        if name in self._targets:
            return _TARGET
        if name in ("pi", "π"):
            return number(math.pi)
        if name in _CALLS and name not in UNRESERVED_FUNCTIONS:
            raise self.error(
                f"the function '{name}' needs its argument in brackets", token.start_pos
            )
        if name in self._others:
            raise self.error(f"the column '{name}' is not among the inputs", token.start_pos)
        for column in (*self._symbols, *self._others):
            if name.casefold() == column.casefold():
                problem = f"'{name}' is so like the column '{column}' that it may be a slip"
                advice = f"Write '{column}', or give the coefficient another name"
                raise self.error(f"{problem}. {advice}", token.start_pos)
        if name not in self.names:
            self.names.append(name)
        return variable(len(self._symbols) + self.names.index(name))


def parse_form(
    text: str,
    symbols: Sequence[str],
    other_columns: Sequence[str],
    rules: Sequence[str] = (),
    is_negative: bool = False,
) -> Form:
    """Return the form in a text. `rules` may fill a hole; without any, the form is a guess.

    A left side may be a function of the target, which is `y` or the first of `other_columns`.
    An even power of a target that `is_negative` is solved by the negative root.
    """
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"the formula has more than {_MOST_CHARACTERS} characters")
    others = [symbols_for([name])[0] for name in other_columns if re.search(_NAME, name)]
    reader = _Reader(text, symbols, others)
    template = reader.tree(rules)
    template = negate(template) if reader.takes_root and is_negative else template
    if len(reader.names) > _MOST_NAMES or len(reader.holes) > _MOST_HOLES:
        raise InputError(f"a form takes up to {_MOST_NAMES} coefficients and {_MOST_HOLES} holes")
    used = columns_used(template)
    for column, name in enumerate(reader.names, len(symbols)):
        if column not in used:
            raise InputError(f"the coefficient '{name}' cancels out of {text}")
    if len(reader.names) > 1 and not reader.holes and used[0] >= len(symbols):
        raise InputError(f"{text} uses none of the columns, which are {', '.join(symbols)}")
    written = "" if reader.is_solved else " ".join(text.rpartition("=")[2].split())
    return Form(
        template, symbols, reader.names, reader.holes, written, "form" if rules else "guess"
    )


@lru_cache(maxsize=1024)
def parse_template(text: str, names: tuple[str, ...]) -> Node:
    """Return the tree of one of our own texts, whose variables are these names."""
    return _Reader(text, names, ()).tree(())
