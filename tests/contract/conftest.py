import socket

import pytest


@pytest.fixture
def refusing_host():
    """A reserved loopback port that refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture
def unresponsive_host():
    """A loopback port that accepts connections and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        yield f"127.0.0.1:{server_socket.getsockname()[1]}"
