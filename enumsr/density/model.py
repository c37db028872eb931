"""A normalised density: a formula on its support, or a product or a mixture of densities."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from enumsr.density.integration.importance import ImportanceSampler
from enumsr.density.integration.panels import Panels
from enumsr.density.support.shapes import Support
from enumsr.errors import InputError
from enumsr.expression.evaluation import log_evaluate
from enumsr.expression.tree import Node

_MOST_EMPTY_ROUNDS = 20


class Factor(Struct, frozen=True, omit_defaults=True, tag="formula"):
    """One normalised formula. Its tree, support and sampler are in `columns` less `origin`."""

    columns: list[int]
    origin: np.ndarray
    tree: Node
    support: Support
    sampler: Panels | ImportanceSampler
    directions: np.ndarray  # independent errors of the tree's coefficients, one in each row
    unsnapped: tuple[Node, np.ndarray] | None = None  # tree and directions, before any snapping
    # In one variable: how far inside its lower and its upper bound the true edges may lie.
    margins: np.ndarray | None = None
    family: str = ""  # such as "normal (mean 3, sd 2)", if the formula is a named family's

    @property
    def is_discrete(self) -> bool:
        """Return whether the formula is the probability of a whole number."""
        return isinstance(self.sampler, Panels) and self.sampler.is_discrete

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at points of the shape (variables, points)."""
        return self.shifted_log_density(points[self.columns] - self.origin[:, None])

    def shifted_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at points of its own columns, measured from its origin."""
        logs = log_evaluate(self.tree, points)
        inside = self.support.contains(points) & ~np.isnan(logs)
        return np.where(
            inside & (points[0] % 1 == 0) if self.is_discrete else inside, logs, -np.inf
        )

    def draw(self, out: np.ndarray, generator: np.random.Generator) -> None:
        """Fill this density's rows of `out`, which has the shape (variables, draws)."""
        done, count = 0, out.shape[1]
        batches = self.sampler.draws(self.shifted_log_density, count, generator)
        for rounds, batch in enumerate(batches):
            points = batch[:, : count - done] + self.origin[:, None]
            out[self.columns, done : done + points.shape[1]] = points
            done += points.shape[1]
            if done == count or rounds > _MOST_EMPTY_ROUNDS + done:
                break
        if done < count:
            raise InputError("this model's density has next to no mass, so it is damaged")


class Product(Struct, frozen=True, tag="product"):
    """Densities of independent groups of columns."""

    parts: list["Density"]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the sum of the parts' log densities."""
        return np.asarray(np.sum([part.log_density(points) for part in self.parts], axis=0))

    def draw(self, out: np.ndarray, generator: np.random.Generator) -> None:
        """Fill this density's rows of `out` with draws."""
        for part in self.parts:
            part.draw(out, generator)


class Mixture(Struct, frozen=True, tag="mixture"):
    """A weighted sum of densities of the same columns."""

    parts: list["Density"]
    weights: list[float]
    rows: float  # that the weights were counted on

    def __post_init__(self) -> None:
        are_shares = abs(sum(self.weights) - 1) <= 1e-9 and min(self.weights) >= 0
        if len(self.weights) != len(self.parts) or not are_shares:
            raise ValueError("a mixture's weights do not suit its parts")

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the logarithm of the weighted sum."""
        logs = np.array([part.log_density(points) for part in self.parts])
        return np.asarray(np.logaddexp.reduce(logs + np.log(self.weights)[:, None]))

    def draw(self, out: np.ndarray, generator: np.random.Generator) -> None:
        """Fill this density's rows of `out` with draws."""
        which = generator.choice(len(self.parts), out.shape[1], p=self.weights)
        for index, part in enumerate(self.parts):
            draws = out[:, which == index]
            part.draw(draws, generator)
            out[:, which == index] = draws


Density = Factor | Product | Mixture


def before_snapping(density: Density) -> Density:
    """Return the density with its snapped constants as they were fitted, and with their errors."""
    if not isinstance(density, Factor):
        return replace(density, parts=[*map(before_snapping, density.parts)])
    tree, directions = density.unsnapped or (density.tree, density.directions)
    return replace(density, tree=tree, directions=directions, unsnapped=None)


def factors_of(density: Density) -> Iterator[Factor]:
    """Yield the density's formulas."""
    if isinstance(density, Factor):
        yield density
    else:
        for part in density.parts:
            yield from factors_of(part)
