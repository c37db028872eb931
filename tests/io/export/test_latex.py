import shutil
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

from enumsr import SymbolicDensity, SymbolicRegressor
from enumsr.expression.naming import symbols_for
from enumsr.io.export import export
from enumsr.io.export.symbols import symbol
from tests.reference import COLUMNS, tree

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")

SYMBOLS = {
    "alpha": r"\alpha",
    "lambda_": r"\lambda",
    "λ (Å)": r"\lambda",
    "µ": r"\mu",
    "Omega_m": r"\Omega_{m}",
    "T0": "T_{0}",
    "T(K)": "T",
    "v_max": r"v_{\mathrm{max}}",
    "local": r"\mathrm{local}",
    "bill_length": r"\mathrm{bill}\_\mathrm{length}",
    "bill length (mm)": r"\mathrm{bill}\ \mathrm{length}",
    "half-life": r"\mathrm{half}\text{-}\mathrm{life}",
    "Tmax-Tmin": r"\mathrm{Tmax}-\mathrm{Tmin}",
    "1-exp(x)": r"1-\mathrm{exp}(x)",
    "1e3/T": r"1\times 10^{3}/T",
    "2.5E-03*x": r"2.5\times 10^{-3}\cdot x",
    "P(A|B)": "P(A|B)",
    "f(x)": "f(x)",
    "g(x, t)": r"g(x,\ t)",
    "T² (s²)": "T^{2}",
    "T**2": "T^{2}",
    "r⁻¹": "r^{-1}",
    "√y": r"\sqrt{y}",
    "sqrt(x+1)": r"\sqrt{x+1}",
    "1/[S]": "1/[S]",
    "1/[S] (1/mM)": "1/[S]",
    "a-(b+c)": "a-(b+c)",
    "x(1-x)": "x(1-x)",
    "N(N-1)": "N(N-1)",
    "v(m s-1)": "v",
    "x²^3": "y",
    "a)": "y",
    "Na+ (mM)": r"\mathrm{Na}+",
    "ln(k)": r"\mathrm{ln}(k)",
    "log₁₀(P)": r"\mathrm{log}_{10}(P)",
    "ΔT (°C)": r"\Delta T",
    "ΔH°": r"\Delta H^{\circ}",
    "x̄": r"\bar{x}",
    "Größe": r"\text{Größe}",
    "yield %": r"\mathrm{yield}\ \%",
    "温度": "y",
    "масса": "y",
    r"\input{x}": "y",
}
HEADERS = [
    *SYMBOLS,
    *("Å", "d/Å", "θ°", "℃", "2θ", "sin²θ", "δ¹³C", "¹⁴C", "CO₂", "[H⁺]", "Ca²⁺", "d[S]/dt", "ħω"),
    *("x'²", "x_1₂", "v_{max}", "e^(-x)", "⟨r²⟩", "|x|", "a*b", "Sepal.Length", "pi", "ṁ"),
    *("# of a_b", "R&D", "$x$", "a^^M", "~", "{", "x}", "50%", "x\n\\end", "\x00", "", "7"),
]


@cache
def any_result():
    return SymbolicRegressor(form="a*x0", n_jobs=1).fit(COLUMNS.T[:, :2], COLUMNS[0]).result_


def exported(formula, names, target="u"):
    chosen = replace(any_result().chosen, tree=tree(formula))
    variables = dict(zip(symbols_for(names), names, strict=True))
    result = replace(any_result(), formulas=[chosen], variables=variables, target=target)
    return export(result, "latex")


def equation(*arguments):
    return exported(*arguments).splitlines()[-1]


