"""From the many formulas of a search to a few, fitted to the training rows and tidied."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from operator import attrgetter

from enumsr.density.block import MOST_SEED_NODES, Block, Setting
from enumsr.density.integration.rule import MEDIUM, ROUGH
from enumsr.density.likelihood import DensityAssessor
from enumsr.expression.canonical import add, apply, is_scalar, terms
from enumsr.expression.editing import parts, rewrite
from enumsr.expression.editing import replace as replace_part
from enumsr.expression.operators import ABS, EXP, SIN, TANH
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import Node, coefficient
from enumsr.selection.assessment import Assessment
from enumsr.selection.tidying import prune, respelled

_SIFTED_ROWS, _FITTED_ROWS = 15_000, 100_000
_REACH = 80.0  # nats that refitting and pruning may gain

_by_length = attrgetter("description_length")


def distinct(found: Iterable[Assessment | None]) -> list[Assessment]:
    """By description length, without those that repeat a shorter one's function."""
    kept: list[Assessment] = []
    for own in sorted(filter(None, found), key=_by_length):
        cost = own.negative_log_likelihood
        if all(abs(cost - other.negative_log_likelihood) > 0.03 for other in kept):
            kept.append(own)
    return kept


def _leading(ranking: list[Assessment], count: int, shorter: int) -> list[Assessment]:
    """The best, and some of those that beat everything shorter than themselves."""
    front: list[Assessment] = []
    for own in ranking:
        if not front or own.tree.size < front[-1].tree.size:
            front.append(own)
    return distinct([*ranking[:count], *front[:shorter], *front[-1:]])


def shortlist(block: Block, extra: Sequence[Node]) -> list[Assessment]:
    """Many formulas are sifted on few rows; the best are fitted, pruned and respelled on more."""
    domain, options = block.domain, block.setting.options
    outcome, training = block.joint.outcome(), ~domain.sample.held_out
    cheap = len(domain.columns) == 1 or training.sum() <= 2000
    steps = 0 if options.objective == "kde" else 30
    sift = domain.assessor(training, _SIFTED_ROWS, ROUGH, steps if cheap else steps // 3)
    assess = domain.assessor(training, _FITTED_ROWS, MEDIUM, steps)
    trees = {(t.key, t.scalars): t for t in (*outcome.ranked, *outcome.front)}
    valid = list(
        compress(trees.values(), block.map(lambda t: bool(sift.integrate(t)), trees.values()))
    )
    front = [tree for tree in valid if any(tree.key == own.key for own in outcome.front)]
    seeds = {tree.key: tree for tree in block.seeds}  # a later start is a better one
    contenders = dict.fromkeys([*valid[: 50 if cheap else 20], *front, *seeds.values(), *extra])
    sifted = distinct(
        block.map(sift, [normal_form(t, sift.observations.columns) for t in contenders])
    )
    if not cheap:
        sifted = distinct(
            block.map(lambda own: _projected(own, sift, assess), _leading(sifted, 20, 8))
        )
    ranking = _leading(sifted, 2 * options.top if cheap else options.top, 12 if cheap else 5)
    if not steps:
        return ranking
    stages: list[tuple[int, Callable[[Assessment], Assessment | None]]] = [
        (12 if cheap else 5, lambda found: assess(found.tree)),
        (8 if cheap else 2, lambda found: _refined(found, assess, block.setting)),
        (12 if cheap else 3, lambda found: _pruned(found, assess)),
    ]
    for most, improve in stages:  # only those that may yet win are worth the time
        reach = ranking[0].description_length + _REACH if ranking else 0
        leaders = [found for found in ranking[:most] if found.description_length < reach]
        ranking = distinct([*block.map(improve, leaders), *ranking[len(leaders) :]])
    return _leading(ranking, options.top, 12)


def _neighbours(tree: Node) -> Iterator[Node]:
    """Changes too slight for bins to judge: a function that does nothing, or a missing shift."""
    for path, node in parts(tree):
        if node.op in (SIN, TANH, ABS):
            yield replace_part(tree, path, node.args[0])
    unshifted = [
        node for node in tree.walk() if node.op > EXP and not is_scalar(terms(node.args[0])[-1])
    ]
    if unshifted:
        yield rewrite(tree, _shifted)


def _shifted(node: Node) -> Node:
    return apply(node.op, add(node.args[0], coefficient(0.0))) if node.op > EXP else node


def _refined(found: Assessment, assess: DensityAssessor, setting: Setting) -> Assessment:
    for _ in range(3):
        options = map(assess, setting.sentences(_neighbours(found.tree), MOST_SEED_NODES))
        best = min(filter(None, options), key=_by_length, default=found)
        if best.description_length >= found.description_length:
            break
        found = best
    return found


def _pruned(found: Assessment, assess: DensityAssessor) -> Assessment:
    return respelled(prune(found.tree, assess) or found, assess)


def _projected(
    found: Assessment, sift: DensityAssessor, assess: DensityAssessor
) -> Assessment | None:
    """On the larger sample, less what a refit there can be expected to gain."""
    own, gain = assess.as_it_is(found.tree), found.tree.unknowns * (assess.total / sift.total - 1)
    return own and own._replace(description_length=own.description_length - gain / 2)
