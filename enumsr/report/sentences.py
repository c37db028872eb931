"""What is said of a result, in the terminal and in the report alike."""

import math
from collections.abc import Iterator
from typing import Any

from enumsr.density.result import DensityResult
from enumsr.regression.result import Formula, Result
from enumsr.report.density_sentences import about_density
from enumsr.report.knowledge_sentences import about_knowledge
from enumsr.selection.findings import Findings

_POOR_R2 = 0.9  # below which a fit is called poor, unless noise or outliers explain it
_REJECTED = 1e-3  # the p-value of χ² below which a fit is called wrong
_NAMED_OUTLIERS = 12
_PROBABLE = 0.9  # from which a formula is said to be the law
_NEGLIGIBLE = 0.05  # of the RMSE
_LARGE_SHARE = 0.2  # from which log-normal noise is stated as a factor
_CLEAR_GAIN = 5.0  # nats of log-likelihood, by which one formula clearly fits better than another


def verdict(result: Result | DensityResult) -> list[str]:
    """Return sentences on how well the chosen formula, and any given ones, fit."""
    if isinstance(result, Result):
        return [*_about_fit(result), *about_knowledge(result), *_about_given(result)]
    return [*about_density(result), *_about_given(result)]


def conclusion(result: Result) -> str:
    """Return the one sentence that says how far to trust a fit's formula."""
    chosen, probability = result.chosen, result.probability
    count = result.rows - result.outliers_set_aside
    rows = f"the other {count:,} rows" if result.outliers_set_aside else f"all {count:,} rows"
    if chosen.exact:
        return f"The fit is exact, to rounding, on {rows}."
    if chosen.matches_digits:
        return f"The fit gives {rows} to their last recorded digit."
    if not result.columns_used:
        start = "No formula beats a constant" if result.is_best and result.work else "A constant"
        return f"{start}: the target varies by {chosen.rmse:.3g} (RMS)."
    if chosen.structure:
        along = ", ".join(chosen.structure)
        return f"An approximation, not the law: the residual has structure along {along}."
    if chosen.is_shrunk:
        return (
            "A regression, not a law: many columns matter a little, "
            "so their coefficients are shrunk towards zero."
        )
    if _is_poor(result):
        return "A trend, not a law: the fit is poor, and leaves much of the target unexplained."
    if probability is None or not result.is_best:
        return ""
    chance = f"its probability is {percent(probability)}"
    if probability >= _PROBABLE:
        return f"This is probably the law: {chance}."
    if chosen.law and (together := _probability_of_law(result)) >= _PROBABLE:
        open_point = "which coefficients differ" if chosen.by_group else "what its constants are"
        return (
            f"This is probably the law ({percent(together)}), "
            f"but the data leave open {open_point}: as written, {chance}."
        )
    if probability >= 0.5:
        return f"This is the likeliest formula, but the data do not rule out others: {chance}."
    return f"The data cannot single out one formula. This one fits, but {chance}."


def _probability_of_law(result: Result) -> float:
    """Return the sum over the rivals that are the chosen formula's named law."""
    name = _law_name(result.chosen)
    return sum(
        r.probability for r in result.rivals if _law_name(result.formulas[r.row - 1]) == name
    )


def _law_name(formula: Formula) -> str:
    """Return the name of the law that a formula is, if any."""
    return formula.law.name if formula.law else ""


def percent(probability: float) -> str:
    """Return a probability in whole percent, never rounded to certainty."""
    if probability < 0.005:
        return "under 1%"
    return f"{probability:.0%}" if probability < 0.995 else "over 99%"


def _is_poor(result: Result) -> bool:
    """Return whether the residual is large, and not the noise that is known to be there."""
    chosen, likelihood = result.chosen, result.likelihood
    if chosen.chi2:
        return chosen.r2 < _POOR_R2 and chosen.chi2.p_value < _REJECTED
    explained = likelihood.is_for_counts or (likelihood.resists_outliers and result.outliers)
    return chosen.r2 < _POOR_R2 and not explained


def law_title(result: Result) -> str:
    """Return the name of the chosen formula's law. If that is in doubt, it only names a form."""
    if not (law := result.chosen.law):
        return ""
    if result.is_best and max(result.probability or 0, _probability_of_law(result)) >= 0.5:
        return law.name + f" (also {law.also})" * bool(law.also)
    return f"The form of '{law.name}'"


def _about_fit(result: Result) -> Iterator[str]:
    """Yield the conclusion on a table's formula, and then what it rests on."""
    chosen, count = result.chosen, result.rows - result.outliers_set_aside
    yield from filter(None, [conclusion(result)])
    is_noisy = not (chosen.exact or chosen.matches_digits)
    if is_noisy and result.columns_used:
        r2 = f"= {chosen.r2:.4f}" if chosen.r2 < 0.9999 else "> 0.9999"
        error = f"RMSE {chosen.rmse:.3g}, R² {r2}, on {count:,} rows."
        yield f"{error} {_about_structure(result)}".strip()
    if result.test_rows:
        error = "it is undefined" if chosen.test_rmse is None else f"RMSE {chosen.test_rmse:.3g}"
        yield f"On {result.test_rows:,} test rows, which it was not fitted to: {error}."
    if is_noisy:
        yield from _about_noise(result)
    if result.outliers:
        yield _about_outliers(result)
    for place in chosen.singularities or ():
        where = "inside" if place.inside else "near"
        yield (
            f"The formula has a singularity {where} the data's range: "
            f"{place.part} is zero at {point(place.at)}."
        )


