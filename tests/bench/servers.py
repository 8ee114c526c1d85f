"""Runs a bundle as a server process on loopback, and measures its resource use."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import psutil

from tests.bench.bundles import BUILD_DIRECTORY, Bundle

_START_TIMEOUT_SECONDS = 60


@dataclass
class Server:
    process: psutil.Popen
    port: int
    started_at: float
    log_path: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def get_cpu_seconds(self) -> float:
        """Sum the processes' CPU-time clocks. The counters in /proc have only 10 ms resolution."""
        clock_ids = [_get_cpu_clock_id(process.pid) for process in self._list_processes()]
        return sum(map(time.clock_gettime, clock_ids))

    def get_memory_megabytes(self) -> float:
        return sum(process.memory_full_info().pss for process in self._list_processes()) / 1e6

    def wait_until_listening(self) -> None:
        while time.perf_counter() < self.started_at + _START_TIMEOUT_SECONDS:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            if self.process.poll() is not None:
                break
            time.sleep(0.002)
        log_tail = self.log_path.read_text()[-2000:]
        raise RuntimeError(f"The server did not listen on port {self.port}:\n{log_tail}")

    def _list_processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


def _get_cpu_clock_id(pid: int) -> int:
    """Linux's implementation of `clock_getcpuclockid`, which Python does not expose."""
    return ~pid << 3 | 2


@contextmanager
def run_server(bundle: Bundle, environment_variables: dict[str, str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The server does not inherit `os.environ`, so it cannot use the developer's credentials.
    base_variables = {
        "HOME": str(bundle.directory),
        "HOST": "127.0.0.1",
        "PORT": str(port),
        "NO_GCE_CHECK": "true",
        "METADATA_SERVER_DETECTION": "none",
    }
    with NamedTemporaryFile(dir=BUILD_DIRECTORY, suffix=".log") as log_file:
        started_at = time.perf_counter()
        process = psutil.Popen(
            bundle.command,
            cwd=bundle.directory,
            env=bundle.environment_variables | base_variables | environment_variables,
            stdout=log_file,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        try:
            server = Server(process, port, started_at, Path(log_file.name))
            server.wait_until_listening()
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
