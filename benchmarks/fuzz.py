"""Feed a reader damaged input: python -m benchmarks.fuzz grammar|form|model|checkpoint|table

A reader may only refuse with an `InputError`. What it accepts is then used, as a command would.
Anything else, or 20 s on one input, ends the run and leaves that input in the current folder.
"""

import argparse
import contextlib
import json
import logging
import random
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np

from enumsr.fitting.warm_up import warm_up  # numba cannot compile instrumented code

with atheris.instrument_imports(include=["enumsr"]):
    from enumsr import InputError, SymbolicDensity
    from enumsr.cli.selection import Roles, select
    from enumsr.expression.printing import to_text
    from enumsr.forms.form import Fitted
    from enumsr.forms.parsing import parse_form
    from enumsr.grammar.enumeration import Enumerator
    from enumsr.grammar.loading import BUILT_IN, load_grammar
    from enumsr.grammar.membership import membership
    from enumsr.grammar.scaling import is_unit_free
    from enumsr.io.export import export
    from enumsr.io.models import read_model
    from enumsr.io.tables.reading import read_table
    from enumsr.regression.options import Options
    from enumsr.runtime.checkpoint import Checkpoint
    from enumsr.search.state import read_states

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/data"
FORMS = ["y = a*exp(-b*x) + c", "sqrt(<expr>)/x^2", "tan(2*pi*x/T)**-1.5e3 - log10[abs(z − k)]"]
ODD_VALUES = [None, True, -1, 0, 2**70, 1e308, -0.5, "", "nan", [], {}, [[]], ["variable", 99]]


def use_grammar(path):
    grammar = load_grammar(path)
    is_unit_free(grammar)
    enumerator = Enumerator(grammar, 2, 30)
    for sentence in filter(None, (enumerator.step() for _ in range(300))):
        membership(grammar).derives(sentence.tree)
        to_text(sentence.tree, ["x", "y"])


def use_form(path):
    form = parse_form(path.read_text(errors="replace"), ["x", "z"], ["y"], ["start", "sum"])
    if not form.holes:
        to_text(Fitted(form, np.ones(len(form.names))).tree, form.symbols)


def use_model(path):
    result = read_model(path).result
    columns = np.ones((len(result.variables), 3))
    json.dumps(result.as_json())
    for row in (result.row, len(result.formulas)):
        result.with_row(row).predict(columns)
    result.interval(columns, 0.9)
    for language in ("latex", "python", "c"):
        export(result, language)
    if hasattr(result, "sample"):
        result.sample(5, np.random.default_rng(0))


def use_checkpoint(path, search=json.loads((STORED / "checkpoint-1.json").read_text())["search"]):  # noqa: B008
    Checkpoint(path, search, read_states).progress(None)


def use_table(path):
    select(read_table(str(path), print_nothing), Roles(), Options(), print_nothing)


def print_nothing(_):
    pass


def with_one_formula(path):
    """So that the changes fall on the formula that is used."""
    model = json.loads(path.read_text())
    result = model.get("fit") or model["density"]
    result["formulas"] = [result["formulas"][result["row"] - 1] | {"row": 1}]
    result |= {"row": 1, "front_length": 1, "ranked_rows": [1], "rivals": []}
    return json.dumps(model).encode()


def saved_models():
    """A fit, a density on a line, and one in a ring, which is sampled in another way."""
    radii, angles = np.random.default_rng(0).uniform([[1], [0]], [[2], [2 * np.pi]], (2, 1500))
    with tempfile.NamedTemporaryFile() as file:
        points = np.transpose(radii * [np.cos(angles), np.sin(angles)])
        SymbolicDensity(budget=500, top=1, n_jobs=1).fit(points).save(file.name)
        paths = STORED / "fit-1.json", STORED / "density-1.json", Path(file.name)
        return list(map(with_one_formula, paths))


def with_odd_value(content, most, seed):
    """Changed bytes mostly break the JSON, so most of the time one of its values is changed."""
    generator = random.Random(seed)
    try:
        whole = part = json.loads(content)
    except (ValueError, RecursionError):
        whole = None
    if not whole or not isinstance(whole, dict) or generator.random() < 0.2:
        return atheris.Mutate(content, most)
    while True:
        keys = list(part) if isinstance(part, dict) else range(len(part))
        (key,) = generator.choices(keys, [len(str(part[key])) ** 0.5 + 1 for key in keys])
        if not (isinstance(part[key], dict | list) and part[key]) or generator.random() < 0.12:
            break
        part = part[key]
    if generator.random() < 0.15:
        del part[key]
    else:
        part[key] = generator.choice(ODD_VALUES)
    return json.dumps(whole, separators=(",", ":")).encode()[:most]


READERS = {
    "grammar": (use_grammar, lambda: [path.read_bytes() for path in BUILT_IN.glob("*.lark")]),
    "form": (use_form, lambda: [text.encode() for text in FORMS]),
    "model": (use_model, saved_models),
    "checkpoint": (use_checkpoint, lambda: [(STORED / "checkpoint-1.json").read_bytes()]),
    "table": (use_table, lambda: [path.read_bytes()[:600] for path in ROOT.glob("examples/*.csv")]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("--seconds", type=int, default=600)
    settings = parser.parse_args()
    warm_up()
    logging.disable()
    use, samples = READERS[settings.reader][0], READERS[settings.reader][1]()
    with tempfile.TemporaryDirectory() as corpus, tempfile.NamedTemporaryFile() as file:
        for index, sample in enumerate(samples):
            Path(corpus, str(index)).write_bytes(sample)

        @atheris.instrument_func
        def attempt(content):
            Path(file.name).write_bytes(content)
            with contextlib.suppress(InputError), np.errstate(all="ignore"):
                use(Path(file.name))

        flags = [f"-max_total_time={settings.seconds}", "-timeout=20", "-verbosity=0"]
        flags += ["-rss_limit_mb=0", "-malloc_limit_mb=2048"]  # the fuzzer itself keeps growing
        flags += [f"-max_len={2 * max(map(len, samples)) + 2000}", "-print_final_stats=1"]
        is_json = settings.reader in ("model", "checkpoint")
        mutator = {"custom_mutator": with_odd_value} if is_json else {}
        atheris.Setup([sys.argv[0], corpus, *flags], attempt, **mutator)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
