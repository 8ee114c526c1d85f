"""Rate limits: an hourly request quota for each caller, and a throttle for all callers."""

import math
from collections import Counter
from collections.abc import Callable

_WINDOW_SECONDS = 3600


class Quota:
    def __init__(self, now: Callable[[], float], limit: int = 5000) -> None:
        self.limit = limit
        self._now = now
        self._request_counts: Counter[str] = Counter()
        self._initial_count = 0  # added to every caller's count; see `set_remaining`
        self._resets_at = 0
        self._throttled_until = 0.0

    def set_remaining(self, remaining: int, *, resets_in: float = _WINDOW_SECONDS) -> None:
        """Start a window of `resets_in` seconds in which every caller has `remaining` requests."""
        self._start_window(resets_in)
        self._initial_count = self.limit - remaining

    def throttle(self, seconds: float = 60) -> None:
        """Reject every request for `seconds`, like GitHub's secondary rate limit."""
        self._throttled_until = self._now() + seconds

    @property
    def retry_after(self) -> int:
        return max(0, math.ceil(self._throttled_until - self._now()))

    @property
    def resets_at(self) -> int:
        self._reset_expired_window()
        return self._resets_at

    def get_used_count(self, caller: str) -> int:
        self._reset_expired_window()
        return self._request_counts[caller] + self._initial_count

    def get_remaining(self, caller: str) -> int:
        return max(0, self.limit - self.get_used_count(caller))

    def count_request(self, caller: str) -> None:
        self._reset_expired_window()
        self._request_counts[caller] += 1

    def _reset_expired_window(self) -> None:
        if self._now() >= self._resets_at:
            self._start_window(_WINDOW_SECONDS)

    def _start_window(self, seconds: float) -> None:
        self._request_counts.clear()
        self._initial_count = 0
        self._resets_at = math.ceil(self._now() + seconds)
