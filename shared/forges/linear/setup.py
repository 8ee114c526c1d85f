"""Guides the operator through creating a Linear application, and verifies its credentials."""

from collections.abc import Iterator
from urllib.parse import urlencode

from shared.base.clock import Clock
from shared.base.errors import ApiError
from shared.base.secrets import ConfigError
from shared.forges.findings import format_cause
from shared.forges.http import create_session
from shared.forges.linear.admin import LinearAdmin
from shared.forges.linear.api import OAUTH_SCOPES
from shared.forges.linear.client import LinearClient
from shared.forges.linear.config import LinearConfig
from shared.forges.setup import ForgeSetup, SetupContext, UnsavedSecret, format_steps

_CALLBACK_URL = "http://localhost/forgewake"
"""Linear requires one, but nothing has to listen on it."""


class LinearSetup(ForgeSetup[LinearConfig]):
    credential_keys = ("client_id", "client_secret", "api_key")
    secret_key = "client_secret"
    placeholders = {"client_id": "placeholder"}
    token_key = "api_key"
    token_hint = "a personal API key"

    def run(self, context: SetupContext[LinearConfig]) -> None:
        terminal, has_webhook = context.terminal, context.webhook_url is not None
        terminal.show(format_steps(_iterate_steps(has_webhook)))
        client_id = terminal.prompt("Client ID")
        client_secret = terminal.prompt("Client secret", is_secret=True)
        bot_name = _fetch_bot_name(context.config, client_id, client_secret)
        values = {"client_id": client_id, "client_secret": client_secret}
        if has_webhook:
            values["webhook_secret"] = terminal.prompt("Webhook signing secret", is_secret=True)
        context.save(values)
        terminal.show(f"Agents will act in Linear as {bot_name}.")
        if has_webhook:
            terminal.show(
                "To activate the webhook, authorize the application. It then redirects to a page "
                f"that does not load, which is expected: {_build_authorization_url(client_id)}"
            )


def _iterate_steps(has_webhook: bool) -> Iterator[str]:
    yield "As an admin, open https://linear.app/settings/api/applications/new"
    yield f"Enter the name that agents will appear under, and the callback URL {_CALLBACK_URL}"
    yield "Enable client credentials."
    if has_webhook:
        yield "Enable webhooks with the URL above, for Issues, Comments and Agent session events."
    yield "Create the application, and copy its credentials into the prompts below."


def _fetch_bot_name(config: LinearConfig, client_id: str, client_secret: str) -> str:
    credentials = {"client_id": client_id, "client_secret": UnsavedSecret.from_value(client_secret)}
    client = LinearClient.connect(config.model_copy(update=credentials), create_session(), Clock())
    try:
        return client.get_own_user().name
    except ApiError as error:
        raise ConfigError(f"{format_cause(error)} {LinearAdmin.credentials_remedy}") from None


def _build_authorization_url(client_id: str) -> str:
    """Linear adds an application's webhook to a workspace when that workspace authorizes it."""
    query = {
        "client_id": client_id,
        "redirect_uri": _CALLBACK_URL,
        "response_type": "code",
        "scope": OAUTH_SCOPES,
        "actor": "app",
    }
    return f"https://linear.app/oauth/authorize?{urlencode(query)}"
