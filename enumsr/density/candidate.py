"""A normalised density with what it is ranked by."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from enumsr.density.families.members import Named
from enumsr.density.model import Density
from enumsr.selection.assessment import Assessment
from enumsr.selection.ranking import front_through_best

_LEAST_GAIN = 0.5  # nats that earn a larger formula its place on the front


class Candidate(NamedTuple):
    """One entry of a ranking."""

    density: Density
    trained: Density  # before the held-out rows were used
    size: int
    parameters: int
    cost: float  # the negative log-likelihood of all rows
    description_length: float
    form: Assessment | None = None  # the fit of its named coefficients, if it is a user's form
    named: Named | None = None  # if it is a member of a named family


def pareto(ranking: Sequence[Candidate]) -> list[Candidate]:
    """Return the front of size against likelihood that passes through the best candidate."""
    return front_through_best(ranking, attrgetter("size"), attrgetter("cost"), _LEAST_GAIN)


def is_same(first: Candidate, second: Candidate, nats: float = 0.05) -> bool:
    """Return whether two candidates fit so equally well that they are taken for one function."""
    return abs(first.cost - second.cost) < nats
