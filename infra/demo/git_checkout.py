"""A clone of a Gitea repository, from which the demo's coding agent pushes."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from infra.demo.environment import TIMEOUT_SECONDS
from infra.demo.scenario import check_condition
from infra.gitea_server import GiteaUser, find_gitea


@dataclass(frozen=True)
class GitCheckout:
    directory: Path
    user: GiteaUser

    def create_branch(self, clone_url: str, branch: str) -> None:
        """Clone into `directory`, and start `branch` from the default branch."""
        self.directory.mkdir()
        self._run_git("clone", clone_url, ".")
        self._run_git("switch", "--create", branch)

    def push_file(self, path: str, text: str) -> str:
        """Commit `text` as the file at `path`, push the branch, and return the commit's SHA."""
        (self.directory / path).write_text(text)
        self._run_git("add", path)
        self._run_git("commit", "--message", f"Update {path}")
        self._run_git("push", "origin", "HEAD")
        return self._run_git("rev-parse", "HEAD")

    def _run_git(self, *arguments: str) -> str:
        # The caller's environment is not inherited, so its proxies and credentials do not apply.
        variables = {
            "PATH": os.pathsep.join([str(find_gitea().parent), *os.get_exec_path()]),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "AUTHORIZATION_HEADER": f"Authorization: token {self.user.token}",
        }
        options = [
            *("-c", f"user.name={self.user.login}"),
            *("-c", f"user.email={self.user.login}@example.com"),
            "--config-env=http.extraHeader=AUTHORIZATION_HEADER",
        ]
        result = subprocess.run(
            ["git", *options, *arguments],
            cwd=self.directory,
            env=variables,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        check_condition(result.returncode == 0, f"git {arguments[0]} failed: {result.stderr}")
        return result.stdout.strip()
