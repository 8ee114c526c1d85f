"""Edits the configuration file, preserving its comments and its order."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError
from tomlkit.exceptions import TOMLKitError

from shared.base.errors import format_validation_error
from shared.base.secrets import ConfigError
from shared.config import Config


class ConfigFile:
    """The file need not exist, and its content need not be valid until it is saved."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            text = path.read_text("utf-8-sig") if path.exists() else ""
            self._document = tomlkit.parse(text)
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
        except (UnicodeError, TOMLKitError) as error:
            raise ConfigError(f"{path} is not valid TOML in UTF-8: {error}") from None

    @property
    def directory(self) -> Path:
        """The base of relative `file:` references."""
        return self.path.absolute().parent

    def get_table(self, *keys: str) -> dict[str, Any]:
        """A copy of the table at the key path, or an empty dictionary if there is none."""
        table = self._document.unwrap()
        for key in keys:
            table = table.get(key, {})
            if not isinstance(table, dict):
                raise ConfigError(f"{self.path}: {key} must be a table.")
        return table

    def update_table(self, keys: tuple[str, ...], values: Mapping[str, object]) -> None:
        """Creates the table if it is missing. A value of None removes its key."""
        table: Any = self._document
        for key in keys:
            if key not in table:
                table[key] = tomlkit.table(is_super_table=key != keys[-1])
            table = table[key]
        for key, value in values.items():
            if value is not None:
                table[key] = value
            elif key in table:
                del table[key]

    def get_string_values(self) -> set[str]:
        return set(_iterate_strings(self.get_table()))

    def parse_config(self) -> Config:
        try:
            return Config.model_validate(self.get_table(), context={"directory": self.directory})
        except ValidationError as error:
            raise ConfigError(f"{self.path}: {format_validation_error(error)}") from None

    def check_writable(self) -> None:
        directory = self.path.resolve().parent
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot create {directory}: {error.strerror}.") from None
        if not os.access(directory, os.W_OK):
            raise ConfigError(f"Cannot write to {directory}.")

    def save(self) -> None:
        """Validate, then replace the file atomically, so that no process reads a partial file."""
        self.parse_config()
        target_path = self.path.resolve()
        temporary_path = target_path.with_name(f"{target_path.name}.new")
        try:
            temporary_path.write_text(tomlkit.dumps(self._document), "utf-8")
            temporary_path.replace(target_path)
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}.") from None


def _iterate_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
