"""What is said of a result, in the terminal and in the report alike."""

from collections.abc import Iterator
from typing import Any

from enumsr.density.result import DensityResult, Part
from enumsr.regression.result import Result

_POOR_R2 = 0.9  # below which a fit is called poor, unless noise or outliers explain it
_REJECTED = 1e-3  # the p-value of χ² below which a fit is called wrong
_NAMED_OUTLIERS = 12
_CLEAR_GAIN = 5.0  # nats of log-likelihood, by which one formula clearly fits better than another


def verdict(result: Result | DensityResult) -> list[str]:
    """Return sentences on how well the chosen formula, and any given ones, fit."""
    findings = _about_fit(result) if isinstance(result, Result) else _about_density(result)
    return [*findings, *_about_given(result)]


def _about_fit(result: Result) -> Iterator[str]:
    """Yield how closely a table's formula fits, and then what is known of its residual."""
    chosen, chi2, rows = result.chosen, result.chosen.chi2, f"{result.rows:,} rows"
    if chosen.exact:
        yield f"The fit is exact, to rounding, on all {rows}."
    elif chosen.matches_digits:
        yield f"The fit gives all {rows} to their last recorded digit."
    elif not result.columns_used:
        best = result.row == result.ranked_rows[0] and result.work
        start = "No formula beats a constant" if best else "This is a constant"
        yield f"{start}: the target varies by {chosen.rmse:.3g} (RMS)."
    else:
        r2 = f"= {chosen.r2:.4f}" if chosen.r2 < 0.9999 else "> 0.9999"
        has_outliers = result.likelihood.resists_outliers and result.outliers
        explained = chi2.p_value > _REJECTED if chi2 else has_outliers
        quality = "poor" if chosen.r2 < _POOR_R2 and not explained else "not exact"
        yield f"The fit is {quality}: RMSE {chosen.rmse:.3g}, R² {r2}, on {rows}."
    if result.test_rows:
        error = "it is undefined" if chosen.test_rmse is None else f"RMSE {chosen.test_rmse:.3g}"
        yield f"On {result.test_rows:,} test rows, which it was not fitted to: {error}."
    if not (chosen.exact or chosen.matches_digits):
        yield from _about_residual(result)


def _about_residual(result: Result) -> Iterator[str]:
    """Yield what is to be said of a fit's noise, χ², residual and outliers."""
    chosen, chi2 = result.chosen, result.chosen.chi2
    if result.noise_floor is not None:
        yield "The noise is taken to grow with the target."
    if chi2:
        errors = "error bars" if result.has_error_bars else "counts"
        wrong = f": the formula or the {errors} are wrong" if chi2.p_value < _REJECTED else ""
        freedom = f"{chi2.freedom:,} degrees of freedom"
        yield f"χ² = {chi2.value:.4g} on {freedom}, p = {chi2.p_value:.2g}{wrong}."
        if chosen.estimates.freedom is not None and not result.likelihood.resists_outliers:
            yield f"So all errors are scaled up by {chosen.noise:.3g}."
    if chosen.structure:
        along = ", ".join(chosen.structure)
        yield f"The residual has structure along {along}: an approximation, not the law."
    elif chosen.structure is None:
        yield "There are too few rows to test the residual for structure."
    else:
        yield "No structure was detected in the residual."
    if outliers := result.outliers:
        rows = ", ".join(map(str, sorted(outlier.row for outlier in outliers[:_NAMED_OUTLIERS])))
        more = f" and {len(outliers) - _NAMED_OUTLIERS} more" * (len(outliers) > _NAMED_OUTLIERS)
        if result.likelihood.resists_outliers:
            advice = "They count in the RMSE, but hardly in the fit."
        elif chosen.structure:
            advice = "The formula may be at fault. If they are, use --loss robust."
        else:
            advice = "Check them, or use --loss robust."
        yield f"{len(outliers)} outlier(s) lie far from the fit: row(s) {rows}{more}. {advice}"


