"""Whether a grammar derives a canonical tree, and which trees it derives in a hole.

This is a bottom-up tree automaton that ignores the order and grouping of sums and products. Its
symbols are the grammar's rules and the parts of their productions, and a set of them is a bit
mask. A number counts as a coefficient with that value.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import attrgetter, or_

from enumsr.expression.canonical import add
from enumsr.expression.editing import Path, part_at
from enumsr.expression.operators import ADD, COEFFICIENT, HOLE, MUL, NUMBER, POW, VARIABLE
from enumsr.expression.tree import Node, branch, coefficient
from enumsr.grammar.productions import Grammar

# An operand of a sum or product: its symbols and, for a divisor, those of what it divides by.
Operand = tuple[int, int]

_MOST_COPIES = 16  # higher powers and multiples are not tried as repeats
_MOST_GROUPINGS = 64
_MOST_REMEMBERED = 100_000  # entries in each memo
_OTHER = -1  # in place of an operator that makes no difference to the tree above


@dataclass(frozen=True, eq=False, slots=True)
class State:
    """All that the grammar can tell about a tree. Equal states are usually one object."""

    symbols: int  # that derive the tree
    op: int = _OTHER  # a scalar's, a sum's or a product's: these merge with their like
    has_coefficient: bool = False
    operands: tuple["State", ...] = ()  # of a sum or a product
    divisor: int = 0  # for a negative power, the symbols that derive its reciprocal
    copies: tuple["State", ...] = ()  # for a power that the grammar writes as repeated factors
    value: float = 0.0  # of a number
    addends: tuple[int, ...] = ()  # for a whole multiple, the symbols of its repeated terms


States = tuple[State, ...]


class Membership:
    """The automaton of one grammar."""

    def __init__(self, grammar: Grammar) -> None:
        self._symbol_count = len(grammar.rules)
        self._leaves: dict[int, int] = {COEFFICIENT: 0, VARIABLE: 0}
        self._numbers: dict[float, int] = {}
        self._renamings: list[tuple[int, int]] = []
        self._transitions: dict[int, list[tuple[int, tuple[int, ...]]]] = {}
        for symbol, rule in enumerate(grammar.rules):
            for production in rule:
                templates = [production.build(production.operands)]
                if production.alias == "abs_pow":  # a positive base is written without its bars
                    templates.append(branch(POW, production.operands))
                if grammar.is_unrestricted:  # folding can leave any part of a production alone
                    templates += [part for part in templates[0].walk() if part.args]
                self._renamings += [(1 << symbol, self._learn(tree)) for tree in templates]
        self._closures: dict[int, int] = {}
        self._divides_by_groups = bool(self._reciprocal_groups())
        self._joins_groups = {op: self._can_join_groups(op) for op in (ADD, MUL)}
        self._steps: dict[tuple[int, ...], int] = {}
        self._forget()
        self._factor_symbols = reduce(
            or_, [left | right for _, (left, right) in self._transitions.get(MUL, [])], 0
        )
        self._minus_one = self._close(self._numbers.get(-1.0, 0)) & self._factor_symbols
        self._zero = self._one = 0  # the symbols that derive x - x, and x/x
        x = self._leaf(VARIABLE, 0)
        self._one = self._product([x, self._raised(x, -1)])
        self._zero = self._sum([x.symbols, self._product([x, State(self._minus_one)])])
        self._forget()

    def _forget(self) -> None:
        self._by_key: dict[bytes, State] = {}
        self._interned: dict[tuple[object, ...], State] = {}
        self._combined: dict[tuple[object, ...], State] = {}
        self._combined_for_each: dict[tuple[object, ...], States] = {}
        self._groups: dict[tuple[int, tuple[Operand, ...]], int] = {}

    @property
    def exponents(self) -> list[float]:
        """The fixed exponents that the grammar writes."""
        allowed = 0
        for _, operands in self._transitions.get(POW, []):
            allowed |= operands[1]
        return [value for value, bit in self._numbers.items() if self._close(bit) & allowed]

    def derives(self, tree: Node) -> bool:
        """Return whether the tree is a sentence."""
        return bool(self.state(tree).symbols & 1)

    def admit(self, tree: Node) -> Node | None:
        """Return the tree as a sentence, with a zero intercept if the grammar insists on one."""
        if self.derives(tree):
            return tree
        shifted = add(tree, coefficient(0.0))
        return shifted if self.derives(shifted) else None

    def state(self, tree: Node) -> State:
        """Return the state of a tree without holes."""
        state = self._by_key.get(tree.key)
        if state is None:
            remembered = len(self._by_key), len(self._groups), 20 * len(self._combined_for_each)
            if max(remembered) > _MOST_REMEMBERED:
                self._forget()
            if tree.args:
                state = self._combine(tree, [self.state(arg) for arg in tree.args])
            else:
                state = self._leaf(tree.op, tree.value)
            self._by_key[tree.key] = state
        return state

    def fill(self, phrase: Node, fillings: States) -> States:
        """Return a phrase's state with each of these in its hole."""
        if phrase.op == HOLE:
            return fillings
        args = [
            self.fill(arg, fillings) if arg.has_hole else self.state(arg) for arg in phrase.args
        ]
        return self._for_each(phrase, args)

    def are_sentences(self, states: States) -> list[bool]:
        """Return whether each is the state of a sentence."""
        return [bool(state.symbols & 1) for state in states]

    def replace(self, tree: Node, path: Path, parts: States) -> States:
        """Return a tree's state with each of these in place of its part at `path`."""
        for depth in reversed(range(len(path))):
            parent = part_at(tree, path[:depth])
            args = [
                parts if position == path[depth] else self.state(arg)
                for position, arg in enumerate(parent.args)
            ]
            parts = self._for_each(parent, args)
        return parts

    def _for_each(self, node: Node, args: list[States | State]) -> States:
        """Combine a node's operands, of which some have several alternatives."""
        key = node.op, _fixed_exponent(node), *args
        if (states := self._combined_for_each.get(key)) is None:
            columns = [itertools.repeat(arg) if isinstance(arg, State) else arg for arg in args]
            states = tuple([self._combine(node, row) for row in zip(*columns, strict=False)])
            self._combined_for_each[key] = states
        return states

    # The state of one node, from those of its operands

    def _intern(self, *fields: object) -> State:
        if fields not in self._interned:
            self._interned[fields] = State(*fields)  # type: ignore[arg-type]
        return self._interned[fields]

    def _leaf(self, op: int, value: float) -> State:
        if op == VARIABLE:
            return self._intern(self._close(self._leaves[VARIABLE]))
        symbols = self._symbols_of_scalar(op, value) | self._negated([], op, value)
        x = self._leaf(VARIABLE, 0)
        symbols |= self._product([State(symbols), x, self._raised(x, -1)])  # c*x/x cancels to c
        if op == COEFFICIENT:
            return self._intern(self._with_repeats(symbols), op, True)
        symbols |= self._one if value == 1 else 0
        addends = self._addends(self._leaf(op, 1) if abs(value) > 1 else State(symbols), value)
        symbols = self._with_repeats(symbols) | self._sum(addends)
        return self._intern(symbols, op, False, (), 0, (), value, addends)

    def _combine(self, node: Node, args: Sequence[State]) -> State:
        """Return the state of a node, given those of its operands."""
        op, exponent = node.op, _fixed_exponent(node)
        if (state := self._combined.get(key := (op, exponent, *args))) is None:
            has_coefficient = any(arg.has_coefficient for arg in args)
            if op in (ADD, MUL):
                state = self._joined(op, args, has_coefficient)
            elif exponent is not None:
                state = self._raised(args[0], exponent)
            else:
                symbols = self._step(op, *[arg.symbols for arg in args])
                state = self._intern(symbols, _OTHER, has_coefficient)
            self._combined[key] = state
        return state

    def _joined(self, op: int, args: Sequence[State], has_coefficient: bool) -> State:
        """Return the state of a sum or a product, flattened and with its scalars merged."""
        flat = [part for arg in args for part in (arg.operands if arg.op == op else (arg,))]
        scalars = [part for part in flat if part.op in (COEFFICIENT, NUMBER)]
        others = [part for part in flat if part.op not in (COEFFICIENT, NUMBER)]
        if op == ADD:  # a term's factors no longer matter
            others = [
                self._intern(part.symbols, _OTHER, part.has_coefficient, (), 0, (), 0, part.addends)
                for part in others
            ]
        operands = sorted(others, key=id) + sorted(scalars, key=attrgetter("op"))[:1]
        if len(operands) == 1:
            return operands[0]
        if op == MUL:
            return self._state_of_product(operands, has_coefficient)
        symbols = self._sum([part.symbols for part in operands])
        addends = [addend for part in operands for addend in part.addends or (part.symbols,)]
        if len(operands) < len(addends) <= _MOST_COPIES:
            symbols |= self._sum(addends)
        return self._intern(symbols, op, has_coefficient, tuple(operands))

    def _state_of_product(self, factors: list[State], has_coefficient: bool) -> State:
        """Return the state of a flat product, whose scalar, if it has one, comes last."""
        symbols, (*others, last) = self._product_with_copies(factors), factors
        addends: tuple[int, ...] = ()
        if last.op in (COEFFICIENT, NUMBER):
            symbols |= self._negated(others, last.op, last.value)
            if not any(part.has_coefficient for part in others):
                symbols = self._with_repeats(symbols)
                if last.op == NUMBER:
                    addends = self._addends(State(self._product_with_copies(others)), last.value)
                    symbols |= self._sum(addends)
            symbols = self._sum([symbols])
        return self._intern(symbols, MUL, has_coefficient, tuple(factors), 0, (), 0, addends)

    def _product_with_copies(self, factors: Sequence[State]) -> int:
        """Return the symbols of a product, with its powers as they are or as repeated factors."""
        symbols = self._product(factors)
        copies = [copy for part in factors for copy in part.copies or (part,)]
        if len(factors) < len(copies) <= 2 * _MOST_COPIES:
            symbols |= self._product(copies)
        return symbols

    def _negated(self, factors: Sequence[State], op: int, value: float) -> int:
        """Return the symbols that derive these factors times a scalar that has absorbed a minus."""
        if not self._minus_one:
            return 0
        opposite = State(self._symbols_of_scalar(op, -value))
        return self._product_with_copies([*factors, opposite, State(self._minus_one)])

    def _addends(self, term: State, multiple: float) -> tuple[int, ...]:
        """Return the symbols of each term in a sum that merges to `multiple*term`."""
        if not (float(multiple).is_integer() and 1 < abs(multiple) <= _MOST_COPIES):
            return ()
        signed = term.symbols if multiple > 0 else self._product([term, State(self._minus_one)])
        return (signed,) * int(abs(multiple))

    def _with_repeats(self, term: int) -> int:
        """Return a term's symbols with those of a sum of like terms, since c*x + c*x is c*x."""
        return term | self._sum([term] * 2) | self._sum([term] * 3)

    def _raised(self, base: State, exponent: float) -> State:
        """Return the state of a fixed power, however the grammar may spell it."""
        if exponent == 1:
            return base
        literal = self._step(POW, base.symbols, self._symbols_of_number(exponent))
        divisor = self._raised(base, -exponent).symbols if exponent < 0 else 0
        symbols, copies = literal | self._reciprocal([divisor]), []
        unit = self._least_power_as_factor(base)
        if not base.has_coefficient and unit < abs(exponent) <= _MOST_COPIES:
            whole, rest = divmod(abs(exponent), unit)  # x**-2.5 is 1/x * 1/x * 1/sqrt(x)
            powers = [unit] * int(whole) + [rest] * bool(rest)
            copies = [self._raised(base, math.copysign(power, exponent)) for power in powers]
            symbols |= self._product(copies)
        if 0 < exponent < 1 and not base.has_coefficient:  # sqrt(u) is u/sqrt(u)
            below = self._step(POW, base.symbols, self._symbols_of_number(1 - exponent))
            symbols |= self._product([base, State(self._reciprocal([below]), divisor=below)])
        if exponent < 0 and self._one:  # 1/u is x/x/u
            symbols |= self._product([State(self._one), State(symbols, divisor=divisor)])
        repeated = () if literal else tuple(copies)
        return self._intern(symbols, _OTHER, base.has_coefficient, (), divisor, repeated)

    def _least_power_as_factor(self, base: State) -> float:
        """Return 1 or, if the base is no factor by itself, the least written power that is one."""
        if not base.symbols & self._factor_symbols:
            for value in sorted(value for value in self._numbers if value > 1):
                raised = self._step(POW, base.symbols, self._close(self._numbers[value]))
                if raised & self._factor_symbols:
                    return value
        return 1.0

    # Sets of symbols

    def _symbols_of_scalar(self, op: int, value: float) -> int:
        is_number = op == NUMBER
        return self._symbols_of_number(value) if is_number else self._close(self._leaves[op])

    def _sum(self, terms: Sequence[int]) -> int:
        """Return the symbols that derive a sum of these terms, perhaps beside two that cancel."""
        if not terms:
            return 0
        operands = sorted([(term, 0) for term in terms])
        symbols = self._group(ADD, tuple(operands))
        if self._zero:
            symbols |= self._group(ADD, tuple(sorted([*operands, (self._zero, 0)])))
        return symbols

    def _symbols_of_number(self, value: float) -> int:
        return self._close(self._leaves[COEFFICIENT] | self._numbers.get(value, 0))

    def _reciprocal(self, divisors: list[int]) -> int:
        """Return the symbols that derive 1/(a*b*...), or 1/(c*a*b*...) before c is moved out."""
        plain = [(symbols, 0) for symbols in divisors]
        scaled = [*plain, (self._close(self._leaves[COEFFICIENT]), 0)]
        below = self._group(MUL, tuple(sorted(plain))) | self._group(MUL, tuple(sorted(scaled)))
        return self._step(POW, below, self._symbols_of_number(-1))

    def _product(self, factors: Sequence[State]) -> int:
        operands = [
            (factor.symbols, self._divides_by_groups * factor.divisor) for factor in factors
        ]
        return self._group(MUL, tuple(sorted(operands)))

    def _group(self, op: int, operands: tuple[Operand, ...]) -> int:
        """Return the symbols that derive a sum or a product of these, in any order and grouping."""
        if len(operands) == 1:
            return operands[0][0]
        symbols = self._groups.get((op, operands))
        if symbols is None:
            symbols = 0
            for some, others in _splits(operands, self._joins_groups[op]):
                if left := self._group(op, some):
                    right = self._group(op, others)
                    symbols |= self._step(op, left, right) | self._step(op, right, left)
            if all(divisor for _, divisor in operands):
                symbols |= self._reciprocal([divisor for _, divisor in operands])
            self._groups[op, operands] = symbols
        return symbols

    def _step(self, op: int, *operands: int) -> int:
        """Return the symbols that derive `op` of operands with these symbols, in this order."""
        key = (op, *operands)
        if key not in self._steps:
            reached = 0
            for bit, wanted in self._transitions.get(op, []):
                if all(have & want for have, want in zip(operands, wanted, strict=True)):
                    reached |= bit
            self._steps[key] = self._close(reached)
        return self._steps[key]

    def _close(self, symbols: int) -> int:
        """Return these symbols with all that derive one of them by renaming."""
        if (closed := self._closures.get(symbols)) is None:
            before, closed = 0, symbols
            while closed != before:  # each round adds a symbol
                before = closed
                for above, below in self._renamings:
                    if closed & below:
                        closed |= above
            self._closures[symbols] = closed
        return closed

    # Reading the grammar

    def _learn(self, template: Node) -> int:
        """Return a new symbol that derives just this part of a production."""
        if template.op == HOLE:
            return 1 << template.index
        bit = 1 << self._symbol_count
        self._symbol_count += 1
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
        """Return the symbols that can derive several operands of `op`."""
        return self._close(sum(bit for bit, _ in self._transitions.get(op, [])))

    def _reciprocal_groups(self) -> int:
        """Return the symbols that can derive one over a product."""
        products, inverse = self._groups_of(MUL), self._close(self._numbers.get(-1.0, 0))
        powers = self._transitions.get(POW, [])
        return self._close(sum(bit for bit, (base, k) in powers if base & products and k & inverse))

    def _can_join_groups(self, op: int) -> bool:
        """Return whether both sides of some `op` can hold several operands."""
        groups = self._groups_of(op) | (self._reciprocal_groups() if op == MUL else 0)
        return any(a & groups and b & groups for _, (a, b) in self._transitions.get(op, []))


