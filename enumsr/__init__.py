"""Find the formula behind a table, by deterministic grammar enumeration."""

from typing import TYPE_CHECKING, Any

from enumsr.errors import InputError

if TYPE_CHECKING:
    from enumsr.regression.estimator import SymbolicRegressor

__all__ = ["InputError", "SymbolicRegressor"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, which the command line need not pay.
    if name == "SymbolicRegressor":
        from enumsr.regression.estimator import SymbolicRegressor

        return SymbolicRegressor
    raise AttributeError(f"module 'enumsr' has no attribute '{name}'")
