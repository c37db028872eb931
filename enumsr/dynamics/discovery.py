"""A whole search for differential equations. The command line and the estimator both call this."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from enumsr.dynamics.choice import finalists, fitted_alone, is_same, ranked, refitted
from enumsr.dynamics.collocation import Path
from enumsr.dynamics.describing import result_of
from enumsr.dynamics.fitting import Fitter, SystemFit
from enumsr.dynamics.given import VELOCITY, RightSides, equations_in, system_of, with_first_values
from enumsr.dynamics.improving import Improver
from enumsr.dynamics.noise import Noise, first_path
from enumsr.dynamics.options import BUDGET_PER_EQUATION, ODEOptions
from enumsr.dynamics.result import Headers, ODEResult
from enumsr.dynamics.sampling import sample_of
from enumsr.dynamics.searching import SystemSearch
from enumsr.dynamics.series import Series, check_enough
from enumsr.dynamics.system import System
from enumsr.errors import InputError
from enumsr.expression.operators import HOLE
from enumsr.fitting.likelihoods import Gaussian
from enumsr.search.loop import Plan
from enumsr.search.options import texts_of
from enumsr.search.running import running
from enumsr.selection.ranking import by_description_length, merge_given

_SEARCHED_ROWS, _REFITTED = 400, 4  # of a longer series, so many systems are fitted to all rows
_MAX_SIZE, _KEPT_PER_SIZE = 40, 5
_TURN = 4.0  # standard deviations of the noise, by which a variable must turn back

Start = tuple[System, Path, Noise]


class _Problem(NamedTuple):
    """The rows on which systems are compared, and the symbols of their columns."""

    sample: Series
    symbols: Sequence[str]  # of the variables, the inputs and the time
    options: ODEOptions

    def start(self, equations: RightSides, is_guess: bool = False) -> Start:
        """Return a system with these right sides, and the path and noise to fit it from."""
        symbols, states = [*self.symbols], self.sample.values.shape[1]
        if has_velocity := states == 1 and symbols[0] + VELOCITY in equations:
            symbols.insert(1, symbols[0] + VELOCITY)
        rules = () if is_guess else self.options.loaded_grammar().names
        path, noise = first_path(self.sample, has_velocity)
        system = system_of(equations, symbols, states + has_velocity, rules)
        return with_first_values(system, path), path, noise


def discover_system(
    series: Series,
    headers: Headers,
    options: ODEOptions,
    on_step: Callable[[SystemSearch], None] | None = None,
) -> ODEResult:
    """Return the systems of differential equations behind a series: search, choose and describe."""
    check_enough(series, headers.variables, headers.labels)
    problem = _Problem(sample_of(series, _SEARCHED_ROWS), headers.symbols, options)
    states = headers.symbols[: len(headers.variables)]
    forms, guesses = (
        equations_in(texts_of(texts), states, headers.symbols)
        for texts in (options.form, options.guess)
    )
    may_settle = not (options.budget or options.time_limit)
    limited = replace(options, budget=BUDGET_PER_EQUATION * len(states)) if may_settle else options
    with running(limited, [part.T for part in series[:4]]) as runner:
        starts = [problem.start(equations) for equations in forms or _orders(problem)]
        starts += [problem.start(equations, is_guess=True) for equations in guesses]
        given, failures = _fitted_as_given([start for start in starts if start[0].given])
        improvers = [_improver(*start, given, options) for start in starts if not start[0].given]
        task = None
        if improvers:
            task = SystemSearch(improvers, _plan(options), runner.workers, may_settle)
        stop_reason = runner.run(task, on_step) if task else "exhausted"
        found = [fit for improver in improvers for fit in finalists(improver)]
        if len(problem.sample.times) < len(series.times):
            found, given = (
                [*filter(None, [refitted(fit, series) for fit in fits])]
                for fits in (ranked(found)[:_REFITTED], given)
            )
        if not (ranking := merge_given(ranked(found), given, is_same)):
            raise InputError("every system that was tried blows up within the data's span")
        return result_of(ranking, series, headers, failures, task, stop_reason, options.top)


def _plan(options: ODEOptions) -> Plan:
    grammar, size = options.loaded_grammar(), options.max_size or _MAX_SIZE
    return Plan(
        grammar, [Gaussian()], options.memory_plan, max_size=size, kept_per_size=_KEPT_PER_SIZE
    )


def _orders(problem: _Problem) -> list[RightSides]:
    """Return the kinds of system to search. A lone variable that turns may need a velocity."""
    if problem.sample.values.shape[1] > 1:
        return [{}]
    (path, noise), series = first_path(problem.sample, False), problem.sample
    for own in series.trajectories():
        values = path.nodes[series.runs == own.runs[0], 0]
        falls = np.maximum.accumulate(values) - values
        rises = values - np.minimum.accumulate(values)
        if min(falls.max(), rises.max()) > _TURN * np.quantile(noise.deviations, 0.9):
            return [{problem.symbols[0] + VELOCITY: "<expr>"}, {}]
    return [{}]


def _fitted_as_given(starts: Sequence[Start]) -> tuple[list[SystemFit], list[str]]:
    """Return the fits of the user's complete systems, and why any guess has none."""
    fits, failures = [], []
    for system, path, noise in starts:
        assert system.given
        if own := fitted_alone(system, path, noise, Fitter()):
            fits.append(min(own, key=by_description_length))
            continue
        failures.append(f"{system.given[1]} is undefined on the data, for the coefficients tried")
        if system.given[0] == "form":
            raise InputError(failures[-1])
    return fits, failures


def _improver(
    system: System, path: Path, noise: Noise, guesses: Sequence[SystemFit], options: ODEOptions
) -> Improver:
    """Return the improver of a system with holes, which is offered the rates of any guess."""
    if not (point := (fitter := Fitter()).point(system, path, noise)):
        raise InputError("the form is undefined on the data, for the coefficients that were tried")
    improver = Improver(point, fitter, options.loaded_grammar(), options.max_size or _MAX_SIZE)
    alike = [fit.point.system for fit in guesses if fit.point.system.symbols == system.symbols]
    for guess in alike:
        for template, rate in zip(system.templates, guess.in_numbers, strict=True):
            if template.op == HOLE:
                improver.offer(template.index, [rate])
    return improver
