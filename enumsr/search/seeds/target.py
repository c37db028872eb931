"""What a seed source is given, and the regressions that several sources share."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from enumsr.fitting.likelihoods import EXACT_LOSS
from enumsr.fitting.stepwise import Subset, backward_elimination
from enumsr.fitting.weighted import Data
from enumsr.search.context import SearchContext
from enumsr.search.expand.completions import CompletionTables
from enumsr.search.transforms import TargetTransform

_NATS_PER_TERM = 5
_MOST_POWERS, _LARGEST_EXPONENT = 12, 30


@dataclass
class Target:
    """The target under one transform."""

    transform: TargetTransform
    tables: CompletionTables
    context: SearchContext

    @property
    def data(self) -> Data:
        return self.transform.data

    def sparse_fits(self, candidates: np.ndarray, values: np.ndarray, most: int) -> list[Subset]:
        """Return the two subsets of at most `most` candidates that best trade size for loss."""

        def score(subset: Subset) -> float:
            count, log_loss = len(subset.kept), math.log(max(subset.loss, EXACT_LOSS))
            return 0.5 * (len(values) - count) * log_loss + _NATS_PER_TERM * count

        subsets = list(backward_elimination(candidates, values))
        self.context.counter.charge(
            sum(60_000 + 40 * len(s.kept) * len(candidates) for s in subsets)
        )
        return sorted([subset for subset in subsets if len(subset.kept) <= most], key=score)[:2]

    @cached_property
    def power_laws(self) -> list[np.ndarray]:
        """The exponents from regressions of log |y| on each log |x|, the best first."""
        columns, target, weights = self.data
        usable = np.flatnonzero(np.count_nonzero(columns, axis=1) > 0.8 * len(target))
        rows = (columns[usable] != 0).all(axis=0) & (target * weights != 0)
        if rows.sum() < 3 or not len(usable):
            return []
        logs = np.log(np.abs(np.vstack([columns[usable], target])[:, rows]))
        log_weights = np.abs(weights * target)[rows]
        log_weights /= log_weights.max()
        logs = (logs - np.average(logs, axis=1, weights=log_weights**2)[:, None]) * log_weights
        laws = []
        for kept, solution, _ in self.sparse_fits(logs[:-1], logs[-1], _MOST_POWERS):
            exponents = np.zeros(len(columns))
            exponents[usable[kept]] = solution
            if np.abs(solution).max() < _LARGEST_EXPONENT:  # a signed column needs a whole one
                laws.append(np.where(columns.min(axis=1) < 0, exponents.round(), exponents))
        return laws
