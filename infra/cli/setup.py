"""`forgewake setup`"""

import re
from typing import Annotated, Literal

import typer

from infra.errors import CliError
from shared.forges.registry import DEFAULT_FORGE, FORGE_NAMES, get_definition
lazy from infra.operate.config_file import ConfigFile
lazy from infra.operate.forge_setup import set_up_forge
lazy from infra.operate.forge_table import ForgeTable
lazy from infra.operate.probe import parse_base_url
lazy from infra.operate.rotation import finish_rotation, start_rotation
lazy from infra.operate.terminal import StandardTerminal
lazy from shared.config import get_config_path
lazy from shared.forges.setup import SetupOptions
lazy from shared.model.names import parse_tenant_name

_TARGETS = (*FORGE_NAMES, "reviewer")
_OPTION_FORMATS = {
    "--org": (r"[A-Za-z0-9][\w.-]{0,99}", "an organization's login, such as acme"),
    "--project": (r"[a-z][a-z0-9-]{4,28}[a-z0-9]", "a project's id, such as acme-agents"),
    "--region": (r"[a-z]+-[a-z]+\d+", "a region, such as europe-west1"),
    "--name": (r".+", "one line of text"),
}


def run_setup(
    target: Annotated[
        str, typer.Argument(help=f"What to connect: {', '.join(_TARGETS)}.")
    ] = DEFAULT_FORGE,
    tenant_name: Annotated[
        str | None,
        typer.Option("--tenant", help="A new or existing tenant. The first is named after --org."),
    ] = None,
    organization: Annotated[
        str | None, typer.Option("--org", help="The organization that owns the App or webhook.")
    ] = None,
    repos: Annotated[
        list[str] | None,
        typer.Option("--repo", help="A repository to create a webhook in. May be repeated."),
    ] = None,
    app_name: Annotated[str | None, typer.Option("--name", help="The App's name.")] = None,
    url: Annotated[
        str | None, typer.Option(help="The public URL of `serve`, such as a tunnel's.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(help="Run on this Google Cloud project, with Secret Manager.")
    ] = None,
    region: Annotated[
        str | None, typer.Option(help="With the first --project. The default is us-central1.")
    ] = None,
    api_url: Annotated[str | None, typer.Option(help="The API of a self-hosted forge.")] = None,
    reviewer_forge: Annotated[
        str | None, typer.Option("--forge", help="The reviewer's forge, if there are several.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the existing credentials.")
    ] = False,
    rotate: Annotated[
        Literal["start", "finish"] | None, typer.Option(help="Replace the webhook secret.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the forge in a browser.")] = True,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port that the browser is redirected to.")
    ] = 0,
) -> None:
    """Connect a forge, or a second account for reviews, and write the configuration."""
    if target not in _TARGETS:
        raise typer.BadParameter(f"{target!r} is not one of {', '.join(_TARGETS)}.")
    if reviewer_forge and target != "reviewer":
        raise CliError("--forge is only for `forgewake setup reviewer`.")
    _validate_formats(
        {"--org": organization, "--project": project, "--region": region, "--name": app_name}
    )
    base_url = url and parse_base_url(url)
    file = ConfigFile(get_config_path())
    if project:
        _set_project(file, project)
    if region:
        _set_region(file, region)
    tenant_name = _choose_tenant(file, tenant_name, organization)
    terminal = StandardTerminal(browser)
    is_cloud = file.get_table().get("backend") == "gcp"
    deploy_step = "run `terraform apply`" if is_cloud else "start or restart `forgewake serve`"

    if target == "reviewer":
        if rotate or api_url:
            raise CliError("The reviewer has no webhook, and uses the bot's api_url.")
        table = _get_reviewer_table(file, tenant_name, reviewer_forge)
    else:
        table = ForgeTable(file, tenant_name, target)
    if rotate and not table.get_values():
        raise CliError(f"{file.path} has no {table} to rotate.")

    if rotate == "start":
        start_rotation(table, terminal)
        print(f"Added the new secret. Next, {deploy_step}, then run this with --rotate finish.")
    elif rotate == "finish":
        finish_rotation(table, base_url)
        print(f"Only the new secret is configured. To stop accepting the old one, {deploy_step}.")
    else:
        options = SetupOptions(
            organization=organization,
            repos=[_parse_repo(table.forge_name, text) for text in repos or ()],
            app_name=app_name,
            callback_port=port,
        )
        set_up_forge(
            table, options, terminal, api_url=api_url, base_url=base_url, may_replace=replace
        )
        print(f"Wrote {file.path}. Next, {deploy_step}, then run `forgewake doctor`.")


def _validate_formats(values_by_option: dict[str, str | None]) -> None:
    for option, value in values_by_option.items():
        pattern, description = _OPTION_FORMATS[option]
        if value is not None and not re.fullmatch(pattern, value, re.ASCII):
            raise CliError(f"{option} takes {description}.")


def _parse_repo(forge_name: str, text: str) -> str:
    definition = get_definition(forge_name)
    if repo := definition.parse_repo(text.strip().removeprefix(f"{forge_name}:")):
        return repo
    raise CliError(f"--repo takes {definition.repo_syntax}.")


def _set_project(file: ConfigFile, project: str) -> None:
    root = file.get_table()
    if file.get_table("tenants") and (root.get("backend"), root.get("project")) != ("gcp", project):
        raise CliError(
            f"{file.path} describes another deployment, whose secrets are not in {project}. "
            "Pass --config with a new file."
        )
    file.update_table((), {"backend": "gcp", "project": project})


def _set_region(file: ConfigFile, region: str) -> None:
    if file.get_table().get("backend") != "gcp":
        raise CliError("--region is for Google Cloud. Pass --project too.")
    if file.get_table("tenants") and (current_region := file.parse_config().region) != region:
        raise CliError(
            f"{file.path} describes a deployment in {current_region}, which is part of its "
            "webhook URLs. Omit --region, or pass --config with a new file."
        )
    file.update_table((), {"region": region})


def _choose_tenant(file: ConfigFile, requested_name: str | None, organization: str | None) -> str:
    existing_names = list(file.get_table("tenants"))
    if requested_name is None and len(existing_names) > 1:
        choices = ", ".join(existing_names)
        raise CliError(f"There are several tenants. Pass --tenant: {choices} or a new name.")
    candidates = filter(None, (requested_name, *existing_names, organization))
    try:
        return parse_tenant_name(next(candidates, "default"))
    except ValueError as error:
        raise CliError(f"--tenant: {error}.") from None


def _get_reviewer_table(file: ConfigFile, tenant_name: str, forge_name: str | None) -> ForgeTable:
    """If `forge_name` is None, use the tenant's first forge that supports a reviewer."""
    supported_names = [
        name for name in FORGE_NAMES if "reviewer" in get_definition(name).config_type.model_fields
    ]
    if forge_name and forge_name not in supported_names:
        raise CliError(f"--forge takes {' or '.join(supported_names)}.")
    candidates = [forge_name] if forge_name else supported_names
    for name in candidates:
        if ForgeTable(file, tenant_name, name).get_values():
            return ForgeTable(file, tenant_name, name, is_reviewer=True)
    commands = " or ".join(f"`forgewake setup {name}`" for name in candidates)
    raise CliError(f"Run {commands} first.")
