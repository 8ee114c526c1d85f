"""Time and randomness, injected so that a simulation can replace them."""

import random
import time
import uuid

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Clock:
    def now(self) -> float:
        """Seconds since the epoch, the unit of every stored time."""
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def draw_jitter(self, max_seconds: float) -> float:
        return random.uniform(0, max_seconds)

    def generate_id(self) -> str:
        return str(uuid.uuid4())
