"""All that a search needs to go on. Its fields are the checkpoint's format."""

import numpy as np
from msgspec import Struct

from enumsr.fitting.fits import Fit
from enumsr.search.expeditions import Campaign
from enumsr.search.sweep import Cursor
from enumsr.search.work import Bill


class Course(Struct):
    """What the search loop has decided so far."""

    stage: int  # of `rows.STAGES`
    next_review: float
    likelihood: int = 0  # among the plan's
    noisy: bool = False
    sweep_work: int = 0
    exact: tuple[int, int] | None = None  # the complexity of an exact fit, and when to stop


class SearchState(Struct):
    course: Course
    bill: Bill
    weights: np.ndarray  # of the current rows
    archive: list[Fit]
    cursor: Cursor
    campaign: Campaign | None