def _about_density(result: DensityResult) -> Iterator[str]:
    """Yield how a density does on held-out rows, beside a KDE."""
    held_out, chosen = result.held_out, result.chosen
    if round(result.effective_rows) != result.rows:
        yield f"The {result.rows:,} weighted rows count as {result.effective_rows:,.0f}."
    whose = f" for row {result.ranked_rows[0]}" * (result.row != result.ranked_rows[0])
    yield (
        f"Mean log density on {held_out.rows:,} held-out rows: {held_out.formula:.4f}{whose}, "
        f"against {held_out.kde:.4f} for a tuned KDE "
        f"(difference {held_out.formula - held_out.kde:+.4f} ± {held_out.stderr:.4f})."
    )
    if held_out.adequate:
        yield f"{'That' if whose else 'The'} formula is as good as the KDE, or better."
    else:
        yield "The KDE is clearly better: no formula that was tried is adequate."
    if result.test_rows:
        yield f"{chosen.test_outside:,} of {result.test_rows:,} test rows lie outside the support."


def _about_given(result: Result | DensityResult) -> Iterator[str]:
    """Yield how each of the user's forms and guesses compares with the best formula."""

    def log_likelihood(row: Any) -> float:
        return -row.negative_log_likelihood if isinstance(result, Result) else row.log_likelihood

    best = result.ranking[0]
    yield from (f"A guess was left out: {reason}." for reason in result.failed_guesses)
    for formula in result.ranking if len(result.formulas) > 1 else ():
        name = "".join(f"The {role} {text}" for role, text in formula.given.items())
        if name and formula is best:
            yield f"{name} is the best formula."
        elif name:
            gain = log_likelihood(formula) - log_likelihood(best)
            longer = formula.description_length - best.description_length
            fit = "fits clearly worse" if gain < -_CLEAR_GAIN else "fits about as well"
            fit = "fits better" if gain > _CLEAR_GAIN else fit
            yield (
                f"{name} (row {formula.row}) {fit}: log-likelihood {gain:+.1f} "
                f"beside row {best.row}. Its description is {longer:.1f} nats longer."
            )


def point(values: dict[str, float]) -> str:
    """Return a point as text, such as `x = 1.5, t = 2`."""
    return ", ".join(f"{symbol} = {value:.4g}" for symbol, value in values.items())


def rivalry(result: Result | DensityResult) -> list[str]:
    """Return a sentence that introduces the rivals, then where they differ."""
    if not result.rivals:
        return []
    lines = [f"The data cannot single out one formula: {len(result.rivals)} remain likely."]
    for gap in result.disagreements:
        digits = next((n for n in range(4, 16) if f"{gap.low:.{n}g}" != f"{gap.high:.{n}g}"), 4)
        lines.append(
            f"{'Inside' if gap.inside else 'Near'} the data's range they differ most at "
            f"{point(gap.at)}: from {gap.low:.{digits}g} to {gap.high:.{digits}g}."
        )
    return lines


def searched(result: Result | DensityResult) -> str:
    """Return a sentence on what was searched, and why the search stopped."""
    if not result.work:
        return "Only the given formulas were fitted."
    replay = f"--budget {result.work} replays this run"
    endings = {
        "exact": "Stopped at an exact fit.",
        "exhausted": "Stopped with no formula left to try.",
        "budget": f"Stopped at the budget, after {result.work:,} units of work.",
        "time": f"Stopped at the time limit; {replay}.",
        "interrupted": f"Interrupted; {replay}.",
    }
    ending, size = endings.get(result.stop_reason, ""), result.exhaustive_size
    if result.stop_reason == "exact" and isinstance(result, Result) and not result.ranking[0].exact:
        ending += " So few digits could give that fit by chance, so it was not chosen."
    covered = f", covering every formula up to size {size}" * (size > 0)
    return f"Made {result.counts.get('fits', 0):,} fits{covered}. {ending}"


def outline(part: Part, indent: str = "", share: str = "") -> Iterator[str]:
    """Yield a density's decomposition as indented lines."""
    kind = {
        "product": f"a product of {len(part.parts)} independent groups",
        "mixture": f"a sum of {len(part.parts)} clusters",
    }.get(part.kind, part.family or "one formula")
    yield f"{indent}{share or ', '.join(part.variables)}: {kind}"
    for child in part.parts:
        yield from outline(child, indent + "  ", f"{child.weight:.1%}" * (part.kind == "mixture"))
