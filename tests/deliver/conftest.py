import socket
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from tests.deliver.harness import DeliverHarness, Endpoint


@pytest.fixture
def harness(tmp_path) -> Iterator[DeliverHarness]:
    with DeliverHarness(tmp_path) as harness:
        yield harness


@pytest.fixture
def create_endpoint() -> Iterator:
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Endpoint(**options))


@pytest.fixture
def endpoint(create_endpoint) -> Endpoint:
    return create_endpoint()


@pytest.fixture
def dns_records(monkeypatch) -> Iterator[dict[str, str]]:
    """Resolve only the hosts in the yielded dict, and fail the test if any socket connects."""
    addresses: dict[str, str] = {}
    connection_attempts = []

    def resolve(host, port, *_, **__):
        if host not in addresses:
            raise socket.gaierror
        family = socket.AF_INET6 if ":" in addresses[host] else socket.AF_INET
        return [(family, socket.SOCK_STREAM, 6, "", (addresses[host], port or 443))]

    def connect(_, address):
        connection_attempts.append(address)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", connect)
    yield addresses
    assert connection_attempts == []
