"""From the many formulas of a search to a few, fitted to the training rows and tidied."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from enumsr.density.formula_search import FormulaSearch, RunContext
from enumsr.density.integration.rule import MEDIUM, ROUGH
from enumsr.density.likelihood import DensityAssessor
from enumsr.expression.canonical import add, apply, is_scalar, terms
from enumsr.expression.editing import parts, replace, rewrite
from enumsr.expression.operators import ABS, EXP, SIN, TANH
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import Node, coefficient
from enumsr.selection import ranking as rank
from enumsr.selection.assessment import Assessment
from enumsr.selection.tidying import prune, respelled

_SIFTED_ROWS, _FITTED_ROWS = 15_000, 100_000
_STEPS = 30  # of Fisher scoring
_REACH = 80.0  # nats that refitting and pruning may gain
_SAME_COST = 0.03  # nats, within which two fits are taken for one function
_MOST_EDITS = 3


class _Quota(NamedTuple):
    """How many formulas reach each stage. More lose fewer winners, and take longer."""

    sifted: int
    small: int  # kept for the front, though they are not among the best
    refitted: int
    edited: int
    pruned: int


# In one variable, or on so few rows, a likelihood is cheap.
_CHEAP_ROWS, _IF_CHEAP, _IF_COSTLY = 2000, _Quota(50, 12, 12, 8, 12), _Quota(20, 5, 5, 2, 3)


def distinct(fits: Iterable[Assessment | None]) -> list[Assessment]:
    """Return the fits best first, each function once."""
    return rank.distinct(
        fits, lambda a, b: abs(a.negative_log_likelihood - b.negative_log_likelihood) <= _SAME_COST
    )


def _leading(ranking: list[Assessment], best: int, small: int) -> list[Assessment]:
    return rank.leading(ranking, lambda fit: fit.tree.size, best, small)


def shortlist(search: FormulaSearch, extra: Sequence[Node]) -> list[Assessment]:
    """Return the best few formulas: many are sifted on few rows, and the leaders tidied on more."""
    domain, options = search.domain, search.context.options
    training, steps = ~domain.sample.held_out, 0 if options.objective == "kde" else _STEPS
    cheap = len(domain.columns) == 1 or training.sum() <= _CHEAP_ROWS
    quota = _IF_CHEAP if cheap else _IF_COSTLY
    sift = domain.assessor(training, _SIFTED_ROWS, ROUGH, steps if cheap else steps // 3)
    assess = domain.assessor(training, _FITTED_ROWS, MEDIUM, steps)
    trees = dict.fromkeys([*_contenders(search, sift, quota.sifted), *extra])
    ranking = distinct(search.map(sift, [normal_form(t, sift.observations.columns) for t in trees]))
    if not cheap:
        leaders = _leading(ranking, quota.sifted, 8)
        ranking = distinct(search.map(lambda fit: _extrapolated(fit, sift, assess), leaders))
    ranking = _leading(ranking, 2 * options.top if cheap else options.top, quota.small)
    if not steps:
        return ranking
    stages: list[tuple[int, Callable[[Assessment], Assessment | None]]] = [
        (quota.refitted, lambda fit: assess(fit.tree)),
        (quota.edited, lambda fit: _edited(fit, assess, search.context)),
        (quota.pruned, lambda fit: respelled(prune(fit.tree, assess) or fit, assess)),
    ]
    for most, improve in stages:
        reach = ranking[0].description_length + _REACH if ranking else 0
        leaders = [fit for fit in ranking[:most] if fit.description_length < reach]
        ranking = distinct([*search.map(improve, leaders), *ranking[len(leaders) :]])
    return _leading(ranking, options.top, _IF_CHEAP.small)


def _contenders(search: FormulaSearch, sift: DensityAssessor, most: int) -> list[Node]:
    """Return the search's best densities, those on its front, and its seeds."""
    outcome = search.joint.outcome()
    trees = {(tree.key, tree.scalars): tree for tree in (*outcome.ranked, *outcome.front)}.values()
    valid = list(compress(trees, search.map(lambda tree: bool(sift.integrate(tree)), trees)))
    on_front = {tree.key for tree in outcome.front}
    seeds = search.seeds(lambda tree: bool(sift.integrate(tree)))
    return [*valid[:most], *[tree for tree in valid if tree.key in on_front], *seeds]


def _slight_edits(tree: Node) -> Iterator[Node]:
    """Yield changes too slight for bins to judge: a function dropped, or arguments shifted."""
    for path, node in parts(tree):
        if node.op in (SIN, TANH, ABS):
            yield replace(tree, path, node.args[0])
    if any(node.op > EXP and not is_scalar(terms(node.args[0])[-1]) for node in tree.walk()):
        yield rewrite(tree, _shifted)


def _shifted(node: Node) -> Node:
    return (
        apply(node.op, add(node.args[0], coefficient(0.0)), *node.args[1:])
        if node.op > EXP
        else node
    )


def _edited(fit: Assessment, assess: DensityAssessor, context: RunContext) -> Assessment:
    """Return the fit after those slight edits that shorten its description."""
    for _ in range(_MOST_EDITS):
        edits = filter(None, map(assess, context.sentences(_slight_edits(fit.tree))))
        if (best := min([fit, *edits], key=rank.by_description_length)) is fit:
            break
        fit = best
    return fit


def _extrapolated(
    fit: Assessment, sift: DensityAssessor, assess: DensityAssessor
) -> Assessment | None:
    """Return the fit as judged on the larger sample, less what a refit there would likely gain."""
    judged, gain = assess.as_it_is(fit.tree), fit.tree.unknowns * (assess.total / sift.total - 1)
    return judged and judged._replace(description_length=judged.description_length - gain / 2)
