"""The search loop: shares out the work, adapts the rows, and stops."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from enumsr.expression.editing import of_scaled_variables
from enumsr.expression.tree import Node
from enumsr.fitting.fits import CAREFUL, QUICK, Fit, Fitter, fit_trees
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations, rows_for
from enumsr.fitting.warm_up import warm_up
from enumsr.grammar.derivation import Enumerator
from enumsr.grammar.scaling import is_unit_free
from enumsr.grammar.table import Grammar
from enumsr.search import work
from enumsr.search.archive import Archive
from enumsr.search.guided import Guided
from enumsr.search.rows import STAGES, NoiseGauge, likeliest, well_spread
from enumsr.search.scoring import complexity
from enumsr.search.work import Meter
from enumsr.search.workbench import Priority, Workbench

StopReason = Literal["exact", "exhausted", "budget", "time", "interrupted"]

_SHORTEST_FIRST_SHARE = 0.1
_PHRASES_PER_STEP = 60
_FIRST_REVIEW = 400


@dataclass(frozen=True)
class Plan:
    """What to search, in which order, and for how long."""

    grammar: Grammar
    likelihoods: Sequence[Likelihood]
    seeds: Sequence[Node] = ()
    priority: Callable[[Workbench], Priority] | None = Guided  # None: fit everything, by size
    max_size: int | None = None
    budget: int | None = None
    time_limit: float | None = None
    threads: int = 1
    kept_per_size: int = 4


class Outcome(NamedTuple):
    ranked: list[Node]  # the best few of each size, best first
    front: list[Node]
    exact: bool
    likelihood: Likelihood
    stop_reason: StopReason
    exhaustive_size: int
    meter: Meter


class Search:
    """One run. The order of its steps depends on nothing but the observations and the plan."""

    def __init__(self, observations: Observations, plan: Plan) -> None:
        # Free exponents fit badly on variables far from 1, and high powers of them overflow.
        self._units = np.ones(len(observations.columns))
        if is_unit_free(plan.grammar):
            self._units = np.abs(observations.columns).mean(axis=1)
            self._units[self._units == 0] = 1.0
        observations = observations._replace(columns=observations.columns / self._units[:, None])
        self._observations, self._plan = observations, plan
        self._likelihood = plan.likelihoods[0]
        # Proofs that nothing shorter fits should not rest on a small sample.
        self._row_level = 0 if plan.priority else 1
        self._sample = well_spread(observations, STAGES[self._row_level].rows)
        data = rows_for(self._likelihood, self._sample, self._sample.target)
        archive = Archive(len(data.target), plan.kept_per_size)
        self.bench = Workbench(plan.grammar, plan.max_size, Fitter(), data, archive)
        self._priority = plan.priority(self.bench) if plan.priority else None
        self._enumerator = Enumerator(plan.grammar, self.bench.variables, plan.max_size)
        self._enumeration_work = 0
        self._largest_enumerated = 0
        self._next_review: float = _FIRST_REVIEW
        self._exact: tuple[int, int] | None = None  # its complexity, and when to stop
        self._refuted: Fit | None = None  # exact on the sample alone
        self._interrupted = False

    def interrupt(self) -> None:
        """Stop after the current step."""
        self._interrupted = True

    def run(self, on_step: Callable[["Search"], None] | None = None) -> Outcome:
        plan, bench = self._plan, self.bench
        warm_up()
        # Candidates overflow and leave their domains as a matter of course.
        with ThreadPoolExecutor(plan.threads) as executor, np.errstate(all="ignore"):
            bench.fitter = Fitter(plan.threads, executor)
            deadline = time.perf_counter() + (plan.time_limit or math.inf)
            self._restart([of_scaled_variables(seed, self._units) for seed in plan.seeds])
            while True:
                self._step()
                if reason := self._stop_reason(deadline):
                    break
                if on_step:
                    on_step(self)
            best = bench.archive.best
            return Outcome(
                [self._in_given_units(fit) for fit in bench.archive.ranked()],
                [self._in_given_units(fit) for fit in bench.archive.front()],
                best is not None and self._is_exact(best),
                self._likelihood,
                reason,
                self.exhaustive_size,
                bench.meter,
            )

    @property
    def best(self) -> Node | None:
        return self.bench.archive.best and self._in_given_units(self.bench.archive.best)

    def _in_given_units(self, fit: Fit) -> Node:
        return of_scaled_variables(fit.tree(), 1 / self._units)

    @property
    def exhaustive_size(self) -> int:
        next_size = self._enumerator.next_size
        if next_size is None:
            return self._plan.max_size or self._largest_enumerated
        return next_size - 1

    @cached_property
    def _gauge(self) -> NoiseGauge:
        return NoiseGauge(self._observations)

    def _stop_reason(self, deadline: float) -> StopReason | None:
        done, budget = self.bench.meter.work, self._plan.budget
        finished = self._enumerator.next_size is None
        if self._exact and (finished or done >= self._exact[1]):
            return "exact"
        if finished:
            return "exhausted"
        if budget is not None and done >= budget:
            return "budget"
        if self._interrupted:
            return "interrupted"
        return "time" if time.perf_counter() >= deadline else None

    def _restart(self, seeds: Sequence[Node]) -> None:
        if self._priority:
            self._priority.restart(seeds)
        else:
            self.bench.fit_sentences(seeds, CAREFUL)

    def _step(self) -> None:
        meter = self.bench.meter
        if meter.work >= self._next_review:
            self._next_review = 1.6 * meter.work
            self._review()
        shortest_first = self._enumeration_work <= _SHORTEST_FIRST_SHARE * meter.work
        if shortest_first or not (self._priority and self._priority.step()):
            self._fit_shortest()
            self._enumeration_work += meter.close_step()
        else:
            meter.close_step()
        if self._priority:
            self._watch_for_exact_fit()

    def _fit_shortest(self) -> None:
        bench, enumerator = self.bench, self._enumerator
        before, taken = enumerator.deriver.derived, 0
        sentences: list[Node] = []
        while enumerator.next_size is not None:
            taken += 1
            if taken > _PHRASES_PER_STEP and (sentences or bench.archive.best):
                break
            if sentence := enumerator.step():
                self._largest_enumerated = sentence.size
                sentences.append(sentence.tree)
        derived = enumerator.deriver.derived - before
        bench.meter.phrases += derived
        bench.meter.charge(work.PHRASE * derived)
        # With a size limit the search may end here, so no later step would mend a poor start.
        thorough = self._plan.max_size is not None or bench.meter.fits < 50
        fits = bench.fit_sentences(sentences, CAREFUL if thorough else QUICK)
        if self._priority:
            self._priority.notice(fits)

    def _watch_for_exact_fit(self) -> None:
        """An exact fit may be a long stand-in for a short law, so the search goes on a while."""
        best, done = self.bench.archive.best, self.bench.meter.work
        if best is None or (self._exact and self._exact[0] <= complexity(best.shape)):
            return
        if self._is_exact(best):
            # A series creeps up on the target; a law beats all shorter formulas by far.
            shorter = [fit.loss for fit in self.bench.archive.front() if fit.loss > EXACT_LOSS]
            patience = 15 * math.exp(complexity(best.shape) / 7)
            if min(shorter, default=1.0) > 1e-12 and best.loss < 1e-28:
                patience = min(patience, 30 * complexity(best.shape))
            self._exact = complexity(best.shape), done + int(patience)

    def _is_exact(self, best: Fit) -> bool:
        """On all rows, and with at least one to spare."""
        observations = self._observations
        if best.loss > EXACT_LOSS or best.shape.unknowns >= self.bench.rows:
            return False
        if self._sample is observations:
            return True
        if best is self._refuted:
            return False
        data = rows_for(self._likelihood, observations, observations.target)
        if fit_trees([best.tree()], data, QUICK)[0].loss <= EXACT_LOSS:
            return True
        self._refuted = best
        return False

    def _review(self) -> None:
        """Change the noise model or take more rows, if the best residual so far calls for it."""
        bench, best = self.bench, self.bench.archive.best
        if best is None or self._exact:
            return
        # Until the misfit is down to the noise, the weights matter little, and a restart costs.
        smoothness = self._gauge.smoothness(best.tree())
        noisy = smoothness < STAGES[1].smoothness
        margin = 0.08 if noisy else 0.7
        likelihood = likeliest(
            self._plan.likelihoods, self._likelihood, self._sample, best.tree(), margin
        )
        kept = bench.archive.ranked()
        more_rows = self._sample is not self._observations and any(
            smoothness < stage.smoothness and bench.meter.work >= stage.work
            for stage in STAGES[self._row_level + 1 :][:1]
        )
        if likelihood is self._likelihood and not more_rows:
            return
        if more_rows:
            self._row_level += 1
            self._sample = well_spread(self._observations, STAGES[self._row_level].rows)
        self._likelihood, bench.noisy = likelihood, noisy
        bench.data = rows_for(likelihood, self._sample, self._sample.target)
        bench.archive = Archive(bench.rows, self._plan.kept_per_size)
        self._restart([fit.tree() for fit in kept])
