"""Builds the configuration of `forgewake try` from a repository name and environment variables."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import ValidationError

from shared.base.secrets import ConfigError
from shared.config import Config
from shared.forges.names import identify_forge, parse_repo
from shared.forges.registry import DEFAULT_FORGE, FORGE_NAMES, get_definition

TENANT_NAME = "try"


class Trial(NamedTuple):
    config: Config
    forge_name: str
    repo: str


def build_trial(repo_text: str) -> Trial:
    """`repo_text` is a repository's name, with an optional `FORGE:` prefix, or its URL."""
    try:
        named_forge, name_or_url = identify_forge(repo_text, {})
        forge_name = named_forge or _infer_forge(name_or_url)
        config = _build_config(forge_name, name_or_url)
        repo = parse_repo(forge_name, name_or_url, config.tenants[TENANT_NAME].forges)
    except ValueError:
        message = f"{repo_text!r} is not a repository. Give OWNER/REPO or its URL."
        raise ConfigError(message) from None
    return Trial(config, forge_name, repo)


def _infer_forge(name_or_url: str) -> str:
    """Prefer a forge whose API URL is on the same host, then one that can be self-hosted there."""
    if host := urlsplit(name_or_url).hostname:
        for name in FORGE_NAMES:
            if urlsplit(_get_api_url(name)).hostname in (host, f"api.{host}"):
                return name
        for name in FORGE_NAMES:
            if get_definition(name).get_setup().derive_urls(name_or_url):
                return name
    return DEFAULT_FORGE


def _build_config(forge_name: str, name_or_url: str) -> Config:
    setup = get_definition(forge_name).get_setup()
    token_variable = _format_variable_name(forge_name, setup.token_key)
    if not os.environ.get(token_variable, "").strip():
        raise ConfigError(f"Set {token_variable} to {setup.token_hint}.")
    table = {setup.token_key: f"env:{token_variable}", **setup.derive_urls(name_or_url)}
    if api_url := _get_api_url(forge_name):
        table["api_url"] = api_url
    try:
        return Config.model_validate({"tenants": {TENANT_NAME: {forge_name: table}}})
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        variable = _format_variable_name(forge_name, "api_url")
        raise ConfigError(f"Set {variable} to the URL of the forge's API ({reason}).") from None


def _get_api_url(forge_name: str) -> str:
    return os.environ.get(_format_variable_name(forge_name, "api_url"), "").strip()


def _format_variable_name(forge_name: str, key: str) -> str:
    return f"{forge_name}_{key}".upper()
