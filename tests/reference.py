"""Slow, plain versions of what the package does fast, and ways to write trees in tests."""

import ast
import itertools

import numpy as np
import pytest
import sympy
from hypothesis import strategies as st
from scipy import special

from enumsr.expression.canonical import add, apply, invert, multiply, negate, power
from enumsr.expression.editing import with_scalars
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COEFFICIENT, FUNCTIONS, HOLE, NUMBER
from enumsr.expression.tree import HALF, coefficient, number, variable
from enumsr.grammar.productions import ALIASES

NAMES = ["x", "y", "z"]
_FUNCTIONS = {function.name: op for op, function in FUNCTIONS.items()}
_BINARY = {
    ast.Add: add,
    ast.Sub: lambda a, b: add(a, negate(b)),
    ast.Mult: multiply,
    ast.Div: lambda a, b: multiply(a, invert(b)),
    ast.Pow: power,
}


def tree(text):
    """`c` is an unset coefficient, a decimal a coefficient with that value, an integer a number."""

    def read(node):
        match node:
            case ast.Name("c"):
                return coefficient()
            case ast.Name(name):
                return variable(NAMES.index(name))
            case ast.Constant(value):
                return coefficient(value) if isinstance(value, float) else number(value)
            case ast.UnaryOp(ast.USub(), operand):
                return negate(read(operand))
            case ast.BinOp(left, op, right):
                return _BINARY[type(op)](read(left), read(right))
            case ast.Call(ast.Name("sqrt"), [argument]):
                return power(read(argument), HALF)
            case ast.Call(ast.Name(name), arguments):
                return apply(_FUNCTIONS[name], *map(read, arguments))

    return read(ast.parse(text, mode="eval").body)


def text_values(text, symbols, columns):
    """A printed formula's values, the way a user gets them through SymPy."""
    known = {name: sympy.Symbol(name) for name in symbols}
    foreign = {
        "cbrt": np.cbrt,
        "j0": special.j0,
        "j1": special.j1,
        "lgamma": special.gammaln,
        "step": lambda x: 1.0 * (x >= 0),
    }
    expression = sympy.parse_expr(text, {name: sympy.Function(name) for name in foreign} | known)
    function = sympy.lambdify(list(known.values()), expression, [foreign, "scipy", "numpy"])
    with np.errstate(all="ignore"):
        return np.broadcast_to(function(*columns), len(columns[0]))


def text_size(text):
    """Nodes of a printed formula. A sign before a constant is part of the constant."""
    parsed = ast.parse(text, mode="eval").body
    nodes = list(ast.walk(parsed))
    signs = [n for n in nodes if isinstance(n, ast.UnaryOp) and isinstance(n.operand, ast.Constant)]
    calls = [node for node in nodes if isinstance(node, ast.Call)]  # each has a Name node too
    return sum(isinstance(node, ast.expr) for node in nodes) - len(signs) - len(calls)


def free_scalars(formula):
    return np.array([node.op == COEFFICIENT for node in formula.walk() if node.op <= NUMBER], bool)


def coefficient_values(formula):
    return np.array(formula.scalars)[free_scalars(formula)]


def with_coefficients(formula, values):
    scalars = np.array(formula.scalars)
    scalars[free_scalars(formula)] = values
    return with_scalars(formula, scalars.tolist())


def numeric_jacobian(formula, columns, step=1e-6):
    values = coefficient_values(formula)
    shifted = [
        [evaluate(with_coefficients(formula, values + sign * unit), columns) for sign in (1, -1)]
        for unit in step * np.eye(len(values))
    ]
    return np.array([(up - down) / (2 * step) for up, down in shifted])


