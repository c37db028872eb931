"""The catalogue of named laws: a TOML file of forms."""

import math
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Annotated, NamedTuple

import msgspec

from enumsr.errors import InputError
from enumsr.expression.editing import columns_used, with_variables
from enumsr.expression.tree import variable
from enumsr.forms.form import Form
from enumsr.forms.parsing import parse_form
from enumsr.text_files import decode, read_bytes

INPUTS = ("x", "z")
_MOST_BYTES, _MOST_LAWS = 1_000_000, 1000


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    form: str
    signed: list[str] = []
    within: list[str] = []
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 1.0
    also: str = ""


class Law(NamedTuple):
    """A named form in `INPUTS`."""

    name: str
    also: str  # its other names
    form: Form
    positive: list[int]  # the parameters that cannot be negative
    within: list[int]  # those that lie within the range of the first input
    cost: float  # minus the logarithm of its share of the catalogue's weight

    @property
    def inputs(self) -> int:
        """The number of columns that it takes."""
        return len(self.form.symbols)

    def in_columns(self, columns: Sequence[int], symbols: Sequence[str]) -> Form:
        """Return the form in these of a table's columns. A parameter gives way to a symbol."""
        names = list(self.form.names)
        for index, name in enumerate(names):
            while name in symbols or name in names[:index]:
                name += "_"
            names[index] = name
        words = [*(symbols[column] for column in columns), *names]
        renamed = dict(zip([*self.form.symbols, *self.form.names], words, strict=True))
        places = [*columns, *range(len(symbols), len(symbols) + len(names))]
        template = with_variables(self.form.template, list(map(variable, places)), merge=False)
        text = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), self.form.text)
        return Form(template, symbols, names, text=text)


def load_laws(source: str | os.PathLike[str]) -> tuple[Law, ...]:
    """Return the laws of the "default" catalogue or of a file, or none for "off"."""
    if source == "off":
        return ()
    try:
        is_built_in = source == "default"
        path = str(files("enumsr.forms") / "laws.toml") if is_built_in else source
        return _parsed(read_bytes(path, _MOST_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the laws in '{source}': {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"the laws in '{source}' cannot be used: {error}") from None


@lru_cache(maxsize=4)
def _parsed(content: bytes) -> tuple[Law, ...]:
    sections = msgspec.toml.decode(decode(content), type=dict[str, dict[str, object]])
    entries = [pair for section in sections.values() for pair in section.items()]
    if len(entries) > _MOST_LAWS:
        raise InputError(f"there are {len(entries):,}, and the limit is {_MOST_LAWS:,}")
    laws = [_law(name, fields) for name, fields in entries]
    total = math.log(sum(math.exp(-law.cost) for law in laws) or 1)
    return tuple(law._replace(cost=law.cost + total) for law in laws)


def _law(name: str, fields: object) -> Law:
    """Return one law, at a cost that is not yet normalised."""
    try:
        entry = msgspec.convert(fields, _Entry)
        inputs = INPUTS if re.search(rf"\b{INPUTS[1]}\b", entry.form) else INPUTS[:1]
        form = parse_form(entry.form, inputs, ())
        if 0 not in columns_used(form.template) or not form.names:
            raise InputError(f"its form needs the input {INPUTS[0]}, and a parameter")
        if unknown := [word for word in entry.signed + entry.within if word not in form.names]:
            raise InputError(f"'{unknown[0]}' is no parameter of its form")
    except ValueError as error:
        raise InputError(f"in '{name}', {error}") from None
    positive = [index for index, word in enumerate(form.names) if word not in entry.signed]
    within = [form.names.index(word) for word in entry.within]
    return Law(name, entry.also, form, positive, within, -math.log(entry.weight))
