"""Dates and times as elapsed time. The unit and the origin are kept in the column's name."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise

import numpy as np

from enumsr.errors import InputError

_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_FEWEST_UNITS = 3  # that the column spans
_CLOCK = r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([AP]M)?"
_DATE = (
    r"\d{1,4}[-/.年] ?\d\d?[-/.月] ?\d{1,4}[.日]?|\d{4}-\d\d|\d\d/\d{4}"
    r"|(?:\d\d?[-. ]+)?[a-z]{3,9}[-. ]+(?:\d\d?,? )?\d{2,4}"
)
_TIME = re.compile(rf"({_DATE})?[T, ]*(?:{_CLOCK} ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?", re.I)
_ORDERS = ["%Y %m %d", "%Y %m", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"]
_ORDERS += ["%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%m %Y"]
_MOST_SHORT_YEARS = 50  # that dates with two digits for the year can span without doubt
_NO_DATE = datetime(1, 1, 1)
ELAPSED = re.compile(rf".*?({'|'.join(_SECONDS)}) since ([-+:.\d ]+)[)\]]", re.S)


def is_time(cell: str) -> bool:
    """Return whether the cell is a date, a time of day, or both."""
    is_shaped = bool(_TIME.fullmatch(cell)) and any(map(str.isdigit, cell))
    return is_shaped and any(_read(cell, order) for order in _ORDERS)


def _read(cell: str, order: str) -> datetime | None:
    """Return the time in a cell, or None. `order` is that of a date's day, month and year."""
    if not (match := _TIME.fullmatch(cell)):
        return None
    date, days, hours, minutes, seconds, half, zone = match.groups("")
    with suppress(ValueError, OverflowError):
        day = _day(date, order) if date else _NO_DATE
        hour = int(hours) % 12 + 12 * (half.upper() == "PM") if half else int(hours or 0)
        clock = 3600 * hour + 60 * int(minutes or 0) + float(seconds.replace(",", ".") or 0)
        time = day + timedelta(int(days or 0), clock)
        offset = zone.upper().replace("UTC", "Z")
        return datetime.fromisoformat(f"{time}{offset}").astimezone(UTC) if zone else time
    return None


@lru_cache(maxsize=1024)
def _day(date: str, order: str) -> datetime:
    if ("." in date and order[1] == "m") or ("-" not in date and order[1] == "y"):
        raise ValueError("no country writes these parts in this order")
    return datetime.strptime(re.sub(r"[\W年月日]+", " ", date).strip(), order)


def read_times(cells: list[str], refuse: Callable[[str, str], InputError]) -> dict[str, datetime]:
    """Return the time of each cell, under the one order of day and month that reads them all."""
    readings: list[dict[str, datetime]] = []
    for order in _ORDERS:
        readings.append({})
        for cell in cells:
            if (time := _read(cell, order)) is None:
                break
            readings[-1][cell] = time
        if len(readings[0]) == len(cells):  # ISO 8601 has one reading
            break
    times = max(readings, key=len)
    if len(times) < len(cells):
        raise refuse(cells[len(times)], "is not a date or time like the others")
    for other in (reading for reading in readings if len(reading) == len(cells)):
        if doubtful := next((cell for cell in cells if other[cell] != times[cell]), None):
            raise refuse(
                doubtful,
                "reads in more than one order of day, month and year. Write it as YYYY-MM-DD",
            )
    for before, cell in pairwise(cells):
        if _kind(times[before]) != _kind(times[cell]):
            raise refuse(cell, f"cannot be compared with {before!r}: one lacks a date or a zone")
    latest = max(cells, key=times.__getitem__)
    years = times[latest].year - min(times.values()).year
    if years > _MOST_SHORT_YEARS and str(times[latest].year) not in latest:
        raise refuse(latest, "may be in another century. Write the year with four digits")
    falls = [(a, b) for a, b in pairwise(cells) if times[b] < times[a] and times[a].year == 1]
    if len(falls) == 1 and times[falls[0][0]] - times[falls[0][1]] > timedelta(hours=12):
        raise refuse(falls[0][1], "may be on the next day. Write the date with each time")
    return times


def _kind(time: datetime) -> tuple[bool, bool]:
    return time.year == _NO_DATE.year, time.tzinfo is None


def choose_scale(times: list[datetime]) -> tuple[str, str]:
    """Return a unit that suits the span of the times, and the earliest of them as the origin."""
    span = (max(times) - (origin := min(times))).total_seconds()
    unit = next((u for u, size in _SECONDS.items() if span >= _FEWEST_UNITS * size), "seconds")
    if origin.year == _NO_DATE.year:
        return unit, origin.timetz().isoformat()
    if all(time.time() == _NO_DATE.time() and not time.tzinfo for time in times):
        return "days", origin.date().isoformat()
    return unit, origin.isoformat(" ")


def elapsed_name(name: str, unit: str, origin: str) -> str:
    """Return a name such as `date (days since 2020-01-01)`, which keeps the column's symbol."""
    if name.endswith((")", "]")):
        return f"{name[:-1]}, {unit} since {origin}{name[-1]}"
    return f"{name or 'time'} ({unit} since {origin})"


def elapsed(times: list[datetime], unit: str, origin: str) -> np.ndarray:
    """Return the time since the origin, in the unit."""
    start = _read(origin, _ORDERS[0])
    if start is None or any(_kind(time) != _kind(start) for time in times[:1]):
        raise InputError(f"the times cannot be counted from {origin}: one lacks a date or a zone")
    return np.array([(time - start).total_seconds() for time in times]) / _SECONDS[unit]
