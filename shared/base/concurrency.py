"""Concurrent execution, injected so that a simulation can choose the order of tasks."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

MAX_WORKERS = 8


class Executor:
    def run_concurrently(
        self, *tasks: Callable[[], Any], max_workers: int = MAX_WORKERS
    ) -> list[Any]:
        """Run I/O-bound tasks on threads, and return their results in the order of `tasks`."""
        if len(tasks) <= 1:
            return [task() for task in tasks]
        with ThreadPoolExecutor(max_workers) as pool:
            futures = [pool.submit(copy_context().run, task) for task in tasks]
        return [future.result() for future in futures]
