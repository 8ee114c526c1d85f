"""Interactive input and output."""

import sys
import webbrowser
from dataclasses import dataclass

import typer

from shared.base.secrets import ConfigError


@dataclass(frozen=True)
class StandardTerminal:
    """The `Terminal` on standard input and output."""

    uses_browser: bool

    def show(self, text: str) -> None:
        print(text, flush=True)

    def prompt(self, label: str, *, is_secret: bool = False) -> str:
        """If standard input is a pipe, read one line from it."""
        if sys.stdin.isatty():
            answer: str = typer.prompt(label, hide_input=is_secret)
        else:
            answer = sys.stdin.readline()
        if not answer.strip():
            raise ConfigError(f"{label}: the input was empty. The configuration is unchanged.")
        return answer.strip()

    def open_url(self, url: str) -> None:
        if self.uses_browser:
            webbrowser.open(url)
