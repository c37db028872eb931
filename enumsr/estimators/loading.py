"""A saved model as an estimator."""

import os

from enumsr.estimators.classifier import SymbolicClassifier
from enumsr.estimators.density import SymbolicDensity
from enumsr.estimators.ode import SymbolicODE
from enumsr.estimators.regressor import SymbolicRegressor
from enumsr.io.models import read_model


def load(
    path: str | os.PathLike[str],
) -> SymbolicRegressor | SymbolicClassifier | SymbolicDensity | SymbolicODE:
    """Return the model that `save` or `--output` wrote. Its search settings are the defaults."""
    saved = read_model(path)
    if saved.ode:
        return SymbolicODE._from_saved(saved)
    if saved.fit and saved.classes:
        return SymbolicClassifier._from_saved(saved)
    return SymbolicRegressor._from_saved(saved) if saved.fit else SymbolicDensity._from_saved(saved)
