"""Adds a forge to a tenant: obtains its credentials, stores them and edits the configuration."""

from collections.abc import Mapping

from infra.operate.forge_table import ForgeTable
from infra.operate.probe import build_webhook_path
from shared.base.secrets import ConfigError
from shared.config import Config
from shared.forges.registry import get_definition
from shared.forges.setup import SetupContext, SetupOptions, Terminal
lazy from infra.operate.cloud_runtime import check_cloud_runtime
lazy from infra.operate.secret_manager import SecretManager


def set_up_forge(
    table: ForgeTable,
    options: SetupOptions,
    terminal: Terminal,
    *,
    api_url: str | None,
    base_url: str | None,
    may_replace: bool,
) -> None:
    """All validation runs first, because an error after credentials are created would lose them."""
    definition = get_definition(table.forge_name)
    setup = definition.get_setup()
    base_values: dict[str, object] = dict.fromkeys((*setup.credential_keys, "webhook_secret"))
    if table.get_values().keys() & base_values.keys() and not may_replace:
        raise ConfigError(f"{table.file.path} has {table} already. Pass --replace.")
    if api_url:
        base_values["api_url"] = api_url
    elif definition.config_type.model_fields["api_url"].is_required() and not (
        table.is_reviewer or "api_url" in table.get_values()
    ):
        raise ConfigError(f"Pass --api-url with the URL of your {definition.title} server's API.")
    config = table.preview({**base_values, **setup.placeholders, setup.secret_key: "env:UNSET"})
    if config.backend == "gcp":
        _require_cloud_runtime(config, terminal)
    table.file.check_writable()

    store = table.open_secret_store(config)
    references = {setup.secret_key: table.reserve_secret(store, setup.secret_key)}
    webhook_url = webhook_secret_command = None
    if not table.is_reviewer:
        if base_url is None and config.backend == "gcp":
            base_url = _predict_ingest_url(config, references[setup.secret_key], terminal)
        if base_url:
            webhook_url = base_url + build_webhook_path(table.tenant_name, table.forge_name)
            references["webhook_secret"] = table.reserve_secret(store, "webhook_secret")
            webhook_secret_command = store.format_read_command(references["webhook_secret"])
            terminal.show(f"The webhook URL is {webhook_url}")
        else:
            terminal.show("Without --url there is no webhook, and Forgewake polls instead.")

    def save(values: Mapping[str, object]) -> None:
        table_values = {**base_values, **values}
        for key, reference in references.items():
            if secret := values.get(key):
                store.write(reference, str(secret))
                table_values[key] = reference
        table.save(table_values)

    setup.run(
        SetupContext(
            config=config.tenants[table.tenant_name].forges[table.forge_name],
            tenant_name=table.tenant_name,
            is_reviewer=table.is_reviewer,
            options=options,
            terminal=terminal,
            webhook_url=webhook_url,
            webhook_secret_command=webhook_secret_command,
            save=save,
        )
    )


def _require_cloud_runtime(config: Config, terminal: Terminal) -> None:
    level, detail, remedy = check_cloud_runtime(config)
    if level == "failure":
        raise ConfigError(f"{detail} Nothing was created. {remedy}")
    terminal.show(detail if level == "ok" else f"Warning: {detail} {remedy}")


def _predict_ingest_url(config: Config, secret_reference: str, terminal: Terminal) -> str:
    """Cloud Run's URLs are deterministic, so a webhook can be created before the deployment."""
    project_number = SecretManager(config).get_project_number(secret_reference)
    suffix = f"{project_number}.{config.region}.run.app"
    terminal.show(f"Agents will call https://{config.prefix}-transition-{suffix}")
    return f"https://{config.prefix}-ingest-{suffix}"
