"""A TCP proxy on loopback that simulates network latency by delaying the client's data."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_END_OF_STREAM = (0, b"")


@contextmanager
def run_latency_proxy(upstream_host: str, delay_seconds: float) -> Iterator[str]:
    """Yield the `host:port` of a proxy that adds `delay_seconds` to each round trip."""
    address, _, port = upstream_host.partition(":")

    def accept_connections() -> None:
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                upstream = socket.create_connection((address, int(port)))
                _start_forwarding(client, upstream, delay_seconds)
                _start_forwarding(upstream, client, 0)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def _start_forwarding(source: socket.socket, sink: socket.socket, delay_seconds: float) -> None:
    """Forward each chunk `delay_seconds` after its arrival, so that delays do not accumulate."""
    delayed_chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def receive_chunks() -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                if delay_seconds:
                    delayed_chunks.put((time.perf_counter() + delay_seconds, chunk))
                else:
                    sink.sendall(chunk)
        delayed_chunks.put(_END_OF_STREAM)

    def send_delayed_chunks() -> None:
        with sink, suppress(OSError):
            for send_at, chunk in iter(delayed_chunks.get, _END_OF_STREAM):
                time.sleep(max(0, send_at - time.perf_counter()))
                sink.sendall(chunk)

    for target in (receive_chunks, send_delayed_chunks):
        threading.Thread(target=target, daemon=True).start()
