"""Clocks that a test controls."""

import time

from shared.base.clock import Clock


class FrozenClock(Clock):
    """Changes only through `advance`, `sleep` or an assignment to `timestamp`."""

    def __init__(self, timestamp=1_800_000_000.0):
        self.timestamp = timestamp

    def now(self):
        return self.timestamp

    def advance(self, seconds):
        self.timestamp += seconds

    def sleep(self, seconds):
        self.advance(seconds)


class ShiftedClock(Clock):
    """System time plus an offset that `advance` increases."""

    offset_seconds = 0.0

    def now(self):
        return time.time() + self.offset_seconds

    def advance(self, seconds):
        self.offset_seconds += seconds
