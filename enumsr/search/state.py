"""All that a search needs to go on. Its fields are the checkpoint's format."""

import copy

import msgspec
import numpy as np
from msgspec import Struct

from enumsr.expression.encoding import decoded
from enumsr.fitting.fits import Fit
from enumsr.runtime.work import WorkCount
from enumsr.search.jobs import Campaign
from enumsr.search.shortest_first import Cursor


class Course(Struct):
    """What the search loop has decided so far."""

    stage: int  # of `rows.STAGES`
    next_review: float
    likelihood: int = 0  # among the plan's
    noisy: bool = False
    sweep_work: int = 0
    exact: tuple[int, int] | None = None  # the complexity of an exact fit, and when to stop


class SearchState(Struct, rename={"spent": "bill"}):
    course: Course
    spent: WorkCount
    weights: np.ndarray  # of the current rows
    archive: list[Fit]
    cursor: Cursor
    campaign: Campaign | None

    def finished(self) -> "SearchState":
        """Return a copy with just what the outcome of a search that is over needs."""
        return msgspec.structs.replace(self, course=copy.copy(self.course), campaign=None)


def read_states(content: bytes, version: int) -> list[SearchState | None]:
    """Return the states in a checkpoint of any released format version."""
    return msgspec.json.decode(content, type=list[SearchState | None], dec_hook=decoded)
