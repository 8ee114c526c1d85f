"""An in-process cache. Losing an entry costs a repeated request and never changes a result."""

import threading
from collections.abc import Callable, Hashable

from cachetools import TTLCache

from shared.base.clock import Clock


class Cache[V]:
    """Thread-safe, and its entries expire by the injected clock."""

    def __init__(self, clock: Clock, ttl_seconds: float, max_size: int = 10_000) -> None:
        self._entries = TTLCache[Hashable, V, float](max_size, ttl_seconds, timer=clock.now)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            return self._entries.get(key)

    def get_or_fetch(self, key: Hashable, fetch: Callable[[], V]) -> V:
        cached = self.get(key)
        return self.put(key, fetch()) if cached is None else cached

    def put(self, key: Hashable, value: V) -> V:
        with self._lock:
            self._entries[key] = value
        return value

    def delete(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)
