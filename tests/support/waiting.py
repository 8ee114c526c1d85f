"""Polling for a state change in another process or thread."""

import time
from collections.abc import Callable

POLL_INTERVAL_SECONDS = 0.02


def wait_until[T](condition: Callable[[], T], description: str, timeout_seconds: float = 90) -> T:
    """Poll `condition`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"Timed out after {timeout_seconds} s waiting for {description}."
        )
        time.sleep(POLL_INTERVAL_SECONDS)
    return result
