"""Whether a grammar derives a canonical tree.

This is a bottom-up tree automaton that ignores the order and grouping of sums and products. A
tree's state is the set of symbols that derive it, as a bit mask. A number counts as a
coefficient with that value.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

from enumsr.expression.canonical import add, factors, is_scalar, split_power
from enumsr.expression.operators import ADD, COEFFICIENT, HOLE, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import MINUS_ONE, Node, branch, coefficient, number
from enumsr.grammar.productions import Grammar

# An operand of a sum or product: its state and, for a divisor, the state of what it divides by.
Operand = tuple[int, int]

_MOST_COPIES = 16  # higher powers are not tried as repeated factors
_MOST_GROUPINGS = 64
_MOST_REMEMBERED = 100_000


class Membership:
    def __init__(self, grammar: Grammar) -> None:
        self._symbols = len(grammar.rules)
        self._leaves: dict[int, int] = {COEFFICIENT: 0, VARIABLE: 0}
        self._numbers: dict[float, int] = {}
        self._units: list[tuple[int, int]] = []
        self._transitions: dict[int, list[tuple[int, tuple[int, ...]]]] = {}
        for symbol, rule in enumerate(grammar.rules):
            for production in rule:
                templates = [production.build(production.operands)]
                if production.alias == "abs_pow":  # a positive base is written without its bars
                    templates.append(branch(POW, production.operands))
                self._units += [(1 << symbol, self._learn(own)) for own in templates]
        self._divides_by_groups = bool(self._reciprocal_groups())
        self._joins_groups = {op: self._can_join_groups(op) for op in (ADD, MUL)}
        self._states: dict[bytes, int] = {}
        self._steps: dict[tuple[int, ...], int] = {}
        self._groups: dict[tuple[int, tuple[Operand, ...]], int] = {}

    @property
    def operators(self) -> list[int]:
        return sorted(self._transitions)

    @property
    def exponents(self) -> list[float]:
        """The fixed exponents that the grammar writes."""
        allowed = 0
        for _, operands in self._transitions.get(POW, []):
            allowed |= operands[1]
        return [value for value, bit in self._numbers.items() if self._close(bit) & allowed]

    def derives(self, tree: Node) -> bool:
        return bool(self.state(tree) & 1)

    def admit(self, tree: Node) -> Node | None:
        """The tree as a sentence, with a zero intercept if the grammar insists on one."""
        if self.derives(tree):
            return tree
        shifted = add(tree, coefficient(0.0))
        return shifted if self.derives(shifted) else None

    def state(self, tree: Node) -> int:
        state = self._states.get(tree.key)
        if state is None:
            if len(self._states) > _MOST_REMEMBERED:
                self._states.clear()
            if len(self._groups) > _MOST_REMEMBERED:
                self._groups.clear()
            state = self._states[tree.key] = self._find_state(tree)
        return state

    def _learn(self, template: Node) -> int:
        """A symbol that derives just this production's template."""
        if template.op == HOLE:
            return 1 << template.index
        bit = 1 << self._symbols
        self._symbols += 1
        if template.op == NUMBER:
            return self._numbers.setdefault(template.value, bit)
        if not template.args:
            self._leaves[template.op] |= bit
            return bit
        args = template.args
        if len(args) > 2:
            args = (args[0], branch(template.op, args[1:]))
        operands = tuple(self._learn(arg) for arg in args)
        self._transitions.setdefault(template.op, []).append((bit, operands))
        return bit

    def _groups_of(self, op: int) -> int:
        """The symbols that can derive several operands of `op`."""
        return self._close(sum(bit for bit, _ in self._transitions.get(op, [])))

    def _reciprocal_groups(self) -> int:
        """The symbols that can derive one over a product."""
        products, inverse = self._groups_of(MUL), self._close(self._numbers.get(-1.0, 0))
        powers = self._transitions.get(POW, [])
        return self._close(sum(bit for bit, (base, k) in powers if base & products and k & inverse))

    def _can_join_groups(self, op: int) -> bool:
        """Whether both sides of some `op` can hold several operands. If not, few splits matter."""
        groups = self._groups_of(op) | (self._reciprocal_groups() if op == MUL else 0)
        return any(a & groups and b & groups for _, (a, b) in self._transitions.get(op, []))

    def _close(self, state: int) -> int:
        while True:
            before = state
            for above, below in self._units:
                if state & below:
                    state |= above
            if state == before:
                return state

    def _step(self, op: int, *states: int) -> int:
        key = (op, *states)
        if key not in self._steps:
            reached = 0
            for bit, operands in self._transitions.get(op, []):
                if all(state & operand for state, operand in zip(states, operands, strict=True)):
                    reached |= bit
            self._steps[key] = self._close(reached)
        return self._steps[key]

    def _find_state(self, tree: Node) -> int:
        if tree.op == VARIABLE:
            return self._close(self._leaves[VARIABLE])
        if is_scalar(tree):
            literal = self._numbers.get(tree.value, 0) if tree.op == NUMBER else 0
            return self._close(self._leaves[COEFFICIENT] | literal)
        if tree.op == ADD:
            return self._group(ADD, tuple(sorted([(self.state(term), 0) for term in tree.args])))
        state = 0
        if tree.op == MUL:
            state = self._product(tree.args)
        else:
            state = self._step(tree.op, *[self.state(arg) for arg in tree.args])
        if tree.op == POW and (divisor := self._divisor(tree)):
            state |= self._reciprocal(divisor)
        if tree.op == POW or (tree.op == MUL and not all(map(self._is_literal, tree.args))):
            spelled = [copy for factor in factors(tree) for copy in _copies(factor)]
            if len(factors(tree)) < len(spelled) <= 2 * _MOST_COPIES:
                state |= self._product(spelled)
        return state

    def _is_literal(self, factor: Node) -> bool:
        """Whether the grammar can write a factor without repeating its base."""
        return factor.op != POW or bool(self._step(POW, *map(self.state, factor.args)))

    def _divisor(self, factor: Node) -> int:
        """The state of what a factor divides by, if it is a divisor."""
        base, exponent = split_power(factor)
        is_divisor = exponent.op == NUMBER and exponent.value < 0
        return self.state(_raised(base, -exponent.value)) if is_divisor else 0

    def _reciprocal(self, state: int) -> int:
        return self._step(POW, state, self.state(MINUS_ONE))

    def _product(self, parts: Sequence[Node]) -> int:
        divides = self._divides_by_groups
        operands = [(self.state(part), divides and self._divisor(part)) for part in parts]
        return self._group(MUL, tuple(sorted(operands)))

    def _group(self, op: int, operands: tuple[Operand, ...]) -> int:
        if len(operands) == 1:
            return operands[0][0]
        state = self._groups.get((op, operands))
        if state is None:
            state = 0
            for some, others in _splits(operands, self._joins_groups[op]):
                if left := self._group(op, some):
                    right = self._group(op, others)
                    state |= self._step(op, left, right) | self._step(op, right, left)
            if all(divisor for _, divisor in operands):
                state |= self._reciprocal(
                    self._group(MUL, tuple(sorted([(d, 0) for _, d in operands])))
                )
            self._groups[op, operands] = state
        return state


