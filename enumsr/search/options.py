"""The settings that every kind of search takes."""

import math
import numbers
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from enumsr.errors import InputError
from enumsr.grammar.loading import load_grammar
from enumsr.grammar.productions import LARGEST_SIZE, MOST_NODES, Grammar
from enumsr.runtime.memory import Memory
from enumsr.runtime.runner import Limits
from enumsr.runtime.work import DEFAULT_BUDGET

Column = str | int
Bounds = Mapping[Column, tuple[float | None, float | None]]
Texts = str | Sequence[str] | None
# These say where a search runs. They never change its result.
PLACEMENT = ("n_jobs", "scheduler", "checkpoint")
_MOST_JOBS, _MOST_TOP = 1024, 1000


def texts_of(given: Texts) -> list[str]:
    """Return the distinct texts of a `form` or `guess` option."""
    return list(dict.fromkeys([given] if isinstance(given, str) else given or ()))


def position(column: Column, names: Sequence[str]) -> int:
    """Return the index of a column, which is given by its name or its index."""
    if column in names:
        return names.index(column)
    if isinstance(column, numbers.Integral) and 0 <= int(column) < len(names):
        return int(column)
    raise InputError(f"{column!r} is none of the columns: {', '.join(map(repr, names))}")


def box_of(ranges: Bounds, names: Sequence[str]) -> dict[int, tuple[float | None, float | None]]:
    """Return each column's range by its index, with None for an open side."""
    box = {}
    for column, ends in ranges.items():
        try:
            low, high = np.array(ends, float).tolist()
        except (TypeError, ValueError):
            raise InputError(f"the range of {column!r} must be (low, high)") from None
        if low > high:
            raise InputError(f"the range of {column!r} must rise, not {low:g} to {high:g}")
        box[position(column, names)] = (
            low if low > -math.inf else None,
            high if high < math.inf else None,
        )
    return box


@dataclass(frozen=True)
class SearchOptions:
    grammar: str | os.PathLike[str] = "default"
    max_size: int | None = None
    budget: int | None = None
    time_limit: float | None = None
    n_jobs: int | None = -1
    top: int = 10
    form: Texts = None
    guess: Texts = None
    holdout: float | None = None
    memory: str | int = "2GB"
    checkpoint: str | os.PathLike[str] | None = None
    scheduler: Any = None  # an address, or a Dask client
    # If set, `checkpoint` is only the start of the file's name, and the search decides the rest.
    checkpoint_per_search: bool = field(default=False, kw_only=True)
    # Options that a checkpoint of format 1 lacks. They count only if they are set.
    ADDED_OPTIONS: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name in ("max_size", "budget", "top"):
            value = getattr(self, name)
            optional = value is None and name != "top"
            if not optional and not (isinstance(value, numbers.Integral) and int(value) >= 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
        for name, most in (("max_size", LARGEST_SIZE), ("top", _MOST_TOP), ("n_jobs", _MOST_JOBS)):
            if isinstance(value := getattr(self, name), numbers.Integral) and int(value) > most:
                raise InputError(f"{name} is {value}, and the limit is {most}")
        Memory.of(self.memory)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise InputError(f"the checkpoint must be a path, not {self.checkpoint!r}")
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, numbers.Real) and 0 < limit < math.inf):
            raise InputError(f"the time limit must be a positive number of seconds, not {limit!r}")
        if self.n_jobs == 0 or not isinstance(self.n_jobs, numbers.Integral | None):
            raise InputError(f"the number of jobs must be whole and not 0, not {self.n_jobs!r}")
        if not isinstance(self.grammar, str | os.PathLike):
            raise InputError(f"the grammar must be a name or a path, not {self.grammar!r}")
        for name in ("form", "guess"):
            self._check_texts(name, "a formula's text")
        share = self.holdout
        if share is not None and not (isinstance(share, numbers.Real) and 0 < share < 1):
            raise InputError(f"holdout must lie between 0 and 1, such as 0.2, not {share!r}")

    def check_test(self, has_test: bool) -> None:
        """Refuse test rows together with a holdout."""
        if has_test and self.holdout:
            raise InputError("give either test rows or a share to hold out, not both")

    def _check_texts(self, name: str, kind: str) -> None:
        given = getattr(self, name)
        texts = given if isinstance(given, list | tuple) else [given] * (given is not None)
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"{name} must be {kind} or a list of such, not {given!r}")

    def _check_choice(self, name: str, known: Collection[object]) -> None:
        if (value := getattr(self, name)) not in tuple(known):
            raise InputError(f"unknown {name} {value!r}. Known: {', '.join(map(str, known))}")

    @property
    def limits(self) -> Limits:
        return Limits(self.budget or (None if self.time_limit else DEFAULT_BUDGET), self.time_limit)

    @property
    def is_long(self) -> bool:
        """Return whether the search may outlast the start of a helper process."""
        return True

    def identity(self) -> dict[str, str]:
        """Return all that decides a search's course, other than its data."""
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        values |= {"form": texts_of(self.form), "guess": texts_of(self.guess)}
        values |= {"grammar": self.loaded_grammar().digest, "memory": self.memory_plan.total}
        values["top"] = self.kept_per_size
        free: tuple[str, ...] = (*PLACEMENT, *Limits._fields, "checkpoint_per_search")
        free += tuple(
            name for name in self.ADDED_OPTIONS if values[name] == getattr(type(self), name)
        )
        return {name: str(value) for name, value in values.items() if name not in free}

    @property
    def kept_per_size(self) -> int:
        return max(self.top, SearchOptions.top)

    @property
    def memory_plan(self) -> Memory:
        return Memory.of(self.memory)

    @property
    def cores(self) -> int:
        """Return the number of cores. As in scikit-learn, -1 is all usable ones, -2 all but one."""
        if (jobs := self.n_jobs or 1) > 0:
            return jobs
        from joblib import cpu_count  # which heeds affinity and a container's quota

        return max(1, cpu_count() + 1 + jobs)

    def loaded_grammar(self) -> Grammar:
        """Return the grammar, which must have a formula within the maximum size."""
        grammar = load_grammar(self.grammar)
        if (largest := self.max_size or MOST_NODES) < grammar.minimum_sizes[0]:
            raise InputError(
                f"the grammar's shortest formula has {grammar.minimum_sizes[0]} nodes, "
                f"more than the maximum size of {largest}"
            )
        return grammar
