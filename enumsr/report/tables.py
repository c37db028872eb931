"""A result's tables, as cells of text for the terminal, the report and notebooks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from enumsr.density.result import DensityResult
from enumsr.dynamics.result import ODEResult
from enumsr.io.models import AnyResult
from enumsr.regression.result import Result
from enumsr.report.sentences import law_title, percent

_MOST_CORRELATED = 10  # coefficients, up to which their correlations are shown
_WIDE = 0.5  # a spread in logarithms, from which it is given as a factor


class TextTable(NamedTuple):
    """A titled table whose cells are ready to show."""

    title: str
    headings: list[str]
    cells: list[list[str]]
    formulas: Sequence[Any] = ()  # one for each line, to stand after its cells
    notes: Sequence[str] = ()  # in place of formulas: a longer text for each line


def _cell(value: float | None, style: str) -> str:
    return "undefined" if value is None else format(value, style)


def _measures(result: AnyResult, row: int) -> dict[str, str]:
    """Return the cells that say how well one formula fits, by heading."""
    if isinstance(result, Result):
        fit = result.formulas[row - 1]
        cells = {"rmse": f"{fit.rmse:.3g}"} | ({"χ²": f"{fit.chi2.value:.4g}"} if fit.chi2 else {})
        return cells | ({"test rmse": _cell(fit.test_rmse, ".3g")} if result.test_rows else {})
    if isinstance(result, ODEResult):
        return {"R²": f"{result.formulas[row - 1].r2:.4f}"}
    density = result.formulas[row - 1]
    test = {"test, per row": _cell(density.test_log_density, ".4f")} if result.test_rows else {}
    return {"log-likelihood": f"{density.log_likelihood:.1f}"} | test


def _formula_table(title: str, result: AnyResult, rows: Sequence[Any]) -> TextTable:
    shortest = result.ranking[0].description_length
    lines = [
        {"row": str(formula.row), "size": str(formula.size)}
        | _measures(result, formula.row)
        | {"length": f"{formula.description_length - shortest:+.1f}"}
        for formula in rows
    ]
    return TextTable(title, list(lines[0]), [list(line.values()) for line in lines], rows)


def front(result: AnyResult) -> TextTable:
    """Return the table of the best formula of each size."""
    return _formula_table("Best of each size", result, result.front)


def ranking(result: AnyResult) -> TextTable:
    """Return the table of the formulas with the shortest descriptions."""
    return _formula_table("Best by description length", result, result.ranking)


def rivals(result: AnyResult, most: int | None = None) -> TextTable:
    """Return the table of the rivals and their probabilities."""
    shown = result.rivals[:most]
    cells = [[str(rival.row), percent(rival.probability)] for rival in shown]
    formulas = [result.formulas[rival.row - 1] for rival in shown]
    title = "The likeliest formulas"
    if (rest := 1 - sum(rival.probability for rival in shown)) >= 0.005:
        title += f" (any other: {percent(rest)})"
    return TextTable(title, ["row", "probability"], cells, formulas)


def _with_error(value: float, error: float | None) -> tuple[str, str]:
    """Return the texts of a value and its error, both down to the error's second digit."""
    if error is None or not value:
        return f"{value:.6g}", "" if error is None else f"± {error:.2g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2
    texts = f"{value:#.{min(max(digits, 2), 15)}g}", f"± {error:#.2g}"
    return texts[0].removesuffix("."), texts[1].removesuffix(".")


