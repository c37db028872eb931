"""Fitting the named families to one variable, and ranking them by description length."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from enumsr.density.families.coordinates import INWARD, Component, Coordinates
from enumsr.density.families.likelihood import FamilyLikelihood, Point, Quadrature
from enumsr.density.normals import Normals, memberships, normals_on_line
from enumsr.density.record import Record
from enumsr.density.support.edges import lower_edge, round_bound
from enumsr.fitting.objective import minimise
from enumsr.forms.families import Family
from enumsr.selection.ranking import by_description_length
from enumsr.selection.uncertainty import row_lengths

_NAMED = 0.3  # nats: three samples in four are taken to follow a family of the catalogue
_STEPS, _TOLERANCE, _FINE_TOLERANCE = 25, 5e-3, 1e-7
_REACH = 12.0  # nats behind the best family, within which one is fitted to the last digit
_ERROR_REACH = 4.0  # longer differences for the errors, which a kink in a density would upset
_FARTHEST_BOUND = 10_000  # sd: further from its bound, a family is a normal and loses its digits
_ROUND_EDGE = 2.0  # nats to state an edge that is a round number
# A fitted edge is printed as far out as this many values reach in. See `support/edges.py`.
_MARGIN = 5
_MOST_TRIALS, _TRIALS_REACH = 10, 4.0  # times the largest count, and nats behind the best number
_COMPONENT_ROWS, _FEWEST_IN_COMPONENT = 100, 3  # that a start is taken from, and that it must hold


class FamilyFit(NamedTuple):
    """A family, fitted."""

    likelihood: FamilyLikelihood
    coordinates: np.ndarray
    cost: float  # the negative log-likelihood
    description_length: float
    covariance_factor: np.ndarray  # of the coordinates
    edge_cost: float = 0.0  # nats for the edges that are fixed
    margins: tuple[float, float] = (0.0, 0.0)  # by which each edge may lie too far out
    # What the doubt about a number of trials adds to each parameter's error.
    further_errors: np.ndarray | float = 0.0


class FamilyFitter:
    """Fits families to a record. `bounds` are the known ones, and NaN where there is none."""

    def __init__(self, record: Record, filled: np.ndarray, bounds: np.ndarray) -> None:
        self.record, self.filled = record.compact(), filled
        self._bounds = np.where(np.isinf(bounds), np.nan, bounds)
        if record.is_discrete:
            self._bounds = np.array([np.ceil(self._bounds[0]), np.floor(self._bounds[1])])
        self._known = dict(zip(INWARD, self._bounds.tolist(), strict=True))
        self._has_no_edge = dict(zip(INWARD, np.isinf(bounds).tolist(), strict=True))
        self._quadrature = Quadrature.of(self.record, filled)
        least, most = float(self.record.high.min()), float(self.record.low.max())
        ends = (math.floor(least), math.ceil(most)) if record.is_discrete else (least, most)
        self._extremes = dict(zip(INWARD, ends, strict=True))
        self._spread = float(np.ptp(np.quantile(filled, [0.16, 0.84]))) / 2
        self._mixtures: dict[bool, list[Normals]] = {}

    def ranked(self, families: Iterable[Family], is_asked: bool = False) -> list[FamilyFit]:
        """Return the fits of the families that can hold the record, best first.

        Unless it `is_asked` for, a truncated family is tried only where the sample has an edge.
        """
        suited = [self._suited(family, is_asked) for family in families]
        fits = list(filter(None, map(self._fit, filter(None, suited))))
        reach = min((fit.description_length for fit in fits), default=0) + _REACH
        fits = [self._finished(fit, fit.description_length < reach) for fit in fits]
        return sorted(fits, key=by_description_length)

    def refitted(self, fit: FamilyFit, record: Record) -> FamilyFit:
        """Return the fit to other rows, with its edges where they are."""
        space, bounds = fit.likelihood.space, self._bounds
        values = dict(
            zip(space.family.kinds, space.values(fit.coordinates[None])[:, 0], strict=True)
        )
        fixed = space.with_fixed({name: values[name] for name in space.edges})
        likelihood = FamilyLikelihood(fixed, record.compact(), self._quadrature, bounds)
        start = fit.coordinates[[name in fixed.free for name in space.free]]
        return self._minimised(likelihood, start, 0.0, _FINE_TOLERANCE) or fit

    def _suited(self, family: Family, is_asked: bool) -> Family | None:
        """Return the family with the sides on which it is truncated, or None if it cannot fit."""
        if family.is_discrete != self.record.is_discrete:
            return None
        for side, inward in INWARD.items():
            end = getattr(family, side)
            if end in family.kinds and self._has_no_edge[side] and not is_asked:
                return None
            if end and end not in family.kinds:
                distance = inward * (self._extremes[side] - float(end))
                if not 0 <= distance < _FARTHEST_BOUND * self.filled.std():
                    return None
        if not family.is_truncated:
            return family
        sides = [self._shows_edge(family, side) for side in INWARD]
        if is_asked and not any(sides) and np.isnan(self._bounds).all():
            sides = [True, not family.is_discrete]
        return family.truncated(*sides) if any(sides) or is_asked else None

    def _shows_edge(self, family: Family, side: str) -> bool:
        """Return whether the sample has an edge that neither the family nor a bound explains."""
        if self._has_no_edge[side] or not math.isnan(self._known[side]):
            return False
        if self.record.is_discrete:  # as when zeros go unrecorded
            return side == "low" and self._extremes[side] == 1
        edge = INWARD[side] * self._edges[side]
        return math.isfinite(edge) and edge != float(getattr(family, side) or "nan")

    @cached_property
    def _edges(self) -> dict[str, float]:
        return {side: lower_edge(inward * self.filled) for side, inward in INWARD.items()}

    def _fit(self, family: Family) -> FamilyFit | None:
        """Return the best of the fits with the family's edges fixed at likely places, or free."""
        if family.is_discrete:
            return self._fit_to_counts(family)
        fits = [self._fit_with(family, *choice) for choice in self._fixed_edges(family)]
        return min(filter(None, fits), key=by_description_length, default=None)

    def _fit_with(
        self, family: Family, fixed: dict[str, float], edge_cost: float
    ) -> FamilyFit | None:
        """Return the fit with these edges fixed, from the best of its starts."""
        spaces = [Coordinates(family, c, self._extremes, fixed) for c in self._starts(family)]
        tries = [FamilyLikelihood(s, self.record, self._quadrature, self._bounds) for s in spaces]
        start = np.zeros(len(spaces[0].free))
        likelihood = min(tries, key=lambda t: t.costs(start[None])[0]) if tries[1:] else tries[0]
        return self._minimised(likelihood, start, edge_cost, _TOLERANCE)

    def _fit_to_counts(self, family: Family) -> FamilyFit | None:
        """Return the fit with its edges at the extreme counts, or its best number of trials."""
        edges = {name: side for name, side in family.kinds.items() if side in INWARD}
        known = {n: self._known[s] for n, s in edges.items() if math.isfinite(self._known[s])}
        fixed = {name: self._extremes[side] for name, side in edges.items()} | known
        nats, fits = _ROUND_EDGE * (len(fixed) - len(known)), dict[int, FamilyFit]()
        if "trials" not in fixed or "trials" in known:
            return self._fit_with(family, fixed, nats)

        def scan(steps: Iterable[int]) -> None:
            for more in steps:
                trials = {"trials": fixed["trials"] + more}
                if fit := self._fit_with(family, fixed | trials, nats + math.log1p(more) / 2):
                    fits[more] = fit
                    if fit.cost > min(
                        other.cost for other in fits.values()
                    ) + _TRIALS_REACH and more == max(fits):
                        break

        scan(
            np.unique(
                np.r_[0, np.geomspace(1, _MOST_TRIALS * fixed["trials"], 12)].astype(int)
            ).tolist()
        )
        if not fits:
            return None
        tried = sorted(fits)
        place = int(np.argmin([fits[more].description_length for more in tried]))
        around = np.linspace(tried[max(place - 1, 0)], tried[min(place + 1, len(tried) - 1)], 11)
        scan(sorted({*around.astype(int).tolist()} - {*fits}))
        tried, best = sorted(fits), min(fits.values(), key=by_description_length)
        values = np.hstack(
            [fits[k].likelihood.space.values(fits[k].coordinates[None]) for k in tried]
        )
        weights = np.exp([best.description_length - fits[k].description_length for k in tried])
        weights *= np.gradient(tried) if tried[1:] else 1
        misses = values - best.likelihood.space.values(best.coordinates[None])
        errors = np.sqrt(misses**2 @ weights / weights.sum())
        return best._replace(further_errors=errors * (errors[-1] > 0.1))

    def _fixed_edges(self, family: Family) -> Iterator[tuple[dict[str, float], float]]:
        """Yield ways to fix some of the family's edges, each with the nats that it takes."""
        edges = {name: side for name, side in family.kinds.items() if side in INWARD}
        yield {}, 0.0
        likely, nats = {}, 0.0
        for name, side in edges.items():
            if math.isfinite(self._known[side]):
                likely[name] = self._known[side]
            elif (place := round_bound(INWARD[side] * self.filled)) is not None:
                likely[name], nats = INWARD[side] * place + 0.0, nats + _ROUND_EDGE
        if likely and not (family.name.startswith("shifted") and likely["low"] == 0):
            yield likely, nats

    def _starts(self, family: Family) -> Iterator[list[Component]]:
        """Yield ways to share the sample among the family's components, from sums of normals."""
        if (count := len(family.starts)) == 1:
            yield [Component(1.0, self.filled)]
            return
        is_alike = len(set(family.name.split(" + "))) == 1
        in_logs = is_alike and family.low == "0" and self.filled[0] > 0
        values = np.log(self.filled) if in_logs else self.filled
        wanted = count if is_alike or count > 2 else 4
        if len(self._mixtures.get(in_logs, [])) < wanted:
            self._mixtures[in_logs] = list(islice(normals_on_line(values), max(wanted, 3)))
        for normals in self._mixtures[in_logs][count - 1 : wanted]:
            shares = memberships(normals, values)
            # One normal against all the others is a peak on a background.
            splits = [shares] if len(shares) == count else [[one, 1 - one] for one in shares]
            for split in splits:
                components = [self._component(part) for part in split]
                yield from [components] if is_alike else map(list, permutations(components))

    def _component(self, shares: np.ndarray) -> Component:
        cumulative = np.cumsum(shares + 1e-9)
        ranks = (np.arange(_COMPONENT_ROWS) + 0.5) / _COMPONENT_ROWS * cumulative[-1]
        return Component(cumulative[-1] / len(shares), np.interp(ranks, cumulative, self.filled))

    def _minimised(
        self, likelihood: FamilyLikelihood, start: np.ndarray, edge_cost: float, tolerance: float
    ) -> FamilyFit | None:
        space, point = likelihood.space, Point(start, likelihood.family.template)
        best, linear = minimise(likelihood, point, _STEPS, tolerance)
        if best.cost == math.inf or (linear is None and space.free):
            return None
        assert isinstance(best.parameters, Point)
        coordinates = best.parameters.coordinates
        cost = best.cost - float(space.prior_cost(coordinates[None])[0])
        factor = linear.covariance_factor if linear else np.empty((0, 0))
        length = cost + self._parameter_cost(space, coordinates, factor) + edge_cost
        length += _NAMED + likelihood.family.cost
        fit = FamilyFit(likelihood, coordinates, cost, length, factor, edge_cost)
        return fit if length < math.inf else None

    def _parameter_cost(
        self, space: Coordinates, coordinates: np.ndarray, factor: np.ndarray
    ) -> float:
        """Return the nats that it takes to state the parameters, as precisely as they are known.

        That is to one part in the root of the rows, as for any formula. But an edge, or the place
        of a narrow peak, is known more closely, and could have been anywhere in the sample.
        """
        values = space.values(coordinates + np.vstack([0 * coordinates, 1e-3 * factor.T]))
        errors = dict(
            zip(space.family.kinds, 1e3 * row_lengths(values - values[:, :1]), strict=True)
        )
        kinds, total = space.family.kinds, self.record.total
        if any(
            kinds[n] == "weight" and v * total < _FEWEST_IN_COMPONENT
            for n, v in zip(kinds, values[:, 0], strict=True)
        ):
            return math.inf
        widths = {name: errors[name] for name in space.free if kinds[name] == "place"}
        widths |= self._gaps(space, coordinates)
        usual, spread = math.log(total) / 2, self._spread
        closer = [max(math.log(spread / (width or spread)) - usual, 0) for width in widths.values()]
        return usual * len(space.free) + sum(closer) + len(space.edges) / 2

    def _gaps(self, space: Coordinates, coordinates: np.ndarray) -> Mapping[str, float]:
        """Return how far each fitted edge lies from the sample."""
        values = dict(zip(space.family.kinds, space.values(coordinates[None])[:, 0], strict=True))
        sides = space.family.kinds
        return {n: abs(values[n] - self._extremes[sides[n]]) + 1e-300 for n in space.edges}

    def _finished(self, fit: FamilyFit, is_leader: bool) -> FamilyFit:
        """Return the fit with its final errors, and with its edges clear of fresh draws."""
        likelihood, space = fit.likelihood, fit.likelihood.space
        if is_leader:
            finer = self._minimised(likelihood, fit.coordinates, fit.edge_cost, _FINE_TOLERANCE)
            fit = finer._replace(further_errors=fit.further_errors) if finer else fit
            best = likelihood.evaluate(Point(fit.coordinates, space.family.template))
            if linear := likelihood.linearise(best, _ERROR_REACH):
                fit = fit._replace(covariance_factor=linear.covariance_factor)
        factor = likelihood.sandwiched(fit.coordinates, fit.covariance_factor)
        coordinates, margins = fit.coordinates.copy(), dict.fromkeys(INWARD, 0.0)
        for name, gap in self._gaps(space, coordinates).items():
            side, inward = (side := space.family.kinds[name]), INWARD[side]
            outermost, inner = self.filled[::inward][[0, _MARGIN]]
            if outermost == self._extremes[side] and (margin := abs(inner - outermost)) > gap:
                digits = 1 - math.floor(math.log10(margin))
                margin = abs(outermost - round(outermost - inward * margin, digits))
                coordinates[space.free.index(name)] = space.of_gap(name, margin)
                margins[side] = margin
        fit = fit._replace(covariance_factor=factor)
        if not any(margins.values()):
            return fit
        others = self.refitted(fit._replace(coordinates=coordinates), self.record)
        if others.likelihood is likelihood:  # which means that the refit failed
            return fit
        coordinates[[name not in space.edges for name in space.free]] = others.coordinates
        low, high = margins.values()
        return fit._replace(coordinates=coordinates, cost=others.cost, margins=(low, high))
