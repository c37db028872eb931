"""The interface of an order in which to search."""

from collections.abc import Sequence

from enumsr.expression.tree import Node
from enumsr.fitting.fits import CAREFUL, Fit
from enumsr.runtime.jobs import Workers
from enumsr.search.context import SearchContext
from enumsr.search.state import SharedState


class Priority:
    """Decides what to fit beside the shortest sentences. This base class adds only the seeds."""

    def __init__(self, context: SearchContext, workers: Workers) -> None:
        self.context, self.workers = context, workers

    def restart(self, seeds: Sequence[Node]) -> None:
        """Begin from these sentences. Called first, and whenever the rows or weights change."""
        self.add_seeds(seeds)

    def add_seeds(self, seeds: Sequence[Node]) -> None:
        """Fit these sentences, and take them into account."""
        self.context.fit_sentences(seeds, CAREFUL)

    def notice(self, fits: Sequence[Fit], archived: Sequence[Fit]) -> None:
        """Learn of sentences that were fitted in order of size, and which the archive kept."""

    def step(self, ends_soon: bool) -> bool:
        """Work or wait for a moment. Return False if there is nothing to do."""
        return False

    def cancel_jobs(self) -> None:
        """Take back the jobs that are under way."""

    @property
    def can_be_saved(self) -> bool:
        """Whether `shared_state` holds all that it needs to go on."""
        return True

    @property
    def shared_state(self) -> SharedState | None:
        return None

    def restore(self, state: SharedState | None) -> None:
        """Go on from a `shared_state`."""
