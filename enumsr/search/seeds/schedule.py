"""The seed sources, and the order in which they run."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from enumsr.expression.tree import Node
from enumsr.search.context import SearchContext
from enumsr.search.expand.completions import CompletionTables
from enumsr.search.seeds import additive, linear, powers, shapes
from enumsr.search.seeds.target import Target
from enumsr.search.transforms import TargetTransform

Source = Callable[[Target], Iterator[list[Node]]]  # it yields a moment's worth of seeds at a time

# By name, so that `benchmarks/ablation.py` can switch each off.
FIRST: dict[str, Source] = {"power laws": powers.power_laws}
FOR_EACH_TRANSFORM: dict[str, Source] = {
    "sums of monomials": linear.sums_of_monomials,
    "polynomials": linear.polynomials,
    "sums of power laws": powers.sums_of_power_laws,
    "additive models": additive.additive_seeds,
}
FOR_THE_TARGET: dict[str, Source] = {
    "rational functions": linear.rational_functions,
    "bent power laws": powers.bent_power_laws,
    "series": shapes.series,
    "pairs": shapes.pairs,
}


def rounds_of_seeds(
    transforms: Sequence[TargetTransform],
    tables: CompletionTables,
    context: SearchContext,
    share: slice,
    cost_of_round: Callable[[], float],
) -> Iterator[tuple[int, list[Node]]]:
    """Yield rounds of seeds, each with its transform's number.

    The source that has had the least work goes next. That includes the fitting of its seeds.
    """
    targets = list(enumerate(Target(transform, tables, context) for transform in transforms))
    first = [(n, source(target)) for n, target in targets for source in FIRST.values()]
    others = [(0, source(targets[0][1])) for source in FOR_THE_TARGET.values()]
    others[1:1] = [(n, source(t)) for n, t in targets for source in FOR_EACH_TRANSFORM.values()]
    turns = [(0.0, place, *turn) for place, turn in enumerate(first + others[share])]
    while turns:
        spent, place, number, source = heapq.heappop(turns)
        if (seeds := next(source, None)) is not None:
            yield number, seeds
            heapq.heappush(turns, (spent + cost_of_round(), place, number, source))
