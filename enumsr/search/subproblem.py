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
    """A `Job` that shares no table."""

    rows: Observations
    plan: Plan
    allowance: int
    is_compiled = False

    def __call__(self, table: None, context: WorkerContext) -> Solution:
        search = Search(self.rows, self.plan, Workers(context))
        while search.work < self.allowance and not search.ending:
            context.check()
            search.step()
        return Solution(search.best, search.spent)
