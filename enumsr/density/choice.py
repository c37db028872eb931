"""From a formula's search to normalised densities, ranked by description length."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from enumsr.density.candidate import Candidate
from enumsr.density.domain import Domain
from enumsr.density.final_support import cut, widened
from enumsr.density.formula_search import FormulaSearch
from enumsr.density.integration.rule import FINE, MEDIUM
from enumsr.density.likelihood import DensityAssessor, parameters_of, sandwiched
from enumsr.density.model import Factor
from enumsr.density.normalisation import Integral
from enumsr.density.options import DensityOptions
from enumsr.density.sifting import shortlist
from enumsr.expression.canonical import factors, multiply, power, terms
from enumsr.expression.editing import coefficient_values, rewrite, with_coefficients
from enumsr.expression.evaluation import evaluate, log_evaluate
from enumsr.expression.operators import NUMBER, POW
from enumsr.expression.printing import printed_size
from enumsr.expression.tree import Node, coefficient
from enumsr.selection.assessment import Assessment
from enumsr.selection.tidying import snapped

_REFIT_STEPS = 4  # from a fit to the training rows, few are needed
_REFIT_REACH = 10.0  # nats behind the best, beyond which a refit in several variables is skipped
_FEW_ROWS = 300  # suffice for standard errors, which come from the integral
_FEWEST_ROWS_OF_A_TERM, _MANY_ROWS = 2.5, 50_000  # on more, the test takes too long
_STEP = 1e-5  # standard errors


class _SupportOption(NamedTuple):
    domain: Domain
    assess: DensityAssessor
    edge_cost: float  # nats, beyond those of the widest support


class Normaliser:
    """Refits formulas on all rows, and normalises each on the support that suits it best.

    That is the estimated one, or one without the edges that the `leader` does not need.
    """

    def __init__(self, domain: Domain, leader: Node, options: DensityOptions) -> None:
        wider, saving = widened(domain, leader)
        self.refit = _on_all_rows(wider, MEDIUM, 0 if options.objective == "kde" else _REFIT_STEPS)
        self._supports = [_SupportOption(wider, _on_all_rows(wider, FINE), 0.0)]
        if wider is not domain:
            self._supports.append(_SupportOption(domain, _on_all_rows(domain, FINE), saving))

    def candidate(self, final: Assessment, trained: Assessment) -> Candidate | None:
        """Return a formula's fits to all rows and to the training rows, normalised, or None."""
        integrals = [(option, option.assess.integrate(final.tree)) for option in self._supports]
        valid = [(option, integral) for option, integral in integrals if integral]
        if not valid:
            return None
        best = min(valid, key=lambda pair: pair[0].assess.cost(pair[1]) + pair[0].edge_cost)
        (domain, assess, edge_cost), integral = best
        if (density := _normalised(domain, integral)) is None:
            return None
        earlier = integral if final is trained else assess.integrate(trained.tree)
        cost, parameters = assess.cost(integral), parameters_of(final)
        if final.parameter_map:
            final = final._replace(
                covariance_factor=sandwiched(
                    final.covariance_factor, final.tree, final.parameter_map, domain.sample
                )
            )
        return Candidate(
            replace(density, directions=_directions(domain, integral, final)),
            (earlier and _normalised(domain, earlier)) or density,
            printed_size(density.tree),
            parameters,
            cost,
            cost + edge_cost + assess.penalty(final.tree, parameters),
            final if final.parameter_map else None,
        )


def _on_all_rows(domain: Domain, fineness: int, steps: int = 0) -> DensityAssessor:
    rows = len(domain.sample.weights)
    return domain.assessor(np.ones(rows, bool), rows, fineness, steps)


def _divided(tree: Node, log_total: float) -> Node:
    return multiply(tree, coefficient(math.exp(-log_total)))


def _normalised(domain: Domain, integral: Integral) -> Factor | None:
    if abs(integral.log_total) > 700:  # no float holds the constant
        return None
    tree, support = _divided(*integral[:2]), cut(domain.support, integral.edges)
    factor = Factor(domain.columns, domain.origin, tree, support, domain.sampler, np.empty((0, 0)))
    if len(domain.columns) > 1 or not domain.estimated.any():
        return factor
    (values,), bounds = domain.sample.points, np.r_[support.low, support.high]
    is_open = domain.estimated[:, 0] & (bounds + domain.origin != 0)  # zero is a bound by nature
    margins = np.where(is_open, np.abs([values.min(), values.max()] - bounds), 0.0)
    return replace(factor, margins=margins) if margins.any() else factor


