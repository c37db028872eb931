"""The settings of a fit."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from enumsr.errors import InputError
from enumsr.fitting.losses import LOSSES
from enumsr.runtime.runner import Limits
from enumsr.search.loop import PRIORITIES
from enumsr.search.options import Bounds, SearchOptions, Texts, texts_of


@dataclass(frozen=True)
class Options(SearchOptions):
    """The options of a fit, beyond those of any search."""

    loss: str = "auto"
    exhaustive: bool = False
    priority: str = "guided"
    laws: str | os.PathLike[str] = "default"
    by: str | int | None = None
    shared: Texts = None
    units: str | Mapping[str, str] = "auto"
    require: Texts = None
    bounds: Bounds | None = None

    ADDED_OPTIONS = ("by", "shared", "units", "require", "bounds")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("loss", LOSSES)
        self._check_choice("priority", PRIORITIES)
        self._check_choice("exhaustive", (False, True))
        self._check_texts("shared", "a name")
        self._check_texts("require", "a requirement's text")
        if self.exhaustive and self.max_size is None:
            raise InputError("an exhaustive search needs a maximum size")
        if not isinstance(self.laws, str | os.PathLike):
            raise InputError(f'laws must be "default", "off" or a path, not {self.laws!r}')
        if not isinstance(self.units, Mapping) and self.units not in ("auto", "off"):
            raise InputError(f"units must be auto, off or a unit by column, not {self.units!r}")
        if self.shared is not None and (
            self.by is None or not self.form or "<" in "".join(texts_of(self.form))
        ):
            raise InputError("shared coefficients take groups (by), and a form without holes")
        if not isinstance(self.bounds, Mapping | None):
            raise InputError("bounds must map each column to its (low, high)")
        if self.bounds and not self.require:
            raise InputError("bounds say where requirements hold, and there is none")

    def identity(self) -> dict[str, str]:
        """Return what decides the search's course. The catalogue only joins in afterwards."""
        identity = super().identity()
        return (
            identity if self.by is not None else {k: v for k, v in identity.items() if k != "laws"}
        )

    @property
    def limits(self) -> Limits:
        return Limits(self.budget, self.time_limit) if self.exhaustive else super().limits
