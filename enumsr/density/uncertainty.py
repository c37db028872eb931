"""How well a density is known. Its normalising constants move with its other coefficients."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from enumsr.density.model import Density, Factor, Mixture
from enumsr.density.writing import TextWriter, plain_tree, product_of_sums, sides, write
from enumsr.expression.editing import coefficient_values, with_coefficients, with_digits
from enumsr.expression.evaluation import log_evaluate
from enumsr.expression.naming import coefficient_names
from enumsr.expression.operators import COEFFICIENT
from enumsr.expression.printing import FormPrinter, Printer
from enumsr.expression.tree import Node
from enumsr.selection.uncertainty import Coefficients, digits_allowed, row_lengths

_STEP = 0.01  # standard errors
# Printed coefficients are linear in the stored ones. A short step is lost beside a far origin.
_LINEAR_STEP = 0.5


def variations(density: Density, step: float) -> Iterator[Density]:
    """Yield the density moved by so many standard errors, in each independent direction."""
    if isinstance(density, Factor):
        values = coefficient_values(density.tree)
        for direction in density.directions:
            yield replace(density, tree=with_coefficients(density.tree, values + step * direction))
        return
    for index, part in enumerate(density.parts):
        before, after = density.parts[:index], density.parts[index + 1 :]
        for moved in variations(part, step):
            yield replace(density, parts=[*before, moved, *after])
    if isinstance(density, Mixture):
        weights = np.array(density.weights)
        errors = np.sqrt(weights / density.rows)
        for direction in (np.eye(len(weights)) - weights) * errors[:, None]:
            yield replace(density, weights=(weights + step * direction).tolist())


def log_density_errors(density: Density, points: np.ndarray) -> np.ndarray:
    """Return the standard error of the log density at each point."""
    logs, squares = density.log_density(points), np.zeros(points.shape[1])
    for moved in variations(density, _STEP):
        squares += np.nan_to_num(moved.log_density(points) - logs) ** 2
    return np.sqrt(squares) / _STEP


def _printed_trees(density: Density) -> Iterator[Node]:
    """Yield the trees in the order in which `write` prints them."""
    for tree, conditions in itertools.chain(*product_of_sums(density)):
        yield tree
        yield from (sides(condition)[0] for condition in conditions)


def _stored_values(density: Density) -> np.ndarray:
    """Return the printed coefficients, in an order that their values cannot change."""
    return np.concatenate([*map(coefficient_values, _printed_trees(density))])


def printed_coefficients(density: Density, symbols: Sequence[str]) -> Coefficients:
    """Return the coefficients of the printed formula, with their errors."""
    printer, stored = Printer(symbols), []
    for tree in _printed_trees(density):
        tree = with_coefficients(tree, coefficient_values(tree))  # so that no node is shared
        stored += [node for node in tree.walk() if node.op == COEFFICIENT]
        printer.write(tree)
    order = [stored.index(node) for node in printer.coefficients]
    table = np.array([*map(_stored_values, (density, *variations(density, _LINEAR_STEP)))])
    values, names = table[0, order].tolist(), coefficient_names(len(order), symbols)
    form = write(density, TextWriter(FormPrinter(symbols, names))).text
    covariance_factor = (table[1:] - table[0]).T[order] / _LINEAR_STEP
    return Coefficients.of(
        form, dict(zip(names, values, strict=True)), covariance_factor, [True] * len(names)
    )


def digits_for_paper(density: Density, points: np.ndarray, rows: float) -> dict[float, int]:
    """Return digits whose rounding moves the log density by less than its error, 1/sqrt(rows)."""
    tree = plain_tree(density)
    values, logs = coefficient_values(tree), log_evaluate(tree, points)
    variants = (density, *variations(density, _LINEAR_STEP))
    moved = np.array([coefficient_values(plain_tree(variant)) for variant in variants])

    def is_close(digits: dict[float, int]) -> bool:
        changes = (log_evaluate(with_digits(tree, digits), points) - logs)[np.isfinite(logs)]
        return bool(np.sum(changes**2) * rows <= len(changes))

    errors = row_lengths((moved - values).T / _LINEAR_STEP)
    return digits_allowed(values.tolist(), errors.tolist(), is_close)
