"""The interface for storing new secrets, and its implementation for the local backend."""

import os
import shlex
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

from shared.base.secrets import ConfigError


class SecretStore(Protocol):
    """A `reference` identifies a secret in the configuration file, such as `env:NAME`."""

    def reserve(self, name: str, used_references: set[str]) -> str:
        """Return a writable reference that has no value and is not in `used_references`."""

    def write(self, reference: str, value: str) -> None: ...

    def format_read_command(self, reference: str) -> str:
        """A shell command that prints the secret."""


def generate_names(base_name: str) -> Iterator[str]:
    """Yields `NAME`, `NAME_2`, `NAME_3` and so on."""
    yield base_name
    yield from (f"{base_name}_{number}" for number in count(2))


class FileSecretStore:
    """Files that only their owner can read, in `secrets/` next to the configuration file."""

    def __init__(self, config_directory: Path) -> None:
        self._config_directory = config_directory

    def reserve(self, name: str, used_references: set[str]) -> str:
        directory = self._config_directory / "secrets"
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The configuration file may be in a git repository.
            (directory / ".gitignore").write_text("*\n")
        except OSError as error:
            raise ConfigError(f"Cannot write to {directory}: {error.strerror}.") from None
        references = (f"file:secrets/{filename}" for filename in generate_names(name.lower()))
        return next(
            reference
            for reference in references
            if reference not in used_references and not self._get_path(reference).exists()
        )

    def write(self, reference: str, value: str) -> None:
        path = self._get_path(reference)
        try:
            with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
                file.write(value)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None

    def format_read_command(self, reference: str) -> str:
        return shlex.join(["cat", str(self._get_path(reference))])

    def _get_path(self, reference: str) -> Path:
        return self._config_directory / reference.removeprefix("file:")