def _fixed_exponent(node: Node) -> float | None:
    return node.args[1].value if node.op == POW and node.args[1].op == NUMBER else None


def _splits(
    operands: tuple[Operand, ...], into_groups: bool
) -> Iterator[tuple[tuple[Operand, ...], tuple[Operand, ...]]]:
    """Yield the ways to take one operand, or any group, out of a sorted multiset."""
    if not into_groups:
        for at, operand in enumerate(operands):
            if not at or operand != operands[at - 1]:
                yield (operand,), operands[:at] + operands[at + 1 :]
        return
    runs = [tuple(run) for _, run in itertools.groupby(operands)]
    if math.prod(len(run) + 1 for run in runs) <= _MOST_GROUPINGS:
        choices = [*map(list, itertools.product(*[range(len(run) + 1) for run in runs]))]
    else:  # too many: one operand, or all of one kind, and a rare grouping is missed
        choices = [[n * (run is o) for o in runs] for run in runs for n in (1, len(run))]
    for counts in choices:
        if 0 < sum(counts) < len(operands):
            pairs = list(zip(runs, counts, strict=True))
            yield sum((run[:n] for run, n in pairs), ()), sum((run[n:] for run, n in pairs), ())


@lru_cache(maxsize=16)
def membership(grammar: Grammar) -> Membership:
    """Return the grammar's one automaton, so that what it has worked out serves later searches."""
    return Membership(grammar)
