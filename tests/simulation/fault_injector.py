"""Injects latency, errors, crashes and clock skew at the rates of a profile."""

from collections import Counter

from greenlet import getcurrent

from tests.support.faults import Crash


class FaultInjector:
    def __init__(self, scheduler, profile):
        self.scheduler, self.profile = scheduler, profile
        self.enabled = False
        self.fault_counts = Counter()

    def should_inject(self, fault):
        """Return True with probability `profile.<fault>_rate`, and count each injected fault."""
        if self.enabled and self.scheduler.draw_bool(getattr(self.profile, f"{fault}_rate")):
            self.fault_counts[fault] += 1
            return True
        return False

    def run_operation(self, name, duration, operation, error_type):
        """Call `operation` at a random time within `duration` seconds.

        An injected fault raises `Crash` or `error_type`, and skips `operation` half of the time.
        """
        scheduler, task = self.scheduler, getcurrent()
        if task.crashed:
            raise Crash  # Called from a `finally` block, which a crashed process would not run.
        fault = self._draw_fault()
        delay = duration * scheduler.random.random()
        scheduler.sleep(delay)
        is_applied = not fault or scheduler.draw_bool(0.5)
        try:
            if is_applied:
                return operation()
        finally:
            scheduler.sleep(duration - delay)
            if fault:
                scheduler.log(fault, "after" if is_applied else "before", name)
                task.crashed = fault == "crash"
                raise Crash if task.crashed else error_type("injected")

    def invoke_function(self, function, *args):
        """Simulate a new instance: reset `crashed`, draw a clock skew, and call `function`."""
        task, max_skew = getcurrent(), self.profile.max_clock_skew
        task.crashed, task.clock_skew = False, self.scheduler.random.uniform(-max_skew, max_skew)
        return function(*args)

    def _draw_fault(self):
        if self.should_inject("crash"):
            return "crash"
        return "error" if self.should_inject("error") else None
