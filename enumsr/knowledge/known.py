"""All that a user knows of a table's formula, in the forms in which each stage takes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from enumsr.expression.dimensions import Dimensions
from enumsr.expression.tree import Node
from enumsr.fitting.constraints import Constraints
from enumsr.knowledge.dimensionless import sound_products, with_prior_odds
from enumsr.knowledge.proofs import verdict
from enumsr.knowledge.requirements import Requirement
from enumsr.knowledge.sampling import constraints_of
from enumsr.knowledge.units import Units
from enumsr.selection.assessment import Knowledge

_SEARCH_POINTS, _FIT_POINTS = 24, 240  # for each requirement
_PRODUCTS = 4


@dataclass(frozen=True)
class Known:
    """Requirements on a `region`, for a target whose range is `scale`, and the columns' units."""

    requirements: Sequence[Requirement] = ()
    region: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    scale: float = 1.0
    units: Units | None = None

    def _constraints(self, points: int) -> Constraints | None:
        if not self.requirements:
            return None
        return constraints_of(self.requirements, self.region, self.scale, points)

    @cached_property
    def dimensions(self) -> Dimensions | None:
        """The dimensions of the columns, if their units are known."""
        if not self.units:
            return None
        simplest, dimensions = self.sound_products[:1], self.units.dimensions
        return with_prior_odds(dimensions, *simplest) if simplest else dimensions

    @cached_property
    def sound_products(self) -> list[Node]:
        """The likeliest few products of powers that have the target's dimension."""
        return sound_products(self.units.dimensions)[:_PRODUCTS] if self.units else []

    @cached_property
    def knowledge(self) -> Knowledge:
        """What a final fit takes."""
        return Knowledge(self._constraints(_FIT_POINTS), self.dimensions)

    @property
    def rough_constraints(self) -> Constraints | None:
        """The requirements on the few points that a search can afford."""
        return self._constraints(_SEARCH_POINTS)

    @property
    def value_bounds(self) -> tuple[float | None, float | None]:
        """The least and the greatest value that the requirements allow on the region, if any."""
        plain = [r for r in self.requirements if not (r.order or r.at)]
        lows = [r.low for r in plain if r.low > -np.inf]
        highs = [r.high for r in plain if r.high < np.inf]
        return max(lows, default=None), min(highs, default=None)

    def only(self, *requirements: Requirement) -> "Known":
        """Return the same with these requirements alone."""
        return replace(self, requirements=requirements)

    def is_proved(self, requirement: Requirement, tree: Node) -> bool:
        """Return whether interval arithmetic shows that the formula meets a requirement."""
        return verdict(tree, requirement, self.region, self.scale) == "proved"

    def verdicts(self, tree: Node) -> list[str] | None:
        """Return "proved" or "sampled" for each requirement, or None if the formula breaks one."""
        verdicts = []
        for requirement in self.requirements:
            if (found := verdict(tree, requirement, self.region, self.scale)) is None:
                return None
            verdicts.append(found)
        return verdicts
