"""Rotates a webhook secret in two steps, between which the deployment accepts both secrets."""

import secrets

from infra.operate.admins import connect_admins, discover_base_url
from infra.operate.config_secrets import load_cloud_secrets
from infra.operate.forge_table import ForgeTable
from infra.operate.probe import ProbeError, send_probe
from shared.agents.tenants import Tenant
from shared.base.errors import ApiError
from shared.base.secrets import ConfigError
from shared.config import Config
from shared.forges.findings import format_cause
from shared.forges.setup import Terminal
from shared.runtime import Runtime


def start_rotation(table: ForgeTable, terminal: Terminal) -> None:
    """Add a new secret after the current one."""
    config = table.file.parse_config()
    references = _get_references(table)
    if len(references) > 1:
        raise ConfigError("A rotation is in progress. Complete it with --rotate finish.")
    admin = connect_admins(_load_tenant(config, table))[table.forge_name]
    try:
        is_automatic = admin.can_set_webhook_secret()
    except ApiError as error:
        raise ConfigError(f"{format_cause(error)} {admin.credentials_remedy}") from None
    store = table.open_secret_store(config)
    reference = table.reserve_secret(store, "webhook_secret")
    if is_automatic:
        secret = secrets.token_hex(32)
    else:
        terminal.show("Before --rotate finish, every webhook's settings must have the new secret.")
        secret = terminal.prompt("The new webhook secret", is_secret=True)
    store.write(reference, secret)
    table.save({"webhook_secret": [*references, reference]})


def finish_rotation(table: ForgeTable, base_url: str | None) -> None:
    """If the deployment accepts the newest secret, set it on the forge and remove the others."""
    tenant = _load_tenant(table.file.parse_config(), table)
    webhook_secrets = tenant.config.forges[table.forge_name].webhook_secret
    if not webhook_secrets:
        raise ConfigError("There is no webhook_secret. Add one with --rotate start.")
    admins = connect_admins(tenant)
    base_url = base_url or discover_base_url(admins)
    if base_url is None:
        raise ConfigError("Pass --url, to verify that the deployment accepts the new secret.")
    try:
        send_probe(tenant, table.forge_name, base_url, webhook_secrets[-1])
        if (admin := admins[table.forge_name]).can_set_webhook_secret():
            admin.set_webhook_secret(webhook_secrets[-1].read())
    except ProbeError as error:
        raise ConfigError(f"Nothing was changed. {error}") from None
    except ApiError as error:
        raise ConfigError(f"{format_cause(error)} Both secrets were kept. Try again.") from None
    table.save({"webhook_secret": _get_references(table)[-1]})


def _load_tenant(config: Config, table: ForgeTable) -> Tenant:
    load_cloud_secrets(config, include_webhook_secrets=True)
    return Runtime(config).tenants[table.tenant_name]


def _get_references(table: ForgeTable) -> list[str]:
    references = table.get_values().get("webhook_secret", [])
    return [references] if isinstance(references, str) else list(references)