def coefficients(result: AnyResult) -> TextTable:
    """Return the table of the coefficients, with their correlations unless those are too many."""
    unsnapped = result.chosen.unsnapped if isinstance(result, Result) else None
    unsnapped = result.unsnapped if isinstance(result, DensityResult) else unsnapped
    law = result.chosen.law if isinstance(result, Result) and not result.chosen.given else None
    estimates = law.parameters if law else unsnapped or result.estimates
    names, undetermined = estimates.names, estimates.undetermined
    others = names[:-1] if len(names) <= _MOST_CORRELATED else []
    units = result.chosen.units.get(estimates.form, {}) if isinstance(result, Result) else {}
    cells = []
    for index, (name, value, error) in enumerate(estimates.items()):
        earlier = estimates.correlations[index][: min(index, len(others))]
        correlations = ["" if other is None else f"{other:+.2f}" for other in earlier]
        correlations += [""] * (len(others) - len(earlier))
        flag = ("sign " * (error is not None) + "not determined") * (name in undetermined)
        if name in estimates.fixed:
            value, error = value * (abs(value) > (error or 0)), None
            flag = "fixed by a requirement"
        unit = [units.get(name, "")] * bool(units)
        cells.append([name, *_with_error(value, error), *unit, *correlations, flag])
    title = f"Coefficients of {estimates.form}" + ", before snapping" * bool(unsnapped)
    if law and isinstance(result, Result):
        title = f"{law_title(result)}: {estimates.form}" + ", before snapping" * bool(unsnapped)
    if isinstance(result, Result) and result.chosen.by_group:
        title += ", in a typical group"
    if isinstance(result, DensityResult) and result.family:
        title = f"Parameters of '{result.family.family}': {estimates.form}"
    return TextTable(
        title,
        ["", "value", "error", *["unit"] * bool(units), *[f"r({name})" for name in others], ""],
        cells,
    )


def by_group(result: Result, most: int) -> TextTable:
    """Return the table of the coefficients that differ, in at most so many groups."""
    if not ((values := result.chosen.by_group) and values.varying and result.grouping):
        return TextTable("", [], [])
    table = values.as_json(result.grouping)
    cells = [
        [
            label,
            *[
                " ".join(_with_error(entry["value"], entry["stderr"] or None))
                for entry in row.values()
            ],
        ]
        for label, row in list(table["values"].items())[:most]
    ]
    title = "Coefficients by group"
    if len(cells) < len(table["values"]):
        title += f" (the first {len(cells)} of {len(table['values']):,}; --json has all)"
    spreads = [
        f"a factor of {math.exp(min(share, 700)):.2g}"
        if index in values.in_logs and (share := spread / abs(values.values[-1, index])) > _WIDE
        else f"{spread:.2g}"
        for index, spread in zip(values.varying, values.spreads, strict=True)
    ]
    cells.append(["spread (sd)", *spreads])
    return TextTable(title, [result.grouping.column, *values.varying_names], cells)


def families(result: DensityResult, most: int | None = None) -> TextTable:
    """Return the table of the best named families, with their usual parameters."""
    rows, title = result.families[:most], "Named families (length: in nats, beyond the formula's)"
    if len(rows) < len(result.families):
        title = f"The best {len(rows)} of {len(result.families)} n{title[1:]}"
    cells = [[r.family, f"{r.log_likelihood:.1f}", f"{result.nats_behind(r):+.1f}"] for r in rows]
    notes = [
        ", ".join(
            " ".join([name, *_with_error(p.value, p.stderr)]).strip()
            for name, p in row.parameters.items()
        )
        for row in rows
    ]
    return TextTable(title, ["family", "log-likelihood", "length", "parameters"], cells, (), notes)


def _plain(value: float, digits: int) -> str:
    """Return a number to so many digits, but 12345 and not 1.234e+04."""
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def quantiles(result: DensityResult, levels: Sequence[float]) -> TextTable:
    """Return the table of these quantiles of each column."""
    digits = {
        symbol: result.marginal(c).digits for c, symbol in enumerate(result.variables) if levels
    }
    cells = [
        [
            q.variable,
            f"{q.level:.15g}",
            *[_plain(x, digits[q.variable]) for x in (q.value, q.low, q.high)],
        ]
        for q in result.quantiles(levels)
    ]
    title = "Quantiles, with 95% intervals"
    title += " that include the doubt about the formula" * (len(result.averaged[0]) > 1)
    return TextTable(title, ["", "level", "value", "from", "to"], cells)
