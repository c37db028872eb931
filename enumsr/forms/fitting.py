"""Fitting a form: the kernel finds minima of its shape, and fits the names from there."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.canonical import split_scale, terms
from enumsr.expression.editing import coefficient_values, columns_used, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COS, MUL, SIN
from enumsr.expression.rewriting.aliases import with_slowest_waves
from enumsr.expression.tree import Node, branch, coefficient
from enumsr.fitting.fits import FINAL, QUICK, fit_trees
from enumsr.fitting.kernels.least_squares import Effort
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.fitting.linearisation import loss_of
from enumsr.fitting.weighted import Data
from enumsr.forms.form import Fitted, Form
from enumsr.forms.starts import rescaled, restarts
from enumsr.search.rows import well_spread
from enumsr.selection.assessment import Assessment, Assessor

_FIRST = Effort(passes=60, tolerance=1e-8, starts=2000, descents=20)
_AGAIN = Effort(passes=40, tolerance=1e-8, starts=256, descents=3)
_GLANCE = Effort(passes=30, tolerance=1e-5, starts=256, descents=4)
_ROWS, _ROUNDS, _MINIMA = 512, 10, 6
_BETTER = 0.999  # times a loss: a fit above that is taken for the same minimum
_TOLERANCE = 1e-11  # nats

Scored = tuple[float, Fitted]


def _fit_names(
    form: Form, starts: Sequence[np.ndarray], data: Data, effort: Effort = FINAL
) -> Scored:
    """Return the best of the kernel's fits from these values of the names."""
    tree, indices = form.indexed
    trees = [with_coefficients(tree, start[indices]) for start in starts]
    best = min(fit_trees(trees, data, effort, indices), key=attrgetter("loss"))
    values = np.ones(len(form.names))
    values[indices] = coefficient_values(best.tree())
    return best.loss, Fitted(form, values)


def _minima(trees: list[Node], data: Data, effort: Effort) -> list[Node]:
    """Return the best few distinct fits of a shape. One without a linear factor borrows one."""
    linear = any(split_scale(term)[0].unknowns for term in terms(trees[0]))
    borrows = not linear and rescaled(trees[0], 2.0) is not None
    starts = [branch(MUL, (tree, coefficient())) for tree in trees] if borrows else trees
    minima: list[Node] = []
    last = 0.0
    for fit in sorted(fit_trees(starts, data, effort), key=attrgetter("loss")):
        if last <= _BETTER * fit.loss < math.inf and len(minima) < _MINIMA:
            tree = fit.tree()
            if minimum := rescaled(tree.args[0], tree.args[1].value) if borrows else tree:
                minima.append(minimum)
                last = max(fit.loss, EXACT_LOSS)
    return minima


def _best_near(form: Form, minima: Iterable[Node], data: Data, to_beat: float) -> Scored | None:
    """Return the best fit of the names that starts from a minimum of the form's shape."""
    leading_slots = range(len(form.slots) if len(form.slots) > len(form.names) else 1)
    fits: list[Scored] = []
    for tree in minima:
        if loss_of(tree, data) < to_beat:  # the form can only be worse than its shape
            starts = [form.values_for(coefficient_values(tree), slot) for slot in leading_slots]
            fits.append(_fit_names(form, list(np.unique(starts, axis=0)), data))
            to_beat = min(to_beat, fits[-1][0])
    return min(fits, key=itemgetter(0), default=None)


def fit_shape(form: Form, data: Data) -> Node | None:
    """Return a quick fit of a form's shape from no starting values, unless none is defined."""
    starts = [form.shape]
    if len(form.slots) > len(form.names):  # its free shape has many minima that the form has not
        scale = float(np.abs(data.columns[columns_used(form.shape)]).mean()) or 1.0
        choices = itertools.product((2.0, scale, 1 / scale), repeat=min(len(form.names), 4))
        values = [np.resize(choice, len(form.names)) for choice in choices]
        starts.append(_fit_names(form, values, data, QUICK)[1].tree)
    minima = _minima(starts, data, _GLANCE)
    return fit_trees(minima[:1], data, _AGAIN)[0].tree() if minima else None


def fit_near(form: Form, shape: Node, data: Data, positive: Sequence[int]) -> Fitted | None:
    """Return a fit of a form's names, from a fit of its shape, with these names positive."""
    if not (best := _best_near(form, [shape], data, math.inf)):
        return None
    fitted = plainest(best[1], data.columns)
    if (fitted.values[positive] > 0).all():
        return fitted
    # A mirror image may have the right signs, as when two rates swap or a step is turned over.
    start, names = fitted.values.copy(), np.eye(len(form.names), dtype=bool)
    start[positive] = np.abs(start[positive])
    flipped = [np.where(name, -start, start) for name in np.delete(names, positive, axis=0)]
    pairs = itertools.combinations(positive, 2)
    swapped = [np.where(names[a], start[b], np.where(names[b], start[a], start)) for a, b in pairs]
    fits = [_fit_names(form, [values], data) for values in (start, *flipped, *swapped)]
    fits = [fit for fit in fits if (fit[1].values[positive] > 0).all()]
    return min(fits, key=itemgetter(0))[1] if fits else None


