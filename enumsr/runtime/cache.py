"""Tables of candidates that a process keeps between visits and jobs. A miss costs only time."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item", bound=Sized)


class CandidateCache:
    def __init__(self, room: int) -> None:
        self._items: LRUCache[Hashable, Any] = LRUCache(room, lambda item: item.nbytes + 1000)
        self.room, self._lock = room, threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self._items.clear()

    def get(self, key: Hashable, build: Callable[[], Item]) -> Item:
        with self._lock:
            if key in self._items:
                return self._items[key]
        item = build()
        if 1.5 * item.nbytes < self.room:
            with self._lock:
                self._items[key] = item
        return item
