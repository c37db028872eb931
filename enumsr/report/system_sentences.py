"""What is said of a system of differential equations."""

from collections.abc import Iterator

from enumsr.dynamics.result import ODEResult
from enumsr.report.sentences import percent

_POOR_R2 = 0.5


def equations(result: ODEResult) -> list[str]:
    """Return a line for each equation."""
    chosen = result.chosen
    rights = chosen.right_sides(chosen.digits)
    return [f"d{state}/d{chosen.symbols[-1]} = {rate}" for state, rate in rights.items()]


def legend(result: ODEResult) -> dict[str, str]:
    """Return the column's name for each symbol that differs from it."""
    headers = result.headers
    names = zip(headers.symbols, [*headers.variables, *headers.inputs, headers.time], strict=True)
    return {symbol: name for symbol, name in names if symbol != name}


def verdict(result: ODEResult) -> list[str]:
    """Return sentences on how well the chosen system, and any guess, fit."""
    return [*_about_fit(result), *_about_system(result)]


def _about_fit(result: ODEResult) -> Iterator[str]:
    chosen, is_best = result.chosen, result.row == result.ranked_rows[0]
    if chosen.exact:
        yield "The solution gives every value to about a millionth of its variable's size."
    elif chosen.r2 < _POOR_R2:
        yield "This system does not describe the data: its solution leaves much unexplained."
    elif chosen.drifting:
        yield (
            f"An approximation: the rate of {', '.join(chosen.drifting)} leaves something out, "
            "so a solution drifts away from the data. The errors allow for that."
        )
    elif chosen.trajectories_differ:
        yield (
            "An approximation: the trajectories ask for different coefficients, so the errors "
            "are too small. Fit each alone, or give what sets them apart as an input."
        )
    elif result.work and is_best:
        share = percent(result.rivals[0].probability if result.rivals else 1.0)
        yield f"Of the systems that were tried, this one has {share} of the evidence."
    where = f" in {result.trajectories:,} trajectories" * (result.trajectories > 1)
    yield f"The solution has R² = {chosen.r2:.4f}, at {result.rows:,} times{where}."
    if not (chosen.exact or chosen.drifting or chosen.trajectories_differ):
        sizes = [
            f"{100 * size:.2g}% of {name}" if chosen.is_relative else f"{size:.2g} in {name}"
            for name, size in zip(result.variables, chosen.noise, strict=True)
        ]
        yield f"The noise is about {', '.join(sizes)}."


def _about_system(result: ODEResult) -> Iterator[str]:
    chosen = result.chosen
    if len(chosen.rates) > len(result.variables):
        yield f"The equation is of second order: {chosen.states[1]} is the velocity."
    for name, is_held in zip(result.headers.inputs, result.held, strict=True):
        yield f"Between rows, '{name}' {'holds its value' if is_held else 'follows a spline'}."
    for text in result.conserved:
        yield f"{text} stays constant."
    if result.conserved and result.work:
        yield (
            "So other systems give the same trajectories, and the shortest is preferred. "
            "To conserve it exactly, give the system as a form with shared coefficients."
        )
    if result.work and result.trajectories == 1 and not chosen.exact:
        yield "One trajectory shows the rates only along itself. A second start would test them."
    for guess in (row for row in result.ranking if row.guess):
        behind = guess.description_length - result.ranking[0].description_length
        place = f"{behind:.1f} nats behind the best system" if behind else "the best system"
        yield f"The guess in row {guess.row} is {place}."
    yield from (f"A guess failed: {reason}." for reason in result.failed_guesses)
