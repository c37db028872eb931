"""The named families on one column: as a table, as seeds of a search, and as its competitors."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from enumsr.density.candidate import Candidate, is_same
from enumsr.density.domain import Domain
from enumsr.density.families.fitting import FamilyFit, FamilyFitter
from enumsr.density.families.members import as_factor, named
from enumsr.density.families.rows import FamilyRow
from enumsr.density.model import Factor
from enumsr.density.record import Record
from enumsr.density.uncertainty import variations
from enumsr.expression.canonical import add
from enumsr.expression.editing import with_variables
from enumsr.expression.printing import printed_size
from enumsr.expression.tree import Node, number, variable
from enumsr.forms.families import Family, catalogue
from enumsr.selection.ranking import by_description_length, distinct

_LEADERS, _SEEDS = 12, 8  # families that are written as formulas, and that seed a search
_COMMON, _MARGINAL_ROWS = 3, 500  # the least weight of a family that seeds a marginal's search
_COMPARED_ROWS = 500
_UNEXPLAINED = 0.02  # the share of two log densities' difference, within which they are one family


class Families:
    """The fits of some families to a domain of one column, best first.

    The column's values are `unit` times the domain's, and `symbol` is its name in formulas.
    """

    def __init__(
        self, domain: Domain, asked: Sequence[Family], unit: float = 1.0, symbol: str = "x"
    ) -> None:
        self._domain, sample, origin = domain, domain.sample, float(domain.origin[0])
        record = sample.record or Record.of_values(sample.points[0], sample.weights)
        self._filled = np.sort(sample.unweighted(len(sample.weights))[0]) + origin
        self._fitter = FamilyFitter(
            record.measured(-origin), self._filled, domain.bounds[:, 0] + origin
        )
        fits = self._fitter.ranked(asked or catalogue(), bool(asked))
        names = [named(fit, unit, float(np.median(self._filled)), symbol) for fit in fits]
        self._fits = [(fit, name) for fit, name in zip(fits, names, strict=True) if name]

    @property
    def table(self) -> list[FamilyRow]:
        """Return the families that can hold the sample, in the table's units."""
        return [name.row for _, name in self._fits]

    def _factor(self, fit: FamilyFit) -> Factor | None:
        return as_factor(fit, self._domain.columns[0], self._filled)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Return the best families, each function once."""
        found: list[Candidate] = []
        for fit, name in self._fits[:_LEADERS]:
            if factor := self._factor(fit):
                factor, count = replace(factor, family=name.label), len(fit.coordinates)
                trained = factor if found else self._trained(fit) or factor
                measures = printed_size(factor.tree), count, fit.cost, fit.description_length
                found.append(Candidate(factor, trained, *measures, named=name))
        return found

    def _trained(self, fit: FamilyFit) -> Factor | None:
        """Return the family refitted without the held-out rows."""
        if (sample := self._domain.sample).record:
            return None
        values = sample.training.points[0] + self._domain.origin[0]
        return self._factor(
            self._fitter.refitted(fit, Record.of_values(values, sample.training.weights))
        )

    @property
    def seeds(self) -> list[Node]:
        """Return the best families' formulas, in the domain's coordinates."""
        x = add(variable(0), number(self._domain.origin[0]))
        factors = [candidate.density for candidate in self.candidates[:_SEEDS]]
        return [with_variables(f.tree, [x]) for f in factors if isinstance(f, Factor)]

    def ranked_with(
        self, competing: Iterable[Candidate], found: list[Candidate]
    ) -> list[Candidate]:
        """Return one ranking. A formula that is only a member of a family is credited to it."""
        points = self._filled[None, :: 1 + len(self._filled) // _COMPARED_ROWS]
        points = np.rint(points) if self._fitter.record.is_discrete else points
        points = np.broadcast_to(points, (self._domain.columns[0] + 1, points.shape[1]))
        logs, families = [entry.density.log_density(points) for entry in found], []
        is_new = np.ones(len(found), bool)
        for family in distinct(competing, _is_same_family):
            members = is_new & _are_members(logs, family, points)
            members &= np.array([entry.cost > family.cost - 0.5 for entry in found], bool)
            lengths = [
                entry.description_length for entry, kept in zip(found, members, strict=True) if kept
            ]
            families.append(
                family._replace(description_length=min([family.description_length, *lengths]))
            )
            is_new &= ~members
        new = [entry for entry, kept in zip(found, is_new, strict=True) if kept]
        return sorted([*families, *new], key=by_description_length)


def _is_same_family(first: Candidate, second: Candidate) -> bool:
    """Return whether two fits are one function with as many parameters, under two names."""
    return is_same(first, second, 1e-3) and first.parameters == second.parameters


def _are_members(logs: list[np.ndarray], family: Candidate, points: np.ndarray) -> np.ndarray:
    """Return which log densities differ from the family's only as its parameters could make it."""
    own = family.density.log_density(points)
    scores = [other.log_density(points) - own for other in variations(family.density, 1e-3)]
    design = np.nan_to_num([np.ones(len(own)), *(1e3 * s for s in scores)], posinf=0, neginf=0).T
    gaps = np.nan_to_num(np.reshape(logs, (-1, len(own))) - own, posinf=1e3, neginf=-1e3).T
    unexplained = (gaps - design @ np.linalg.lstsq(design, gaps)[0]).var(axis=0)
    return np.asarray(unexplained < _UNEXPLAINED * gaps.var(axis=0) + 1e-9)


def marginal_seeds(values: np.ndarray, bounds: np.ndarray) -> list[Node]:
    """Return the formulas of the common families that suit one of several variables best."""
    values = np.sort(values[:_MARGINAL_ROWS])
    common = [f for f in catalogue() if f.weight >= _COMMON and len(f.starts) == 1]
    fitter = FamilyFitter(Record.of_values(values, np.ones(len(values))), values, bounds)
    factors = [as_factor(fit, 0, values) for fit in fitter.ranked(common)[:_SEEDS]]
    return [factor.tree for factor in factors if factor]
