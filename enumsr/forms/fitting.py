"""Fitting a form: the kernel finds minima of its shape, and the names are fitted from there."""

import itertools
import math
from collections.abc import Iterable, Iterator
from operator import itemgetter

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.canonical import split_scale, terms
from enumsr.expression.editing import coefficient_values, with_coefficients
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COS, MUL, SIN
from enumsr.expression.rewriting.aliases import with_slowest_waves
from enumsr.expression.tree import Node, branch, coefficient
from enumsr.fitting.fits import STEADY, fit_trees
from enumsr.fitting.kernels.least_squares import Data, Effort
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.fitting.linearisation import linearise, loss_of
from enumsr.forms.form import Fitted, Form
from enumsr.forms.starts import rescaled, restarts
from enumsr.search.rows import well_spread
from enumsr.selection.assessment import Assessment, Assessor

_FIRST = Effort(passes=60, tolerance=1e-8, starts=2000, descents=20)
_AGAIN = Effort(passes=40, tolerance=1e-8, starts=256, descents=3)
_ROWS, _ROUNDS, _MINIMA = 512, 10, 6

Scored = tuple[float, Fitted]


def descend(fitted: Fitted, data: Data, steps: int) -> Scored:
    """Levenberg-Marquardt on the names."""
    loss, damping, linear = loss_of(fitted.tree, data), 0.0, None
    for _ in range(steps):
        linear = linear or linearise(fitted.tree, data, fitted.mixing)
        if linear is None or damping > 1e4 or linear.overlaps @ linear.overlaps <= 1e-14 * loss:
            break
        trial = fitted.moved(linear.step(damping))
        if (trial_loss := loss_of(trial.tree, data)) < loss:
            fitted, loss, damping, linear = trial, trial_loss, damping / 8, None
        elif loss < 1e-4 * EXACT_LOSS:
            break
        else:
            damping = max(20 * damping, 0.1 * linear.singular[-1] ** 2)
    return loss, fitted


def _minima(trees: list[Node], data: Data, effort: Effort) -> list[Node]:
    """The best few distinct fits. A shape without a linear factor borrows one."""
    linear = any(split_scale(term)[0].unknowns for term in terms(trees[0]))
    borrows = not linear and rescaled(trees[0], 2.0) is not None
    starts = [branch(MUL, (tree, coefficient())) for tree in trees] if borrows else trees
    found: list[Node] = []
    last = 0.0
    for fit in sorted(fit_trees(starts, data, effort), key=lambda fit: fit.loss):
        if last * 1.001 <= fit.loss < math.inf and len(found) < _MINIMA:
            tree = fit.tree()
            if own := rescaled(tree.args[0], tree.args[1].value) if borrows else tree:
                found.append(own)
                last = max(fit.loss, EXACT_LOSS)
    return found


def _best_near(form: Form, minima: Iterable[Node], data: Data, to_beat: float) -> Scored | None:
    shared = len(form.slots) > len(form.names)
    found: list[Scored] = []
    for tree in minima:
        if loss_of(tree, data) < to_beat:  # tying can only make it worse
            targets = coefficient_values(tree)
            starts = [form.values_for(targets, at) for at in range(len(targets) if shared else 1)]
            found += [descend(Fitted(form, own), data, 30) for own in np.unique(starts, axis=0)]
            to_beat = min(to_beat, *[loss for loss, _ in found])
    return min(found, key=itemgetter(0), default=None)


def improved(fitted: Fitted, data: Data) -> Scored:
    """The nearest minimum, by way of the kernel, which solves for linear coefficients exactly."""
    if not fitted.form.slots:
        return loss_of(fitted.tree, data), fitted
    own = descend(fitted, data, 10)
    other = _best_near(fitted.form, _minima([fitted.tree], data, STEADY), data, 0.999 * own[0])
    return other if other and other[0] < own[0] else own


def _restarted(best: Scored, data: Data) -> Scored:
    for _ in range(_ROUNDS):
        (loss, fitted), to_beat = best, 0.999 * best[0]
        minima = (
            _minima(list(restarts(fitted.tree, data)), data, _AGAIN) if loss > EXACT_LOSS else []
        )
        trial = _best_near(fitted.form, minima, data, to_beat)
        if trial is None or trial[0] >= to_beat:
            break
        best = trial
    return best


def _other_signs(fitted: Fitted) -> Iterator[np.ndarray]:
    """With one or two minus signs less and, for a wave, with a phase moved to make up for that."""
    values, names = fitted.values, np.eye(len(fitted.values), dtype=bool)
    waves = any(node.op in (SIN, COS) for node in fitted.form.shape.walk())
    pairs = itertools.combinations_with_replacement(names[values < 0], 2)
    for flipped in [values, *[np.where(a | b, -values, values) for a, b in pairs]]:
        yield flipped
        for name, sign, turn in itertools.product(names if waves else (), (1, -1), (0, np.pi)):
            yield np.where(name, (sign * flipped + turn + np.pi) % (2 * np.pi) - np.pi, flipped)


def plainest(fitted: Fitted, columns: np.ndarray) -> Fitted:
    """The same function, with widths and amplitudes positive and phases within ±π."""
    expected = evaluate(fitted.tree, columns)

    def oddness(values: np.ndarray) -> float:
        first_matter_most = 2 + 1 / np.arange(2, len(values) + 2)
        return float(first_matter_most @ (values < 0) + 3 * np.sum(np.abs(values) > np.pi))

    def is_equal(trial: Fitted) -> bool:
        return np.allclose(evaluate(trial.tree, columns), expected, 0, 1e-10 * np.ptp(expected))

    while True:
        plainer = [own for own in _other_signs(fitted) if oddness(own) < oddness(fitted.values)]
        trial = next(filter(is_equal, (Fitted(fitted.form, own) for own in plainer)), None)
        if trial is None:
            return fitted
        fitted = trial


def search_values(form: Form, observations: Observations, likelihood: Likelihood) -> Fitted | None:
    """Without starting values. None if all that were tried leave it undefined on some row."""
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
            best = _restarted(descend(best[1], data, 30), data)
    if best[0] == math.inf:
        return None
    slowest = with_slowest_waves(tree := best[1].tree, observations.columns, may_add_phase=False)
    if slowest is not tree:
        best = _best_near(form, [slowest], data, 1.001 * best[0] + EXACT_LOSS) or best
    return plainest(best[1], sample.columns)


def fit_form(form: Form, observations: Observations, likelihood: Likelihood) -> Fitted:
    if len(form.names) >= (rows := len(observations.target)):
        raise InputError(f"{form} has {len(form.names)} coefficients, too many for {rows} rows")
    if fitted := search_values(form, observations, likelihood):
        return fitted
    raise InputError(f"{form} is undefined on some row, for all coefficients that were tried")


def assess_form(fitted: Fitted, assess: Assessor, steps: int = 300) -> Assessment | None:
    """Refitted on all rows."""
    data: Data | None = assess.first_rows(fitted.tree)
    for _ in range(assess.rounds):
        if data is not None:
            fitted = descend(fitted, data, steps)[1]
            data = assess.next_rows(fitted.tree, data)
    return assess.as_it_is(fitted.tree, fitted.tie)
