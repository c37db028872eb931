"""A whole fit, from arrays to a result. The command line and the estimator both call this."""

import math
import numbers
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from enumsr.errors import InputError
from enumsr.fitting.fits import length
from enumsr.fitting.likelihoods import LOSSES, Observations, likelihoods_for
from enumsr.grammar.loading import load_grammar
from enumsr.regression.choice import choose
from enumsr.regression.diagnostics import column_with_structure
from enumsr.regression.result import Formula, Result, named_coefficients, symbols_for
from enumsr.search.guided import Guided
from enumsr.search.length_against_error import LengthAgainstError
from enumsr.search.loop import Plan, Search
from enumsr.search.work import DEFAULT_BUDGET
from enumsr.search.workbench import Priority, Workbench

PRIORITIES: dict[str, Callable[[Workbench], Priority]] = {
    "guided": Guided,
    "length-against-error": LengthAgainstError,
}
FEWEST_ROWS = 3
MOST_COLUMNS = 500


@dataclass(frozen=True)
class Options:
    grammar: str | os.PathLike[str] = "default"
    loss: str = "auto"
    max_size: int | None = None
    exhaustive: bool = False
    budget: int | None = None
    time_limit: float | None = None
    n_jobs: int | None = -1
    top: int = 10
    priority: str = "guided"

    def __post_init__(self) -> None:
        for name in ("max_size", "budget", "top"):
            value = getattr(self, name)
            optional = value is None and name != "top"
            if not optional and not (isinstance(value, numbers.Integral) and int(value) >= 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, numbers.Real) and 0 < limit < math.inf):
            raise InputError(f"the time limit must be a positive number of seconds, not {limit!r}")
        if self.n_jobs == 0 or not isinstance(self.n_jobs, numbers.Integral | None):
            raise InputError(f"the number of jobs must be 1 or more, or -1, not {self.n_jobs!r}")
        for name, known in (("loss", LOSSES), ("priority", tuple(PRIORITIES))):
            if (value := getattr(self, name)) not in known:
                raise InputError(f"unknown {name} {value!r}. Known: {', '.join(known)}")
        if self.exhaustive and self.max_size is None:
            raise InputError("an exhaustive search needs a maximum size")

    @property
    def work_limit(self) -> int | None:
        unlimited = self.time_limit is not None or self.exhaustive
        return self.budget or (None if unlimited else DEFAULT_BUDGET)

    @property
    def threads(self) -> int:
        """As in scikit-learn, -1 is every usable core and -2 all but one."""
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        jobs = self.n_jobs or 1
        return jobs if jobs > 0 else max(1, cores + 1 + jobs)


def observe(
    columns: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None = None,
    sigma: np.ndarray | None = None,
) -> Observations:
    """Rows in a standard order, with equal ones merged, so that neither changes the result.

    Whole weights are counts. Others only say how rows compare, and are scaled to a mean of 1.
    """
    counts = np.ones(len(target)) if weights is None else weights
    if (counts < 0).any() or not counts.any():
        raise InputError("weights must not be negative, nor all zero")
    if sigma is not None and not (sigma > 0).all():
        raise InputError("error bars must be positive")
    table = np.vstack([*([] if sigma is None else [sigma]), columns, target])[:, counts > 0] + 0.0
    counts = counts[counts > 0]
    if (counts % 1).any():
        counts = counts / counts.mean()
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
    sigma = None if sigma is None else table[0]
    return Observations(table[-1 - len(columns) : -1], table[-1], counts, sigma, len(order))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _stopping_on_interrupt(search: Search) -> Iterator[None]:
    """Ctrl-C ends the search between two steps, where a budget can replay it."""
    own = threading.current_thread() is threading.main_thread()
    if not own or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: search.interrupt())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def discover(
    observations: Observations,
    names: Sequence[str],
    options: Options,
    on_step: Callable[[Search], None] | None = None,
) -> Result:
    if options.loss == "relative" and observations.sigma is not None:
        raise InputError("error bars already say how large the noise is: drop the relative loss")
    grammar = load_grammar(options.grammar)
    if options.max_size is not None and options.max_size < grammar.minimum_sizes[0]:
        raise InputError(
            f"the grammar's shortest formula has {grammar.minimum_sizes[0]} nodes, "
            f"more than the maximum size of {options.max_size}"
        )
    likelihoods = likelihoods_for(options.loss, observations)
    plan = Plan(
        grammar,
        likelihoods,
        priority=None if options.exhaustive else PRIORITIES[options.priority],
        max_size=options.max_size,
        budget=options.work_limit,
        time_limit=options.time_limit,
        threads=options.threads,
        kept_per_size=max(4, options.top),
    )
    # BLAS's own threads would make rounding depend on the machine's cores.
    with _libraries().limit(limits=1, user_api="blas"):
        search = Search(observations, plan)
        with _stopping_on_interrupt(search):
            outcome = search.run(on_step)
        choice = choose(outcome, observations, likelihoods, options.top, options.max_size)
        symbols, chosen, meter = symbols_for(names), choice.ranking[0], outcome.meter
        structure = None
        if not chosen.exact:
            structure = column_with_structure(chosen.tree, observations, choice.likelihood)
        return Result(
            variables=dict(zip(symbols, names, strict=True)),
            coefficients=named_coefficients(chosen, symbols),
            front=[Formula.of(found, symbols, observations) for found in choice.front],
            ranking=[Formula.of(found, symbols, observations) for found in choice.ranking],
            rows=observations.rows,
            loss=choice.likelihood.name,
            exact=chosen.exact,
            r2=_explained(chosen.rmse, observations),
            structure=None if structure is None else symbols[structure],
            work=meter.work,
            stop_reason=outcome.stop_reason,
            exhaustive_size=outcome.exhaustive_size,
            counts={"phrases": meter.phrases, "fits": meter.fits, "screened": meter.screened},
        )


def _explained(rmse: float, observations: Observations) -> float:
    shares, target = observations.counts / observations.counts.sum(), observations.target
    spread = length(np.sqrt(shares) * (target - shares @ target))
    return 1 - (rmse / spread) ** 2 if np.ptp(target) else 1.0
