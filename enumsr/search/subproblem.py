"""A whole short search as one job."""

from dataclasses import dataclass
from typing import NamedTuple

from enumsr.expression.tree import Node
from enumsr.fitting.likelihoods import Observations
from enumsr.search.loop import Plan, Search
from enumsr.search.work import Bill
from enumsr.search.workers.jobs import Place, Workers


class Solution(NamedTuple):
    best: Node | None
    bill: Bill


@dataclass(frozen=True)
class Subproblem:
    """A `Job` that shares no table."""

    rows: Observations
    plan: Plan
    allowance: int
    is_compiled = False

    def __call__(self, table: None, place: Place) -> Solution:
        search = Search(self.rows, self.plan, Workers(place))
        while search.work < self.allowance and not search.ending:
            place.check()
            search.step()
        return Solution(search.best, search.bill)
