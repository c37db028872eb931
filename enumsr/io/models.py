"""Saved models: one versioned JSON format for formulas, densities and differential equations."""

from typing import NamedTuple

import msgspec

from enumsr.density.result import DensityResult
from enumsr.dynamics.result import ODEResult
from enumsr.expression.encoding import decoded, encoded
from enumsr.output_files import FilePath, write_atomically
from enumsr.regression.result import Result
from enumsr.versioned_json import FileFormat, Header

VERSION = 2
_FORMAT = FileFormat("enumsr model", VERSION)

AnyResult = Result | DensityResult | ODEResult
Label = bool | int | float | str


class Origin(NamedTuple):
    """The command that gives a result again, and its options that name further columns."""

    command: str
    weights: str | None = None
    sigma: str | None = None
    trials: str | None = None
    censored: str | None = None
    bins: str | None = None


class SavedModel(Header, omit_defaults=True):
    """The content of a model's file."""

    named: bool  # False if the columns were an array's, which match by position
    origin: Origin
    fit: Result | None = None
    density: DensityResult | None = None
    labels: list[int | float] | None = None  # of columns that had numbers for names
    classes: tuple[Label, Label] | None = None  # of a classifier
    ode: ODEResult | None = None

    @property
    def result(self) -> AnyResult:
        """Return the fit, the density or the system."""
        if (result := self.fit or self.density or self.ode) is None:
            raise ValueError("it holds no fit, density or system")
        return result


def save_model(
    result: AnyResult,
    path: FilePath,
    origin: Origin,
    named: bool = True,
    labels: list[int | float] | None = None,
    classes: tuple[Label, Label] | None = None,
) -> None:
    """Write a result to a file. The other arguments are as in `SavedModel`."""
    kind = {Result: "fit", DensityResult: "density", ODEResult: "ode"}[type(result)]
    saved = SavedModel(_FORMAT.name, VERSION, named, origin, labels=labels, classes=classes)
    saved = msgspec.structs.replace(saved, **{kind: result})
    write_atomically(path, msgspec.json.encode(saved, enc_hook=encoded) + b"\n")


def read_model(path: FilePath) -> SavedModel:
    """Return the model in a file. Refuse one that is damaged, foreign or too new."""
    content = _FORMAT.read(path)
    with _FORMAT.decoding(path):
        if msgspec.json.decode(content, type=Header).version == 1:
            content = _from_version_1(content)
        saved = msgspec.json.decode(content, type=SavedModel, dec_hook=decoded)
        saved.result.check()
    return saved


def _from_version_1(content: bytes) -> bytes:
    """Return a model with two fields under their new names. Added fields have defaults."""
    model = msgspec.json.decode(content)
    if fit := model.get("fit"):
        fit["noise_floor"] = fit["knee"]
        for formula in fit["formulas"]:
            formula["band"]["covariance_factor"] = formula["band"]["root"]
    return msgspec.json.encode(model)
