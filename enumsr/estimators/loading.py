"""A saved model as an estimator."""

import os

from enumsr.estimators.density import SymbolicDensity
from enumsr.estimators.regressor import SymbolicRegressor
from enumsr.io.models import read_model


def load(path: str | os.PathLike[str]) -> SymbolicRegressor | SymbolicDensity:
    """Return the model that `save` or `--output` wrote. Its search settings are the defaults."""
    saved = read_model(path)
    return SymbolicRegressor._from_saved(saved) if saved.fit else SymbolicDensity._from_saved(saved)
