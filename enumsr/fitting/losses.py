"""The choices of `--loss`, and the noise models that each leaves open."""

import numpy as np

from enumsr.errors import InputError
from enumsr.fitting.counts import Binomial, Poisson
from enumsr.fitting.likelihoods import (
    LOSSES,
    Gaussian,
    Likelihood,
    LogNormal,
    Observations,
    Relative,
    noise_floors,
)

__all__ = ["LOSSES", "Automatic", "likelihoods_for"]

_MANY_ZEROS = 0.1  # of the rows
_LARGE_BARS = 0.05  # of the values. Smaller ones give the same fit in logarithms.


class Automatic(Likelihood):
    """Every noise model that the target's values allow."""

    name = "auto"

    @classmethod
    def candidates(cls, observations: Observations) -> list[Likelihood]:
        target = observations.target
        if observations.trials is not None:
            return [Binomial()]
        if observations.sigma is not None:  # the size of a scatter is fitted later
            normal = [Gaussian(), Gaussian(scatter=0.0), Gaussian(noise_floor=0.0, scatter=0.0)]
            is_rough = target.min() > 0 and np.median(observations.sigma / target) > _LARGE_BARS
            return [*normal, *(LogNormal.candidates(observations) if is_rough else ())]
        floors = noise_floors(observations)
        if np.mean(target == 0) > _MANY_ZEROS:  # under a low floor, they would outweigh all else
            floors[-1] = floors[0]
        models: list[Likelihood] = [Gaussian() if at is None else Relative(at) for at in floors]
        if np.isin(target, (0, 1)).all() and np.ptp(target):
            return [Binomial(), *models[1:]]
        models += [LogNormal()] * bool(target.min() > 0)
        return models + [Poisson()] * bool(target.min() >= 0 and not (target % 1).any())


def likelihoods_for(loss: str, observations: Observations) -> list[Likelihood]:
    """Return the noise models that a loss leaves open. The search starts with the first."""
    if observations.trials is not None and loss not in (Automatic.name, Binomial.name):
        raise InputError(f"trials call for the binomial loss: drop the {loss} loss")
    return LOSSES[loss].candidates(observations)
