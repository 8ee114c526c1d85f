"""Loopback ports for servers that run in subprocesses."""

import random
import socket
from contextlib import suppress

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, so the kernel never assigns one of these to an outgoing connection.
_PORT_RANGE = range(20_000, 32_000)
_reservations: list[socket.socket] = []


def allocate_port() -> int:
    """Return a free TCP port, reserved until this process exits.

    The reservation is a UDP socket bound to the same port number. It stops `allocate_port` in any
    process from returning that number again, but lets a TCP server bind to it and restart.
    """
    # Use a new `Random`, so that allocation does not advance a test's seeded global generator.
    for port in random.Random().sample(_PORT_RANGE, len(_PORT_RANGE)):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError):
            reservation.bind((LOOPBACK, port))
            socket.create_server((LOOPBACK, port)).close()  # Raises if the TCP port is in use.
            _reservations.append(reservation)
            return port
        reservation.close()
    raise OSError(f"No free port on {LOOPBACK} in {_PORT_RANGE}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0
