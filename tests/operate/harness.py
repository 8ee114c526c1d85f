"""Runs the command line, a scripted browser and the local host."""

import io
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from html import unescape
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit

import requests

from infra.cli.main import main
from infra.sandbox import GitHub
from tests.support.waiting import wait_until


class CliResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def run_cli(*arguments: str, stdin_text: str = "") -> CliResult:
    """Run a command in this process, and restore the environment variables afterwards."""
    stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.dict(os.environ),
        mock.patch.multiple(sys, argv=["forgewake", *arguments], stdin=io.StringIO(stdin_text)),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as system_exit:
            exit_code = system_exit.code or 0
            if isinstance(exit_code, str):
                print(exit_code, file=stderr)
                exit_code = 1
    return CliResult(exit_code, stdout.getvalue(), stderr.getvalue())


def get_findings(level, *options) -> list[str]:
    """Run `doctor`, and return one line for each finding at `level`."""
    result = run_cli("doctor", "--json", *options)
    findings = result.json["findings"]
    assert result.exit_code == any(finding["level"] == "failure" for finding in findings)
    assert all(finding["remedy"] for finding in findings if finding["level"] != "ok")
    return [
        f"{finding['check']}: {finding['detail']} {finding['remedy']}"
        for finding in findings
        if finding["level"] == level
    ]


class Browser:
    """Completes GitHub's App manifest flow in place of a user."""

    def __init__(self, github: GitHub) -> None:
        self.github = github
        self.form_url = ""
        self.manifest = {}
        self.before_approval: Callable[[], None] = lambda: None

    def open(self, url: str) -> None:
        page = requests.get(url, timeout=10).text
        action = unescape(re.search(r'action="(.*?)"', page)[1])
        self.manifest = json.loads(unescape(re.search(r'value="(.*?)"', page)[1]))
        self.form_url = action.partition("?")[0]
        code = self.github.approve_manifest(self.manifest["name"])
        self.app = self.github.apps[-1]
        hook = self.manifest.get("hook_attributes", {})
        self.app.hook.url = hook["url"] if hook.get("active") else None
        self.before_approval()
        callback_url = f"{self.manifest['redirect_url']}?code={code}&{urlsplit(action).query}"
        requests.get(callback_url, timeout=10).raise_for_status()


def is_responding(url: str) -> bool:
    with suppress(requests.ConnectionError):
        return requests.get(url, timeout=30).status_code < 500
    return False


@contextmanager
def start_local_host(port: int) -> Iterator[str]:
    """Run `forgewake serve`, which reads the configuration once at start-up, and yield its URL."""
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "infra.cli", "serve", "--port", str(port)]
    with subprocess.Popen(command) as server:
        try:
            wait_until(
                lambda: server.poll() is not None or is_responding(f"{url}/health"), "the host"
            )
            assert server.poll() is None
            yield url
        finally:
            server.terminate()
