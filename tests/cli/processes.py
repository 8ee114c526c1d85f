"""Runs the command line as a subprocess."""

import os
import subprocess
import sys
from contextlib import contextmanager

COMMAND = (sys.executable, "-m", "infra.cli")


@contextmanager
def start_cli(*arguments, **variables):
    with subprocess.Popen(
        [*COMMAND, *arguments], env=os.environ | variables, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


def read_until(process, text):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"The output ended without {text!r}:\n{''.join(lines)}")
