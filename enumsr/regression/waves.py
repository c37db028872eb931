"""Whether the rows show a formula's waves.

Far from zero they must count its turns. Otherwise the last digits of the wave's rate act as a
phase, and the rate seems far better known than it is.
"""

import numpy as np

from enumsr.expression.canonical import add, is_scalar, terms
from enumsr.expression.editing import Path, columns_used, grafted, part_at, parts
from enumsr.expression.evaluation import evaluate
from enumsr.expression.operators import ADD, COS, MUL, SIN
from enumsr.expression.tree import Node, branch, coefficient
from enumsr.fitting.evidence import waves_in
from enumsr.selection.assessment import Assessment, Assessor, Estimate

_DISTANT = 10  # times the angle that the rows span
_MOST_PHASE_ERROR = 1.0  # radians, at zero. Beyond it, another count of turns fits about as well.
# Half, once and twice an angle in radians, degrees or half turns.
_RATES_OF_ANGLES, _RATE_SIGMAS = np.outer([0.5, 1, 2], [1, np.pi / 180, np.pi]), 4


def has_uncounted_turns(formula: Assessment, assess: Assessor) -> bool:
    """Return whether the rows leave open how often some wave turns between zero and them.

    A free phase is the angle at zero, so its standard error is the rate's times the distance.
    """
    columns = assess.observations.columns
    if formula.exact or not _distant_waves(formula.tree, columns):
        return False
    tree = with_free_phases(formula.tree, columns)
    waves, freed = _distant_waves(tree, columns), assess.as_it_is(tree)
    return freed is None or any(
        not phase.determined or phase.stderr > _MOST_PHASE_ERROR
        for phase in freed.estimates
        if phase.path[:-2] in waves and len(phase.path) > 1
    )


def has_wave_as_bend(formula: Assessment, columns: np.ndarray) -> bool:
    """Return whether a wave turns too little to show that it is one, and is not of an angle.

    It then only imitates another curve. A sum or product of columns must make half a turn, unless
    its rates are those of angles, and any other argument a whole turn.
    """

    def is_bend(path: Path, wave: Node) -> bool:
        span = np.ptp(evaluate(wave.args[0], columns))
        if any(node.op > MUL for node in wave.args[0].walk()):
            return bool(span < 2 * np.pi)
        inside = [e for e in formula.estimates if e.path[: len(path)] == path]
        rates = [e for e in inside if part_at(formula.tree, e.path[:-1]).op == MUL]
        return span < np.pi and not all(map(_is_rate_of_angle, rates))

    waves = [] if formula.exact else waves_in(formula.tree)
    return any(is_bend(path, node) for path, node in parts(formula.tree) if node in waves)


def _is_rate_of_angle(rate: Estimate) -> bool:
    return bool(np.abs(_RATES_OF_ANGLES - abs(rate.value)).min() < _RATE_SIGMAS * rate.stderr)


def with_free_phases(tree: Node, columns: np.ndarray) -> Node:
    """Return the same function, with a coefficient for the phase of each distant wave."""
    for path in _distant_waves(tree, columns):
        angle = terms(part_at(tree, (*path, 0)))
        phase = coefficient(sum(term.value for term in angle if is_scalar(term)))
        varying = [term for term in angle if not is_scalar(term)]
        tree = grafted(tree, (*path, 0), branch(ADD, (*varying, phase)))
    return tree


def _distant_waves(tree: Node, columns: np.ndarray) -> list[Path]:
    """Return the waves that turn far more between zero and the rows than among the rows."""

    def is_distant(wave: Node) -> bool:
        angle = evaluate(add(*filter(columns_used, terms(wave.args[0]))), columns)
        return bool(np.abs(angle).min() > _DISTANT * max(np.ptp(angle), 1))

    return [path for path, node in parts(tree) if node.op in (SIN, COS) and is_distant(node)]
