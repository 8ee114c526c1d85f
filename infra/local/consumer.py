"""Passes a local bus topic's messages to a handler, as a push subscription does in the cloud."""

import threading
import time
from collections.abc import Callable
from typing import Self

from shared.backends.bus import BusUnavailable, Topic
from shared.backends.sqlite.bus import POLL_SECONDS, Lease, SqliteBus
from shared.base import logs

type Handler = Callable[[bytes], None]

_BUS_RETRY_SECONDS = 1.0


class Consumer:
    """Runs worker threads during a `with` block. Its exit waits for running handlers."""

    def __init__(self, bus: SqliteBus, topic: Topic, handler: Handler, worker_count: int) -> None:
        self._bus = bus
        self._topic = topic
        self._handler = handler
        self._stopping = threading.Event()
        self._poll_lock = threading.Lock()
        self._message_handled = threading.Condition()
        self._workers = [
            threading.Thread(target=self._run_worker, name=f"{topic}-{index}", daemon=True)
            for index in range(worker_count)
        ]

    def __enter__(self) -> Self:
        for worker in self._workers:
            worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for worker in self._workers:
            worker.join()

    def wait_until_idle(self, timeout_seconds: float) -> bool:
        """Wait until no message is due or in flight. Return False on timeout."""
        deadline = time.monotonic() + timeout_seconds
        with self._message_handled:
            while not self._bus.is_idle(self._topic):
                remaining_seconds = deadline - time.monotonic()
                if remaining_seconds <= 0:
                    return False
                self._message_handled.wait(min(remaining_seconds, POLL_SECONDS))
        return True

    def _run_worker(self) -> None:
        while not self._stopping.is_set():
            try:
                if lease := self._wait_for_lease():
                    handle_lease(self._bus, lease, self._handler)
                    with self._message_handled:
                        self._message_handled.notify_all()
            except BusUnavailable as error:
                logs.warning("bus unavailable", topic=self._topic, reason=str(error))
                self._stopping.wait(_BUS_RETRY_SECONDS)

    def _wait_for_lease(self) -> Lease | None:
        """Return None once the consumer is stopping."""
        # One worker polls at a time, so that idle workers use no CPU.
        with self._poll_lock:
            while not self._stopping.is_set():
                if lease := self._bus.lease(self._topic):
                    return lease
                self._bus.wait_for_message(self._topic)
        return None


def handle_lease(bus: SqliteBus, lease: Lease, handler: Handler) -> None:
    """Pass the leased message to `handler`, then ack it, or nack it if `handler` raises."""
    try:
        handler(lease.data)
    except BaseException as error:
        bus.nack(lease)
        if not isinstance(error, Exception):
            raise
        logs.exception("message not handled", error, message_id=lease.id, attempt=lease.attempt)
    else:
        bus.ack(lease)
