"""The settings of a search for differential equations."""

from collections.abc import Sequence
from dataclasses import dataclass

from enumsr.errors import InputError
from enumsr.search.options import Column, SearchOptions

BUDGET_PER_EQUATION = 45_000


@dataclass(frozen=True)
class ODEOptions(SearchOptions):
    by: Column | None = None
    inputs: Column | Sequence[Column] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holdout is not None:
            raise InputError(
                "a time series has no holdout: fit some trajectories, and simulate others"
            )
