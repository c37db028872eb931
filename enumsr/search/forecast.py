"""How many formulas an exhaustive search will fit, and how long that will take."""

from collections.abc import Iterable
from typing import NamedTuple

from enumsr.fitting.kernels.least_squares import Effort
from enumsr.search.shortest_first import Item

_STEPS = 8000  # of the enumeration, from which the rest is extrapolated
_PERIODS = (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60), ("s", 1))


class Forecast(NamedTuple):
    formulas: float
    seconds: float  # on one core

    def sentence(self, cores: int) -> str:
        """Return the estimate in words."""
        seconds = max(self.seconds / cores, 1)
        unit, period = next(((u, p) for u, p in _PERIODS if seconds >= 2 * p), _PERIODS[-1])
        count, time = map(_roughly, (self.formulas, seconds / period))
        return f"About {count} formulas to fit, in roughly {time} {unit} on {cores} core(s)."


def _roughly(value: float) -> str:
    short = f"{value:.2g}"
    return f"{float(short):,.0f}" if value < 1e12 else short


def forecast(items: Iterable[Item], effort: Effort, rows: int, max_size: int) -> Forecast:
    """Return an estimate from the smallest sizes, as if the totals kept growing at that rate."""
    totals, formulas, price, steps = {0: (0, 0.0)}, 0, 0.0, 0
    for item in items:
        if item.is_finished:
            return Forecast(formulas, price / 1e9)
        totals.setdefault(item.size, (formulas, price))
        formulas, price = formulas + bool(item.tree), price + item.price(effort, rows)
        if (steps := steps + item.steps) > _STEPS and (
            len(set(totals.values())) > 4 or steps > 10 * _STEPS
        ):
            break
    last = max(totals)
    # Odd and even sizes often differ, so the rate is taken over two.
    earlier = max(size for size in totals if size <= max(last - 2, 0))
    grown = [
        max(now * max(now / before, 1) ** min((max_size - last) / (last - earlier), 50), least)
        if before
        else least
        for now, before, least in zip(totals[last], totals[earlier], (formulas, price), strict=True)
    ]
    return Forecast(grown[0], grown[1] / 1e9)
