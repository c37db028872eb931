"""The report: one HTML file that needs no network, and a result's table for notebooks."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from itertools import accumulate
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath

from enumsr.density.recording import Draws
from enumsr.density.result import DensityResult
from enumsr.dynamics.result import ODEResult
from enumsr.dynamics.series import Series
from enumsr.fitting.likelihoods import Observations
from enumsr.io.export.latex import latex_formula, latex_legend, latex_sides
from enumsr.io.export.systems import latex_equations, system_legend
from enumsr.io.models import AnyResult
from enumsr.output_files import FilePath, write_atomically
from enumsr.regression.result import Result
from enumsr.report import density_sentences, sentences, system_sentences, tables
from enumsr.report.density_figures import draw_density, draw_dependences
from enumsr.report.figures import draw_front
from enumsr.report.fit_figures import draw_fit
from enumsr.report.group_figures import draw_groups
from enumsr.report.system_figures import draw_system
from enumsr.report.tail_figures import draw_tails

# Text is left to the browser, which has fonts for every script.
_STYLE: Any = {"svg.hashsalt": "enumsr", "svg.fonttype": "none", "font.size": 10}
_LONGEST_TYPESET = 80  # nodes; beyond that mathtext is slow
_DEEPEST_TYPESET = 14  # groups; mathtext's parser takes some 45 stack frames for each
_EQUATION_SIZE, _SYSTEM_SIZE, _TEXT_SIZE = 24, 20, 16  # points

AnyData = Observations | Draws | Series

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("enumsr.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def draw(figure: Figure, result: AnyResult, data: AnyData) -> None:
    """Draw the data against the chosen formula."""
    with np.errstate(all="ignore"):
        if isinstance(result, Result) and isinstance(data, Observations):
            (draw_groups if result.grouping else draw_fit)(figure, result, data)
        elif isinstance(result, DensityResult) and isinstance(data, Draws):
            draw_density(figure, result, data)
        elif isinstance(result, ODEResult) and isinstance(data, Series):
            draw_system(figure, result, data)


def _data_url(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _picture(paint: Callable[..., None], *arguments: Any) -> str:
    """Return, as a data URL, the figure that `paint` draws from these arguments."""
    figure, svg = Figure(layout="constrained"), io.BytesIO()
    paint(figure, *arguments)
    figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return _data_url(svg.getvalue())


def _nesting(latex: str) -> int:
    """Return how deep the groups and brackets are nested."""
    marks = re.findall(r"[{}]|\\left|\\right", latex)
    return max(accumulate(1 if mark in ("{", r"\left") else -1 for mark in marks), default=0)


def _typeset(latex: str, size: float = _TEXT_SIZE) -> str:
    """Return a data URL of outlines, which need no font, or nothing if the text nests too deep."""
    if _nesting(latex) > _DEEPEST_TYPESET:
        return ""
    font = FontProperties(math_fontfamily="cm")
    path = TextPath((0, 0), "$" + latex.replace(r"\frac", r"\dfrac") + "$", size, font)
    points = path.vertices[path.codes != path.CLOSEPOLY] * (1, -1)
    (left, top), (width, height) = points.min(axis=0) - 2, np.ptp(points, axis=0) + 4
    letters = {path.MOVETO: "M", path.LINETO: "L", path.CURVE3: "Q", path.CURVE4: "C"}
    outline = "".join(
        letters[code] + " ".join(f"{x:.1f} {-y:.1f}" for x, y in segment.reshape(-1, 2))
        for segment, code in path.iter_segments(simplify=False)
        if code in letters
    )
    return _data_url(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="{left:.1f} {top:.1f} {width:.1f} {height:.1f}">'
        f'<path d="{outline}"/></svg>'.encode()
    )


def write_report(path: FilePath, result: AnyResult, data: AnyData, command: str) -> None:
    """Write the report on a result and its data. `command` is what gives the result again."""
    style = matplotlib.style.context(["default", _STYLE])
    with style, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if isinstance(result, ODEResult):
            template, own = "system.html", _of_system(result)
        else:
            template, own = "report.html", _of_formula(result, data)
        page = _templates.get_template(template).render(
            result=result,
            data_picture=_picture(draw, result, data),
            front_picture=partial(_picture, draw_front, result),
            sentences=sentences,
            tables=tables,
            command=command,
            version=version("enumsr"),
            **own,
        )
    write_atomically(path, page.encode(errors="backslashreplace"))


def _of_system(result: ODEResult) -> dict[str, Any]:
    """Return what only the template of a system takes."""
    equations = latex_equations(result) if result.chosen.size <= 2 * _LONGEST_TYPESET else []
    return {
        "equations": [_typeset(" = ".join(sides), _SYSTEM_SIZE) for sides in equations],
        "legend": [(_typeset(symbol), name) for symbol, name in system_legend(result).items()],
        "system_sentences": system_sentences,
    }


def _of_formula(result: Result | DensityResult, data: AnyData) -> dict[str, Any]:
    """Return what only the template of a fit or a density takes."""

    @cache
    def typeset(row: int, before: str = "", after: str = "") -> str:
        selected = result.with_row(row)
        if selected.chosen.size > _LONGEST_TYPESET:
            return ""  # the template then shows its text
        latex = before + latex_formula(selected) + after
        return _typeset(latex, _EQUATION_SIZE if before else _TEXT_SIZE)

    legend = latex_legend(result)
    for formula in result.formulas:
        legend |= latex_legend(result.with_row(formula.row))
    return {
        "is_fit": isinstance(result, Result),
        "equation": typeset(result.row, *latex_sides(result)),
        "legend": [(_typeset(symbol), name) for symbol, name in legend.items()],
        "dependence_picture": partial(_picture, draw_dependences, result),
        "tail_picture": partial(_picture, draw_tails, result, data),
        "typeset": typeset,
        "density_sentences": density_sentences,
    }


def front_as_html(result: AnyResult) -> str:
    """Return the front as an HTML table."""
    macros: Any = _templates.get_template("table.html").module
    return str(macros.table(tables.front(result), result.row, None))
