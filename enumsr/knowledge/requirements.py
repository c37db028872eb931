"""Requirements on a formula: their texts, the region where they hold, and contradictions."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from enumsr.errors import InputError

_NUMBER = r"[-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_NAME = r"[^\W\d]\w*"
_TEST = rf"(?:(?P<sign>[<>]=?|==?)(?P<limit>{_NUMBER})|(?P<finite>finite))"
_SYNTAXES = (  # by the order of the derivative
    rf"(?P<y>{_NAME})(?:\((?P<at>{_NAME}={_NUMBER}(?:,{_NAME}={_NUMBER})*)\))?{_TEST}",
    rf"d(?P<y>{_NAME})/d(?P<x>{_NAME}){_TEST}",
    rf"d\^?2(?P<y>{_NAME})/d(?P<x>{_NAME})\^?2{_TEST}",
)
_TYPOGRAPHY = str.maketrans({"≥": ">=", "≤": "<=", "−": "-", "∞": "inf", "²": "2", "∂": "d"})
_EXAMPLES = "y >= 0, dy/dx <= 0, d2y/dx2 >= 0, y(x=0) = 0, y(x=inf) = 1 or y(x=inf) finite"
_MOST_REQUIREMENTS = 20
_OFF_ZERO = 1e-9  # of the range: where the region of a column that is never zero ends


@dataclass(frozen=True)
class Requirement:
    """Bounds on the formula's value, or on its derivative of some order along a column."""

    text: str
    low: float
    high: float
    order: int = 0
    column: int = 0
    at: dict[int, float] = field(default_factory=dict)  # columns that are fixed, perhaps infinite

    @property
    def is_limit(self) -> bool:
        """Return whether it is about a limit at infinity."""
        return not all(map(math.isfinite, self.at.values()))


def parse_requirements(
    texts: Sequence[str], symbols: Sequence[str], target: str
) -> list[Requirement]:
    """Return the requirements in these texts. `y` is the target, and `x` an only input."""
    if len(texts) > _MOST_REQUIREMENTS:
        raise InputError(
            f"there are {len(texts)} requirements, and the limit is {_MOST_REQUIREMENTS}"
        )
    return [_parsed(text, symbols, target) for text in texts]


def _parsed(text: str, symbols: Sequence[str], target: str) -> Requirement:
    def column(name: str) -> int:
        if name not in symbols and not (name == "x" and len(symbols) == 1):
            raise InputError(f"in '{text}', '{name}' is none of the inputs: {', '.join(symbols)}")
        return symbols.index(name) if name in symbols else 0

    plain = re.sub(r"\s", "", text.translate(_TYPOGRAPHY))[:200].replace("**", "^")
    matches = [re.fullmatch(syntax, plain) for syntax in _SYNTAXES]
    found = [(n, m.groupdict()) for n, m in enumerate(matches) if m and m["y"] in ("y", target)]
    if not found:
        raise InputError(f"cannot read the requirement '{text}'. Write it like {_EXAMPLES}")
    order, parts = found[-1]
    pairs = [pair.split("=") for pair in (parts.get("at") or "").split(",") if pair]
    at = {column(name): float(value) for name, value in pairs}
    sign, limit = parts["sign"] or "", float(parts["limit"] or 0)
    if not math.isfinite(limit):
        raise InputError(f"the requirement '{text}' needs a finite bound")
    if not at and sign[:1] not in ("<", ">"):
        raise InputError(f"'{text}' must be an inequality, or name a place, as in {_EXAMPLES}")
    low = limit if sign[:1] in (">", "=") else -math.inf
    high = limit if sign[:1] in ("<", "=") else math.inf
    return Requirement(text.strip(), low, high, order, column(parts["x"]) if order else 0, at)


def region_of(columns: np.ndarray, bounds: Mapping[int, Any]) -> np.ndarray:
    """Return where inequalities must hold, with the shape (2, variables).

    By default that is the rows' range and half as much again on each side, with no new sign.
    """
    first, last = columns.min(axis=1), columns.max(axis=1)
    span = last - first
    low, high = first - span / 2, last + span / 2
    low = np.where(first >= 0, np.maximum(low, np.minimum(first, _OFF_ZERO * span)), low)
    high = np.where(last <= 0, np.minimum(high, np.maximum(last, -_OFF_ZERO * span)), high)
    for column, (least, most) in bounds.items():
        low[column] = low[column] if least is None else least
        high[column] = high[column] if most is None else most
        if not low[column] < high[column]:
            raise InputError(
                f"bounds must rise, and not run from {low[column]:g} to {high[column]:g}"
            )
    return np.array([low, high])


def check_consistent(requirements: Sequence[Requirement], region: np.ndarray) -> None:
    """Refuse requirements that no function meets, and name the fewest that contradict."""
    for column in range(region.shape[1]):
        (low, high), margin = region[:, column], 2 * _OFF_ZERO * np.ptp(region[:, column])
        along = [r for r in requirements if set(r.at) <= {column}]
        along = [r for r in along if r.column == column or not r.order]
        # Beyond the region, only a limit is taken to continue what holds within it.
        along = [
            r for r in along if r.is_limit or low - margin <= r.at.get(column, low) <= high + margin
        ]
        if len(along) > 1 and not _is_feasible(along, column, region[:, column]):
            for requirement in along.copy():
                if not _is_feasible(
                    rest := [r for r in along if r is not requirement], column, region[:, column]
                ):
                    along = rest
            listed = " and ".join(f"'{requirement.text}'" for requirement in along)
            raise InputError(f"the requirements {listed} contradict each other")


def _is_feasible(requirements: Sequence[Requirement], column: int, ends: np.ndarray) -> bool:
    """Return whether values at some places along a column can meet them, by linear programming."""
    from scipy.optimize import linprog  # slow to import

    span = ends[1] - ends[0]
    named = {r.text: (r.at[column] - ends[0]) / span for r in requirements if r.at}
    named = {text: float(np.clip(place, -1e3, 1e3)) for text, place in named.items()}
    places = np.unique([*np.linspace(0, 1, 5), *named.values()])
    first = np.diff(np.eye(len(places)), axis=0) / np.diff(places)[:, None]
    second = 2 * np.diff(first, axis=0) / (places[2:] - places[:-2])[:, None]
    rows, limits = [], []
    for requirement in requirements:
        values = (np.eye(len(places)), first, second)[requirement.order]
        values = values[places == named[requirement.text]] if requirement.at else values
        bounds = (-1, requirement.low), (1, requirement.high)
        for row, (sign, bound) in itertools.product(values, bounds):
            if math.isfinite(bound):
                rows.append(sign * row)
                limits.append(sign * bound * span**requirement.order)
    if not any(limits):
        return True
    scaled = np.array(limits) / np.abs(limits).max()
    return bool(linprog(np.zeros(len(places)), rows, scaled, bounds=(None, None)).status != 2)
