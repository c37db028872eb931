"""What the ways to integrate have in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]

# A rule's fineness: for sifting many formulas, for fitting, and for the final normalisation.
ROUGH, MEDIUM, FINE = range(3)


class Rule(NamedTuple):
    """A quadrature rule: an integral is the weighted sum of the values at the nodes."""

    nodes: np.ndarray  # (variables, nodes)
    log_weights: np.ndarray
    # The most of the integral that a node may carry. More means that it diverges, or has a spike.
    most_shares: np.ndarray

    def take(self, kept: np.ndarray) -> "Rule":
        """Return the rule on the marked nodes."""
        return Rule(self.nodes[:, kept], self.log_weights[kept], self.most_shares[kept])
