"""Verifies a Gitea account's token, and creates the webhook or explains how to."""

import re
import secrets

from shared.base.clock import Clock
from shared.base.errors import ApiError
from shared.base.secrets import ConfigError
from shared.forges.findings import format_cause
from shared.forges.gitea.admin import GiteaAdmin
from shared.forges.gitea.api import GiteaApi
from shared.forges.gitea.config import API_PATH, GiteaConfig
from shared.forges.gitea.hooks import create_or_replace_hook
from shared.forges.gitea.scopes import REQUIRED_SCOPES, find_missing_scopes
from shared.forges.http import create_session
from shared.forges.setup import ForgeSetup, SetupContext, UnsavedSecret, format_steps

_REPO_URL = re.compile(
    r"(?P<web_url>https?://[^/]+(?:/[^/?#]+)*?)/[^/?#]+/[^/?#]+"
    r"(?:/(?:issues|pulls|src)(?:/[^?#]*)?)?/?(?:[?#].*)?"
)


class GiteaSetup(ForgeSetup[GiteaConfig]):
    credential_keys = ("token",)
    secret_key = "token"
    token_hint = f"an access token with the scopes {', '.join(REQUIRED_SCOPES)}"

    def run(self, context: SetupContext[GiteaConfig]) -> None:
        config, terminal = context.config, context.terminal
        role = "the reviewer" if context.is_reviewer else "the bot"
        steps = [
            f"Create an account for {role}, with write access to your repositories.",
            f"As that account, open {config.get_web_url()}/user/settings/applications",
            f"Generate {self.token_hint}.",
        ]
        terminal.show(format_steps(steps))
        token = terminal.prompt("Access token", is_secret=True)
        api = GiteaApi.connect(
            config.api_url, UnsavedSecret.from_value(token), create_session(), Clock()
        )
        login = _verify_token(api)
        webhook_secret = secrets.token_hex(32) if context.webhook_url else None
        context.save({"token": token, "webhook_secret": webhook_secret})
        terminal.show(f"The account of {role} is {login}.")
        if context.webhook_url and webhook_secret:
            _create_webhooks(context, api, context.webhook_url, webhook_secret)
        elif not context.is_reviewer and (context.options.repos or context.options.organization):
            terminal.show("No webhook was created, because --repo and --org need --url.")

    def derive_urls(self, repo_url: str) -> dict[str, str]:
        if match := _REPO_URL.fullmatch(repo_url):
            return {"web_url": match["web_url"], "api_url": match["web_url"] + API_PATH}
        return {}


def _verify_token(api: GiteaApi) -> str:
    """Return the login of the token's account."""
    try:
        if scopes := find_missing_scopes(api):
            raise ConfigError(f"The token lacks {', '.join(scopes)}. Generate another one.")
        return api.get_own_user().login
    except ApiError as error:
        raise ConfigError(f"{format_cause(error)} {GiteaAdmin.credentials_remedy}") from None


def _create_webhooks(
    context: SetupContext[GiteaConfig], api: GiteaApi, url: str, secret: str
) -> None:
    options, terminal = context.options, context.terminal
    owner_paths = {repo: f"/repos/{repo}" for repo in options.repos}
    if not owner_paths and options.organization:
        owner_paths = {options.organization: f"/orgs/{options.organization}"}
    needs_manual_steps = not owner_paths
    for owner, owner_path in owner_paths.items():
        try:
            create_or_replace_hook(api, owner_path, url, secret)
        except ApiError as error:
            terminal.show(f"Cannot create the webhook of {owner}. {format_cause(error)}")
            needs_manual_steps = True
        else:
            terminal.show(f"Created the webhook of {owner}.")
    if needs_manual_steps:
        steps = [
            "As an administrator of the repository or organization, open Settings > Webhooks.",
            f'Add a webhook of type "Gitea", with the target URL {url}',
            f"As its secret, enter the output of: {context.webhook_secret_command}",
            'Under "Trigger On", select "All Events".',
        ]
        terminal.show(f"To create the webhook yourself:\n{format_steps(steps)}")
    terminal.show("For a webhook URL on a private network, set Gitea's webhook.ALLOWED_HOST_LIST.")