def compile_equations(equations, folder):
    body = "".join(f"\\[\n{text}\\]\n\n" for text in equations)
    preamble = r"\documentclass{article}\usepackage{amsmath}\tracinglostchars=3"
    source = f"{preamble}\n\\begin{{document}}\n{body}\\end{{document}}\n"
    (folder / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Warning" not in done.stdout


@pytest.mark.parametrize(("header", "latex"), SYMBOLS.items())
def test_a_header_keeps_its_meaning(header, latex):
    assert equation("x", ["q"], header) == f"{latex} = q"


@pytest.mark.parametrize(
    ("formula", "header", "latex"),
    [
        ("x**3", "T²", r"\left(T^{2}\right)^{3}"),
        ("2*x", "T²", r"2 \, T^{2}"),
        ("x**2", "ΔT", r"\left(\Delta T\right)^{2}"),
        ("x**2", "[S]", "[S]^{2}"),
        ("x**2", "1/[S]", r"\left(1/[S]\right)^{2}"),
        ("x*y", "1/[S]", r"\left(1/[S]\right) \, q"),
        ("x*y", "ln k", r"\left(\mathrm{ln}\ k\right) \, q"),
        ("y - x", "a-b", r"q - \left(a-b\right)"),
        ("-x", "a+b", r"-\left(a+b\right)"),
        ("y/x", "a+b", r"\frac{q}{a+b}"),
        (
            "6.7e-11*x**(1/3)*exp(-y)/(y + 1)",
            "r",
            r"\frac{6.7 \times 10^{-11} \, r^{1/3} \, \mathrm{e}^{-q}}{q + 1}",
        ),
    ],
)
def test_a_header_that_is_an_expression_gets_its_brackets(formula, header, latex):
    assert equation(formula, [header, "q"]) == f"u = {latex}"


def test_symbols_are_distinct_and_explained():
    assert exported("x + y", ["温度", "T (K)", "x0"], "T (°C)").splitlines() == [
        "% x_{0}' is the column '温度'",
        r"% T\ ({}^{\circ}C) is the column 'T (°C)'",
        r"T\ ({}^{\circ}C) = x_{0}' + \left(T\ (K)\right)",
    ]


def test_a_bracket_that_names_another_column_is_no_unit():
    assert equation("x", ["T (K)"], "k(T)") == "k(T) = T"


def test_plain_symbols_keep_a_function_that_the_header_applies():
    assert symbols_for(["ln(k)", "√y (m)", "T² (s²)"]) == ["ln_k", "sqrt_y", "T2"]


@needs_latex
def test_every_header_compiles_and_is_typeset(tmp_path):
    equations = [exported("2*x**3*y - x", [header, "q"], header) for header in HEADERS]
    for text in equations:
        assert MathTextParser("path").parse(f"${text.splitlines()[-1]}$").width > 0
    layers = ("sin(", "x**(", "sqrt(1 + ", "1/(1 + ")
    equations += [exported(layer * 39 + "x" + ")" * 39, ["q"]) for layer in layers]
    X = np.random.default_rng(0).random((300, 2))
    hull = SymbolicDensity(form="exp(-a*x0*x1)", support="hull", n_jobs=1).fit(X).export("latex")
    compile_equations([*equations, hull], tmp_path)


@needs_latex
def test_every_character_that_is_kept_compiles_and_is_typeset(tmp_path, caplog):
    names = [name for code in range(0x2300) for name in (chr(code), f"ab{chr(code)}")]
    texts = sorted({written.text for name in names if (written := symbol(name))})
    assert len(texts) > 500
    lines = [r"\;".join(texts[start : start + 20]) for start in range(0, len(texts), 20)]
    for line in lines:
        MathTextParser("path").parse(f"${line}$")
    assert not caplog.records  # of a missing glyph
    compile_equations(lines, tmp_path)


@needs_latex
def test_any_jumble_of_signs_compiles_and_is_typeset(tmp_path):
    equations = []

    @settings(max_examples=150)
    @given(st.text("xab1_^²₂'°√()[]{} -*/Δé\u0304%", min_size=2, max_size=7))
    def collect(header):
        equations.append(equation("x**2*y", [f"x{header}", f"{header}x"]) + "\n")
        assert MathTextParser("path").parse(f"${equations[-1].strip()}$").width > 0

    collect()
    compile_equations(equations, tmp_path)