def improved(fitted: Fitted, data: Data) -> Scored:
    """Return the nearest least-squares fit, with its loss."""
    return _fit_names(fitted.form, [fitted.values], data)


def _restarted(best: Scored, data: Data) -> Scored:
    """Return the best fit after restarts of its parts, which go on for as long as they help."""
    for _ in range(_ROUNDS):
        loss, fitted = best
        if loss <= EXACT_LOSS:
            break
        minima = _minima(list(restarts(fitted.tree, data)), data, _AGAIN)
        trial = _best_near(fitted.form, minima, data, _BETTER * loss)
        if trial is None or trial[0] >= _BETTER * loss:
            break
        best = trial
    return best


def _other_signs(fitted: Fitted) -> Iterator[np.ndarray]:
    """Yield values with one or two minus signs less and, for a wave, with a phase moved too."""
    values, names = fitted.values, np.eye(len(fitted.values), dtype=bool)
    waves = any(node.op in (SIN, COS) for node in fitted.form.shape.walk())
    pairs = itertools.combinations_with_replacement(names[values < 0], 2)
    for flipped in [values, *[np.where(a | b, -values, values) for a, b in pairs]]:
        yield flipped
        for name, sign, turn in itertools.product(names if waves else (), (1, -1), (0, np.pi)):
            yield np.where(name, (sign * flipped + turn + np.pi) % (2 * np.pi) - np.pi, flipped)


def plainest(fitted: Fitted, columns: np.ndarray) -> Fitted:
    """Return the same function, with widths and amplitudes positive and phases within ±π."""
    expected = evaluate(fitted.tree, columns)

    def oddness(values: np.ndarray) -> float:
        first_matter_most = 2 + 1 / np.arange(2, len(values) + 2)
        return float(first_matter_most @ (values < 0) + 3 * np.sum(np.abs(values) > np.pi))

    def is_equal(trial: Fitted) -> bool:
        return np.allclose(evaluate(trial.tree, columns), expected, 0, 1e-10 * np.ptp(expected))

    while True:
        plainer = [v for v in _other_signs(fitted) if oddness(v) < oddness(fitted.values)]
        trial = next(filter(is_equal, (Fitted(fitted.form, values) for values in plainer)), None)
        if trial is None:
            return fitted
        fitted = trial


def search_values(form: Form, observations: Observations, likelihood: Likelihood) -> Fitted | None:
    """Return the best fit from no starting values, or None if each is undefined on some row."""
    sample = well_spread(observations, _ROWS)
    data, ones = likelihood.rough_rows(sample), Fitted(form, np.ones(len(form.names)))
    best = loss_of(ones.tree, data), ones
    if form.slots:
        starts = [form.shape, ones.tree, with_coefficients(form.shape, -np.ones(len(form.slots)))]
        best = _restarted(
            _best_near(form, _minima(starts, data, _FIRST), data, math.inf) or best, data
        )
        for _ in range(2 * (likelihood.follows_fit and best[0] < math.inf)):
            data = likelihood.rough_rows(sample, evaluate(best[1].tree, sample.columns))
            best = _restarted(improved(best[1], data), data)
    if best[0] == math.inf:
        return None
    slowest = with_slowest_waves(tree := best[1].tree, observations.columns, may_add_phase=False)
    if slowest is not tree:
        best = _best_near(form, [slowest], data, best[0] / _BETTER + EXACT_LOSS) or best
    return plainest(best[1], sample.columns)


def fit_form(form: Form, observations: Observations, likelihood: Likelihood) -> Fitted:
    """Return the best fit from no starting values, or refuse the form."""
    if len(form.names) >= (rows := len(observations.target)):
        raise InputError(f"{form} has {len(form.names)} coefficients, too many for {rows} rows")
    if fitted := search_values(form, observations, likelihood):
        return fitted
    raise InputError(f"{form} is undefined on some row, for all coefficients that were tried")


def assess_form(fitted: Fitted, assess: Assessor) -> Assessment | None:
    """Return the form's assessment at its likeliest values, or None if it is undefined there."""
    fitted = assess.likeliest(improved(fitted, assess.rough_rows(fitted.tree))[1], _TOLERANCE)
    fitted = assess.constrained(fitted)
    assessment = assess.as_it_is(fitted.tree, fitted.parameter_map)
    return assessment and fitted.form.as_written(assessment)
