"""A density of one column as a SciPy distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from enumsr.density.result import DensityResult


def _of_any_shape(function: Callable[[np.ndarray], np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda self, x: function(np.ravel(x).astype(float)).reshape(np.shape(x))


def frozen(result: DensityResult) -> Any:
    """Return the chosen density as a frozen `rv_continuous` or `rv_discrete`."""
    return _distribution(result)()


def _distribution(result: DensityResult) -> Any:
    """Return a distribution of a class of its own, which is pickled as the result."""
    marginal = result.marginal(0)

    def moments(self: Any) -> tuple[float, ...]:
        mean, sd, skewness, kurtosis = marginal.moments()
        variance = np.inf if sd is None else sd**2
        known = (np.nan if value is None else value for value in (mean, skewness, kurtosis))
        return next(known), variance if mean is not None else np.nan, *known

    def draws(self: Any, size: Any = None, random_state: Any = None) -> np.ndarray:
        generator = np.random.default_rng(int.from_bytes(random_state.bytes(8)))
        return result.sample(int(np.prod(size)), generator).reshape(size)

    mass = "pmf" if marginal.is_discrete else "pdf"
    # These are the methods that SciPy documents for a subclass to override.
    methods = {
        f"_log{mass}": _of_any_shape(lambda x: result.predict(x[None])),
        f"_{mass}": _of_any_shape(lambda x: np.exp(result.predict(x[None]))),
        **{f"_{n}": _of_any_shape(getattr(marginal, n)) for n in ("cdf", "sf", "ppf", "isf")},
        "_stats": moments,
        "_rvs": draws,
        "__reduce__": lambda self: (_distribution, (result,)),
    }
    base = stats.rv_discrete if marginal.is_discrete else stats.rv_continuous
    return type("enumsr_density", (base,), methods)(a=marginal.low, b=marginal.high, name="enumsr")
