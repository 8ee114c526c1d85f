"""Delivery deadlines, computed from the sweeps that completed in a finished episode."""

import math
from typing import NamedTuple


class _Sweep(NamedTuple):
    start: float
    routed_at: float
    """The time by which the sweep had ended, and all messages published until then were routed."""


def _get_routed_at(sweep, messages):
    return max([sweep.end, *(message.end for message in messages if message.start <= sweep.end)])


class Deadlines:
    def __init__(self, sweep_intervals, message_intervals):
        """Both arguments map a tenant name to a list of intervals."""
        self._sweeps = {
            tenant: [
                _Sweep(sweep.start, _get_routed_at(sweep, message_intervals[tenant]))
                for sweep in sweeps
            ]
            for tenant, sweeps in sweep_intervals.items()
        }

    def get_deadline(self, changed_at, tenant, sweep_count=2):
        """Return the `routed_at` of the last of `sweep_count` successive sweeps after `changed_at`.

        Return infinity if fewer sweeps completed.
        """
        deadline = changed_at
        for _ in range(sweep_count):
            routed_times = [
                sweep.routed_at for sweep in self._sweeps[tenant] if sweep.start > deadline
            ]
            deadline = min(routed_times, default=math.inf)
        return deadline
