"""The catalogue's laws as a table's formulas: which come close, and how they join the ranking."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import COEFFICIENT, EXP, FUNCTIONS, MUL, POW
from enumsr.expression.rewriting.aliases import with_slowest_waves
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import Node
from enumsr.fitting.evidence import either, formula_cost, turns_cost
from enumsr.fitting.likelihoods import EXACT_LOSS, Likelihood, Observations
from enumsr.fitting.linearisation import loss_of
from enumsr.fitting.weighted import Data
from enumsr.forms.catalogue import INPUTS, Law
from enumsr.forms.centring import fit_form_anywhere
from enumsr.forms.fitting import assess_form, fit_near, fit_shape
from enumsr.forms.form import Fitted, Form
from enumsr.grammar.prior import steepness_cost
from enumsr.regression.searching import Space
from enumsr.search.rows import well_spread
from enumsr.selection.assessment import Assessment, Assessor, LawFit, estimates_of
from enumsr.selection.coordinates import coordinates_for, round_origins
from enumsr.selection.ranking import by_description_length

_SCREENED_ROWS = 128
_MOST_COLUMN_SETS = 3
_MANY_E_FOLDINGS = 30  # between an exponential and its factor in front
_SHORTLIST = 20  # laws whose parameters are fitted, after a quick fit of every law's shape
_REACH = 25.0  # nats by which a law's rough description length may trail the leading formula's
_NATS_PER_PARAMETER = 3.0  # in that length


class Candidate(NamedTuple):
    """A law, fitted to some of a table's columns."""

    law: Law
    columns: tuple[int, ...]  # for its inputs
    fitted: Fitted


class _Placed(NamedTuple):
    """A law in some of a table's columns."""

    law: Law
    columns: tuple[int, ...]
    form: Form


def close_laws(
    laws: Sequence[Law],
    leaders: Sequence[Node],
    symbols: Sequence[str],
    table: Observations,
    likelihood: Likelihood,
    space: Space,
) -> list[Candidate]:
    """Return the laws that fit about as well as the search's leaders, in the columns of those."""
    rows, systems = well_spread(table, _SCREENED_ROWS), coordinates_for(table.columns)
    data = Assessor(rows, likelihood).rough_rows(leaders[0])

    def rough_length(fitted: Node, parameters: int, view: Data) -> float:
        misfit = 0.5 * rows.weights.sum() * math.log(max(loss_of(fitted, view), EXACT_LOSS))
        return float(misfit + _NATS_PER_PARAMETER * parameters)

    limit = _REACH + min(rough_length(tree, tree.unknowns, data) for tree in leaders)
    if loss_of(leaders[0], data) <= EXACT_LOSS:  # only a name is sought, which should cost little
        laws = [law for law in laws if _functions(law.form.shape) == _functions(leaders[0])]
        leaders = leaders[:1]
    views = [data._replace(columns=system.of(rows).columns) for system in systems]
    screened = [
        (score + placed.law.cost, placed, shape)
        for placed in _placed(laws, leaders, symbols)
        if len(placed.form.names) < len(rows.target) - 1
        for view in views
        if (shape := fit_shape(placed.form, view))
        and (score := rough_length(shape, len(placed.form.names), view)) < limit
    ]
    candidates: dict[Form, Candidate] = {}
    for _, (law, columns, form), shape in sorted(screened, key=itemgetter(0))[:_SHORTLIST]:
        if systems[-1].are_the_users:
            slowest = with_slowest_waves(shape, table.columns, may_add_phase=False)
            fitted = fit_near(form, slowest, data, law.positive)
        else:
            fitted = None if form in candidates else _fit_from_origins(form, table, likelihood)
        if fitted and space.holds(fitted.tree, rows.columns):
            candidates[form] = Candidate(law, columns, fitted)
    return list(candidates.values())


def _functions(tree: Node) -> set[int]:
    """Return the kinds of function in a tree. A sine and a cosine are of one kind."""
    return {FUNCTIONS[node.op].domain for node in tree.walk() if node.op in FUNCTIONS}


def _placed(
    laws: Sequence[Law], leaders: Sequence[Node], symbols: Sequence[str]
) -> Iterator[_Placed]:
    """Yield each law in each order of the columns that a leader uses."""
    used = [tuple(columns_used(tree)) for tree in leaders] + [(0,)] * (len(symbols) == 1)
    sets = [columns for columns in dict.fromkeys(used) if 0 < len(columns) <= len(INPUTS)]
    for columns, law in itertools.product(sets[:_MOST_COLUMN_SETS], laws):
        for order in itertools.permutations(columns) if len(columns) == law.inputs else ():
            yield _Placed(law, order, law.in_columns(order, symbols))


