"""A whole short search as one job."""

from dataclasses import dataclass
from typing import NamedTuple

from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Observations
from enumsr.runtime.jobs import WorkerContext, Workers
from enumsr.runtime.work import WorkCount
from enumsr.search.loop import Plan, Search


class Solution(NamedTuple):
    best: Node | None
    spent: WorkCount


@dataclass(frozen=True)
class Subproblem:
    """A `Job` that brings its rows with it."""

    rows: Observations
    plan: Plan
    allowance: int
    is_compiled = False

    def __call__(self, shared: None, worker: WorkerContext, /) -> Solution:
        search = Search(self.rows, self.plan, Workers(worker))
        while search.work < self.allowance and not search.ending:
            worker.check()
            search.step()
        return Solution(search.best, search.spent)
