"""The search loop: shares out the work, adapts the rows, and stops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import add, multiply
from enumsr.expression.editing import of_scaled_variables
from enumsr.expression.evaluation import evaluate
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import CAREFUL, QUICK, STEADY, Fit, Fitter, fit_trees
from enumsr.fitting.kernels.least_squares import Data
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.grammar.derivation import Enumerator
from enumsr.grammar.membership import membership
from enumsr.grammar.scaling import is_unit_free
from enumsr.grammar.table import Grammar
from enumsr.search import work
from enumsr.search.archive import Archive
from enumsr.search.guided import Guided
from enumsr.search.rows import STAGES, NoiseGauge, likeliest, well_spread
from enumsr.search.running import StopReason
from enumsr.search.scoring import complexity
from enumsr.search.workbench import MOST_NODES, Priority, Workbench

_SHORTEST_FIRST_SHARE = 0.1
_PHRASES_PER_STEP = 60
_FIRST_REVIEW = 400
_OUTGROWN = 0.15  # the scatter of the weights' logarithms that is worth a restart
_DOUBT = 10_000  # work after an exact fit that so few digits could give by chance


@dataclass(frozen=True)
class Plan:
    """What to search, and in which order."""

    grammar: Grammar
    likelihoods: Sequence[Likelihood]
    seeds: Sequence[Node] = ()
    priority: Callable[[Workbench], Priority] | None = Guided  # None: fit everything, by size
    max_size: int | None = None
    kept_per_size: int = 4
    first_stage: int = 0  # of `rows.STAGES`


class Outcome(NamedTuple):
    ranked: list[Node]  # the best few of each size, best first
    front: list[Node]
    exact: bool
    likelihood: Likelihood


class Search:
    """A `Task`, whose steps depend on nothing but the observations and the plan."""

    def __init__(self, observations: Observations, plan: Plan, fitter: Fitter) -> None:
        # Free exponents fit badly on variables far from 1, and high powers of them overflow.
        self._units = np.ones(len(observations.columns))
        if is_unit_free(plan.grammar):
            self._units = np.abs(observations.columns).mean(axis=1)
            self._units[self._units == 0] = 1.0
        self._offset = 0.0
        if not plan.likelihoods[0].follows_fit:
            self._offset = _offset(observations.target, plan.grammar)
        observations = observations._replace(
            columns=observations.columns / self._units[:, None],
            target=observations.target - self._offset,
        )
        self._observations, self._plan = observations, plan
        self._likelihood = plan.likelihoods[0]
        # Proofs that nothing shorter fits should not rest on a small sample.
        self._row_level = max(plan.first_stage, plan.priority is None)
        self._sample = well_spread(observations, STAGES[self._row_level].rows)
        data = self._likelihood.rough_rows(self._sample)
        archive = Archive(len(data.target), plan.kept_per_size)
        self.bench = Workbench(plan.grammar, plan.max_size, fitter, data, archive)
        self._priority = plan.priority(self.bench) if plan.priority else None
        self._enumerator = Enumerator(
            plan.grammar, self.bench.variables, plan.max_size or MOST_NODES
        )
        self._enumeration_work = 0
        self._largest_enumerated = 0
        self._next_review: float = _FIRST_REVIEW
        self._exact: tuple[int, int] | None = None  # its complexity, and when to stop
        self._refuted: Fit | None = None  # exact on the sample alone
        self._started = False
        self._seeds: list[Node] = []
        self.seed(plan.seeds)

    @property
    def work(self) -> int:
        return self.bench.meter.work

    @property
    def counts(self) -> dict[str, int]:
        return self.bench.meter.counts

    @property
    def ending(self) -> StopReason | None:
        finished = self._enumerator.next_size is None
        if self._exact and (finished or self.work >= self._exact[1]):
            return "exact"
        return "exhausted" if finished else None

    def seed(self, trees: Sequence[Node]) -> None:
        """Have the next step fit these sentences."""
        shifted = [
            add(tree, coefficient(-self._offset)) if self._offset else tree for tree in trees
        ]
        self._seeds += [of_scaled_variables(tree, self._units) for tree in shifted]

    def retire(self) -> None:
        """Free the priority's tables, once no more steps will be taken."""
        self._priority = None

    def outcome(self) -> Outcome:
        archive = self.bench.archive
        best = archive.best
        return Outcome(
            [self._in_given_units(fit) for fit in archive.ranked()],
            [self._in_given_units(fit) for fit in archive.front()],
            best is not None and self._is_exact(best) and self._is_convincing(best),
            self._likelihood,
        )

    @property
    def best(self) -> Node | None:
        return self.bench.archive.best and self._in_given_units(self.bench.archive.best)

    def _in_given_units(self, fit: Fit) -> Node:
        tree = of_scaled_variables(fit.tree(), 1 / self._units)
        return add(tree, coefficient(self._offset)) if self._offset else tree

    @property
    def exhaustive_size(self) -> int:
        next_size = self._enumerator.next_size
        if next_size is None:
            return self._plan.max_size or self._largest_enumerated
        return next_size - 1

    @cached_property
    def _gauge(self) -> NoiseGauge:
        return NoiseGauge(self._observations)

    def step(self) -> None:
        meter, seeds, self._seeds = self.bench.meter, self._seeds, []
        if not self._priority:
            self.bench.fit_sentences(seeds, CAREFUL)
        elif not self._started:
            self._priority.restart(seeds)
        elif seeds:
            self._priority.notice(self.bench.fit_sentences(seeds, STEADY))
        self._started = True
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
            elif best.loss > 1e-28:  # a law would leave nothing but rounding error
                patience *= 4
            if not self._is_convincing(best):
                patience = max(patience, _DOUBT)
            self._exact = complexity(best.shape), done + int(patience)

    def _is_convincing(self, exact: Fit) -> bool:
        """Whether the target's recorded digits hold much more than it takes to state the fit."""
        target, steps = self._observations.target, self._observations.steps
        if steps is None or not np.ptp(target):
            return True
        return bool(np.log1p(np.ptp(target) / steps).sum() > 2 * complexity(exact.shape))

    def _is_exact(self, best: Fit) -> bool:
        """On all rows, and with at least one to spare."""
        observations = self._observations
        if best.loss > EXACT_LOSS or best.shape.unknowns >= self.bench.rows:
            return False
        if self._sample is observations and not self._likelihood.follows_fit:
            return True
        if best is self._refuted:
            return False
        data = self._likelihood.rough_rows(observations)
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
        if (
            likelihood is self._likelihood
            and not more_rows
            and not self._has_outgrown_weights(best)
        ):
            return
        if more_rows:
            self._row_level += 1
            self._sample = well_spread(self._observations, STAGES[self._row_level].rows)
        self._likelihood, bench.noisy = likelihood, noisy
        bench.data = self._rows_near(best)
        bench.archive = Archive(bench.rows, self._plan.kept_per_size)
        if self._priority:
            self._priority.restart([fit.tree() for fit in kept])
        else:
            bench.fit_sentences([fit.tree() for fit in kept], CAREFUL)

    def _rows_near(self, best: Fit) -> Data:
        level = evaluate(best.tree(), self._sample.columns)
        follows = self._likelihood.follows_fit and np.isfinite(level).all()
        return self._likelihood.rough_rows(self._sample, level if follows else None)

    def _has_outgrown_weights(self, best: Fit) -> bool:
        if not self._likelihood.follows_fit:
            return False
        changes = np.log(self._rows_near(best).weights / self.bench.data.weights)
        return bool(changes.std() > _OUTGROWN)


def _offset(target: np.ndarray, grammar: Grammar) -> float:
    """What to take off a target that barely varies, lest its variation pass for rounding."""
    middle = float(np.median(target))
    line = add(multiply(coefficient(), variable(0)), coefficient())
    faint = 0 < np.ptp(target) < 1e-7 * abs(middle)
    return middle if faint and membership(grammar).derives(line) else 0.0
