"""Improving a system one hole at a time, by fitting the fillings that the weak form favours."""

from collections.abc import Iterator, Sequence

import numpy as np

from enumsr.dynamics.collocation import Path
from enumsr.dynamics.fitting import Fitter, Point, SystemFit
from enumsr.dynamics.noise import DRIFT_COST, Noise
from enumsr.dynamics.proposals import Proposal, Proposer, plain, simpler
from enumsr.dynamics.system import System
from enumsr.dynamics.weak_form import WeakForm
from enumsr.expression.tree import Node
from enumsr.forms.given import as_sentence
from enumsr.grammar.productions import Grammar
from enumsr.selection.ranking import by_description_length, distinct, leading

_TRIAL_ROUNDS, _SETTLING_ROUNDS = 5, 12
_BEST, _SMALL = 3, 2  # proposals of each weak form that are fitted
_POOL, _SOURCES = 24, 4  # formulas that are kept for each hole; and those that lend their terms
_LEAST_GAIN = 0.3  # nats
_LINEAR_GAIN = 5.0  # nats from less noise, up to which the old linearisation still holds
_MOST_SWEEPS, _MOST_KEPT = 5, 30
_WORK_PER_PROPOSAL, _WORK_OF_SUMS = 6, 250


class Improver:
    """Holds the best fit of a system so far, and for each hole the formulas that came close."""

    def __init__(self, start: Point, fitter: Fitter, grammar: Grammar, max_size: int) -> None:
        self.fitter, self._max_size = fitter, max_size
        self.grammars = [grammar.starting_at(rule) for rule in start.system.rules]
        self.best = fitter.assessed(start, False)
        self.tried: dict[bytes, SystemFit] = {}  # the best converged fits, by structure
        self.pools: list[list[Node]] = [[] for _ in start.system.fillings]
        self._verdicts: dict[tuple[int, bytes], bool] = {}

    def begin(self) -> None:
        """Fill all holes from the first path, and fit that system."""
        point = self.best.point
        system = point.system
        for hole in range(len(system.fillings)):
            if proposals := self._proposer(point, hole).sums(self.pools[hole]):
                system = system.with_filling(hole, min(proposals, key=by_description_length).tree)
        self.restart(system, point.path, point.noise)

    def restart(self, system: System, path: Path, noise: Noise) -> bool:
        """Take this system as the best. Return False if it is undefined."""
        if fit := self.fitter.fit(system, path, noise, _SETTLING_ROUNDS):
            self._accept(fit)
        return fit is not None

    def offer(self, hole: int, trees: Sequence[Node]) -> None:
        """Add formulas to those that may fill a hole."""
        points = self.best.point.path.points
        new = [plain(tree, points) for tree in trees]
        self.pools[hole] = [*{tree.key: tree for tree in [*self.pools[hole], *new]}.values()]

    def sweeps(self) -> Iterator[None]:
        """Improve each hole in turn until none gains, and yield after each try."""
        holes, idle = len(self.pools), 0
        for turn in range(_MOST_SWEEPS * holes):
            idle = 0 if self.improve(turn % holes) else idle + 1
            yield
            if idle == holes:
                return

    def improve(self, hole: int) -> bool:
        """Try other fillings of one hole. Return whether one was better."""
        point = self.best.point
        trees, current = list(simpler(self.best, hole)), point.system.fillings[hole]
        rankings = [self._ranked(view, hole) for view in self._views(hole)]
        for ranking in rankings:
            others = [proposal for proposal in ranking if proposal.tree.key != current.key]
            trees += [p.tree for p in leading(others, lambda p: p.tree.unknowns, _BEST, _SMALL)]
        in_turn = [p.tree for both in zip(*rankings, strict=False) for p in both]
        self.pools[hole] = [*{tree.key: tree for tree in in_turn}.values()][:_POOL]
        return self._try(hole, trees)

    def prune(self) -> None:
        """Fix coefficients at zero or other plain values, for as long as that gains."""
        for hole in range(len(self.pools)):
            while self._try(hole, list(simpler(self.best, hole))):
                pass

    def _try(self, hole: int, trees: Sequence[Node]) -> bool:
        """Take the best of these fillings if it shortens the description, and return whether so."""
        trials = [self._trial(hole, tree) for tree in {t.key: t for t in trees}.values()]
        best = min(filter(None, trials), key=by_description_length, default=self.best)
        if best.description_length > (before := self.best).description_length - _LEAST_GAIN:
            return False
        self._accept(best)
        if self.best.description_length < before.description_length:
            return True
        self.best = before
        return False

    def without_drift(self, hole: int) -> Point:
        """Return the best fit's linearisation, with no process noise in the rate of a hole."""
        point = self.best.point
        return self.fitter.under(point, point.noise.with_drift(point.system.equation_of(hole), 0))

    def needs_drift(self, hole: int) -> bool:
        """Return whether the rate of a hole leaves something out, and so needs process noise."""
        return self.without_drift(hole).cost > self.best.point.cost + DRIFT_COST

    def _views(self, hole: int) -> list[Point]:
        """Return the linearisations to propose from. Process noise hides what a filling gains."""
        point, strict = self.best.point, self.without_drift(hole)
        return [point, strict] if (strict.noise.drifts < point.noise.drifts / 10).any() else [point]

    def _proposer(self, point: Point, hole: int) -> Proposer:
        self.fitter.work += _WORK_OF_SUMS
        others = [tree for k, tree in enumerate(point.system.fillings) if k != hole]

        def is_allowed(tree: Node) -> bool:
            if (key := (hole, tree.key)) not in self._verdicts:
                sentence = as_sentence(tree, point.path.points[:, :64], self.grammars[hole], np.inf)
                self._verdicts[key] = tree.size <= self._max_size and sentence is not None
            return self._verdicts[key]

        return Proposer(WeakForm(point, hole), others, is_allowed)

    def _ranked(self, point: Point, hole: int) -> list[Proposal]:
        proposer, current = self._proposer(point, hole), point.system.fillings[hole]
        self.fitter.work += _WORK_PER_PROPOSAL * len(self.pools[hole])
        pool = sorted(proposer.refitted(self.pools[hole]), key=by_description_length)
        closest = sorted(pool, key=lambda proposal: proposal.squares)
        sources = [proposal.tree for proposal in (*pool[:_SOURCES], *closest[:_SOURCES])]
        sums = proposer.sums([current, *sources])
        return distinct([*pool, *sums], lambda one, other: one.tree.key == other.tree.key)

    def _trial(self, hole: int, tree: Node) -> SystemFit | None:
        """Return the fit with another filling, under the process noise that suits it."""
        point, fitter = self.best.point, self.fitter
        system = point.system.with_filling(hole, tree)
        if not (fit := fitter.fit(system, point.path, point.noise, _TRIAL_ROUNDS)):
            return None
        state, best = system.equation_of(hole), fit.point
        for factor in (0.2, 0.2, 0.0) if best.noise.drifts[state] else ():
            calmer = fitter.under(best, best.noise.with_drift(state, factor))
            if calmer.cost >= best.cost:
                break
            best = calmer
        best = min(best, fitter.with_sizes(best), key=lambda point: point.cost)
        if best.cost < fit.point.cost - _LINEAR_GAIN:
            fit = fitter.fit(best.system, best.path, best.noise, _TRIAL_ROUNDS) or fit
        else:
            fit = fitter.assessed(best, fit.has_converged)
        return self._noted(fit)

    def _accept(self, fit: SystemFit) -> None:
        self.best = self._noted(self.fitter.settled(fit, _SETTLING_ROUNDS))

    def _noted(self, fit: SystemFit) -> SystemFit:
        earlier = self.tried.get(key := fit.point.system.key, fit)
        if fit.has_converged and fit.description_length <= earlier.description_length:
            self.tried[key] = fit
            if len(self.tried) > _MOST_KEPT:
                del self.tried[max(self.tried, key=lambda k: self.tried[k].description_length)]
        return fit
