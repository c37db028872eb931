"""Seeds for rows with little or no noise, which depend on no fit and on no weights."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from enumsr.expression.canonical import apply, multiply
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ACOS, ASIN, ATAN, LOG, VARIABLE
from enumsr.expression.tree import Node, coefficient, variable
from enumsr.fitting.fits import STEADY
from enumsr.fitting.weighted import weighted_rows
from enumsr.runtime import work
from enumsr.search.context import SearchContext
from enumsr.search.seeds.factoring import View, log_model, terms_of_log_model
from enumsr.search.seeds.profiles import profiles_in
from enumsr.search.seeds.relations import MOST_TERMS, relations_in
from enumsr.search.seeds.substitutions import substitutions
from enumsr.search.seeds.symmetries import MOST_VARIABLES

_ROWS = 256
_EARLY, _LATE = 3, 20  # substitutions that are tried before and after all else
_MOST_MISFIT = 3.0  # under a substitution, times that without
# Each outer function, its inverse, and the range of a target that it is tried for.
_OUTER = (
    (ASIN, np.sin, -math.pi / 2, math.pi / 2),
    (ACOS, np.cos, 0.0, math.pi),
    (ATAN, np.tan, -math.pi / 2, math.pi / 2),
    (LOG, np.exp, -30.0, 30.0),
)


def precise_seeds(context: SearchContext) -> Iterator[list[Node]]:
    """Yield a moment's worth at a time, the likeliest first."""
    rows = context.problem.more_rows
    used = np.flatnonzero(rows.weights * rows.target)
    used = used[:: max(len(used) // _ROWS, 1)]
    if context.variables > MOST_VARIABLES or len(used) < MOST_TERMS:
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
    for view in views[1:_EARLY]:
        yield relations_in(view, counter)
    for view in views[:_EARLY]:
        yield profiles_in(view, context)
    for view in viewer.substituted(views[0])[:_EARLY] if views else ():
        yield relations_in(view, counter)
    for function, inverse, low, high in _OUTER:
        if low <= target.min() and target.max() <= high:
            inside = viewer.view(plain.groups, inverse(target))
            inner_rows = weighted_rows(viewer.columns, inverse(target), np.ones(len(target)))
            for view in [inside, *viewer.substituted(inside)[:1]]:
                fits = context.try_fits(relations_in(view, counter), inner_rows, STEADY)
                yield [multiply(apply(function, fit.tree()), coefficient()) for fit in fits]
    for view in views[_EARLY:_LATE]:
        yield relations_in(view, counter)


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
        if view.model is None or self._units is None:
            return []
        bent = itertools.compress(view.groups, ~view.model.is_sure)
        among = [group.index for group in bent if group.op == VARIABLE]
        views = [
            self.view(groups, view.target)
            for groups in substitutions(view.groups, among, self.columns, self._units)
        ]
        misfits = [other.model.misfit if other.model else math.inf for other in views]
        order = np.argsort(misfits, kind="stable").tolist()
        return [views[k] for k in order if misfits[k] < _MOST_MISFIT * view.model.misfit]
