"""A saved model as an estimator."""

import os

from enumsr.estimators.density import SymbolicDensity
from enumsr.estimators.regressor import SymbolicRegressor
from enumsr.io import models as model_files


def load(path: str | os.PathLike[str]) -> SymbolicRegressor | SymbolicDensity:
    """Return the model that `save` or `--output` wrote. Its search settings are the defaults."""
    saved = model_files.read(path)
    return SymbolicRegressor._restored(saved) if saved.fit else SymbolicDensity._restored(saved)