def derivations(grammar, variables, size, symbol=0):
    """Every derivation of exactly this size, as nested (production, operands)."""
    for production in grammar.rules[symbol]:
        if production.alias == "var":
            yield from (variable(column) for column in range(variables) if size == 1)
            continue
        room = size - production.nodes
        least = [grammar.minimum_sizes[p.index] if p.op == HOLE else 1 for p in production.operands]
        ranges = [range(own, room - sum(least) + own + 1) for own in least]
        for sizes in itertools.product(*ranges):
            if sum(sizes) == room:
                options = [
                    list(derivations(grammar, variables, own, part.index))
                    if part.op == HOLE
                    else [part] * (own == 1)
                    for part, own in zip(production.operands, sizes, strict=True)
                ]
                yield from ((production, operands) for operands in itertools.product(*options))


def brute_force(grammar, variables, max_size):
    return [d for size in range(1, max_size + 1) for d in derivations(grammar, variables, size)]


def canonical(derivation, values=None):
    """The derivation's tree, with coefficients taken from the iterator `values`."""
    if not isinstance(derivation, tuple):
        return derivation
    production, operands = derivation
    if production.alias == "const" and values is not None:
        return coefficient(next(values))
    return production.build(tuple(canonical(operand, values) for operand in operands))


def aliases_in(derivation):
    if isinstance(derivation, tuple):
        yield derivation[0].alias
        for operand in derivation[1]:
            yield from aliases_in(operand)


_LITERAL = {
    None: lambda x: x,
    "add": lambda *parts: sum(parts),
    "mul": lambda *parts: np.prod(np.broadcast_arrays(*parts), axis=0),
    "sub": np.subtract,
    "div": np.divide,
    "pow": np.power,
    "neg": np.negative,
    "inv": np.reciprocal,
    "reciprocal": np.reciprocal,
    "abs_pow": lambda base, exponent: np.abs(base) ** exponent,
    "square": np.square,
    "sqrt": np.sqrt,
    **{function.name: function.evaluate for function in FUNCTIONS.values()},
}
assert set(_LITERAL) | {"const", "var"} == set(ALIASES) | {None}


def literal_values(derivation, values, columns):
    """The derivation evaluated as written, without any canonical form."""
    if not isinstance(derivation, tuple):
        return evaluate(derivation, columns)
    production, operands = derivation
    if production.alias == "const":
        return np.full(columns.shape[1], next(values))
    with np.errstate(all="ignore"):
        return _LITERAL[production.alias](*[literal_values(o, values, columns) for o in operands])


def _without_kink(call):
    """The call, or its first argument if the two come close: max and min have no slope there."""
    first, second = (evaluate(argument, COLUMNS) for argument in call.args)
    with np.errstate(all="ignore"):
        apart = np.abs(first - second) > 0.1 * (np.abs(first) + np.abs(second))
    return call if apart.all() else call.args[0]


def _extended(parts):
    unary, binary = ([op for op in FUNCTIONS if FUNCTIONS[op].arity == n] for n in (1, 2))
    exponents = st.sampled_from([2, 3, -1, -2, 0.5, -0.5, 1.5, 1 / 3]).map(number)
    return st.one_of(
        st.builds(add, parts, parts),
        st.builds(multiply, parts, parts),
        st.builds(negate, parts),
        st.builds(power, parts, exponents | parts),
        st.builds(apply, st.sampled_from(unary), parts),
        st.builds(apply, st.sampled_from(binary), parts, parts).map(_without_kink),
    )


_leaves = st.one_of(
    st.integers(0, 2).map(variable),
    st.sampled_from([0.3, 0.7, 1.3, -0.6, -1.9]).map(coefficient),
    st.sampled_from([2, 0.25, 1 / 3, np.pi / 4, 1 / (4 * np.pi)]).map(number),
)
trees = st.recursive(_leaves, _extended, max_leaves=7)
COLUMNS = np.random.default_rng(0).uniform(0.2, 0.9, (3, 40))


def with_slow(cases, slow):
    """Return the cases as a test's parameters, of which those in `slow` are marked so."""
    return [pytest.param(case, marks=[pytest.mark.slow] * (case in slow)) for case in cases]