def _about_structure(result: Result) -> str:
    if result.chosen.structure is None:
        return "There are too few to test the residual for structure."
    return "" if result.chosen.structure else "No structure was detected in the residual."


def _about_noise(result: Result) -> Iterator[str]:
    """Yield the noise model, unless it is constant and normal, and the test of a known noise."""
    chosen, chi2, likelihood = result.chosen, result.chosen.chi2, result.likelihood
    if likelihood.is_in_logs and chi2:
        yield "The fit is in logarithms, with each error bar as a share of its value."
    elif likelihood.is_in_logs:
        factor = f"a factor of {math.exp(chosen.noise):.3g}"
        size = factor if chosen.noise > _LARGE_SHARE else f"{100 * chosen.noise:.2g}%"
        yield f"The noise is log-normal: rows scatter by {size} about the formula, their median."
    elif likelihood.is_for_counts:
        meaning = "the chance of a success" if likelihood.limits[1] == 1 else "the mean count"
        yield f"The noise is {result.loss.replace('poisson', 'Poisson')}: the formula is {meaning}."
    elif result.noise_floor is not None and not result.scatter:
        floor = chosen.noise * result.noise_floor
        above = f", above a floor of {floor:.2g}" * (floor > _NEGLIGIBLE * chosen.rmse)
        yield (
            f"The rows are weighted for noise of {100 * chosen.noise:.2g}% of the formula's value"
            f"{above}. --loss squared weights them equally."
        )
    if result.is_separated:
        yield (
            "Some formula separates the two outcomes perfectly, so the data set no limit on how "
            "steep the change is. This fit takes no outcome as certain, and is the flatter for it."
        )
    if not chi2:
        return
    test = f"χ² = {chi2.value:.4g} on {chi2.freedom:,} degrees of freedom, p = {chi2.p_value:.2g}"
    if scatter := result.scatter:
        times, unit = (100, "% of the value") if scatter.relative else (1, "")
        size = f"{times * scatter.value:.3g} ± {times * scatter.stderr:.2g}{unit}"
        yield f"{test}: the formula is wrong, or the rows scatter beyond their error bars."
        yield f"All errors allow for such a scatter, of {size}."
        return
    errors = "error bars" if result.has_error_bars else "counts"
    yield test + f": the formula or the {errors} are wrong" * (chi2.p_value < _REJECTED) + "."
    if chosen.by_group:
        yield f"All errors are scaled by {chosen.noise:.3g}, to match the residual."
    elif chosen.estimates.freedom is not None and not likelihood.resists_outliers:
        yield f"So all errors are scaled up by {chosen.noise:.3g}."


def _about_outliers(result: Result) -> str:
    outliers = result.outliers
    rows = ", ".join(map(str, sorted(outlier.row for outlier in outliers[:_NAMED_OUTLIERS])))
    more = f" and {len(outliers) - _NAMED_OUTLIERS} more" * (len(outliers) > _NAMED_OUTLIERS)
    if result.outliers_set_aside:
        advice = "The fit leaves them out: check them. --loss squared keeps every row."
    elif result.likelihood.resists_outliers:
        advice = "They count in the RMSE, but hardly in the fit."
    else:
        advice = "They pull the fit: check them, or use --loss auto."
    return f"{len(outliers)} outlier(s) lie far from the fit: row(s) {rows}{more}. {advice}"


def _about_given(result: Result | DensityResult) -> Iterator[str]:
    """Yield how each of the user's forms and guesses compares with the best formula."""

    def log_likelihood(row: Any) -> float:
        return -row.negative_log_likelihood if isinstance(result, Result) else row.log_likelihood

    best = result.ranking[0]
    yield from (f"A guess was left out: {reason}." for reason in result.failed_guesses)
    # By group, a form stands once for each choice of the coefficients that differ.
    firsts = {str(formula.given): formula for formula in reversed(result.ranking)}
    for formula in result.ranking if len(firsts) > 1 else ():
        if formula is not firsts[str(formula.given)]:
            continue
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
    """Return sentences on where the likeliest formulas differ most."""
    lines = []
    for gap in result.disagreements:
        digits = next((n for n in range(4, 16) if f"{gap.low:.{n}g}" != f"{gap.high:.{n}g}"), 4)
        lines.append(
            f"{'Inside' if gap.inside else 'Near'} the data's range the rivals differ most at "
            f"{point(gap.at)}: from {gap.low:.{digits}g} to {gap.high:.{digits}g}."
        )
    return lines


def searched(result: Findings[Any]) -> str:
    """Return a sentence on what was searched, and why the search stopped."""
    if not result.work:
        return "Only the given formulas were fitted."
    replay = f"--budget {result.work} replays this run"
    endings = {
        "exact": "Stopped at an exact fit.",
        "exhausted": "Stopped with no formula left to try.",
        "settled": "Stopped, as more search (--budget) was unlikely to change the answer.",
        "budget": f"Stopped at the budget, after {result.work:,} units of work.",
        "time": f"Stopped at the time limit; {replay}.",
        "interrupted": f"Interrupted; {replay}.",
    }
    ending, size = endings.get(result.stop_reason, ""), result.exhaustive_size
    if result.stop_reason == "exact" and isinstance(result, Result) and not result.ranking[0].exact:
        ending += " It was not chosen, as too few rows or digits support it."
    covered = f", covering every formula up to size {size}" * (size > 0)
    return f"Made {result.counts.get('fits', 0):,} fits{covered}. {ending}"
