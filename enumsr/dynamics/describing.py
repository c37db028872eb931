"""From a ranking of fitted systems to a result."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from enumsr.dynamics.choice import solution_of
from enumsr.dynamics.conservation import conserved_sums
from enumsr.dynamics.diagnostics import trajectories_differ
from enumsr.dynamics.fitting import Point, SystemFit
from enumsr.dynamics.noise import LEAST_DRIFT, RESOLUTION
from enumsr.dynamics.result import Equations, Headers, ODEResult
from enumsr.dynamics.searching import SystemSearch
from enumsr.dynamics.series import Series
from enumsr.dynamics.system import System, filled
from enumsr.expression.editing import rewrite, with_variables
from enumsr.expression.naming import coefficient_names
from enumsr.expression.operators import COEFFICIENT
from enumsr.expression.printing import Printer, printed_size, rounded, to_text
from enumsr.expression.tree import Node, branch, number, variable
from enumsr.fitting.weighted import norm
from enumsr.selection.findings import Layout
from enumsr.selection.ranking import front_through_best
from enumsr.selection.rivals import MOST_RIVALS, TEMPERATURE
from enumsr.selection.uncertainty import Coefficients

_SHORT_DIGITS = 4  # of an exact fit's coefficient that is taken at its word
_FRONT_REACH = 3.0  # nats by which a larger system on the front may trail the best


def _named(system: System) -> tuple[list[Node], list[str], list[int]]:
    """Return the rates with a name for every parameter, those names, and the parameter of each."""
    order, fillings = [*range(len(system.names))], []
    for hole, tree in enumerate(system.fillings):
        (printer := Printer(system.symbols)).write(tree)
        own = [id(node) for node in tree.walk() if node.op == COEFFICIENT]
        first = len(system.symbols) + len(order)
        leaves = {id(node): variable(k) for k, node in enumerate(printer.coefficients, first)}
        order += [system.places(hole).start + own.index(key) for key in leaves]
        fillings.append(_substituted(tree, leaves))
    more = coefficient_names(len(order) - len(system.names), [*system.symbols, *system.names])
    return [filled(tree, fillings) for tree in system.templates], [*system.names, *more], order


def _substituted(tree: Node, leaves: dict[int, Node]) -> Node:
    if not tree.args:
        return leaves.get(id(tree), tree)
    return branch(tree.op, tuple(_substituted(arg, leaves) for arg in tree.args))


def _text(states: Sequence[str], time: str, rights: Sequence[str]) -> str:
    return "; ".join(
        f"d{state}/d{time} = {rate}" for state, rate in zip(states, rights, strict=True)
    )


def _estimates(point: Point, values: np.ndarray) -> tuple[list[Node], Coefficients]:
    """Return the rates with named coefficients, and those coefficients."""
    system, (templates, names, order) = point.system, _named(point.system)
    # The names come first among the variables, so that they are printed first.
    places = [*range(len(names), len(names) + len(system.symbols)), *range(len(names))]
    renumbered = [with_variables(tree, [*map(variable, places)]) for tree in templates]
    rights = [to_text(tree, [*names, *system.symbols]) for tree in renumbered]
    form = _text(system.symbols[: len(rights)], system.symbols[-1], rights)
    starts = len(templates) * len({*point.path.mesh.series.runs})
    freedom = max(int(point.smoother.is_seen.sum()) - len(point.linear.singular) - starts, 1)
    estimates = Coefficients.of(
        system.given[1] if system.given else form,
        dict(zip(names, values[order].tolist(), strict=True)),
        point.linear.covariance_factor[order],
        point.linear.determined[order].tolist(),
        freedom,
    )
    return templates, estimates


def _rounded_values(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array([float(rounded(value, digits)) for value in values])


def _final_system(fit: SystemFit) -> System:
    """Return the system after its last step. An exact one gets round values where those fit."""
    point = fit.point
    values = point.system.values + point.linear.step() * fit.has_converged
    if fit.is_exact:
        short = _rounded_values(values, _SHORT_DIGITS)
        values = np.where(np.abs(short - values) < 2 * RESOLUTION * np.abs(values), short, values)
    return point.system.with_values(values)


def _digits(point: Point, values: np.ndarray) -> int:
    """Return the digits at which rounding the coefficients raises χ² by less than 1."""
    effects = point.solution.white[:, :-1]
    return next(
        (d for d in range(4, 16) if norm(effects @ (_rounded_values(values, d) - values)) < 1), 16
    )


def _without_unit_factors(rate: Node) -> Node:
    return rewrite(
        rate, lambda n: number(n.value) if n.op == COEFFICIENT and abs(n.value) == 1 else n
    )


def _describe(fit: SystemFit, row: int, measured: int) -> Equations:
    point, system = fit.point, _final_system(fit)
    path, noise, series = point.path, point.noise, point.path.mesh.series
    rates, digits = [*map(_without_unit_factors, system.in_numbers)], _digits(point, system.values)
    templates, estimates = _estimates(point, system.values)
    states, time = system.symbols[: len(rates)], system.symbols[-1]
    fitted = point.moved(point.linear.step() * fit.has_converged)[1].at_rows * path.scales
    # With process noise the fitted path is no solution, and would flatter the system.
    solution = solution_of(fit) if noise.drifts.any() else fitted
    misses = np.where(np.isnan(solution), fitted.mean(axis=0), solution) - series.values
    squares = np.nanmean(misses[:, :measured] ** 2, axis=0)
    shares = np.median(noise.deviations / np.abs(noise.levels).clip(1e-300), axis=0)
    is_relative = noise.floor < math.inf
    return Equations(
        row=row,
        formula=_text(states, time, [to_text(rate, system.symbols) for rate in rates]),
        rounded=_text(states, time, [to_text(rate, system.symbols, digits) for rate in rates]),
        size=sum(map(printed_size, rates)),
        n_coefficients=len(system.values),
        description_length=fit.description_length,
        given=dict([system.given] if system.given else []),
        symbols=[*system.symbols],
        rates=rates,
        templates=templates,
        estimates=estimates,
        digits=digits,
        scales=path.scales.tolist(),
        starts=fitted[np.diff(series.runs, prepend=-1) != 0].tolist(),
        rmse=np.sqrt(squares).tolist(),
        r2=float(1 - np.mean(squares / np.nanvar(series.values[:, :measured], axis=0))),
        noise=(shares if is_relative else noise.sizes * path.scales)[:measured].tolist(),
        is_relative=is_relative,
        drifting=[
            state
            for state, drifts in zip(
                states, noise.drifts > 10 * LEAST_DRIFT * noise.typical, strict=True
            )
            if drifts
        ],
        exact=fit.is_exact,
        trajectories_differ=trajectories_differ(fit),
    )


def _size(fit: SystemFit) -> int:
    return sum(map(printed_size, fit.point.system.in_numbers))


def result_of(
    ranking: list[SystemFit],
    series: Series,
    headers: Headers,
    failures: list[str],
    task: SystemSearch | None,
    stop_reason: str,
    top: int,
) -> ODEResult:
    """Return all that is reported of a ranking."""
    best, measured = ranking[0], len(headers.variables)
    shares = softmax([-fit.description_length / TEMPERATURE for fit in ranking]).tolist()
    rivals = [(fit, p) for fit, p in zip(ranking, shares, strict=True) if p > shares[0] / 100]
    likely = best.description_length + _FRONT_REACH
    shown = [fit for fit in ranking if fit.description_length < likely or _size(fit) < _size(best)]
    front = front_through_best(shown, _size, lambda fit: fit.point.cost)
    given = [fit for fit in ranking if fit.point.system.given]
    layout = Layout(ranking, front, given, rivals[:MOST_RIVALS] if rivals[1:] else [], top)
    symbols = headers.symbols[:measured]
    deviations = (best.point.noise.deviations * best.point.path.scales)[:, :measured]
    return ODEResult(
        variables=dict(zip(symbols, headers.variables, strict=True)),
        formulas=[_describe(fit, row, measured) for fit, row in layout.numbered],
        **layout.fields(task, stop_reason),
        disagreements=[],
        failed_guesses=failures,
        rows=len(series.times),
        test_rows=0,
        headers=headers,
        held=[*series.held],
        trajectories=len(np.unique(series.runs)),
        conserved=conserved_sums(series, deviations, symbols),
    )
