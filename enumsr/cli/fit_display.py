"""A fit as people read it."""

from collections.abc import Sequence

from enumsr.cli.terminal import Progress, console, print_equation, print_formulas, search_summary
from enumsr.expression.editing import columns_used
from enumsr.expression.printing import to_text
from enumsr.regression.result import Result
from enumsr.search.loop import Search

_POOR_R2 = 0.9


def show_step(progress: Progress, symbols: Sequence[str], search: Search) -> None:
    if progress.is_due:
        status = f"{search.bench.meter.fits:,} fits, all up to size {search.exhaustive_size}"
        formula = to_text(best, symbols, 4) if (best := search.best) else ""
        progress.search(search.work, status, f"Best so far: {formula}")


def verdict(result: Result) -> str:
    if result.exact:
        return f"The fit is exact, to rounding, on all {result.rows:,} rows."
    chosen, chi2 = result.chosen, result.chi2
    if result.matches_digits:
        return f"The fit gives all {result.rows:,} rows to their last recorded digit."
    if not columns_used(chosen.tree):
        lines = [f"No formula beats a constant: the target varies by {chosen.rmse:.3g} (RMS)."]
    else:
        r2 = f"= {result.r2:.4f}" if result.r2 < 0.9999 else "> 0.9999"
        quality = "poor" if result.r2 < _POOR_R2 else "not exact"
        lines = [f"The fit is {quality}: RMSE {chosen.rmse:.3g}, R² {r2}, on {result.rows:,} rows."]
    if result.loss == "relative":
        lines.append("The noise is taken to grow with the target.")
    if chi2:
        lines.append(
            f"χ² = {chi2.value:.4g} on {chi2.freedom:,} degrees of freedom, p = {chi2.p_value:.2g}"
            + (": the formula or the error bars are wrong." if chi2.p_value < 1e-3 else ".")
        )
    if result.structure:
        along = ", ".join(result.structure)
        lines.append(f"The residual has structure along {along}: an approximation, not the law.")
    elif result.structure is None:
        lines.append("There are too few rows to test the residual for structure.")
    else:
        lines.append("No structure was detected in the residual.")
    return "\n".join(lines)


def print_result(result: Result, with_ranking: bool) -> None:
    tables = [("Best of each size", result.front)]
    tables += [("Best by description length", result.ranking)] * with_ranking
    for title, rows in tables:
        print_formulas(title, rows, result.chosen, {"rmse": [f"{row.rmse:.3g}" for row in rows]})
    print_equation(result.target, result.chosen.rounded, result.variables)
    fits = result.counts["fits"]
    summary = search_summary(fits, result.exhaustive_size, result.stop_reason, result.work)
    if result.stop_reason == "exact" and not result.exact:
        summary += " So few digits could give that fit by chance, so it was not chosen."
    console().print(f"\n{verdict(result)}\n{summary}")
