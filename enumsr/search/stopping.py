"""Whether a fit is exact, and how long to look for a shorter one."""

import math

import numpy as np

from enumsr.fitting.fits import QUICK, Fit, fit_trees
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.search.scoring import complexity

_DOUBT = 10_000  # work after an exact fit that so few digits could give by chance
_FIRST_ROWS = 4096  # on which a fit must be exact before it is tried on all


def is_exact_on(observations: Observations, likelihood: Likelihood, fit: Fit) -> bool:
    tables = [observations]
    if len(observations.target) > _FIRST_ROWS:
        tables.insert(0, observations.thinned(_FIRST_ROWS))
    refits = (fit_trees([fit.tree()], likelihood.rough_rows(rows), QUICK)[0] for rows in tables)
    return all(refit.loss <= EXACT_LOSS for refit in refits)


def is_convincing(observations: Observations, exact: Fit) -> bool:
    """Whether the target's recorded digits hold much more than it takes to state the fit."""
    target, steps = observations.target, observations.steps
    if steps is None or not np.ptp(target):
        return True
    return bool(np.log1p(np.ptp(target) / steps).sum() > 2 * complexity(exact.shape))


def patience_after(observations: Observations, exact: Fit, front: list[Fit]) -> int:
    """An exact fit may be a long stand-in for a short law, so the search goes on for this work."""
    # A series creeps up on the target; a law beats all shorter formulas by far.
    shorter = [fit.loss for fit in front if fit.loss > EXACT_LOSS]
    patience = 15 * math.exp(min(complexity(exact.shape) / 7, 30))
    if min(shorter, default=1.0) > 1e-12 and exact.loss < 1e-28:
        patience = min(patience, 30 * complexity(exact.shape))
    elif exact.loss > 1e-28:  # a law would leave nothing but rounding error
        patience *= 4
    return int(patience if is_convincing(observations, exact) else max(patience, _DOUBT))
