"""A density as people read it."""

from collections.abc import Iterator

from enumsr.cli.terminal import Progress, console, print_equation, print_formulas, search_summary
from enumsr.density.decomposition import Decomposition
from enumsr.density.result import DensityResult, Part


def show_step(progress: Progress, task: Decomposition) -> None:
    if progress.is_due:
        searches = [search for block in task.blocks for search in block.searches]
        fits = sum(search.bench.meter.fits for search in searches)
        lines = len(searches) - len(task.blocks)
        below = f"Searching for {len(task.blocks)} formula(s), from {lines} marginal(s) and slices"
        progress.search(task.work, f"{fits:,} fits", below)


def _outline(part: Part, indent: str = "", share: str = "") -> Iterator[str]:
    kind = {
        "formula": part.family or "one formula",
        "product": f"a product of {len(part.parts)} independent groups",
        "mixture": f"a sum of {len(part.parts)} clusters",
    }[part.kind]
    yield f"{indent}{share or ', '.join(part.variables)}: {kind}"
    for own in part.parts:
        yield from _outline(own, indent + "  ", f"{own.weight:.1%}" * (part.kind == "mixture"))


def verdict(result: DensityResult) -> str:
    held = result.held_out
    judgement = (
        "The formula is as good as the KDE, or better."
        if held.adequate
        else "The KDE is clearly better: no formula that was found is adequate."
    )
    return (
        f"Mean log density on {held.rows:,} held-out rows: {held.formula:.4f}, against "
        f"{held.kde:.4f} for a tuned KDE (difference {held.formula - held.kde:+.4f} "
        f"± {held.stderr:.4f}).\n{judgement}"
    )


def print_result(result: DensityResult, with_ranking: bool) -> None:
    screen, chosen = console(), result.chosen
    tables = [("Best of each size", result.front)]
    tables += [("Best by description length", result.ranking)] * with_ranking
    for title, rows in tables:
        likelihoods = [f"{row.log_likelihood:.1f}" for row in rows]
        print_formulas(title, rows, chosen, {"log-likelihood": likelihoods})
    print_equation(f"p({', '.join(result.variables)})", chosen.rounded, result.variables)
    screen.print(f"Support: {chosen.rounded_support or 'unbounded'}\n", soft_wrap=True)
    screen.print("\n".join(_outline(result.decomposition)))
    if result.links:
        screen.print("Direct dependences: " + ", ".join(map(" - ".join, result.links)))
    if round(result.effective_rows) != result.rows:
        screen.print(f"The {result.rows:,} weighted rows count as {result.effective_rows:,.0f}.")
    fits = result.counts["fits"]
    summary = search_summary(fits, result.exhaustive_size, result.stop_reason, result.work)
    screen.print(f"\n{verdict(result)}\n{summary}")