def _fit_from_origins(form: Form, table: Observations, likelihood: Likelihood) -> Fitted | None:
    """Return a fit to columns far from zero, or None if the form has none."""
    try:
        return fit_form_anywhere(form, table, likelihood, prefers_origins=True)
    except InputError:
        return None


def assessed_laws(candidates: Sequence[Candidate], assess: Assessor) -> list[Assessment]:
    """Return the laws whose parameters make sense, as formulas, best first.

    A law is as probable beforehand as its structure and its place in the catalogue together.
    """
    columns, formulas = assess.observations.columns, []
    for law, inputs, fitted in candidates:
        try:
            fit = assess_form(fitted, assess)
        except InputError:  # a parameter is beyond floating point
            continue
        if fit is None or not _makes_sense(law, fit, columns[inputs[0]]):
            continue
        as_structure = formula_cost(normal_form(fit.tree, columns), columns)
        as_law = law_cost(law, fit.tree, columns)
        length = fit.description_length - as_structure + either(as_structure, as_law)
        named = LawFit(law.name, law.also, fit, as_law)
        formulas.append(_as_formula(fit)._replace(description_length=length, law=named))
    return sorted(formulas, key=by_description_length)


def law_cost(law: Law, fitted: Node, columns: np.ndarray) -> float:
    """Return minus the log prior of a law in its columns, with its signs, turns and exponents."""
    exponents = {node.args[1].value: node.args[1] for node in fitted.walk() if node.op == POW}
    steepness = sum(
        steepness_cost(exponent) for exponent in exponents.values() if exponent.unknowns
    )
    for node in fitted.walk():  # as in Arrhenius's law of a calendar year
        if node.op == EXP:
            least = float(np.abs(evaluate(node.args[0], columns)).min())
            steepness += 3 * math.log(max(least / _MANY_E_FOLDINGS, 1))
    places = math.log(math.perm(len(columns), law.inputs))
    signs = math.log(2) * len(law.positive)  # each has all its prior on one side of zero
    return law.cost + places - signs + steepness + turns_cost(fitted, columns)


def _makes_sense(law: Law, fit: Assessment, x: np.ndarray) -> bool:
    """Return whether the parameters lie where they should, and all but an amplitude are known."""
    tree, indices = law.form.indexed
    amplitude = indices[-1] if tree.op == MUL and tree.args[-1].op == COEFFICIENT else None
    positive = [(fit.estimates[index], index == amplitude) for index in law.positive]
    places = [fit.estimates[index] for index in law.within]
    origin = round_origins(x[None])[0]  # from which the form may measure
    return (
        all(estimate.determined for estimate in fit.estimates)
        and all(own.value > (0 if is_amplitude else own.stderr) for own, is_amplitude in positive)
        and all(place.stderr < np.ptp(x) for place in places)
        and all(any(x.min() <= p.value + zero <= x.max() for zero in (0, origin)) for p in places)
    )


def _as_formula(fit: Assessment) -> Assessment:
    """Return a form's fit with errors for the coefficients of its tree, as a search's has them."""
    assert fit.parameter_map
    factor = fit.parameter_map.mixing @ fit.covariance_factor
    estimates = estimates_of(fit.tree, None, factor, np.ones(len(factor), bool))
    return fit._replace(estimates=estimates, covariance_factor=factor, parameter_map=None)


def with_laws(
    found: Sequence[Assessment],
    laws: Sequence[Assessment],
    is_same: Callable[[Assessment, Assessment], bool],
) -> list[Assessment]:
    """Return the search's formulas and the laws, in any order.

    A formula that is a law, or one with its exponents fixed, gets that name. It stands once, in the
    law's spelling unless its own has plainer constants.
    """
    formulas = list(found)
    exact = min([f for f in found if f.exact], key=by_description_length, default=None)
    for law in laws:
        equals = [f for f in formulas if is_same(f.unsnapped or f, law) and not f.exact]
        equals += [f for f in formulas if f is exact and law.exact]
        if (law.exact and exact and not equals) or any(formula.law for formula in equals):
            continue  # a likelier law has named it
        plain = [f for f in equals if f.exact or f.rank < (f.unsnapped or f).rank]
        spelled = min(plain, key=by_description_length, default=law)
        length = min(map(by_description_length, [law, *equals]))
        formulas = [
            formula._replace(law=formula.law or law.law)
            if is_same(formula.generalisations[-1], law) and not formula.exact
            else formula
            for formula in formulas
            if not any(formula is equal for equal in equals)
        ]
        formulas.append(spelled._replace(description_length=length, law=law.law))
    return formulas
