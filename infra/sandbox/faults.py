"""Fault injection: error responses, dropped connections, stalls and latency."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from infra.sandbox.messages import (
    ConnectionDropped,
    Request,
    Response,
    TimedOut,
    encode_json,
    lowercase_keys,
)

# Processes the request normally.
type Handler = Callable[[], Response]
# Runs in place of the `Handler`. Its second argument is the client's read timeout in seconds.
type Effect = Callable[[Handler, float | None], Response]

# Makes a test that never releases its stall fail instead of hanging.
_MAX_STALL_SECONDS = 120.0


@dataclass(slots=True)
class _Fault:
    method: str | None
    containing: str
    remaining_count: float
    effect: Effect


class Stall:
    """Blocks requests until `release` is called or its `with` block exits."""

    def __init__(self) -> None:
        self._reached = threading.Event()
        self._released = threading.Event()

    def wait_until_reached(self, timeout: float = 10) -> None:
        if not self._reached.wait(timeout):
            raise TimeoutError(f"No request reached the stall within {timeout} s")

    def release(self) -> None:
        self._released.set()

    def block_request(self, timeout: float | None) -> None:
        self._reached.set()
        if not self._released.wait(_MAX_STALL_SECONDS if timeout is None else timeout):
            raise TimedOut

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Faults:
    """Each fault affects the next `times` requests that match `method` and `containing`.

    See `Request.matches` for the matching rule. `times` may be `math.inf`.
    """

    def __init__(self) -> None:
        self.latency = 0.0  # seconds added to every request
        self.sleep: Callable[[float], None] = time.sleep
        self._lock = threading.Lock()
        self._active_faults: list[_Fault] = []
        self._stalls: list[Stall] = []

    def inject_error(
        self,
        method: str | None = None,
        containing: str = "",
        *,
        status: int = 500,
        headers: Mapping[str, str] | None = None,
        body: object = None,
        applied: bool = False,
        times: float = 1,
    ) -> None:
        """Respond with `status`. If `applied` is true, the request takes effect first."""
        content = {"message": "Injected failure"} if body is None else body
        encoded_body = content if isinstance(content, bytes) else encode_json(content)
        response_headers = {"content-type": "application/json"} | lowercase_keys(headers or {})

        def apply_fault(handle_request: Handler, _timeout: float | None) -> Response:
            if applied:
                handle_request()
            return Response(status, response_headers.copy(), encoded_body)

        self._add_fault(_Fault(method, containing, times, apply_fault))

    def drop_connection(
        self,
        method: str | None = None,
        containing: str = "",
        *,
        applied: bool = True,
        as_timeout: bool = False,
        times: float = 1,
    ) -> None:
        """Drop the connection. `as_timeout` gives an in-process client a read timeout instead."""

        def apply_fault(handle_request: Handler, _timeout: float | None) -> Response:
            if applied:
                handle_request()
            raise TimedOut if as_timeout else ConnectionDropped

        self._add_fault(_Fault(method, containing, times, apply_fault))

    def stall_request(
        self,
        method: str | None = None,
        containing: str = "",
        *,
        applied: bool = False,
        times: float = 1,
    ) -> Stall:
        """Block the request until the stall is released. If `applied`, it takes effect first."""
        stall = Stall()

        def apply_fault(handle_request: Handler, timeout: float | None) -> Response:
            response = handle_request() if applied else None
            stall.block_request(timeout)
            return response or handle_request()

        self._add_fault(_Fault(method, containing, times, apply_fault))
        self._stalls.append(stall)
        return stall

    def clear(self) -> None:
        """Remove all faults and latency, and release all stalls."""
        with self._lock:
            self._active_faults.clear()
        while self._stalls:
            self._stalls.pop().release()
        self.latency = 0.0

    def intercept_request(self, request: Request) -> Effect | None:
        """Sleep for `latency`, then return the effect of the first matching fault, if any."""
        if self.latency:
            self.sleep(self.latency)
        fault = self._consume_matching_fault(request)
        return fault.effect if fault else None

    def _add_fault(self, fault: _Fault) -> None:
        with self._lock:
            self._active_faults.append(fault)

    def _consume_matching_fault(self, request: Request) -> _Fault | None:
        with self._lock:
            for fault in self._active_faults:
                if request.matches(fault.method, fault.containing):
                    fault.remaining_count -= 1
                    if fault.remaining_count <= 0:
                        self._active_faults.remove(fault)
                    return fault
        return None
