"""Reading and checking a Lark file. This is the only module that touches Lark's internals."""

import math
import os
import re
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

from lark import Lark, Token, Tree
from lark import load_grammar as lark_loading
from lark.grammar import Rule, Terminal
from lark.lexer import PatternStr, TerminalDef

from enumsr.errors import InputError
from enumsr.expression.operators import HOLE
from enumsr.expression.tree import Node, hole, number
from enumsr.grammar.table import ALIASES, LARGEST_SIZE, Grammar, Production
from enumsr.text_files import decode, read_bytes

_MOST_BYTES, _MOST_RULES, _MOST_ALTERNATIVES, _MOST_OPERANDS = 50_000, 100, 1000, 10
_MOST_ESCAPES, _MOST_REFERENCES = 12, 16
_SIGNS = {"add": "+", "sub": "-−", "mul": "*·×", "div": "/÷", "pow": "^*"}
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package, a checkout beside it.
BUILT_IN = next(p for p in (_PACKAGE / "grammars", _PACKAGE.parent / "grammars") if p.is_dir())


def load_grammar(source: str | os.PathLike[str]) -> Grammar:
    """The built-in grammar of that name, or the one in that file."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.lark"))}
    path = built_in.get(str(source), Path(source))
    try:
        content = read_bytes(path, _MOST_BYTES)
    except OSError as error:
        raise InputError(
            f"cannot read the grammar '{source}' ({error.strerror}). "
            f"Give a .lark file or one of: {', '.join(built_in)}"
        ) from None
    try:
        return parse_grammar(decode(content))
    except InputError as error:
        raise InputError(f"grammar '{source}': {error}") from None


@lru_cache(maxsize=16)
def parse_grammar(text: str) -> Grammar:
    if not text.strip():
        raise InputError("the file is empty")
    # Lark's lexer takes time exponential in these, if a quotation is never closed.
    _check_count(len(re.findall(r'\\(?=[\\"/])', text)), _MOST_ESCAPES, "escaped signs")
    try:
        _check_size(lark_loading._parse_grammar(text, "<string>"))
        lark = Lark(text)
    except RecursionError:
        raise InputError("its brackets nest too deep") from None
    except Exception as error:  # Lark passes on what `re`, `int` and its own assertions raise
        raise InputError(str(error).strip() or "Lark cannot read it") from None
    terminals = {terminal.name: terminal for terminal in lark.terminals}
    names = list(dict.fromkeys(["start", *(str(rule.origin.name) for rule in lark.rules)]))
    _check_count(len(names), _MOST_RULES, "rules")
    _check_count(len(lark.rules), _MOST_ALTERNATIVES, "alternatives")
    rules: dict[str, list[Production]] = {name: [] for name in names}
    for rule in lark.rules:
        rules[rule.origin.name].append(_lower(rule, names, terminals))
    table = tuple(tuple(productions) for productions in rules.values())
    _check_all_used([str(definition[0]) for definition in lark.grammar.rule_defs], names, table)
    _check_no_unit_cycle(names, table)
    return Grammar(tuple(names), table, _minimum_sizes(names, table))


def _check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"it has more than {most:,} {what}, which is the limit")


def _check_size(written: Tree[Token]) -> None:
    """Before Lark writes out every option, repeat, template and terminal, which may never end."""
    rules = [rule.children[-1] for rule in written.find_data("rule")]
    values = [value for own in written.find_data("term") for value in own.find_data("value")]
    references = sum(isinstance(value.children[0], Terminal) for value in values)
    _check_count(len(rules), _MOST_RULES, "rules")
    _check_count(references, _MOST_REFERENCES, "terminals inside terminals")
    for part in written.iter_subtrees():
        if part.data == "expr" and part.children[1] == "~":
            raise InputError("it repeats with ~. Write each operand out, or use recursion")
        if part.data == "template_usage" and len(list(part.find_data("template_usage"))) > 1:
            raise InputError("a template's argument is a template. Give that a rule of its own")
    _check_count(sum(map(_alternatives, rules)), _MOST_ALTERNATIVES, "alternatives")


def _alternatives(part: Tree[Token] | object) -> int:
    if not isinstance(part, Tree):
        return 1
    counts = map(_alternatives, part.children)
    optional = part.data in ("expr", "maybe")
    return sum(counts) if part.data == "expansions" else math.prod(counts) + optional


def _lower(rule: Rule, names: list[str], terminals: dict[str, TerminalDef]) -> Production:
    where = f"rule '{rule.origin.name}'"
    operands = []
    for symbol in rule.expansion:
        if symbol.name.startswith("__") and not symbol.is_term:
            raise InputError(
                f"{where} repeats with + or *, which does not say how the parts combine. "
                'Use recursion, as in: sum: term | term "+" sum -> add'
            )
        if not symbol.is_term:
            operands.append(hole(names.index(symbol.name)))
        elif (literal := _literal_number(terminals.get(symbol.name))) is not None:
            operands.append(literal)
    _check_count(len(operands), _MOST_OPERANDS, f"operands in one alternative of {where}")
    alias = None if rule.alias is None else str(rule.alias)
    if alias is None:
        if len(operands) != 1:
            raise InputError(
                f"{where} has an alternative with {len(operands)} operands and no alias. "
                "Say what it means, such as '-> add', '-> const' or '-> var'"
            )
        _check_only_brackets(rule, terminals)
    elif alias not in ALIASES:
        raise InputError(
            f"{where} uses the unknown operator '{alias}'. Known: {', '.join(ALIASES)}"
        )
    else:
        wanted = ALIASES[alias].operands
        if len(operands) < 2 if wanted is None else len(operands) != wanted:
            raise InputError(
                f"{where} gives '{alias}' {len(operands)} operand(s), "
                f"but it takes {'2 or more' if wanted is None else wanted}"
            )
        _check_punctuation(rule, alias, terminals)
    return Production(alias, tuple(operands))


def _literal_number(terminal: TerminalDef | None) -> Node | None:
    if terminal is None or not isinstance(terminal.pattern, PatternStr):
        return None
    text = terminal.pattern.value
    if re.search(r"[eE][+-]?[\d_]{4}", text):  # a fraction would write out all its zeros
        return None
    try:
        return number(math.pi if text == "pi" else float(Fraction(text)))
    except (ValueError, ZeroDivisionError, OverflowError):
        return None


def _check_only_brackets(rule: Rule, terminals: dict[str, TerminalDef]) -> None:
    """`"log(" x ")"` without its alias would silently mean x."""
    for symbol in rule.expansion:
        terminal = terminals.get(symbol.name) if symbol.is_term else None
        if terminal and _literal_number(terminal) is None and terminal.pattern.value.strip("()[] "):
            raise InputError(
                f"rule '{rule.origin.name}' has an alternative with \"{terminal.pattern.value}\" "
                "and no alias. Say what it means, such as '-> log'"
            )


def _check_punctuation(rule: Rule, alias: str, terminals: dict[str, TerminalDef]) -> None:
    """`"c" "*" x "*" x -> mul` would lose its coefficient, and `x "^" "-" "2"` its sign."""
    for symbol in rule.expansion if alias in _SIGNS else ():
        terminal = terminals.get(symbol.name) if symbol.is_term else None
        if terminal and _literal_number(terminal) is None:
            text = terminal.pattern.value
            if text.replace(alias, "").strip(_SIGNS[alias] + "()[], "):
                raise InputError(
                    f"rule '{rule.origin.name}' has \"{text}\" in an alternative that means "
                    f"'{alias}', where it would be ignored. Each operand is a rule or a quoted "
                    "number, and each operator needs an alternative of its own"
                )


Table = tuple[tuple[Production, ...], ...]


def _check_all_used(defined: list[str], names: list[str], table: Table) -> None:
    if not table[0]:
        raise InputError("there is no rule 'start'")
    reached = [0]
    for symbol in reached:
        below = [part.index for p in table[symbol] for part in p.operands if part.op == HOLE]
        reached += [index for index in dict.fromkeys(below) if index not in reached]
    used = {names[symbol].partition("{")[0] for symbol in reached}  # templates are name{...}
    for name in defined:
        if name not in used:
            raise InputError(f"rule '{name}' cannot be reached from 'start'. Use it or delete it")


def _check_no_unit_cycle(names: list[str], table: Table) -> None:
    units = [
        [p.operands[0].index for p in rule if p.alias is None and p.operands[0].op == HOLE]
        for rule in table
    ]
    for symbol, name in enumerate(names):
        reached = list(units[symbol])
        for other in reached:
            reached += [index for index in units[other] if index not in reached]
        if symbol in reached:
            raise InputError(f"rule '{name}' derives itself without an operator in between")


def _minimum_sizes(names: list[str], table: Table) -> tuple[int, ...]:
    sizes = [math.inf] * len(table)
    for _ in table:  # each round settles at least one more rule
        for symbol, rule in enumerate(table):
            sizes[symbol] = min(
                p.nodes + sum(sizes[part.index] if part.op == HOLE else 1 for part in p.operands)
                for p in rule
            )
    endless = [f"'{name}'" for name, size in zip(names, sizes, strict=True) if size == math.inf]
    if endless:
        raise InputError(
            f"rule {', '.join(endless[1:] or endless)} never ends. "
            "Give it an alternative without recursion"
        )
    _check_count(int(max(sizes)), LARGEST_SIZE, "nodes in the shortest formula of a rule")
    return tuple(int(size) for size in sizes)
