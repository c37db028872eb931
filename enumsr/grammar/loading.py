"""Reading and checking a Lark file. This is the only module that touches Lark's internals."""

import math
import os
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

from lark import Lark, Token, Tree
from lark import load_grammar as lark_loading
from lark.exceptions import GrammarError, UnexpectedInput
from lark.grammar import Rule, Terminal
from lark.lexer import PatternStr, TerminalDef

from enumsr.errors import InputError
from enumsr.expression.operators import HOLE
from enumsr.expression.tree import Node, hole, number
from enumsr.grammar.productions import ALIASES, LARGEST_SIZE, Grammar, Production
from enumsr.text_files import decode, read_bytes

_Rules = Sequence[Sequence[Production]]
_Terminals = dict[str, TerminalDef]

_MOST_BYTES, _MOST_RULES, _MOST_ALTERNATIVES, _MOST_OPERANDS = 50_000, 100, 1000, 10
_MOST_ESCAPES, _MOST_REFERENCES = 12, 16
# How an alternative may spell its alias, as regular expressions, besides by the alias's name.
_POWER = r"(\^|\*\*)"
_SPELLINGS = {
    "add": r"\+",
    "sub": "[-−]",
    "neg": "[-−]",
    "mul": "[*·×]",
    "div": "[/÷]",
    "pow": _POWER,
    "inv": f"1/|{_POWER}-1",
    "reciprocal": f"1/|inv|{_POWER}-1",
    "square": f"²|sqr?|{_POWER}2",
    "sqrt": rf"√|{_POWER}(1/2|0?\.5)",
    "cbrt": f"∛|{_POWER}1/3",
    "abs": r"\|\|",
    "abs_pow": rf"(\|\||abs){_POWER}|pow(\|\||abs)",
    "exp": f"e{_POWER}",
    "log": "ln",
}
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package, a checkout beside it.
BUILT_IN = next(p for p in (_PACKAGE / "grammars", _PACKAGE.parent / "grammars") if p.is_dir())


def load_grammar(source: str | os.PathLike[str]) -> Grammar:
    """Return the built-in grammar of that name, or the one in that file."""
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
    """Return the grammar that a Lark text defines."""
    if not text.strip():
        raise InputError("the file is empty")
    # Lark's lexer takes time exponential in these, if a quotation is never closed.
    _check_count(len(re.findall(r'\\(?=[\\"/])', text)), _MOST_ESCAPES, "escaped signs")
    lark = _compile(text)
    if not any(rule.origin.name == "start" for rule in lark.rules):
        raise InputError("there is no rule 'start', at which a grammar begins")
    terminals = {terminal.name: terminal for terminal in lark.terminals}
    names = list(dict.fromkeys(["start", *(str(rule.origin.name) for rule in lark.rules)]))
    _check_count(len(names), _MOST_RULES, "rules")
    _check_count(len(lark.rules), _MOST_ALTERNATIVES, "alternatives")
    rules: dict[str, list[Production]] = {name: [] for name in names}
    for rule in lark.rules:
        rules[rule.origin.name].append(_lower(rule, names, terminals))
    table = tuple(tuple(productions) for productions in rules.values())
    _check_references([str(definition[0]) for definition in lark.grammar.rule_defs], names, table)
    return Grammar(tuple(names), table, _minimum_sizes(names, table))


def _compile(text: str) -> Lark:
    """Return Lark's reading of a grammar, or raise an error that says what is wrong with it."""
    try:
        written = lark_loading._parse_grammar(text, "the file")
        _check_size(written)
        return Lark(text, parser=None, lexer="basic")  # only its rules are needed
    except InputError:
        raise
    except RecursionError:
        raise InputError("its brackets nest too deep") from None
    except Exception as error:  # Lark passes on what `re`, `int` and its assertions raise
        raise InputError(_explain(error, text)) from None


def _explain(error: Exception, text: str) -> str:
    """Return Lark's complaint in terms of the file, without the names of Lark's internals."""
    syntax = error if isinstance(error, UnexpectedInput) else error.__context__
    if isinstance(syntax, UnexpectedInput):
        lines = text.split("\n")
        line = min(syntax.line, len(lines))
        shown = lines[line - 1].rstrip().replace("\t", " ")
        diagnosis = re.match(r"(.*), at line", str(error))
        advice = 'Write a rule as: name: part "text" part -> alias'
        return (
            f"line {line} cannot go on like this. {diagnosis[1] if diagnosis else advice}\n"
            f"  {shown}\n  {' ' * min(syntax.column - 1, len(shown))}^"
        )
    if isinstance(error, OSError):
        return f"cannot import '{error.filename}' ({error.strerror})"
    message = re.sub(r"(?:Non)?Terminal\((?:Token\('\w+', )?('\w+')\)+", r"\1", str(error))
    if repeated := re.match(r"Rules defined twice:\W*(\w+)", message):
        return f"rule '{repeated[1]}' has the same alternative twice, perhaps through [] or ?"
    if not isinstance(error, GrammarError) or re.search("__[A-Z]|regexp|escap", message):
        return "a quoted text, a /pattern/ or a % directive in it is malformed"
    return message.strip()


def _as_written(name: str) -> str:
    """Return a rule's name without the arguments that Lark appends to a template's."""
    return name.partition("{")[0]


def _check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"it has more than {most:,} {what}, which is the limit")


