import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import enumsr
from enumsr import InputError, SymbolicRegressor
from enumsr.expression.canonical import apply
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.operators import FUNCTIONS
from enumsr.expression.printing import to_text
from enumsr.expression.tree import variable
from enumsr.fitting.fits import trace
from enumsr.fitting.warm_up import warm_up
from enumsr.fitting.weighted import unweighted
from enumsr.grammar.enumeration import Enumerator
from enumsr.grammar.loading import parse_grammar
from tests.reference import COLUMNS, NAMES, tree

ROOT = Path(__file__).parents[2]
HINGES = """
start: const "*" hinge -> mul
hinge: "max(" variable "," const ")" -> max | "min(" variable "," const ")" -> min
const: "c" -> const
variable: "x" -> var
"""
USE_OF_HYPOT = r"""
import numpy as np, pytest, enumsr

X = np.linspace(-2, 3, 12)[:, None]
y = np.hypot(1.7 * X[:, 0], 0.6)
enumsr.SymbolicRegressor(form="hypot(a*x0, b)", n_jobs=1).fit(X, y).save("model.json")
model = enumsr.load("model.json")
assert model.predict(X) == pytest.approx(y)
exec(model.export("python"))
assert predict(X[:, 0]) == pytest.approx(y)
assert float(model.sympy().subs("x0", 3)) == pytest.approx(y[-1])
assert "return hypot(" in model.export("c") and model.latex().startswith(r"\sqrt{")
"""


@pytest.mark.slow
def test_the_manuals_example_adds_a_function_in_one_place(tmp_path):
    warm_up()  # the copy gets cached kernels, which must not be used
    manual = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    entry = re.search(r"# Adding a function\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    for folder in ("enumsr", "grammars"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    registry, start = tmp_path / "enumsr/expression/operators.py", "dict[int, Function] = {\n"
    registry.write_text(registry.read_text().replace(start, start + entry))
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_OPT": "0"}
    command = [sys.executable, "-c", USE_OF_HYPOT]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_released_opcodes_keep_their_numbers():
    names = " ".join(FUNCTIONS[op].name for op in range(7, 18))
    assert names == "exp log sin cos tanh asin acos atan asinh cbrt abs"


@pytest.mark.parametrize("op", FUNCTIONS, ids=lambda op: FUNCTIONS[op].name)
def test_an_entry_agrees_with_numpy_and_the_kernels(op):
    function = FUNCTIONS[op]
    columns = COLUMNS[: function.arity]
    steps = 1e-6 * np.eye(function.arity)[:, :, None]
    slopes = [function.evaluate(*columns + h) - function.evaluate(*columns - h) for h in steps]
    expected = [function.evaluate(*columns), *np.divide(slopes, 2e-6)]
    traced = trace(apply(op, *map(variable, range(function.arity))), unweighted(columns))
    np.testing.assert_allclose([traced.values[-1], *traced.adjoints[:-1]], expected, rtol=1e-7)
    np.testing.assert_allclose([function.kernel(*row) for row in columns.T], np.c_[*expected], 1e-7)
    if function.parity:
        assert function.evaluate(-0.3) == pytest.approx(function.parity * function.evaluate(0.3))


@pytest.mark.parametrize(
    ("form", "law"),
    [
        ("a*max(x - b, 0) + c", "2.5*max(x - 31.0, 0) + 400.0"),
        ("min(a*x, b)", "min(30.0*x, 1300.0)"),
        ("a*min(b, x)", "0.02*min(x, 47.0)"),
        ("max(a*x + b, c*x + d)", "max(-3.0*x + 500.0, 2.0*x + 310.0)"),
        ("min(max(a*x + b, c), d)", "min(max(0.5*x - 4.0, 7.0), 20.0)"),
        ("a*cosh((x - b)/a) + c", "12.0*cosh((x - 40.0)/12.0) + 3.0"),
        ("a*sinh(b*x)", "0.3*sinh(0.11*x)"),
        ("a*tan(b*x)", "2.0*tan(0.025*x)"),
    ],
)
def test_a_form_is_fitted_without_starting_values_and_stored(form, law, tmp_path):
    X = pd.DataFrame({"x": np.linspace(10, 60, 40)})
    y = evaluate(tree(law), X.to_numpy().T)
    SymbolicRegressor(form=form, n_jobs=1).fit(X, y).save(tmp_path / "model.json")
    np.testing.assert_allclose(enumsr.load(tmp_path / "model.json").predict(X), y, atol=1e-6)


def test_only_a_bracket_makes_a_new_name_a_function():
    X = pd.DataFrame(COLUMNS[:2].T, columns=["max", "tan"])
    y = 3 * np.maximum(X["max"], np.tan(X["tan"]))
    model = SymbolicRegressor(form="min*max(max, tan(tan))", n_jobs=1).fit(X, y)
    assert model.result_.chosen.rounded.endswith("*max(max, tan(tan))")
    np.testing.assert_allclose(model.predict(X), y)


@pytest.mark.parametrize("form", ["a*max(x0)", "a*max(x0, 1, 2)", "a*exp(x0, 2)"])
def test_a_wrong_number_of_arguments_is_refused(form):
    with pytest.raises(InputError, match=r"takes \d argument"):
        SymbolicRegressor(form=form).fit(COLUMNS.T, COLUMNS[0])


def test_a_grammar_derives_functions_of_two_arguments():
    sentences = [phrase.tree for phrase in Enumerator(parse_grammar(HINGES), 1, 5)]
    assert {to_text(sentence, NAMES) for sentence in sentences} == {
        "c0*max(x, c1)",
        "c0*min(x, c1)",
    }


def test_the_logarithm_of_a_hyperbolic_function_does_not_overflow():
    logs = log_evaluate(tree("-sinh(x)*cosh(x)"), np.array([[-1000.0, -0.5]]))
    assert logs == pytest.approx([2000 - np.log(4), np.log(np.sinh(1) / 2)])
