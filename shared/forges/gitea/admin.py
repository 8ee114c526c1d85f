"""Diagnoses Gitea's tokens, repository access and webhooks, and sets the webhooks' secret."""

from contextlib import suppress
from functools import cached_property

from shared.base.errors import ApiError, NotFound, PermissionDenied
from shared.base.models import Model
from shared.forges.admin import ForgeAdmin
from shared.forges.findings import Finding, Findings
from shared.forges.gitea.api import GiteaApi
from shared.forges.gitea.client import GiteaClient
from shared.forges.gitea.config import GiteaConfig
from shared.forges.gitea.hooks import REQUIRED_EVENTS, Hook, create_or_replace_hook, list_hooks
from shared.forges.gitea.scopes import REQUIRED_SCOPES, find_missing_scopes


class _Permissions(Model):
    push: bool = False


class _Repository(Model):
    full_name: str
    archived: bool = False
    permissions: _Permissions


class GiteaAdmin(ForgeAdmin[GiteaConfig, GiteaClient]):
    credentials_remedy = "Check api_url, and that the token is still valid."

    def check_bot(self) -> Findings:
        yield (token_finding := _check_token(self.client.api))
        if token_finding.level == "failure":
            return
        if not self._repos:
            remedy = "Add it as a collaborator, or to a team, with write access."
            yield Finding("failure", "The bot cannot write to any repository.", remedy)
            return
        yield Finding("ok", f"The bot can write to {', '.join(self._repos)}.")
        if self.config.webhook_secret:
            yield from self._check_webhooks()

    def check_reviewer(self) -> Findings:
        if not (api := self.client.reviewer_api):
            return
        yield (token_finding := _check_token(api))
        if token_finding.level == "failure":
            return
        try:
            bot_id, bot_repos = self.client.api.get_own_user().id, self._repos
        except ApiError:
            return  # `check_bot` reports this error
        if api.get_own_user().id == bot_id:
            detail = "The reviewer is the bot, which cannot approve its own work."
            remedy = "Give it another account: `forgewake setup reviewer --forge gitea --replace`."
            yield Finding("failure", detail, remedy)
        elif repos := sorted(set(bot_repos) - set(_list_writable_repos(api))):
            remedy = "Give it write access, without which its approvals do not count."
            yield Finding("failure", f"The reviewer cannot write to {', '.join(repos)}.", remedy)

    def get_webhook_url(self) -> str | None:
        """None if there are several URLs, since one may belong to another deployment."""
        urls = {hook.config.url for hooks in self._hooks_by_owner.values() for hook in hooks}
        return urls.pop() if len(urls) == 1 else None

    def can_set_webhook_secret(self) -> bool:
        """True if the bot can list a webhook for every repository, all with the same URL."""
        return self.get_webhook_url() is not None and all(map(self._get_hooks, self._repos))

    def set_webhook_secret(self, secret: str) -> None:
        for owner_path, hooks in self._hooks_by_owner.items():
            if hooks:
                create_or_replace_hook(self.client.api, owner_path, hooks[0].config.url, secret)

    @cached_property
    def _repos(self) -> list[str]:
        return _list_writable_repos(self.client.api)

    @cached_property
    def _hooks_by_owner(self) -> dict[str, list[Hook]]:
        """This tenant's webhooks, by the API path of each owner whose webhooks the bot may list."""
        hooks_by_owner = {}
        for path in sorted({path for repo in self._repos for path in _get_owner_paths(repo)}):
            with suppress(NotFound, PermissionDenied):
                hooks = list_hooks(self.client.api, path)
                hooks_by_owner[path] = [
                    hook for hook in hooks if self.is_webhook_url(hook.config.url)
                ]
        return hooks_by_owner

    def _get_hooks(self, repo: str) -> list[Hook]:
        paths = _get_owner_paths(repo)
        return [hook for path in paths for hook in self._hooks_by_owner.get(path, [])]

    def _check_webhooks(self) -> Findings:
        for repo in self._repos:
            if hooks := self._get_hooks(repo):
                yield _check_hooks(repo, hooks)
        if repos := [repo for repo in self._repos if not self._get_hooks(repo)]:
            remedy = (
                "Only an administrator can list webhooks. In Gitea's settings, check that there "
                f"is one whose URL ends in {self.webhook_path}."
            )
            yield Finding("warning", f"The bot can read no webhook for {', '.join(repos)}.", remedy)


def _check_token(api: GiteaApi) -> Finding:
    if scopes := find_missing_scopes(api):
        remedy = f"Create a token with the scopes {', '.join(REQUIRED_SCOPES)}."
        return Finding("failure", f"The token lacks {', '.join(scopes)}.", remedy)
    return Finding("ok", f"The token acts as {api.get_own_user().login}.")


def _check_hooks(repo: str, hooks: list[Hook]) -> Finding:
    active_hooks = [hook for hook in hooks if hook.active]
    if not active_hooks:
        remedy = "Activate it in Gitea's settings."
        return Finding("failure", f"The webhook of {repo} is inactive.", remedy)
    events = [event for hook in active_hooks for event in hook.events or ()]
    if missing_events := [event for event in REQUIRED_EVENTS if event not in events]:
        detail = f"The webhook of {repo} lacks the events {', '.join(missing_events)}."
        return Finding("failure", detail, 'Select "All Events" in its settings.')
    urls = {hook.config.url for hook in active_hooks}
    if len(urls) == 1 and len(set(events)) < len(events):
        detail = f"{repo} has {len(active_hooks)} active webhooks, which send events twice."
        return Finding("failure", detail, "Keep one, on the repository or its organization.")
    return Finding("ok", f"{repo} sends its webhooks to {active_hooks[0].config.url}.")


def _list_writable_repos(api: GiteaApi) -> list[str]:
    return sorted(
        repository.full_name
        for page in api.iterate_pages(None, "/user/repos", {"page": 1})
        for repository in api.parse_list(_Repository, page)
        if repository.permissions.push and not repository.archived
    )


def _get_owner_paths(repo: str) -> tuple[str, str]:
    """The API paths of the repository and of its organization, either of which can own a hook."""
    return f"/repos/{repo}", f"/orgs/{repo.partition('/')[0]}"
