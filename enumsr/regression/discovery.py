"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from enumsr.errors import InputError
from enumsr.expression.evaluation import evaluate
from enumsr.fitting.fits import length
from enumsr.fitting.likelihoods import LOSSES, Observations, likelihoods_for
from enumsr.fitting.resolution import recorded_steps
from enumsr.regression.assessment import Assessment
from enumsr.regression.choice import choose
from enumsr.regression.diagnostics import FEWEST_ROWS_TO_TEST, columns_with_structure
from enumsr.regression.result import ChiSquared, Formula, Result, named_coefficients, symbols_for
from enumsr.search.guided import Guided
from enumsr.search.length_against_error import LengthAgainstError
from enumsr.search.loop import Plan, Search
from enumsr.search.options import SearchOptions
from enumsr.search.running import Limits, repeatably, run
from enumsr.search.workbench import Priority, Workbench

PRIORITIES: dict[str, Callable[[Workbench], Priority]] = {
    "guided": Guided,
    "length-against-error": LengthAgainstError,
}
FEWEST_ROWS = 3
MOST_COLUMNS = 500
_LARGEST = 1e250  # so that squares and rounding errors stay within double precision


@dataclass(frozen=True)
class Options(SearchOptions):
    loss: str = "auto"
    exhaustive: bool = False
    priority: str = "guided"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("loss", LOSSES)
        self._check_choice("priority", PRIORITIES)
        self._check_choice("exhaustive", (False, True))
        if self.exhaustive and self.max_size is None:
            raise InputError("an exhaustive search needs a maximum size")

    @property
    def limits(self) -> Limits:
        return Limits(self.budget, self.time_limit) if self.exhaustive else super().limits


def observe(
    columns: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None = None,
    sigma: np.ndarray | None = None,
) -> Observations:
    """Rows in a standard order, with equal ones merged, so that neither changes the result.

    Weights and repeats only say how rows compare: a copy of a row is no new evidence.
    """
    counts = np.ones(len(target)) if weights is None else weights
    if (counts < 0).any() or not counts.any():
        raise InputError("weights must not be negative, nor all zero")
    if sigma is not None and not (sigma > 0).all():
        raise InputError("error bars must be positive")
    table = np.vstack([*([] if sigma is None else [sigma]), columns, target])[:, counts > 0] + 0.0
    counts = counts[counts > 0]
    if (peak := np.abs(table[-1]).max()) and not 1 / _LARGEST < peak < _LARGEST:
        raise InputError(f"the target reaches {peak:.0e}. Rescale it to within 1e-250 to 1e250")
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"there are {len(columns)} input columns, and the limit is {MOST_COLUMNS}")
    order = np.argsort(table[-1], kind="stable")
    if not np.diff(table[-1, order]).all():
        order = np.lexsort(table)
    table, counts = table[:, order], counts[order]
    firsts = np.flatnonzero(np.r_[True, (table[:, 1:] != table[:, :-1]).any(axis=0)])
    if len(firsts) < FEWEST_ROWS:
        raise InputError(
            f"too few rows: {len(firsts)} sample(s) differ, and a fit needs at least {FEWEST_ROWS}"
        )
    table, counts = np.ascontiguousarray(table[:, firsts]), np.add.reduceat(counts, firsts)
    sigma, steps = (None, recorded_steps(table[-1])) if sigma is None else (table[0], None)
    columns = table[-1 - len(columns) : -1]
    return Observations(columns, table[-1], counts / counts.mean(), sigma, steps, len(order))


def discover(
    observations: Observations,
    names: Sequence[str],
    options: Options,
    target_name: str = "",
    on_step: Callable[[Search], None] | None = None,
) -> Result:
    if options.loss == "relative" and observations.sigma is not None:
        raise InputError("error bars already say how large the noise is: drop the relative loss")
    likelihoods = likelihoods_for(options.loss, observations)
    plan = Plan(
        options.loaded_grammar(),
        likelihoods,
        priority=None if options.exhaustive else PRIORITIES[options.priority],
        max_size=options.max_size,
        kept_per_size=max(4, options.top),
    )
    with repeatably(options.threads) as fitter:
        search = Search(observations, plan, fitter)
        stop_reason = run(search, options.limits, on_step)
        outcome = search.outcome()
        choice = choose(outcome, observations, likelihoods, options.top, options.max_size)
        symbols, chosen, meter = symbols_for(names, target_name), choice.ranking[0], outcome.meter
        structure: list[int] | None = None
        if chosen.exact or chosen.matches_digits:
            structure = []
        elif len(observations.target) >= FEWEST_ROWS_TO_TEST:
            structure = columns_with_structure(chosen.tree, observations, choice.likelihood)
        return Result(
            target=target_name,
            variables=dict(zip(symbols, names, strict=True)),
            coefficients=named_coefficients(chosen, symbols),
            front=[Formula.of(found, symbols, observations) for found in choice.front],
            ranking=[Formula.of(found, symbols, observations) for found in choice.ranking],
            rows=observations.rows,
            loss=choice.likelihood.name,
            exact=chosen.exact,
            r2=_explained(chosen.rmse, observations),
            matches_digits=chosen.matches_digits,
            chi2=_chi_squared(chosen, observations),
            structure=None if structure is None else [symbols[column] for column in structure],
            work=meter.work,
            stop_reason=stop_reason,
            exhaustive_size=outcome.exhaustive_size,
            counts=meter.counts,
        )


def _chi_squared(found: Assessment, observations: Observations) -> ChiSquared | None:
    if observations.sigma is None:
        return None
    residual = observations.target - evaluate(found.tree, observations.columns)
    value = float(observations.weights @ (residual / observations.sigma) ** 2)
    freedom = max(len(residual) - len(found.estimates), 1)
    return ChiSquared(value, freedom, float(chdtrc(freedom, value)))


def _explained(rmse: float, observations: Observations) -> float:
    shares, target = observations.weights / observations.weights.sum(), observations.target
    spread = length(np.sqrt(shares) * (target - shares @ target))
    return 1 - (rmse / spread) ** 2 if np.ptp(target) else 1.0
