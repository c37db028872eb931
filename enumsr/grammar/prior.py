"""The prior probability of a formula's structure, counted from real laws.

A structure is built by a sequence of choices: whether a sum has another term, whether a term has
another factor, what that factor is, and its exponent. Each is as probable as it is among the laws
in `prior_counts.json`, in the same context, and more so if the formula has made it before. So the
probabilities of all structures sum to at most 1, and a grammar only selects among them. Scale
factors are no part of a structure, since a change of units adds them anywhere.
"""

import json
import math
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from enumsr.expression.canonical import (
    apply,
    factors,
    is_scalar,
    multiply,
    split_power,
    split_scale,
    terms,
)
from enumsr.expression.constants import spelling
from enumsr.expression.operators import ADD, COEFFICIENT, EXP, FUNCTIONS, LOG, NUMBER, POW, VARIABLE
from enumsr.expression.tree import ONE, Node

Context = tuple[str, ...]  # what is chosen, then its circumstances, the most telling first
Choice = tuple[Context, str]

_EXPONENTS = {k: f"{k:g}" for k in (1, -1, 2, -2, 0.5, -0.5, 3, -3, 4, -4, 1.5, -1.5)}
_NO_EFFECT = 0.25  # the probability of a constant, which no law is
_SMOOTHING = 6.0  # pseudo-counts from the next wider context
_REPETITION = 4.0  # the laws count as so many of the formula's earlier choices
_LONG_NUMBER = 10.0  # nats, for a number with no short spelling
_STEEP = 4  # beyond this exponent, powers are ever rarer in laws

_REGRESSION_COST, _LINK_COST, _FEWEST_REGRESSORS = 0.5, 1.0, 2
_SHAPES = {"1": 0.6, "log": 0.15, "2": 0.05, "3": 0.05, "0.5": 0.05, "-1": 0.05, "free": 0.05}


class Structure(NamedTuple):
    """The choices that build a formula or a part of one."""

    choices: list[Choice]
    columns: list[int]  # of each variable in it
    nats: float  # for its fixed numbers, less what the orders of its terms and factors save


def structure_cost(tree: Node, variables: int) -> float:
    """Return minus the log prior of a formula's structure, in a table of so many columns."""
    if is_scalar(tree):
        return _number_cost(tree) - math.log(_NO_EFFECT)
    choices, columns, nats = structure_of(tree, variables)
    nats -= math.log(1 - _NO_EFFECT)
    contexts, repeats = dict[Context, int](), dict[Choice, int]()
    for choice in choices:
        earlier, same = contexts.get(choice[0], 0), repeats.get(choice, 0)
        nats -= math.log((_REPETITION * _probability(*choice) + same) / (_REPETITION + earlier))
        contexts[choice[0]], repeats[choice] = earlier + 1, same + 1
    return nats + len(columns) * math.log(max(variables, 1))


def regression_cost(tree: Node, variables: int) -> float:
    """Return minus the log prior of a formula as a regression model; infinite if it is none.

    That is a sum of one term for each of some columns, alone or in an exponential or a logistic
    function, or a product of free powers. Each number of columns is as probable as any other.
    """
    bodies, logs = _linear_predictor(tree)
    columns, nats, shapes = set(), _REGRESSION_COST + _LINK_COST * logs, Counter[str]()
    for body in bodies:
        base, exponent = split_power(body)
        inner = split_scale(base.args[0])[1] if base.op == LOG else (base,)
        if len(inner) != 1 or inner[0].op != VARIABLE or (base.op == LOG and exponent is not ONE):
            return math.inf
        shape = "log" if base.op == LOG else "free" if exponent.unknowns else f"{exponent.value:g}"
        if shape not in _SHAPES:
            return math.inf
        nats -= math.log((_SHAPES[shape] + shapes[shape]) / (1 + shapes.total()))
        nats += math.log(variables) * (inner[0].index in columns)  # a second term of one column
        shapes[shape] += 1
        columns.add(inner[0].index)
    if len(columns) < _FEWEST_REGRESSORS:
        return math.inf
    return nats + math.log(variables * math.comb(variables, len(columns)))


def _linear_predictor(tree: Node) -> tuple[list[Node], bool]:
    """Return the terms of a sum without their coefficients, and whether it has a link function."""
    base, exponent = split_power(multiply(*split_scale(tree)[1]))
    if exponent.value == -1 and base.op == ADD and len(base.args) == 2 and is_scalar(base.args[1]):
        base, exponent = multiply(*split_scale(base.args[0])[1]), ONE  # a logistic function
        tree = base if any(factor.op == EXP for factor in factors(base)) else tree
    sums, logs = [], []
    for factor in split_scale(tree)[1]:
        base, exponent = split_power(factor)
        if factor.op == EXP:
            sums.append(factor.args[0])
        elif base.op == VARIABLE and exponent.op == COEFFICIENT:
            logs.append(apply(LOG, base))
        else:
            sums, logs = [tree], []
            break
    varying = [term for total in sums for term in terms(total) if not is_scalar(term)]
    return [multiply(*split_scale(term)[1]) for term in varying] + logs, sums != [tree]


