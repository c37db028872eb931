"""Seeds for rows with little or no noise, which depend on no fit and on no weights."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enumsr.expression.canonical import apply, multiply
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ACOS, ASIN, ATAN, LOG, VARIABLE
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import STEADY
from enumsr.fitting.weighted import weighted_rows
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.expand.monomials import monomial_tree
from enumsr.search.seeds.factoring import View, log_model, plain_exponents, terms_of_log_model
from enumsr.search.seeds.profiles import profiles_in
from enumsr.search.seeds.relations import relations_in
from enumsr.search.seeds.substitutions import substitutions
from enumsr.search.seeds.symmetries import MOST_VARIABLES

_ROWS, _FEWEST_ROWS = 256, 12
_EARLY, _LATE = 3, 20  # substitutions that are tried before and after all else
_RARE_HANDICAP = 1.4  # on the misfit under a substitution that few laws have


class _Outer(NamedTuple):
    """A function that may stand around a whole law, and the targets for which it is tried."""

    function: int
    inverse: np.ufunc
    low: float
    high: float


_OUTER = (
    _Outer(ASIN, np.sin, -math.pi / 2, math.pi / 2),
    _Outer(ACOS, np.cos, 0.0, math.pi),
    _Outer(ATAN, np.tan, -math.pi / 2, math.pi / 2),
    _Outer(LOG, np.exp, -30.0, 30.0),
)


def precise_seeds(context: SearchContext) -> Iterator[list[Node]]:
    """Yield a moment's worth at a time, the likeliest first."""
    rows = context.problem.more_rows
    used = np.flatnonzero(rows.weights * rows.target)
    used = used[:: max(len(used) // _ROWS, 1)]
    if context.variables > MOST_VARIABLES or len(used) < _FEWEST_ROWS:
        return
    viewer, target, counter = (
        _Viewer(rows.columns[:, used], context),
        rows.target[used],
        context.counter,
    )
    plain = viewer.view([*map(variable, range(context.variables))], target)
    yield relations_in(plain, counter)
    views = viewer.substituted(plain)
    for view in views[:1]:
        yield relations_in(view, counter)
    yield profiles_in(plain, context)
    yield [tree for view in views[:_LATE] for tree in _power_laws(view)]
    for view in views[1:_EARLY]:
        yield relations_in(view, counter)
    for view in views[:_EARLY]:
        yield profiles_in(view, context)
    for view in viewer.substituted(views[0])[:_EARLY] if views else ():
        yield relations_in(view, counter)
    yield [tree for outer in _OUTER for tree in _inside(outer, viewer, target, context)]
    for view in views[_EARLY:_LATE]:
        yield relations_in(view, counter)


def _power_laws(view: View) -> Iterator[Node]:
    """Yield the monomial in the view's variables that has its slopes, which bear noise well."""
    if view.model:
        product = monomial_tree(plain_exponents(view.model.slopes, view.columns))
        yield view.in_variables(multiply(product, coefficient(1.0)))


def _inside(
    outer: _Outer, viewer: "_Viewer", target: np.ndarray, context: SearchContext
) -> Iterator[Node]:
    """Yield an outer function of each relation that its inverse of the target obeys."""
    if not outer.low <= target.min() <= target.max() <= outer.high:
        return
    inner = outer.inverse(target)
    plain = viewer.view([*map(variable, range(context.variables))], inner)
    rows = weighted_rows(viewer.columns, inner, np.ones(len(inner)))
    for view in [plain, *viewer.substituted(plain)[:1]]:
        for fit in context.try_fits(relations_in(view, context.counter), rows, STEADY):
            yield multiply(apply(outer.function, fit.tree()), coefficient())


class _Viewer:
    """Looks at one set of rows in other variables."""

    def __init__(self, columns: np.ndarray, context: SearchContext) -> None:
        self.columns, self._units, self._counter = columns, context.problem.units, context.counter
        self._values: dict[tuple[bytes, tuple[float, ...]], np.ndarray] = {}

    def view(self, groups: list[Node], target: np.ndarray) -> View:
        """Return the rows with these formulas as their variables."""
        for group in groups:
            if (group.key, group.scalars) not in self._values:
                self._values[group.key, group.scalars] = evaluate(group, self.columns)
        columns = np.array([self._values[group.key, group.scalars] for group in groups])
        target = target / np.median(np.abs(target))
        self._counter.charge(
            3 * work.CHILD + 0.3 * len(target) * terms_of_log_model(len(groups)) ** 2
        )
        return View(groups, columns, target, log_model(columns, target))

    def substituted(self, view: View) -> list[View]:
        """Return the views after one more substitution, in order of their misfit."""
        if self._units is None:
            return []
        model = view.model
        bent = itertools.compress(view.groups, ~model.is_sure) if model else view.groups
        among = [group.index for group in bent if group.op == VARIABLE]
        options = [*substitutions(view.groups, among, self.columns, self._units)]
        views = [self.view(option.groups, view.target) for option in options]
        # One with too few rows for a model of its own ranks as if it changed nothing.
        misfits = np.array([fit.misfit if (fit := other.model or model) else 1 for other in views])
        handicaps = [1 if option.is_common else _RARE_HANDICAP for option in options]
        return [views[k] for k in np.argsort(misfits * handicaps, kind="stable").tolist()]