def _check_size(written: Tree[Token]) -> None:
    """Refuse a grammar whose options, repeats, templates or terminals Lark would never finish."""
    rules = [rule.children[-1] for rule in written.find_data("rule")]
    values = [
        value for terminal in written.find_data("term") for value in terminal.find_data("value")
    ]
    references = sum(isinstance(value.children[0], Terminal) for value in values)
    _check_count(len(rules), _MOST_RULES, "rules")
    _check_count(references, _MOST_REFERENCES, "terminals inside terminals")
    for part in written.iter_subtrees():
        if part.data == "expr" and part.children[1] == "~":
            raise InputError("it repeats with ~. Write each operand out, or use recursion")
        if part.data == "template_usage" and len(list(part.find_data("template_usage"))) > 1:
            raise InputError("a template's argument is a template. Give that a separate rule")
    _check_count(sum(map(_alternatives, rules)), _MOST_ALTERNATIVES, "alternatives")


def _alternatives(part: Tree[Token] | object) -> int:
    """Return how many plain alternatives a part of a rule expands to."""
    if not isinstance(part, Tree):
        return 1
    counts = map(_alternatives, part.children)
    optional = part.data in ("expr", "maybe")
    return sum(counts) if part.data == "expansions" else math.prod(counts) + optional


def _lower(rule: Rule, names: list[str], terminals: _Terminals) -> Production:
    """Return one of Lark's alternatives as a production, if its alias and operands agree."""
    where = f"rule '{_as_written(rule.origin.name)}'"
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
    _check_quoted_text(rule, alias, terminals, where)
    return Production(alias, tuple(operands))


def _literal_number(terminal: TerminalDef | None) -> Node | None:
    """Return the number that a quoted terminal such as "1/2" spells, if it spells one."""
    if terminal is None or not isinstance(terminal.pattern, PatternStr):
        return None
    text = terminal.pattern.value
    if re.search(r"[eE][+-]?[\d_]{4}", text):  # a fraction would write out all its zeros
        return None
    try:
        return number(math.pi if text == "pi" else float(Fraction(text)))
    except (ValueError, ZeroDivisionError, OverflowError):
        return None


def _check_quoted_text(rule: Rule, alias: str | None, terminals: _Terminals, where: str) -> None:
    """Refuse text that says something other than the alias, such as `"log(" x ")" -> exp`."""
    is_leaf = alias is not None and ALIASES[alias].operands == 0
    used = [terminals[part.name] for part in rule.expansion if part.name in terminals]
    texts = [
        terminal.pattern.value
        for terminal in used
        if _literal_number(terminal) is None
        and (isinstance(terminal.pattern, PatternStr) or not is_leaf)  # a pattern for names
    ]
    if is_leaf:  # x[0] is a name, and log(x) is not
        signs = [bare for text in texts if (bare := re.sub(r"[][{}<>$]", "", text).strip("() "))]
    else:
        signs = [bare for text in texts if (bare := re.sub(r"[][(){},\s]", "", text))]
    if not signs or (alias is not None and _spells(signs, alias)):
        return
    if alias is None:
        raise InputError(
            f'{where} has an alternative with "{signs[0]}" and no alias. '
            "Say what it means, such as '-> log'"
        )
    stray = next((sign for sign in signs if not _spells([sign], alias)), signs[-1])
    raise InputError(
        f"{where} has \"{stray}\" in an alternative that means '{alias}', where it would be "
        "ignored. Each operand is a rule or a quoted number, and each operator needs a separate "
        "alternative with the matching alias"
    )


def _spells(signs: list[str], alias: str) -> bool:
    """Return whether these quoted signs are a usual way to write the alias."""
    operands = ALIASES[alias].operands
    if operands == 0:
        return len(signs) == 1 and signs[0].isidentifier()
    spelling = "|".join([re.sub("^a(?=sin|cos|tan)", "a(rc?)?", alias), _SPELLINGS.get(alias, "")])
    words = signs if operands is None else ["".join(signs)]
    return all(re.fullmatch(spelling, word, re.IGNORECASE) for word in words)


def _reachable(symbol: int, table: _Rules) -> list[int]:
    """Return the symbols that one or more steps lead to, after the symbol itself."""
    reached = [symbol]
    for source in reached:
        below = {part.index for p in table[source] for part in p.operands if part.op == HOLE}
        reached += sorted(below.difference(reached[1:]))
    return reached


def _check_references(defined: list[str], names: list[str], table: _Rules) -> None:
    """Refuse a rule that is never used, or that only renames itself."""
    used = {_as_written(names[symbol]) for symbol in _reachable(0, table)}
    for name in defined:
        if name not in used:
            raise InputError(f"rule '{name}' cannot be reached from 'start'. Use it or delete it")
    renamings = [[p for p in rule if p.alias is None] for rule in table]
    for symbol, name in enumerate(map(_as_written, names)):
        if symbol in _reachable(symbol, renamings)[1:]:
            raise InputError(f"rule '{name}' derives itself without an operator in between")


def _minimum_sizes(names: list[str], table: _Rules) -> tuple[int, ...]:
    """Return the size of each rule's shortest formula."""
    sizes = [math.inf] * len(table)
    for _ in table:  # each round settles at least one more rule
        for symbol, rule in enumerate(table):
            sizes[symbol] = min(
                p.nodes + sum(sizes[part.index] if part.op == HOLE else 1 for part in p.operands)
                for p in rule
            )
    endless = [
        f"'{_as_written(name)}'"
        for name, size in zip(names, sizes, strict=True)
        if size == math.inf
    ]
    if endless:
        raise InputError(
            f"rule {', '.join(endless[1:] or endless)} never ends. "
            "Give it an alternative without recursion"
        )
    _check_count(int(max(sizes)), LARGEST_SIZE, "nodes in the shortest formula of a rule")
    return tuple(int(size) for size in sizes)
