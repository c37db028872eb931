"""A saved model as an estimator."""

import os

from enumsr import storage
from enumsr.estimators.density import SymbolicDensity
from enumsr.estimators.regressor import SymbolicRegressor


def load(path: str | os.PathLike[str]) -> SymbolicRegressor | SymbolicDensity:
    """Return the model that `save` or `--output` wrote. Its search settings are the defaults."""
    saved = storage.read(path)
    return SymbolicRegressor._restored(saved) if saved.fit else SymbolicDensity._restored(saved)
