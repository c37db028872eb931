"""Fits per second, beside Operon's optimiser: python -m benchmarks.kernel

Both start from the same coefficients, 20% off the true ones, on the same rows with 1% noise.
"""

import time

import numpy as np
import pyoperon

from benchmarks.suites import numeric, parse
from enumsr.expression.canonical import build
from enumsr.expression.editing import rewrite
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COEFFICIENT, FUNCTIONS, MUL, POW
from enumsr.expression.tree import coefficient, number, variable
from enumsr.fitting.fits import QUICK, fit_trees
from enumsr.fitting.weighted import weighted_rows

FORMULAS = [
    "2.1*x + 0.7",
    "1.3*x*y + 0.6*z + 2.2",
    "0.5*x*x*x + 1.2*x*x + 0.8*y*z + 1.7*y + 0.4",
    "1.9*exp(0.6*x) + 0.8",
    "2.4*exp(-1.1*x) + 1.3*exp(0.4*y) + 0.5",
    "1.5*x*exp(-0.7*x*y) + 0.3",
    "1.8*sin(1.4*x + 0.6) + 0.9",
    "1.2*sin(1.7*x + 0.4) + 0.8*sin(2.1*y + 0.3) + 0.6",
    "2.3*z*sin(0.9*x*y + 0.5) + 1.1",
    "2.6*exp(-0.5*x)*sin(2.2*x + 0.7) + 0.4",
    "1.4*sin(1.2*x + 0.3)*sin(0.8*y + 0.9) + 0.7",
    "1.7*log(2.3*x + 0.6) + 0.5",
    "0.9*y*log(1.4*x + 0.8*z + 0.5) + 1.3",
    "2.2*sqrt(1.6*x*x + 0.7*y*y + 0.4) + 0.3",
    "3.1/(1.2*x + 0.7) + 0.6",
    "2.7*x*y/(0.8*x + 1.5*z + 0.9) + 0.4",
    "2.9/(0.7*exp(1.3*x) + 1.8) + 0.2",
    "1.6*tanh(0.7*x + -0.9*y + 0.3) + 0.8",
    "1.1*x*sin(1.5*y + 0.4) + 0.7*exp(0.5*z) + 1.4",
    "0.8*log(1.3*x + 0.7)*exp(-0.4*y) + 1.2*sqrt(0.9*z + 0.5) + 0.6*x",
]
VARIABLES = ["x", "y", "z"]
STARTS = 50
_OPS = {"Add": ADD, "Mul": MUL, "Pow": POW, **{f.name: op for op, f in FUNCTIONS.items()}}


def our_tree(expression):
    if expression.is_Symbol:
        return variable(VARIABLES.index(expression.name))
    if expression.is_Number:
        return (coefficient if expression.is_Float else number)(float(expression))
    return build(_OPS[expression.func.__name__], [our_tree(arg) for arg in expression.args])


def operon_tree(tree, hashes):
    """The same tree, with only our coefficients free. Operon reads operands last to first."""
    Node = pyoperon.Node

    def nodes(node):
        if not node.args:
            leaf = Node.Variable(1.0) if node.scalars == () else Node.Constant(node.value)
            if node.scalars == ():
                leaf.HashValue = leaf.CalculatedHashValue = hashes[node.index]
            leaf.Optimize = node.op == COEFFICIENT
            return [leaf]
        if node.op == POW:
            base, exponent = nodes(node.args[0]), node.args[1].value
            if exponent == 3:
                return [*base, *base, Node.Square(), Node.Mul()]
            if exponent == -1:
                return [*base, *nodes(number(1)), Node.Div()]
            return [*base, {2: Node.Square, 0.5: Node.Sqrt}[exponent]()]
        if node.op in FUNCTIONS:
            return [*nodes(node.args[0]), getattr(Node, FUNCTIONS[node.op].name.title())()]
        joined = nodes(node.args[0])
        for arg in node.args[1:]:
            joined += [*nodes(arg), Node.Add() if node.op == ADD else Node.Mul()]
        return joined

    return pyoperon.Tree(nodes(tree)).UpdateNodes()


def timed(function):
    """The result, and the best time of three."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def compare(formula, rows, generator):
    """Our rate and Operon's, and the ratio of our mean squared error to its."""
    truth, X = parse(formula, VARIABLES), generator.uniform(0.5, 3, (rows, 3))
    y = numeric(truth, VARIABLES)(X)
    y = y + 0.01 * y.std() * generator.standard_normal(rows)

    def jitter(node):
        return (
            coefficient(node.value * generator.uniform(0.8, 1.2))
            if node.op == COEFFICIENT
            else node
        )

    starts = [rewrite(our_tree(truth), jitter) for _ in range(STARTS)]
    data = weighted_rows(X.T, y, np.ones(rows))
    fits, our_seconds = timed(lambda: fit_trees(starts, data, QUICK))
    ours = [np.mean((evaluate(fit.tree(), data.columns) - y) ** 2) for fit in fits]

    table = np.asfortranarray(np.column_stack([X, y]), np.float32)
    dataset = pyoperon.Dataset(table)
    columns = sorted(dataset.Variables, key=lambda column: column.Index)
    hashes, everything = [column.Hash for column in columns[:-1]], pyoperon.Range(0, rows)
    problem = pyoperon.Problem(dataset)
    problem.TrainingRange = problem.TestRange = everything
    problem.Target, problem.InputHashes = columns[-1], hashes
    dispatch, random = pyoperon.DispatchTable(), pyoperon.RandomGenerator(0)
    optimizer = pyoperon.LMOptimizer(dispatch, problem, 10, 0)
    optimise = pyoperon.CoefficientOptimizer(optimizer)
    trees = [operon_tree(start, hashes) for start in starts]
    start_values = pyoperon.Evaluate(dispatch, trees[0], dataset, everything)
    assert np.allclose(start_values, evaluate(starts[0], data.columns), rtol=1e-3, atol=1e-3)
    fitted, their_seconds = timed(lambda: [optimise(random, tree)[0] for tree in trees])
    theirs = [
        np.mean((pyoperon.Evaluate(dispatch, t, dataset, everything) - y) ** 2) for t in fitted
    ]
    return STARTS / our_seconds, STARTS / their_seconds, geometric_mean(np.divide(ours, theirs))


def geometric_mean(values):
    return np.exp(np.mean(np.log(values), axis=0))


def main():
    generator = np.random.default_rng(0)
    print("| Rows | enumsr, fits/s | Operon, fits/s | Speed-up | Our error over Operon's |")
    print("| --- " * 5 + "|")
    for rows in (100, 1000):
        results = [compare(formula, rows, generator) for formula in FORMULAS]
        ours, theirs, error = geometric_mean(results)
        print(f"| {rows:,} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} | {error:.4f} |")


if __name__ == "__main__":
    main()
