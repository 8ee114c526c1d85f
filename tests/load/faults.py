"""Faults that make a running deployment's store or bus unavailable."""

import selectors
import socket
import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path


class TcpProxy:
    """Forwards TCP connections to an emulator, and can simulate a network outage."""

    def __init__(self, emulator_host: str) -> None:
        host, _, port = emulator_host.partition(":")
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._is_disconnected, self._is_closed = False, False
        self._accept_thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._accept_thread.start()

    def disconnect(self, seconds: float) -> None:
        """Drop all traffic for `seconds`. A commit can succeed while its response is lost."""
        self._is_disconnected = True
        time.sleep(seconds)
        self._is_disconnected = False

    def close(self) -> None:
        self._is_disconnected = self._is_closed = True
        socket.create_connection(self._listener.getsockname()).close()  # Unblocks `accept`.
        self._accept_thread.join()
        self._listener.close()

    def _accept_connections(self) -> None:
        while not self._is_closed:
            client, _ = self._listener.accept()
            threading.Thread(target=self._forward_traffic, args=(client,), daemon=True).start()

    def _forward_traffic(self, client: socket.socket) -> None:
        with (
            client,
            suppress(OSError),
            socket.create_connection(self._target) as emulator,
            selectors.DefaultSelector() as selector,
        ):
            for source, sink in ((client, emulator), (emulator, client)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(source, selectors.EVENT_READ, sink)
            while True:
                for ready, _ in selector.select():
                    if not (data := ready.fileobj.recv(1 << 16)) or self._is_disconnected:
                        return
                    ready.data.sendall(data)


def lock_database(database_path: Path, seconds: float) -> None:
    with closing(sqlite3.connect(database_path, timeout=120, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        time.sleep(seconds)
