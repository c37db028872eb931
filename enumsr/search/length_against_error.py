"""The heuristic of Kammerer et al.: expand the phrase with the least `length + weight * NMSE`.

A phrase's error is that of its finished terms, with the open rest fitted as one coefficient.
"""

import heapq
import itertools
import math
from collections.abc import Sequence

from enumsr.expression.canonical import add, terms
from enumsr.expression.tree import Node, coefficient
from enumsr.fitting.fits import QUICK, Fit
from enumsr.grammar.derivation import Deriver, Phrase, first_hole
from enumsr.grammar.productions import MOST_NODES
from enumsr.runtime import work
from enumsr.search.context import SearchContext

_ERROR_WEIGHT = 1.0
_PHRASES_PER_STEP = 16
_ENTRY_BYTES = 3000


class LengthAgainstError:
    def __init__(self, bench: SearchContext) -> None:
        self._bench = bench
        self._longest = bench.table.max_size or MOST_NODES
        self._ties = itertools.count()

    def restart(self, seeds: Sequence[Node]) -> None:
        bench = self._bench
        bench.fit_sentences(seeds, QUICK)
        self._deriver = Deriver(bench.table.grammar, bench.variables, self._longest)
        self._open = [(0.0, next(self._ties), self._deriver.start)]
        self._variance = bench.try_fits([coefficient()], bench.data, QUICK)[0].loss or 1.0
        self._errors: dict[bytes, float] = {}

    def notice(self, fits: Sequence[Fit]) -> None:
        pass

    def step(self) -> bool:
        if not self._open:
            return False
        bench, before = self._bench, self._deriver.derived
        sentences, phrases = [], []
        for _ in range(min(_PHRASES_PER_STEP, len(self._open))):
            phrase = heapq.heappop(self._open)[2]
            path, hole = first_hole(phrase.tree) or ((), phrase.tree)
            for child in self._deriver.children(phrase, path, hole.index):
                if first_hole(child.tree):
                    phrases.append(child)
                elif bench.has_room(child.tree):
                    sentences.append(child.tree)
        bench.meter.phrases += self._deriver.derived - before
        bench.meter.charge(4 * work.PHRASE * (self._deriver.derived - before))
        bench.fit_sentences(sentences, QUICK)
        self._enqueue(phrases)
        if self._deriver.remembered > (most := bench.table.memory.enumeration // _ENTRY_BYTES):
            self._open = heapq.nsmallest(most // 4, self._open)
            self._deriver.forget()
            self._errors.clear()
        return True

    def _enqueue(self, phrases: list[Phrase]) -> None:
        finished = [
            add(coefficient(), *[term for term in terms(phrase.tree) if not first_hole(term)])
            for phrase in phrases
        ]
        new = {tree.key: tree for tree in finished if tree.key not in self._errors}
        for fit in self._bench.try_fits(list(new.values()), self._bench.data, QUICK):
            self._errors[fit.shape.key] = fit.loss / self._variance
        for phrase, tree in zip(phrases, finished, strict=True):
            if math.isfinite(error := self._errors[tree.key]):
                priority = phrase.size / self._longest + _ERROR_WEIGHT * error
                heapq.heappush(self._open, (priority, next(self._ties), phrase))
