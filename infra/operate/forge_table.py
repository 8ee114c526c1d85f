"""One forge's table in the configuration file."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from infra.operate.config_file import ConfigFile
from infra.operate.secret_stores import FileSecretStore, SecretStore
from shared.config import Config
lazy from infra.operate.secret_manager import SecretManager


@dataclass(frozen=True)
class ForgeTable:
    """`[tenants.TENANT.FORGE]`, or its `reviewer` table. It need not exist yet."""

    file: ConfigFile
    tenant_name: str
    forge_name: str
    is_reviewer: bool = False

    def __str__(self) -> str:
        return f"[{'.'.join(self.keys)}]"

    @cached_property
    def keys(self) -> tuple[str, ...]:
        # The file may spell the tenant's name in another case.
        spellings = {name.lower(): name for name in self.file.get_table("tenants")}
        keys = ("tenants", spellings.get(self.tenant_name, self.tenant_name), self.forge_name)
        return (*keys, "reviewer") if self.is_reviewer else keys

    def get_values(self) -> dict[str, Any]:
        return self.file.get_table(*self.keys)

    def preview(self, values: Mapping[str, object]) -> Config:
        """The configuration that `save(values)` would produce. Raises if it is invalid."""
        file_copy = deepcopy(self.file)
        file_copy.update_table(self.keys, values)
        return file_copy.parse_config()

    def save(self, values: Mapping[str, object]) -> None:
        """A value of None removes its key."""
        self.file.update_table(self.keys, values)
        self.file.save()

    def open_secret_store(self, config: Config) -> SecretStore:
        if config.backend == "gcp":
            return SecretManager(config)
        return FileSecretStore(self.file.directory)

    def reserve_secret(self, store: SecretStore, key: str) -> str:
        """Return an unused secret reference, to be saved as the value of `key` in this table."""
        name = "_".join((self.tenant_name, *self.keys[2:], key))
        return store.reserve(name, self.file.get_string_values())
