import re

import pytest
from lark import Lark

from enumsr import InputError
from enumsr.expression.printing import to_text
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import load_grammar, parse_grammar

LEAVES = '\nc: "c" -> const\nx: "x" -> var\n'


def test_lark_still_exposes_its_rules_as_plain_bnf():
    lark = Lark('start: a "+" a -> add\na: "2"\nunused: "u"')
    rules = {str(rule.origin.name): rule for rule in lark.rules}
    assert rules["start"].alias == "add"
    assert [symbol.is_term for symbol in rules["start"].expansion] == [False, True, False]
    patterns = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    assert patterns[rules["a"].expansion[0].name] == "2"
    assert [str(definition[0]) for definition in lark.grammar.rule_defs] == ["start", "a", "unused"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'start: c "*" f -> mul\nf: "zeta(" x ")" -> zeta',
            "rule 'f' uses the unknown operator 'zeta'",
        ),
        ('start: c "*" f -> mul\nf: "log(" x ")"', "rule 'f' has an alternative with \"log"),
        ('start: c "*" x', "rule 'start' has an alternative with 2 operands and no alias"),
        ('start: c "*" f -> mul\nf: x x -> sin', "rule 'f' gives 'sin' 2 operand"),
        ('start: c | f\nf: f "*" x -> mul', "rule 'f' never ends"),
        ("start: c | f\nf: g | x\ng: f", "rule 'f' derives itself"),
        ('start: c "*" f -> mul\nf: x ("*" x)+ -> mul', r"rule 'f' repeats with \+ or \*"),
        ('start: c "*" x -> mul\nlost: x', "rule 'lost' cannot be reached"),
        ('start: c "*" x "*" missing -> mul', "missing"),
        ('start: c "*" f -> mul\nf: x "^" "-" "2" -> pow', "rule 'f' has \"-\""),
        ('start: c | "c" "*" x "*" x -> mul', "rule 'start' has \"c\""),
        ('start: c "*" x ("+" c) -> add', "would be ignored"),
        ('first: c "*" x -> mul', "there is no rule 'start'"),
        ('start: c | "log(" x ")" -> exp', "\"log\" in an alternative that means 'exp'"),
        ('start: c | "exp(-" x ")" -> exp', "would be ignored"),
        ('start: c | "exp(" "exp(" x "))" -> exp', "would be ignored"),
        ('start: c | x "^3" -> square', "would be ignored"),
        ('start: c "*" x -> pow', "would be ignored"),
        ('start: c "**" x -> mul', "would be ignored"),
        ('start: "-" c "-" x -> sub', "would be ignored"),
        ('start: c | x | "log(x)" -> var', "would be ignored"),
        ('start: c | x | "-c" -> const', "would be ignored"),
        ("start: c | /sin|cos/ x -> sin", "would be ignored"),
        ("start: c x ) -> mul", "line 1"),
    ],
)
def test_a_faulty_grammar_is_refused_by_rule(text, message):
    with pytest.raises(InputError, match=message):
        parse_grammar(text + LEAVES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start: c x -> mul }", r"line 1 cannot go on like this(.|\n)*mul }\n {20}\^"),
        ("start: c\n  | x @ x", r"line 2 cannot go on like this"),
        ("start c x", "missing colon"),
        ("start: c | x\nT: x", "'x' in T"),
        ("start: c | x\n%ignore x", "directive"),
        ("start: c [x] [x] -> mul", "rule 'start' has the same alternative twice"),
        ("start: c | _f\n_f: x -> neg", "_f"),
        ('start: t{"+"}\nt{sign}: c sign x -> mul', "rule 't' has \"\\+\""),
        (r'start: c "\x" x -> mul', "a quoted text"),
        ("start: c /(/ x -> mul", "/pattern/"),
        ("start: c | x\n%import nowhere.y", "cannot import 'nowhere.lark'"),
    ],
)
def test_an_error_shows_none_of_larks_internals(text, message):
    with pytest.raises(InputError, match=message) as raised:
        parse_grammar(text + LEAVES)
    assert not re.search(r"_[A-Z]|Terminal\(|Token|<string>|Error", str(raised.value))


@pytest.mark.parametrize(
    ("alternative", "formula"),
    [
        ('"ln(" x ")" -> log', "log(x)"),
        ('"e" "^" x -> exp', "exp(x)"),
        ('"ArcSin[" x "]" -> asin', "asin(x)"),
        ('"(" x ")**2" -> square', "x**2"),
        ('"√" x -> sqrt', "sqrt(x)"),
        ('"|" x "|" -> abs', "abs(x)"),
        ('"pow(" x "," "3" ")" -> pow', "x**3"),
        ("x -> sin", "sin(x)"),
        ('x "·" v -> mul\nv: "x[i]" -> var | /[a-z]+/ -> var', "x**2"),
    ],
)
def test_quoted_text_may_spell_the_alias_in_any_usual_way(alternative, formula):
    grammar = parse_grammar(f'start: {alternative}\nx: "x" -> var')
    assert [to_text(phrase.tree, ["x"]) for phrase in Enumerator(grammar, 1, 9)] == [formula]


def test_an_unknown_name_lists_the_built_in_grammars():
    with pytest.raises(InputError, match="classic, default, density, rational"):
        load_grammar("clasic")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_file_with_numbers_and_groups(tmp_path, encoding):
    path = tmp_path / "powers.lark"
    text = 'start: c "*" p -> mul // für Potenzen\np: x "^" ("2" | "1/3" | "pi") -> pow' + LEAVES
    path.write_text(text, encoding, newline="\r\n")
    found = {to_text(phrase.tree, ["x"]) for phrase in Enumerator(load_grammar(path), 1, 80)}
    assert found == {"c0*x**2", "c0*x**(1/3)", "c0*x**pi"}


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("x? " * 60 + "-> add", "1,000 alternatives"),
        ("x~1000000 -> add", "repeats with ~"),
        ("x " * 11 + "-> add", "10 operands"),
        ("(" * 3000 + "x" + ")" * 3000, "nest too deep"),
        ("t{x}\nt{a}: a | t{t{a}}", "template"),
        ('"' + "\\" * 80, "escaped"),
        ('x "1e999999999" -> mul', "operand"),
        (
            "x\n" + "".join(f"T{at}: T{at + 1} T{at + 1}\n" for at in range(40)) + 'T40: "t"',
            "terminals inside",
        ),
        (
            "r0\n" + "".join(f"r{at}: r{at + 1} r{at + 1} -> add\n" for at in range(9)) + "r9: x",
            "200",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_grammar_that_would_never_be_written_out_is_refused(start, cause):
    with pytest.raises(InputError, match=cause):
        parse_grammar(f'start: {start}\nx: "x" -> var')