def _raised(base: Node, exponent: float) -> Node:
    return base if exponent == 1 else branch(POW, (base, number(exponent)))


def _copies(factor: Node) -> list[Node]:
    """`x**-2.5` as `1/x, 1/x, 1/sqrt(x)`: how a grammar without that exponent would write it."""
    base, exponent = split_power(factor)
    if factor.unknowns or not 1 < abs(exponent.value) <= _MOST_COPIES:
        return [factor]
    sign = 1 if exponent.value > 0 else -1
    whole, rest = divmod(abs(exponent.value), 1)
    return [_raised(base, sign)] * int(whole) + ([_raised(base, sign * rest)] if rest else [])


def _splits(
    operands: tuple[Operand, ...], into_groups: bool
) -> Iterator[tuple[tuple[Operand, ...], tuple[Operand, ...]]]:
    """The ways to take one operand, or any group, out of a sorted multiset."""
    runs = [tuple(run) for _, run in itertools.groupby(operands)]
    if not into_groups:
        choices = [[int(run is other) for other in runs] for run in runs]
    elif math.prod(len(run) + 1 for run in runs) <= _MOST_GROUPINGS:
        choices = [*map(list, itertools.product(*[range(len(run) + 1) for run in runs]))]
    else:  # too many: one operand, or all of one kind, and a rare grouping is missed
        choices = [[n * (run is o) for o in runs] for run in runs for n in (1, len(run))]
    for counts in choices:
        if 0 < sum(counts) < len(operands):
            pairs = list(zip(runs, counts, strict=True))
            yield sum((run[:n] for run, n in pairs), ()), sum((run[n:] for run, n in pairs), ())


@lru_cache(maxsize=16)
def membership(grammar: Grammar) -> Membership:
    """One automaton for each grammar, so that what it has worked out serves later searches."""
    return Membership(grammar)
