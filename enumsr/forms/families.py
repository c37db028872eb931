"""The catalogue of named distributions, and their mixtures, shifts and truncations."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files

import msgspec

from enumsr.errors import InputError
from enumsr.expression.tree import Node
from enumsr.forms.parsing import parse_template

SUMMARIES = ("mean", "sd", "cv", "median", "spread", "logmean", "logsd")
_MOST_COMPONENTS = 4


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    form: str
    start: dict[str, str] = {}
    low: str = ""
    high: str = ""
    end: str = ""
    places: list[str] = []
    signed: list[str] = []
    tail_indices: list[str] = []
    shares: list[str] = []
    shifted: bool = False
    proportional: bool = False
    weight: float = 1.0
    also: list[str] = []


class _File(msgspec.Struct, forbid_unknown_fields=True):
    continuous: dict[str, _Entry]
    discrete: dict[str, _Entry]
    derived: dict[str, float]


@dataclass(frozen=True)
class Family:
    """A family of distributions of `x`. Its texts are as `families.toml` describes them."""

    name: str
    form: str
    # Each parameter's kind: positive, place, signed, tail index, share or weight, and for an edge
    # low or high.
    kinds: dict[str, str]
    low: str
    high: str
    end: str
    starts: list[dict[str, str]]  # for each component, from `SUMMARIES`
    is_discrete: bool
    is_normalised: bool
    weight: float
    is_shifted: bool = False  # whether the starts are those of the distance from `low`
    is_truncated: bool = False

    @cached_property
    def template(self) -> Node:
        """Return the form's tree. Its variables are x and then the parameters."""
        return self.parsed(self.form)

    def parsed(self, text: str) -> Node:
        """Return the tree of a text in x and the parameters."""
        return parse_template(text, ("x", *self.kinds))

    @property
    def cost(self) -> float:
        """Return minus the logarithm of its share among the continuous or the discrete families."""
        total = sum(f.weight for f in catalogue() if f.is_discrete == self.is_discrete)
        return math.log(total / self.weight)

    def truncated(self, low: bool, high: bool) -> "Family":
        """Return the family with a fitted edge below, above, or on both sides."""
        sides = {side: side for side, is_cut in (("low", low), ("high", high)) if is_cut}
        ends = {"low": self.low, "high": self.high} | sides
        return replace(
            self, kinds=self.kinds | sides, low=ends["low"], high=ends["high"], is_normalised=False
        )


def renamed(text: str, words: dict[str, str]) -> str:
    """Return the text with some of its words replaced."""
    return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), text)


@cache
def _file() -> _File:
    return msgspec.toml.decode((files("enumsr.forms") / "families.toml").read_bytes(), type=_File)


def _key(name: str) -> str:
    """Return a name without case, accents and punctuation, in British spelling."""
    plain = unicodedata.normalize("NFKD", name).casefold().replace("ized", "ised")
    return re.sub(r"[^a-z0-9]", "", plain)


@cache
def _plain() -> dict[str, Family]:
    """Return the families that are not derived, under the key of each of their names."""
    families: dict[str, Family] = {}
    for name, entry in (_file().continuous | _file().discrete).items():
        kinds = dict.fromkeys(entry.start, "positive") | dict.fromkeys(entry.places, "place")
        kinds |= dict.fromkeys(entry.signed, "signed") | dict.fromkeys(entry.shares, "share")
        kinds |= dict.fromkeys(entry.tail_indices, "tail index")
        ends = ((entry.low, "low"), (entry.high, "high"))
        kinds |= {end: side for end, side in ends if end.isidentifier()}
        texts = entry.form, kinds, entry.low, entry.high, entry.end, [entry.start]
        family = Family(
            name,
            *texts,
            name in _file().discrete,
            not entry.proportional,
            entry.weight,
            entry.shifted,
        )
        families |= dict.fromkeys(map(_key, [name, *entry.also]), family)
    return families


@cache
def catalogue() -> tuple[Family, ...]:
    """Return the families that are fitted by default."""
    return tuple(map(family_named, [*_file().continuous, *_file().discrete, *_file().derived]))


def family_named(name: str) -> Family:
    """Return a family such as "gamma", "shifted gamma", "truncated normal" or "normal + gamma"."""
    prefix, rest = re.findall(r"(shifted|truncated|)(.*)", _key(name))[0]
    if prefix:
        family = family_named(name.strip()[len(prefix) :])
        family = _shifted(family) if prefix == "shifted" else _truncatable(family)
    elif "+" in name:
        family = _mixture([family_named(part) for part in name.split("+")])
    elif rest in _plain():
        return _plain()[rest]
    else:
        known = ", ".join([*_file().continuous, *_file().discrete])
        raise InputError(f"unknown family {name.strip(' -_')!r}. Known: {known}")
    return replace(family, weight=_file().derived.get(family.name, 1.0))


def _has_fixed_support(family: Family) -> bool:
    return not (family.end or {"low", "high"} & set(family.kinds.values()) or family.is_truncated)


def _truncatable(family: Family) -> Family:
    if not _has_fixed_support(family):
        raise InputError(f"the family '{family.name}' cannot be truncated: it fits its own ends")
    return replace(family, name=f"truncated {family.name}", is_truncated=True)


def _shifted(family: Family) -> Family:
    if family.low != "0" or family.high or family.is_discrete or family.is_truncated:
        raise InputError(f"only a density on x > 0 can be shifted, and '{family.name}' is none")
    return replace(
        family,
        name=f"shifted {family.name}",
        form=renamed(family.form, {"x": "(x - low)"}),
        kinds=family.kinds | {"low": "low"},
        low="low",
        end=family.end and f"low + {family.end}",
        is_shifted=True,
    )


def _mixture(parts: Sequence[Family]) -> Family:
    """Return the weighted sum of the families, on the support that they all have."""
    name = " + ".join(part.name for part in parts)
    are_plain = all(_has_fixed_support(part) and part.is_normalised for part in parts)
    if not are_plain or len({p.is_discrete for p in parts}) > 1 or len(parts) > _MOST_COMPONENTS:
        raise InputError(
            f"'{name}' cannot be fitted: a mixture takes up to {_MOST_COMPONENTS} families with "
            "a fixed support, all continuous or all discrete"
        )
    forms, kinds, starts = [], dict[str, str](), []
    for number, part in enumerate(parts, 1):
        names = {word: f"{word}{number}" for word in part.kinds}
        forms.append(f"weight{number}*({renamed(part.form, names)})")
        kinds[f"weight{number}"] = "weight"
        kinds |= {names[word]: kind for word, kind in part.kinds.items()}
        starts.append({names[word]: text for word, text in part.starts[0].items()})
    low, high = max(part.low for part in parts), max(part.high for part in parts)
    is_whole = all((part.low, part.high) == (low, high) for part in parts)
    return Family(
        name, " + ".join(forms), kinds, low, high, "", starts, parts[0].is_discrete, is_whole, 1.0
    )
