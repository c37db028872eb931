"""Count the prior over formulas from real laws: python -m benchmarks.count_prior

It rewrites enumsr/grammar/prior_counts.json. The laws are the catalogue's and those of the suites
below; `measured-held-out` and `rearranged-held-out` stay out.
"""

import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from benchmarks.suites import load_suite
from enumsr.expression.editing import rewrite
from enumsr.expression.operators import NUMBER
from enumsr.expression.rewriting.identities import normal_form
from enumsr.expression.tree import coefficient
from enumsr.forms.catalogue import load_laws
from enumsr.forms.form import Fitted
from enumsr.forms.parsing import parse_form
from enumsr.grammar import prior

SUITES = ("feynman", "laboratory", "measured", "rearranged", "textbook", "textbook-held-out")
COUNTS = Path(prior.__file__).with_name("prior_counts.json")


def laws():
    """Yield each law's tree and its number of variables."""
    for law in load_laws("default"):
        yield Fitted(law.form, np.linspace(1.1, 1.3, len(law.form.names))).tree, law.inputs
    for problem in (problem for suite in SUITES for problem in load_suite(suite)):
        tree = parse_form(problem.formula.replace("Abs", "abs"), problem.variables, ()).template
        yield rewrite(tree, measured), len(problem.variables)


def measured(node):
    """Return a coefficient for a number that is no simple fraction, such as the exponent 0.73."""
    is_simple = node.op != NUMBER or abs(12 * node.value - round(12 * node.value)) < 1e-9
    return node if is_simple else coefficient(node.value)


def counted():
    """Return how often each option is chosen, in each context and in each wider one."""
    counts = defaultdict(Counter)
    for tree, variables in laws():
        with np.errstate(all="ignore"):
            tree = normal_form(tree, np.ones((variables, 1)))
        for context, option in prior.structure_of(tree, variables).choices:
            for length in range(1, len(context) + 1):
                counts["/".join(context[:length])][option] += 1
    return {context: dict(sorted(counts[context].items())) for context in sorted(counts)}


if __name__ == "__main__":
    lines = [f"{json.dumps(context)}: {json.dumps(row)}" for context, row in counted().items()]
    COUNTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
