"""Find the formula behind a table, a sample or a time series, by enumerating a grammar."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from enumsr.errors import InputError

if TYPE_CHECKING:
    from enumsr.estimators.classifier import SymbolicClassifier
    from enumsr.estimators.density import SymbolicDensity
    from enumsr.estimators.loading import load
    from enumsr.estimators.ode import SymbolicODE
    from enumsr.estimators.regressor import SymbolicRegressor

__all__ = [
    "InputError",
    "SymbolicClassifier",
    "SymbolicDensity",
    "SymbolicODE",
    "SymbolicRegressor",
    "load",
]

_MODULES = {
    "SymbolicClassifier": "classifier",
    "SymbolicDensity": "density",
    "SymbolicODE": "ode",
    "SymbolicRegressor": "regressor",
    "load": "loading",
}


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, which the command line need not pay.
    if name in _MODULES:
        return getattr(import_module(f"enumsr.estimators.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'enumsr' has no attribute '{name}'")
