"""What is said of a density, in the terminal and in the report alike."""

from collections.abc import Iterator

import numpy as np

from enumsr.density.result import DensityResult, Part

_PROBABLE = 0.9  # from which the best formula stands alone
_MUCH = 0.1  # of a distribution
_CLEAR = 3.0  # nats of description length


def about_density(result: DensityResult) -> Iterator[str]:
    """Yield how the rows were read, how the formula ranks among families, and how well it fits."""
    if result.box:
        yield _about_box(result)
    yield from _about_recording(result)
    yield from _about_families(result)
    yield from _about_fit(result)
    if result.rivals and result.rivals[0].probability < _PROBABLE:
        yield f"The data cannot single out one formula: {len(result.rivals)} remain likely."
    if result.test_rows:
        outside = result.chosen.test_outside
        yield f"{outside:,} of {result.test_rows:,} test rows lie outside the support."


def _about_box(result: DensityResult) -> str:
    tests = [
        f"{[*result.variables][column]} {sign} {end:.15g}"
        for column, ends in result.box.items()
        for sign, end in zip((">=", "<="), ends, strict=True)
        if end is not None
    ]
    event = " and ".join(tests) or "any value"
    return f"The probability of {event} is {result.probability(result.box):.4g}."


def _about_recording(result: DensityResult) -> Iterator[str]:
    recording = result.recording
    rows = f"The {result.rows:,} weighted rows count as {result.effective_rows:,.0f}"
    if recording.weights_are:
        kinds = {"counts": "counts of equal rows", "relative": "relative, as in a survey"}
        yield f"{rows}: the weights are taken as {kinds[recording.weights_are]} (--weights-are)."
    elif round(result.effective_rows) != result.rows:
        yield f"{rows}."
    if recording.is_discrete:
        yield "The values are taken as counts, and the formula is their probability (--discrete)."
    if recording.step:
        yield f"The values are taken as rounded to {recording.step:g}, and fitted as classes."
    if share := recording.censored:
        count = round(share * result.effective_rows)
        yield f"{count:,} values ({share:.0%}) are censored: each is only a lower limit."
    if (last := recording.last_seen) is not None and (
        beyond := float(result.marginal(0).sf(np.array([last]))[0])
    ) > _MUCH:
        yield (
            f"{beyond:.0%} of the distribution lies beyond the last value, {last:.6g}. "
            "The data do not show that part, so the moments and the quantiles there are guesses."
        )


def _about_families(result: DensityResult) -> Iterator[str]:
    others = [row for row in result.families if row is not result.family]
    if not others:
        return
    name, nats = others[0].family, result.nats_behind(others[0])
    if not result.family and abs(others[0].log_likelihood - result.chosen.log_likelihood) < 0.05:
        yield f"This formula fits as well as the best named family, '{name}'."
    elif nats < 0:
        yield f"The family '{name}' describes the sample better, by {-nats:.1f} nats."
    elif result.family:
        yield f"The best family is '{result.family.family}'. Next is '{name}', by {nats:.1f} nats."
    else:
        margin = f"{'only ' * (nats < _CLEAR)}{nats:.1f} nats"
        yield f"This formula beats every named family, by {margin}: the best is '{name}'."


def _about_fit(result: DensityResult) -> Iterator[str]:
    """Yield the test of one column's fit, and for several the comparison with a KDE."""
    held_out, goodness = result.held_out, result.goodness
    whose = f" for row {result.ranked_rows[0]}" * (result.row != result.ranked_rows[0])
    if goodness:
        test = f"χ² = {goodness.chi2:.3g} on {goodness.freedom} degrees of freedom"
        test += f", p = {goodness.p_value:.2g}"
        finding = (
            "No departure from the formula was detected."
            if goodness.adequate
            else "The sample departs from the formula, which is an approximation at best."
        )
        yield f"Goodness of fit{whose}, allowing for the fitting: {test}. {finding}"
    elif held_out is None:
        yield "The fit was not tested: the classes are too few, or overlap."
    if held_out is None or (goodness and held_out.adequate):
        return
    yield (
        f"Mean log density on {held_out.rows:,} held-out rows: {held_out.formula:.4f}{whose}, "
        f"against {held_out.kde:.4f} for a tuned KDE "
        f"(difference {held_out.formula - held_out.kde:+.4f} ± {held_out.stderr:.4f})."
    )
    if held_out.adequate:
        yield f"{'That' if whose else 'The'} formula is as good as the KDE, or better."
    else:
        yield "The KDE is clearly better: no formula that was tried is adequate."


def moments(result: DensityResult) -> list[str]:
    """Return a sentence on the moments of a density of one column."""
    if len(result.variables) > 1:
        return []
    marginal, texts = result.marginal(0), []
    names = "mean", "sd", "skewness", "excess kurtosis"
    styles = f".{marginal.digits}g", ".4g", "z.2f", "z.2f"
    for name, value, style in zip(names, marginal.moments(), styles, strict=True):
        texts.append(f"no finite {name}" if value is None else f"{name} {value:{style}}")
        if value is None:
            break
    return [f"Moments of the formula: {', '.join(texts)}."]


def outline(part: Part, indent: str = "", share: str = "") -> Iterator[str]:
    """Yield a density's decomposition as indented lines."""
    kind = {
        "product": f"a product of {len(part.parts)} independent groups",
        "mixture": f"a sum of {len(part.parts)} clusters",
    }.get(part.kind, part.family or "one formula")
    yield f"{indent}{share or ', '.join(part.variables)}: {kind}"
    for child in part.parts:
        yield from outline(child, indent + "  ", f"{child.weight:.1%}" * (part.kind == "mixture"))
