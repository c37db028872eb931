"""Tables of candidates that a process keeps between steps and jobs. A miss costs only time."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

Item = TypeVar("Item")
_ENTRY_BYTES = 1000  # beside the item's arrays
_LARGEST_SHARE = 2 / 3  # of the capacity: a larger item would push out nearly all others


class CandidateCache:
    """A thread-safe LRU cache of items that have `nbytes`, up to `capacity` bytes in all."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self._lock = capacity, threading.Lock()
        self._items = LRUCache[Hashable, Any](capacity, lambda item: item.nbytes + _ENTRY_BYTES)

    def clear(self) -> None:
        """Drop all items."""
        with self._lock:
            self._items.clear()

    def get(self, key: Hashable, build: Callable[[], Item]) -> Item:
        """Return the item for a key, building it if it is not cached."""
        with self._lock:
            if key in self._items:
                return self._items[key]
        item = build()
        if self._items.getsizeof(item) < _LARGEST_SHARE * self.capacity:
            with self._lock:
                self._items[key] = item
        return item
