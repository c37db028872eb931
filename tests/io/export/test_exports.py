import ctypes
import shutil
import subprocess
from dataclasses import replace
from functools import cache, reduce

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import assume, example, given, settings
from matplotlib.mathtext import MathTextParser
from scipy import stats

from benchmarks.densities import dirichlet, mixture
from enumsr import InputError, SymbolicDensity, SymbolicRegressor
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import MUL, POW
from enumsr.expression.printing import to_text
from enumsr.expression.symbolic import to_sympy
from enumsr.expression.tree import branch, coefficient, number, variable
from enumsr.io.export import export
from enumsr.io.export.latex import latex_formula
from tests.reference import COLUMNS, NAMES, text_values, tree, trees

needs_c = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
AWKWARD = ["double", "np", "a*/b\\", 'x"\n}<i>$%', "=λ ??/", "M_PI", "温度", "pow"]


def in_python(source, name, columns):
    exec(source, scope := {})
    return scope[name](*columns)


def in_c(source, name, columns, folder):
    command = ["cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-xc", "-", "-lm"]
    subprocess.run([*command, "-o", folder / "f.so"], input=source.encode(), check=True)
    function = getattr(ctypes.CDLL(str(folder / "f.so")), name)
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * len(columns)
    return np.array([function(*row) for row in np.transpose(columns).tolist()])


@cache
def any_result():
    frame = pd.DataFrame(COLUMNS.T, columns=NAMES)
    return SymbolicRegressor(form="a*x").fit(frame, frame["y"]).result_


@needs_c
@settings(max_examples=80)
@given(trees)
@example(tree("cbrt(x - 2)*y"))
@example(tree("max(x, 2*y)/min(0.5, tan(z))"))
@example(tree("erf(x) + j0(y)*j1(z) + step(x - 0.01)"))
@example(tree("-2.5"))
@example(tree("1/3"))
@example(tree("(x - 2)**3/(2/3 - y)**-2"))
def test_every_export_agrees_with_predict(tmp_path_factory, formula):
    values = [evaluate(part, COLUMNS) for part in formula.walk()]
    assume(all(np.all((np.abs(part) < 30) & (np.abs(part) > 1e-3)) for part in values))
    result = replace(any_result(), formulas=[replace(any_result().chosen, tree=formula)])
    expected = result.predict(COLUMNS)
    expression = to_sympy(formula, NAMES)
    found = [
        text_values(to_text(formula, NAMES), NAMES, COLUMNS),
        in_python(export(result, "python"), "predict", COLUMNS),
        in_c(export(result, "c"), "predict", COLUMNS, tmp_path_factory.mktemp("c")),
    ]
    tolerance = 1e-12 * np.abs(expected).max()
    np.testing.assert_allclose(found, [expected] * 3, rtol=0, atol=tolerance)
    first_row = dict(zip(sympy.symbols(NAMES), COLUMNS[:, 0], strict=True))
    assert complex(expression.subs(first_row)) == pytest.approx(expected[0], abs=tolerance)
    assert MathTextParser("path").parse(f"${latex_formula(result)}$").width > 0


@needs_c
@pytest.mark.parametrize(
    "source", [dirichlet(1, 1, 1), mixture((0.3, stats.uniform(0, 1)), (0.7, stats.expon(3)))]
)
@pytest.mark.slow
def test_an_exported_density_is_zero_outside_its_support(source, tmp_path):
    X = source.draw(3000, np.random.default_rng(0))
    model, points = SymbolicDensity(budget=300).fit(X), 2 * X[:300] - 0.2
    expected = np.exp(model.score_samples(points))
    assert 0 < np.mean(expected > 0) < 1
    np.testing.assert_allclose(
        in_python(model.export("python"), "density", points.T), expected, rtol=1e-12
    )
    np.testing.assert_allclose(
        in_c(model.export("c"), "density", points.T, tmp_path), expected, rtol=1e-12
    )
    assert r"\leq 1" in model.export("latex")


@needs_c
@pytest.mark.parametrize("support", ["hull", "level-set"])
@pytest.mark.parametrize("centre", [(0, 0), (2000, -3, 0)])
@pytest.mark.slow
def test_code_for_a_region_agrees_with_the_model(support, centre, tmp_path):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(600, len(centre))) @ np.tri(len(centre)).T + centre
    form = "exp(-a*x1**2 + b*x2)" if len(centre) > 2 else "exp(-a*x1**2)*(b + x1)"
    model = SymbolicDensity(form=form, support=support, n_jobs=1).fit(X)
    points = np.r_[X, generator.normal(centre, 3, (3000, len(centre))), [[1e300] * len(centre)]]
    expected = np.exp(model.score_samples(points))
    assert 0.2 < np.mean(expected > 0) < 0.9
    python = model.export("python")
    assert in_python(python, "density", X[0]) == pytest.approx(expected[0])
    np.testing.assert_allclose(in_python(python, "density", points.T), expected, rtol=1e-10)
    np.testing.assert_allclose(
        in_c(model.export("c"), "density", points.T, tmp_path), expected, rtol=1e-10
    )


