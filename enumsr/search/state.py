"""All that a search needs to go on. These fields are the checkpoint's format."""

import copy
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from enumsr.expression.encoding import decoded
from enumsr.expression.tree import Node
from enumsr.fitting.fits import Fit
from enumsr.runtime.work import WorkCount
from enumsr.search.history import NO_FITS, FitLog
from enumsr.search.queue import QueueEntry, Visits


class LoopState(Struct):
    """What the search loop has decided so far."""

    stage: int  # of `rows.STAGES`
    next_review: float  # of the rows and the noise model, in work
    likelihood: int = 0  # among the plan's
    noisy: bool = False
    shortest_first_work: int = 0
    exact: tuple[int, int] | None = None  # the complexity of an exact fit, and when to stop
    last_gain: int = 0  # the work at which the best fit last became much better
    leading_score: float | None = None  # of that fit, under the current rows and weights


class Cursor(NamedTuple):
    """How far the fitting of all sentences in order of size has come."""

    items: int = 0
    price: float = 0.0  # of those, as expected beforehand
    digest: int = 0  # of their sentences
    size: int = 0  # every sentence up to this size was fitted
    is_finished: bool = False
    is_full: bool = False  # whether the enumeration has used up its memory


class JobSpec(Struct):
    """What one job of the guided search is to do, and what it knows of the others."""

    entries: list[QueueEntry]
    allowance: int  # of work
    visits: int  # how many there had been, of which it knows the latest
    least_loss: float
    bars: dict[int, float]  # the archive's
    seed_share: int | None  # which of the seed sources to run
    guide: Node | None  # a fit in which to look for symmetries
    reductions: dict[str, int]  # how often each symmetry was searched
    fits: int = 0  # as `visits`


class SharedState(Struct):
    """All that the jobs of a guided search share."""

    waiting: list[QueueEntry]
    under_way: list[JobSpec]
    visits: Visits  # the latest
    forgotten: int = 0  # how many visits there were before those
    least_loss: float = 1.0
    seed_shares_sent: int = 0
    jobs_sent: int = 0
    reductions: dict[str, int] = {}
    fitted: FitLog = NO_FITS  # the latest
    forgotten_fits: int = 0


class SearchState(Struct):
    """One search in a checkpoint."""

    loop: LoopState
    spent: WorkCount
    weights: np.ndarray  # of the current rows
    archive: list[Fit]
    cursor: Cursor
    shared: SharedState | None

    def finished(self) -> "SearchState":
        """Return a copy with just what the outcome of a search that is over needs."""
        return msgspec.structs.replace(self, loop=copy.copy(self.loop), shared=None)


def read_states(content: bytes, version: int) -> list[SearchState | None]:
    """Return the states in a checkpoint of any released format version."""
    if version == 1:
        states = [state and _from_version_1(state) for state in msgspec.json.decode(content)]
        content = msgspec.json.encode(states)
    return msgspec.json.decode(content, type=list[SearchState | None], dec_hook=decoded)


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Return a state under today's names. Version 1 had no semantic hashes: each gets a number."""
    loop, shared = state["course"], state["campaign"]
    loop["shortest_first_work"] = loop["sweep_work"]
    if shared:
        lent = [entry for job in shared["under_way"] for entry in job["tickets"]]
        for number, entry in enumerate([*shared["waiting"], *lent]):
            entry.append(number)
        for job in shared["under_way"]:
            job |= {"entries": job["tickets"], "seed_share": job["shortcuts"]}
        shared["visits"].append([-1 - number for number in range(len(shared["visits"][0]))])
        shared |= {"seed_shares_sent": shared["shortcuts_sent"], "jobs_sent": shared["sent"]}
    return state | {"loop": loop, "spent": state["bill"], "shared": shared}
