"""What is said of a fit's groups, requirements and units."""

import shlex
from collections.abc import Iterator

from enumsr.regression.result import Result

_DOUBTFUL = 5.0  # nats, from which the data speak against a requirement


def about_knowledge(result: Result) -> Iterator[str]:
    """Yield what became of all that the user knew, and any groups that went unused."""
    yield from _about_groups(result)
    yield from _about_requirements(result)
    if result.has_input_errors:
        yield "The fit allows for the errors of the inputs: the formula takes their true values."
    if result.column_units:
        names = [*result.variables, result.target or "y"]
        pairs = zip(result.column_units, names, strict=True)
        yield f"Units: {', '.join(f'{unit} for {name}' for unit, name in pairs)}."


def _about_groups(result: Result) -> Iterator[str]:
    for name in result.telling_labels[:1]:
        yield (
            f"The residual differs between the groups of '{name}'. "
            f"To fit one law with coefficients for each, add --by {shlex.quote(name)}."
        )
    if (by_group := result.chosen.by_group) and result.grouping:
        groups = f"the {len(result.grouping.labels):,} groups of '{result.grouping.column}'"
        shared = [name for name in by_group.names if name not in by_group.varying_names]
        if not by_group.varying:
            yield f"No coefficient differs between {groups}."
        else:
            verb = "differ" if by_group.varying[1:] else "differs"
            rest = f" They share {', '.join(shared)}." * bool(shared)
            yield f"{', '.join(by_group.varying_names)} {verb} between {groups}.{rest}"


def _about_requirements(result: Result) -> Iterator[str]:
    if not result.chosen.checks:
        return
    used = [[*result.region.items()][column] for column in result.columns_used]
    where = " and ".join(
        f"{name} from {_end(low, high)} to {_end(high, low)}" for name, (low, high) in used
    )
    yield f"Requirements{f', for {where}' * bool(where)}:"
    for text, how in result.chosen.checks.items():
        line = f"  {text}: {'proved' if how == 'proved' else 'checked on sample points only'}."
        if (cost := result.requirement_costs.get(text)) is not None:
            line += f" It costs {cost:.1f} nats" if cost >= 0.05 else " It costs nothing"
            line += ": the data speak against it." if cost > _DOUBTFUL else "."
        yield line


def _end(end: float, other: float) -> str:
    return "0" if abs(end) < 1e-8 * abs(other) else f"{end:.6g}"