@needs_c
@pytest.mark.parametrize(
    ("layer", "depth"),
    [("sin({})", 39), ("sqrt(1 + {})", 19), ("1/(x0 + {})", 20), ("x0**({})", 39)],
)
def test_a_form_at_the_nesting_limit_has_a_report_and_every_export(layer, depth, tmp_path):
    def nested(depth):
        return "a*" + reduce(lambda inner, _: layer.format(inner), range(depth), "x0")

    X = np.linspace(0.6, 1.2, 20)[:, None]
    y = 2 * text_values(nested(depth)[2:], ["x0"], X.T)
    with pytest.raises(InputError, match="nests more than"):
        SymbolicRegressor(form=nested(depth + 1)).fit(X, y)
    model = SymbolicRegressor(form=nested(depth), n_jobs=1).fit(X, y)
    model.report(tmp_path / "report.html")
    assert model.result_.chosen.rounded in (tmp_path / "report.html").read_text()
    np.testing.assert_allclose(in_python(model.export("python"), "predict", X.T), y)
    np.testing.assert_allclose(in_c(model.export("c"), "predict", X.T, tmp_path), y)
    assert model.export("latex").count("x_{0}") == model.formula_.count("x0")
    assert float(model.sympy().subs("x0", X[0, 0])) == pytest.approx(y[0])


@needs_c
def test_awkward_column_names_stay_text(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (40, 8)), columns=AWKWARD)
    y = (frame.prod(axis=1) ** 1.5).rename(r"\input{x} & y")
    model, columns = SymbolicRegressor(budget=2000).fit(frame, y), frame.to_numpy().T
    np.testing.assert_allclose(in_python(model.export("python"), "predict", columns), y)
    np.testing.assert_allclose(in_c(model.export("c"), "predict", columns, tmp_path), y)
    *comments, equation = model.export("latex").splitlines()
    assert all(line.startswith("% ") for line in comments)
    assert not any(text in equation for text in (r"\input", "&", "$", "%", "<"))


def assert_exports_agree(result, columns, folder):
    names, formula = list(result.variables), result.chosen.tree
    outputs = [
        eval(to_text(formula, names), vars(np) | dict(zip(names, columns, strict=True))),
        in_python(export(result, "python"), "predict", columns),
        in_c(export(result, "c"), "predict", columns, folder),
        sympy.lambdify(names, to_sympy(formula, names))(*columns),
    ]
    np.testing.assert_allclose(outputs, [result.predict(columns)] * 4, rtol=1e-9)


@needs_c
def test_exports_keep_a_column_centred(tmp_path):
    X = 1.7e9 + np.linspace(0, 20_000, 30)[:, None]
    y = 3 * np.exp(-(X[:, 0] - 1.7e9) / 5000) + 1
    model = SymbolicRegressor(form="a*exp(-x0/tau) + c", n_jobs=1).fit(X, y)
    assert "x0 - 1700000000" in str(model.sympy())
    assert_exports_agree(model.result_, X.T, tmp_path)


@needs_c
@pytest.mark.parametrize("scale", [3e201, -3e201])
@pytest.mark.parametrize("exponent", [1, 2, -1])
def test_exports_keep_a_column_scaled(scale, exponent, tmp_path):
    scaled = branch(MUL, (variable(0), number(1e199)))
    factor = scaled if exponent == 1 else branch(POW, (scaled, number(exponent)))
    chosen = replace(any_result().chosen, tree=branch(MUL, (factor, coefficient(scale))))
    assert_exports_agree(replace(any_result(), formulas=[chosen]), 1e-199 * COLUMNS, tmp_path)


@needs_c
def test_code_for_max_is_undefined_where_an_argument_is_and_spares_column_names(tmp_path):
    frame = pd.DataFrame(COLUMNS[:2].T, columns=["max", "tan"])
    y = 2 * np.maximum(np.log(frame["max"]), -np.tan(frame["tan"]))
    model = SymbolicRegressor(form="a*max(log(max), -tan(tan))", n_jobs=1).fit(frame, y)
    columns = np.c_[COLUMNS[:2], [-1, 1]]
    np.testing.assert_allclose(in_c(model.export("c"), "predict", columns, tmp_path), [*y, np.nan])
    np.testing.assert_allclose(in_python(model.export("python"), "predict", columns), [*y, np.nan])


def test_latex_is_rounded_as_errors_and_correlations_allow():
    x = np.linspace(-1, 1, 100)[:, None]
    y = 1.23456 * x[:, 0] + 7.50012
    assert (
        SymbolicRegressor(form="a*x0 + b").fit(x, y, sigma=0.5).latex() == r"1.23 \, x_{0} + 7.50"
    )
    slope, intercept = (
        SymbolicRegressor(form="a*x0 + b").fit(x + 2000, y, sigma=0.5).latex().split(r" \, x_{0} ")
    )
    assert float(slope) * 2000 + float(intercept.replace(" ", "")) == pytest.approx(7.5, abs=0.05)
