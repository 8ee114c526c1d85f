"""The interface for `forgewake setup` and `forgewake try`. No deployed function imports it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

from pydantic import PrivateAttr

from shared.base.secrets import Secret


class Terminal(Protocol):
    def show(self, text: str) -> None: ...

    def prompt(self, label: str, *, is_secret: bool = False) -> str: ...

    def open_url(self, url: str) -> None:
        """Open `url` in a browser, unless the operator has disabled that."""


@dataclass(frozen=True, kw_only=True)
class SetupOptions:
    """The command-line options. A forge ignores those that do not apply to it."""

    organization: str | None
    repos: list[str]
    app_name: str | None
    callback_port: int


@dataclass(frozen=True, kw_only=True)
class SetupContext[Config]:
    config: Config
    """Valid, but with placeholders for the credentials that are being set up."""
    tenant_name: str
    is_reviewer: bool
    options: SetupOptions
    terminal: Terminal
    webhook_url: str | None
    """None if no webhook is to be created."""
    webhook_secret_command: str | None
    """A shell command that prints `webhook_secret` once it is saved."""
    save: Callable[[Mapping[str, object]], None]
    """Writes the table's new values. Those of `secret_key` and `webhook_secret` are stored as
    secrets, and a value of None is omitted."""


class ForgeSetup[Config](ABC):
    credential_keys: ClassVar[tuple[str, ...]]
    """The keys of every authentication method, all of which `setup --replace` removes."""
    secret_key: ClassVar[str]
    """The key of the secret that `run` obtains."""
    placeholders: ClassVar[Mapping[str, object]] = {}
    """A valid value for every other key that `run` obtains."""
    token_key: ClassVar[str] = "token"
    """The key of the token or API key that `forgewake try` reads from the environment."""
    token_hint: ClassVar[str]
    """Completes the sentence "Set the variable to ..."."""

    @abstractmethod
    def run(self, context: SetupContext[Config]) -> None:
        """Obtain credentials and pass them to `context.save`. Raises `ConfigError`."""

    def derive_urls(self, repo_url: str) -> dict[str, str]:
        """The URL settings, such as `api_url`, if the forge can be self-hosted at `repo_url`."""
        return {}


class UnsavedSecret(Secret):
    """A value in memory, so that a credential can be verified before it is stored."""

    _value: str = PrivateAttr()

    @classmethod
    def from_value(cls, value: str) -> Self:
        secret = cls("env:UNSAVED")
        secret._value = value
        return secret

    def read(self) -> str:
        return self._value


def format_steps(steps: Iterable[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
