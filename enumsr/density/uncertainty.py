"""How well a density is known. Its normalising constants move with its other coefficients."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from enumsr.density.model import Density, Factor, Mixture
from enumsr.density.writing import TextWriter, plain_tree, write
from enumsr.expression.editing import coefficient_values, with_coefficients, with_digits
from enumsr.expression.evaluation import log_evaluate
from enumsr.expression.printing import FormPrinter, Printer
from enumsr.regression.naming import coefficient_names
from enumsr.regression.uncertainty import Coefficients, digits_allowed, row_lengths

_STEP = 0.01  # standard errors


def _variations(density: Density) -> Iterator[Density]:
    """The density moved by a step, in each direction whose error is independent of the others."""
    if isinstance(density, Factor):
        values = coefficient_values(density.tree)
        for direction in density.directions:
            yield replace(density, tree=with_coefficients(density.tree, values + _STEP * direction))
        return
    for at, part in enumerate(density.parts):
        for own in _variations(part):
            yield replace(density, parts=[*density.parts[:at], own, *density.parts[at + 1 :]])
    if isinstance(density, Mixture):
        weights = np.array(density.weights)
        for direction in (np.eye(len(weights)) - weights) * np.sqrt(weights / density.rows)[
            :, None
        ]:
            yield replace(density, weights=(weights + _STEP * direction).tolist())


def log_density_errors(density: Density, points: np.ndarray) -> np.ndarray:
    logs, squares = density.log_density(points), np.zeros(points.shape[1])
    for own in _variations(density):
        squares += np.nan_to_num(own.log_density(points) - logs) ** 2
    return np.sqrt(squares) / _STEP


def printed_coefficients(density: Density, symbols: Sequence[str]) -> Coefficients:
    def values_in(own: Density) -> list[float]:
        write(own, TextWriter(printer := Printer(symbols)))
        return [node.value for node in printer.coefficients]

    values = values_in(density)
    moved = np.array([values, *map(values_in, _variations(density))])
    names = coefficient_names(len(values), symbols)
    form = write(density, TextWriter(FormPrinter(symbols, names))).text
    root = (moved[1:] - values).T / _STEP
    return Coefficients.of(form, dict(zip(names, values, strict=True)), root, [True] * len(names))


def digits_for_paper(density: Density, points: np.ndarray, rows: float) -> dict[float, int]:
    """Rounding moves the log density by less than its own error, of about 1/sqrt(rows)."""
    tree = plain_tree(density)
    values, logs = coefficient_values(tree), log_evaluate(tree, points)
    moved = np.array(
        [values, *[coefficient_values(plain_tree(own)) for own in _variations(density)]]
    )

    def is_close(digits: dict[float, int]) -> bool:
        changes = (log_evaluate(with_digits(tree, digits), points) - logs)[np.isfinite(logs)]
        return bool(np.sum(changes**2) * rows <= len(changes))

    return digits_allowed(
        values.tolist(), row_lengths((moved - values).T / _STEP).tolist(), is_close
    )