def structure_of(tree: Node, variables: int) -> Structure:
    """Return the choices that build a formula."""
    return _sum(tree, "formula", str(min(variables, 3)))


def _sum(node: Node, parent: str, width: str) -> Structure:
    """Return the structure of a formula, an argument or a bracket, as a sum of terms."""
    constants = [term for term in terms(node) if is_scalar(term)]
    varying = [term for term in terms(node) if not is_scalar(term)]
    is_alone = "alone" if len(varying) == 1 else "among others"
    parts = _unordered([_term(term, parent, is_alone, width) for term in varying])
    choices = _count("terms", 0, len(varying), parent, width)
    choices.append((("constant", parent, is_alone, width), "yes" if constants else "no"))
    nats = parts.nats + sum(map(_number_cost, constants))
    return Structure(parts.choices + choices, parts.columns, nats)


def _term(node: Node, parent: str, is_alone: str, width: str) -> Structure:
    scale, factors = split_scale(node)
    parts = _unordered([_factor(factor, parent, width) for factor in factors])
    choices = _count("factors", 1, len(factors), width, is_alone, parent)
    return Structure(parts.choices + choices, parts.columns, parts.nats + _number_cost(scale))


def _factor(node: Node, parent: str, width: str) -> Structure:
    base, exponent = node.args if node.op == POW else (node, ONE)
    scale, inner = split_scale(base)
    if len(inner) == 1 and inner[0].op == VARIABLE:  # as in (x/2)**n
        kind, parts = "variable", [Structure([], [inner[0].index], _number_cost(scale))]
    else:
        kind = FUNCTIONS[base.op].name if base.op in FUNCTIONS else "bracket"
        inside = base.args if base.op in FUNCTIONS else [base]
        varying = [arg for arg in inside if not is_scalar(arg)] or inside[:1]
        parts = [_sum(arg, kind, width) for arg in varying]
        # A second argument is as often a constant as not.
        parts.append(Structure([], [], math.log(2) * (len(inside) - 1)))
    nats = steepness_cost(exponent)
    if exponent.op == NUMBER:
        power = _EXPONENTS.get(exponent.value, "number")
        nats += _number_cost(exponent) if power == "number" else 0.0
    else:
        power = "free" if exponent.op == COEFFICIENT else "formula"
        parts += [_sum(exponent, "exponent", width)] if power == "formula" else []
    choices: list[Choice] = [(("factor", parent, width), kind), (("power", kind, parent), power)]
    return _joined([*parts, Structure(choices, [], nats)])


def steepness_cost(exponent: Node) -> float:
    """Return the nats by which an exponent is larger than those of laws usually are."""
    return 3 * math.log(max(abs(exponent.value) / _STEEP, 1)) if is_scalar(exponent) else 0.0


def _count(what: str, least: int, count: int, *circumstances: str) -> list[Choice]:
    """Return the choices to go on, and at last to stop, that give a count."""
    return [
        ((what, str(min(so_far, 3)), *circumstances), "yes" if so_far < count else "no")
        for so_far in range(least, count + 1)
    ]


def _joined(parts: list[Structure]) -> Structure:
    choices = [choice for part in parts for choice in part.choices]
    columns = [column for part in parts for column in part.columns]
    return Structure(choices, columns, sum(part.nats for part in parts))


def _unordered(parts: list[Structure]) -> Structure:
    """Return the parts together. Each of their distinct orders builds the same formula."""
    if len(parts) == 1:
        return parts[0]
    alike = Counter((*sorted(part.choices), *sorted(part.columns)) for part in parts)
    orders = math.lgamma(len(parts) + 1) - sum(math.lgamma(n + 1) for n in alike.values())
    whole = _joined(parts)
    return whole._replace(nats=whole.nats - orders)


def _number_cost(scalar: Node) -> float:
    """Return the nats that it takes to state a fixed number. A fitted one is paid for elsewhere."""
    if scalar.op != NUMBER or abs(scalar.value) in (0, 1):
        return 0.0
    exact = spelling(abs(scalar.value))
    return exact.cost if exact else _LONG_NUMBER


@cache
def _probability(context: Context, option: str) -> float:
    """Return an option's share among the laws in a context, smoothed towards wider contexts."""
    if len(context) > 1:
        wider = _probability(context[:-1], option)
    else:
        weights = _options(context[0])
        wider = weights[option] / sum(weights.values())
    counts = _counts().get("/".join(context), {})
    return (counts.get(option, 0) + _SMOOTHING * wider) / (sum(counts.values()) + _SMOOTHING)


def _options(what: str) -> dict[str, float]:
    """Return the options of a choice, with their weights before any law is counted."""
    if what == "factor":
        functions = {function.name: math.exp(-function.cost) for function in FUNCTIONS.values()}
        return {"variable": 0.05, "bracket": 0.05, **functions}
    powers = [*_EXPONENTS.values(), "number", "free", "formula"]
    return dict.fromkeys(powers if what == "power" else ("yes", "no"), 1.0)


@cache
def _counts() -> dict[str, dict[str, float]]:
    return dict(json.loads((files("enumsr.grammar") / "prior_counts.json").read_bytes()))
