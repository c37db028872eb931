"""The order in which the shortcuts run."""

from collections.abc import Iterator, Sequence

import numpy as np

from enumsr.expression.tree import Node
from enumsr.search.context import SearchContext
from enumsr.search.expand.completions import Library
from enumsr.search.lanes import Lane
from enumsr.search.seeds import linear
from enumsr.search.seeds.bends import bent_power_laws
from enumsr.search.seeds.logarithms import logarithms_of_polynomials
from enumsr.search.seeds.pairs import pairs_of_functions
from enumsr.search.seeds.power_sums import sums_of_power_laws
from enumsr.search.seeds.series import series
from enumsr.search.tuning import BREADTHS, MOST_FREE_EXPONENTS


def rounds_of_seeds(
    lanes: Sequence[Lane], library: Library, bench: SearchContext, share: slice
) -> Iterator[tuple[Lane, list[Node]]]:
    """Power laws first. Then a share of the others take turns, a moment each."""
    main, meter = lanes[0], bench.meter
    sources = [(main, linear.rational_functions(bench.data, meter))]
    for lane in lanes:
        laws = linear.power_law_exponents(lane.outer.data, meter)
        yield lane, [linear.power_law(exponents) for exponents in laws]
        if laws and lane is main:
            sources.append((lane, bent_power_laws(laws[0])))
        sources.append((lane, _sums_of_monomials(lane, laws, library, bench)))
        sources.append((lane, linear.polynomials(lane.outer.data, meter)))
    sources += [(main, series(bench)), (main, pairs_of_functions(bench.variables))]
    sources.append((main, logarithms_of_polynomials(bench)))
    sources = sources[share]
    for lane, source in sources:
        if (seeds := next(source, None)) is not None:
            sources.append((lane, source))
            yield lane, seeds


def _sums_of_monomials(
    lane: Lane, laws: list[np.ndarray], library: Library, bench: SearchContext
) -> Iterator[list[Node]]:
    data, in_logs = lane.outer.data, lane.outer.in_logs
    monomials = library.monomials(BREADTHS[0].monomials)
    yield from linear.sparse_sums(data, monomials, [] if in_logs else laws, in_logs, bench.meter)
    if laws and 1 <= len(library.positive) <= MOST_FREE_EXPONENTS:
        first = linear.power_law(laws[0])
        yield from sums_of_power_laws(first, library.positive, monomials, data, bench)