def _directions(domain: Domain, integral: Integral, final: Assessment) -> np.ndarray:
    """Return independent errors of the normalised formula's coefficients, one in each row."""
    tree, log_total = integral[:2]
    values, normalised = coefficient_values(tree), coefficient_values(_divided(*integral[:2]))
    moved = [normalised]
    quick = domain.assessor(np.ones(len(domain.sample.weights), bool), _FEW_ROWS, MEDIUM, 0)
    steps = [*quick.directions(tree, final.parameter_map, domain.sample)]
    if margin := _mass_in_margins(domain, integral):
        # The true edges lie anywhere in the margins, and the constant is too low by up to that.
        steps.append((np.zeros(len(values)), margin / math.sqrt(3)))
    for direction, growth in steps:
        variant = with_coefficients(tree, values + _STEP * direction)
        moved.append(coefficient_values(_divided(variant, log_total + _STEP * growth)))
    return np.asarray(np.nan_to_num((np.array(moved)[1:] - normalised) / _STEP))


def _mass_in_margins(domain: Domain, integral: Integral) -> float:
    """Return the density's mass between the outermost samples and the estimated edges."""
    nodes, points = domain.rule(FINE).nodes, domain.sample.points[:, domain.outermost]
    support, beyond = domain.support, np.zeros(nodes.shape[1], bool)
    for side, axis in np.argwhere(domain.estimated):
        beyond |= nodes[axis] > points[axis].max() if side else nodes[axis] < points[axis].min()
    for condition in support.conditions:
        beyond |= evaluate(condition, nodes) < evaluate(condition, points).min()
    return float(integral.shares[beyond].sum())


def choose(search: FormulaSearch, extra: Sequence[Node] = ()) -> list[Candidate]:
    """Return the search's densities, best first. `extra` formulas and named families compete."""
    found = _normalised_shortlist(search, extra)
    return search.families.ranked_with(search.competing, found) if search.families else found


def _normalised_shortlist(search: FormulaSearch, extra: Sequence[Node]) -> list[Candidate]:
    ranking, domain, options = shortlist(search, extra), search.domain, search.context.options
    supported = [fit for fit in ranking if not _has_term_for_few_rows(fit.tree, domain)]
    ranking = supported if supported or search.competing else ranking
    if not ranking:
        return []
    normaliser = Normaliser(domain, ranking[0].tree, options)

    def finished(trained: Assessment) -> tuple[Candidate, Assessment, Assessment] | None:
        may_win = trained.description_length < ranking[0].description_length + _REFIT_REACH
        final = (
            (may_win or len(domain.columns) == 1) and normaliser.refit(trained.tree)
        ) or trained
        return (entry, final, trained) if (entry := normaliser.candidate(final, trained)) else None

    ranked = list(filter(None, search.map(finished, ranking)))
    ranked.sort(key=lambda entry: entry[0].description_length)
    candidates = [entry[0] for entry in ranked]
    if ranked and options.objective != "kde":
        candidates[0] = _snapped(*ranked[0], normaliser, options.max_size)
    return candidates


def _has_term_for_few_rows(tree: Node, domain: Domain) -> bool:
    """Return whether a sum of positive terms has one that accounts for only a row or two."""
    points, weights, *_ = domain.sample
    for total in factors(tree) if domain.sample.total < _MANY_ROWS else ():
        logs = np.array([log_evaluate(term, points) for term in terms(total)])
        shares = np.exp(logs - np.logaddexp.reduce(logs))  # NaN if any term is negative
        if (shares @ weights).min() < _FEWEST_ROWS_OF_A_TERM:
            return True
    return False


def _snapped(
    best: Candidate,
    final: Assessment,
    trained: Assessment,
    normaliser: Normaliser,
    size: int | None,
) -> Candidate:
    """Return the best candidate with round constants, and with the errors of free ones."""
    simpler = normaliser.candidate(snapped(final, normaliser.refit, size), trained) or best
    freed = _with_free_exponents(final.tree, normaliser.refit.observations.columns)
    refitted = freed.key != final.tree.key and normaliser.refit(freed)
    loose = (refitted and normaliser.candidate(refitted, refitted)) or best
    density, fitted = cast(Factor, simpler.density), cast(Factor, loose.density)
    if simpler.parameters < loose.parameters:
        density = replace(density, unsnapped=(fitted.tree, fitted.directions))
    # It keeps the rank of its unrounded fit, which does not depend on the units.
    return simpler._replace(density=density, description_length=best.description_length)


def _with_free_exponents(tree: Node, points: np.ndarray) -> Node:
    """Return the formula with a coefficient for each exponent that a search may have rounded."""

    def freed(node: Node) -> Node:
        if node.op != POW or node.args[1].op != NUMBER or node.args[1].value == -1:
            return node
        base, exponent = node.args
        is_square = exponent.value == 2 and all(node.key != part.key for part in factors(tree))
        is_fixed = is_square or not evaluate(base, points).min() > 0
        return node if is_fixed else power(base, coefficient(exponent.value))

    return rewrite(tree, freed)
