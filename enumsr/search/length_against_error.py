"""The heuristic of Kammerer et al.: expand the phrase with the least `size + weight * NMSE`.

A phrase's error is that of its finished terms, with the open rest fitted as one coefficient.
"""

import heapq
import itertools
import math
from collections.abc import Sequence

from enumsr.expression.canonical import add, terms
from enumsr.expression.tree import Node, coefficient
from enumsr.fitting.fits import QUICK
from enumsr.grammar.derivation import Derivation, Deriver, first_hole
from enumsr.grammar.productions import MOST_NODES
from enumsr.runtime import work
from enumsr.search.priority import Priority

_ERROR_WEIGHT = 1.0
_PHRASES_PER_STEP = 16
_ENTRY_BYTES = 3000


class LengthAgainstError(Priority):
    """Derives phrases from the top, and fits each sentence that it reaches."""

    def restart(self, seeds: Sequence[Node]) -> None:
        context = self.context
        self._longest, self._ties = context.problem.max_size or MOST_NODES, itertools.count()
        self.add_seeds(seeds)
        self._deriver = Deriver(context.problem.grammar, context.variables, self._longest)
        self._open = [(0.0, next(self._ties), self._deriver.start)]
        self._variance = context.try_fits([coefficient()], context.data, QUICK)[0].loss or 1.0
        self._errors: dict[bytes, float] = {}

    @property
    def can_be_saved(self) -> bool:
        return False

    def step(self, ends_soon: bool) -> bool:
        if not self._open:
            return False
        context, before = self.context, self._deriver.derived
        sentences, phrases = [], []
        for _ in range(min(_PHRASES_PER_STEP, len(self._open))):
            phrase = heapq.heappop(self._open)[2]
            path, hole = first_hole(phrase.tree) or ((), phrase.tree)
            for child in self._deriver.children(phrase, path, hole.index):
                if first_hole(child.tree):
                    phrases.append(child)
                elif context.has_room(child.tree):
                    sentences.append(child.tree)
        context.counter.phrases += self._deriver.derived - before
        context.counter.charge(4 * work.PHRASE * (self._deriver.derived - before))
        context.fit_sentences(sentences, QUICK)
        self._enqueue(phrases)
        if self._deriver.remembered > (most := context.problem.memory.enumeration // _ENTRY_BYTES):
            self._open = heapq.nsmallest(most // 4, self._open)
            self._deriver.forget()
            self._errors.clear()
        return True

    def _enqueue(self, phrases: list[Derivation]) -> None:
        """Queue the phrases whose finished terms are defined on the rows."""
        finished = [
            add(coefficient(), *[term for term in terms(phrase.tree) if not first_hole(term)])
            for phrase in phrases
        ]
        new = {tree.key: tree for tree in finished if tree.key not in self._errors}
        for fit in self.context.try_fits(list(new.values()), self.context.data, QUICK):
            self._errors[fit.shape.key] = fit.loss / self._variance
        for phrase, tree in zip(phrases, finished, strict=True):
            if math.isfinite(error := self._errors[tree.key]):
                priority = phrase.size / self._longest + _ERROR_WEIGHT * error
                heapq.heappush(self._open, (priority, next(self._ties), phrase))
