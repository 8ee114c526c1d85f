"""Server subprocesses that a test can kill and restart on the same port."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from infra.ports import allocate_port, is_listening
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
FORGEWAKE_COMMAND = [sys.executable, "-m", "infra.cli"]


class Server:
    """Runs `command` with `--port` appended, and appends its output to `log_path`."""

    def __init__(
        self, command: list[str], environment_variables: dict[str, str], log_path: Path
    ) -> None:
        self.port, self.log_path = allocate_port(), log_path
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*command, f"--port={self.port}"]
        self.environment_variables = os.environ | {"no_proxy": "127.0.0.1"} | environment_variables
        self.process: subprocess.Popen | None = None

    def spawn(self) -> None:
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(
                self.command,
                cwd=ROOT,
                env=self.environment_variables,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                process_group=0,
            )

    def wait_until_listening(self) -> None:
        wait_until(
            lambda: self.process.poll() is not None or is_listening(self.port), self.log_path.stem
        )
        assert self.process.poll() is None, self.log_path.read_text()

    def restart(self) -> None:
        self.kill()
        self.start()

    def start(self) -> None:
        self.spawn()
        self.wait_until_listening()

    def kill(self) -> None:
        """Send SIGKILL to the process group, which includes gunicorn's workers."""
        if process := self.process:
            self.process = None
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            wait_until(lambda: not is_listening(self.port), f"{self.log_path.stem} to exit")


def create_function_server(
    name: str, environment_variables: dict[str, str], directory: Path
) -> Server:
    source = f"--source=functions/{name}/main.py"
    command = [sys.executable, "-m", "functions_framework", source, f"--target={name}"]
    return Server([*command, "--host=127.0.0.1"], environment_variables, directory / f"{name}.log")
