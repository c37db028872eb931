"""The user's equations: from texts to systems, with starting values for their names."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from enumsr.dynamics.collocation import Path
from enumsr.dynamics.system import System, holes_in
from enumsr.errors import InputError
from enumsr.expression.editing import with_variables
from enumsr.expression.operators import HOLE, VARIABLE
from enumsr.expression.tree import ONE, ZERO, Node, branch, coefficient, hole, variable
from enumsr.fitting.likelihoods import Gaussian, Observations
from enumsr.forms.fitting import search_values
from enumsr.forms.form import Form
from enumsr.forms.parsing import parse_form

VELOCITY = "_dot"  # after a variable's symbol
_NAME = r"[^\W\d]\w*"
_SECOND = re.compile(rf"d\^?[2²]\s*({_NAME})\s*/\s*d\w+?\^?[2²]|({_NAME})''")
_FIRST = re.compile(rf"d({_NAME})\s*/\s*d\w+|({_NAME})'?")

RightSides = dict[str, str]  # each right side, by its state's symbol


def equations_in(
    texts: Sequence[str], states: Sequence[str], symbols: Sequence[str]
) -> list[RightSides]:
    """Return the systems in some texts. A new one begins where a variable comes again."""
    systems: list[RightSides] = []
    for text in filter(str.strip, (part for whole in texts for part in re.split("[;\n]", whole))):
        left, _, right = text.rpartition("=")
        if left:
            state = _state(left.strip(), states)
        else:  # in the order of the columns
            state = next((s for s in states if systems and s not in systems[-1]), states[0])
        if not systems or state in systems[-1]:
            systems.append({})
        systems[-1][state] = _right_side(right.strip(), state, states, symbols)
    return systems


def _right_side(text: str, state: str, states: Sequence[str], symbols: Sequence[str]) -> str:
    """Return a rate with the symbols of the time and the velocity in place of `t` and `dx/dt`."""
    rate = re.compile("|".join(rf"\bd{name}\s*/\s*d\w+|\b{name}'" for name in states))
    if state in states and (found := rate.search(text)):
        raise InputError(f"the rate of {state} cannot hold {found[0]}: write that rate out")
    text = rate.sub(state, text)
    return text if "t" in symbols else re.sub(r"\bt\b", symbols[-1], text)


def _state(left: str, states: Sequence[str]) -> str:
    """Return the symbol of the state whose rate a left side is."""
    second, first = _SECOND.fullmatch(left), _FIRST.fullmatch(left)
    name = next(filter(None, match.groups())) if (match := second or first) else ""
    if len(states) == 1 and ((second and name in states) or name == states[0] + VELOCITY):
        return states[0] + VELOCITY
    if second and name in states:
        raise InputError(f"'{left}': an equation of second order takes a single variable")
    if name not in states:
        known = ", ".join(f"d{state}/dt" for state in states)
        raise InputError(f"'{left}' is no rate of a variable. Write one of {known} on the left")
    return name


def system_of(
    equations: Mapping[str, str], symbols: Sequence[str], states: int, rules: Sequence[str]
) -> System:
    """Return the system with these right sides. Without `rules` it is a guess, and has no holes."""
    is_second = states == 2 and symbols[1] == symbols[0] + VELOCITY and symbols[0] not in equations
    forms = {state: parse_form(text, symbols, (), rules) for state, text in equations.items()}
    names = [*dict.fromkeys(name for form in forms.values() for name in form.names)]
    templates, holes = [], list[str]()
    for index, state in enumerate(symbols[:states]):
        if is_second and not index:
            templates.append(variable(1))
        elif state in forms:
            places = [len(symbols) + names.index(name) for name in forms[state].names]
            leaves = [*map(variable, [*range(len(symbols)), *places])]
            template = with_variables(forms[state].template, leaves, merge=False)
            templates.append(_renumbered(template, itertools.count(len(holes))))
            holes += [forms[state].holes[k] for k in holes_in(template)]
        elif rules:
            templates.append(hole(len(holes)))
            holes.append("start")
        else:
            raise InputError(f"a guess needs a rate for every variable, and has none for {state}")
    fillings = [ZERO if t.op == HOLE else ONE for t in templates for _ in holes_in(t)]
    text = "; ".join(f"d{state}/d{symbols[-1]} = {right}" for state, right in equations.items())
    given = None if holes else ("form" if rules else "guess", text)
    return System(templates, symbols, names, np.ones(len(names)), fillings, holes, given)


def _renumbered(tree: Node, numbers: Iterator[int]) -> Node:
    if tree.op == HOLE:
        return hole(next(numbers))
    return branch(tree.op, tuple(_renumbered(a, numbers) for a in tree.args)) if tree.args else tree


def with_first_values(system: System, path: Path) -> System:
    """Return the system with its names fitted to the slopes of a path, one rate after another."""
    mesh, values = path.mesh, dict[str, list[float]]()
    slopes = (np.diff(path.nodes, axis=0) * path.scales / mesh.lengths[:, None])[mesh.is_joined]
    middles = path.points.reshape(-1, len(mesh.lengths), 3)[:, mesh.is_joined] @ [0.38, 0.51, 0.11]
    for template, target in zip(system.templates, slopes.T, strict=True):
        whole = Form(template, system.symbols, system.names)
        form, _ = whole.filled([coefficient(1.0)] * len(system.fillings))
        rows = Observations(middles, target, np.ones(len(target)))
        used = {node.index - len(system.symbols) for node in template.walk() if node.op == VARIABLE}
        own = [k for k in range(len(system.names)) if k in used]
        if own and (fitted := search_values(form, rows, Gaussian())):
            for k in own:
                values.setdefault(system.names[k], []).append(float(fitted.values[k]))
    return system._replace(named=np.array([values.get(name, [1.0])[0] for name in system.names]))
