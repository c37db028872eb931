"""Several searches for one target, which share the work."""

from collections.abc import Sequence

from enumsr.expression.tree import Node
from enumsr.runtime.runner import StopReason
from enumsr.runtime.work import WorkCount
from enumsr.search.loop import Search
from enumsr.search.state import SearchState


class Alternatives:
    """A `Task` that ends when one search has an exact fit, or all are exhausted.

    If it may settle, it also ends when all have stalled, and one explains all but the noise.
    """

    def __init__(self, searches: Sequence[Search], may_settle: bool = False) -> None:
        self.searches, self._may_settle = searches, may_settle

    @property
    def spent(self) -> WorkCount:
        return WorkCount().plus(*[search.spent for search in self.searches])

    @property
    def exhaustive_size(self) -> int:
        return self.searches[0].exhaustive_size

    @property
    def ending(self) -> StopReason | None:
        endings = [search.ending for search in self.searches]
        if "exact" in endings or all(endings):
            return "exact" if "exact" in endings else endings[0]
        return "settled" if self._may_settle and self._is_settled() else None

    def _is_settled(self) -> bool:
        is_alone = len(self.searches) == 1
        has_stalled = all(search.ending or search.has_stalled(is_alone) for search in self.searches)
        return has_stalled and any(search.explains_all for search in self.searches)

    @property
    def best(self) -> Node | None:
        """The best formula so far, in the columns as given."""
        return self.searches[0].best

    def step(self) -> None:
        waiting = [search for search in self.searches if not search.ending]
        min(waiting, key=lambda search: search.work / search.share).step()

    def states(self) -> list[SearchState | None]:
        return [state for search in self.searches for state in search.states()]

    def restore(self, states: list[SearchState | None]) -> None:
        for search, state in zip(self.searches, states, strict=False):
            search.restore([state])
