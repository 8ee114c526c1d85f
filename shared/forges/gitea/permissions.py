"""Determines whether an account can write to a repository."""

from contextlib import suppress
from urllib.parse import quote

from shared.base.errors import FailedPrecondition, NotFound, PermissionDenied
from shared.base.models import Model
from shared.forges.gitea import wire
from shared.forges.gitea.api import GiteaApi
from shared.model.accounts import Account

_WRITE_PERMISSIONS = ("write", "admin", "owner")


class _RepositoryPermission(Model):
    permission: str


class _OrganizationPermission(Model):
    is_owner: bool


class _Team(Model):
    id: int
    units_map: dict[str, str] | None = None

    @property
    def permission(self) -> str:
        return (self.units_map or {}).get("repo.pulls", "none")


def fetch_write_access(api: GiteaApi, repo: str, account: Account) -> bool:
    """Combines several endpoints, because the permission endpoint requires admin access."""
    # The possible assignees are the users who can write, and the members of read-only teams.
    assignees = api.get(list[wire.User], repo, "/assignees")
    user = next((user for user in assignees if str(user.id) == account.id), None)
    if user is None:
        return False
    teams = _list_teams(api, repo)
    if all(team.permission != "read" for team in teams):
        return True
    login = quote(user.login, safe="")
    writing_teams = (team for team in teams if team.permission in _WRITE_PERMISSIONS)
    return _has_direct_write_access(api, repo, login) or any(
        _resource_exists(api, f"/teams/{team.id}/members/{login}") for team in writing_teams
    )


def _list_teams(api: GiteaApi, repo: str) -> list[_Team]:
    try:
        return api.get(list[_Team], repo, "/teams")
    except FailedPrecondition:  # the repository belongs to a user
        return []


def _has_direct_write_access(api: GiteaApi, repo: str, login: str) -> bool:
    """Whether the assignee `login` is known to have write access as a collaborator or owner."""
    path = f"/collaborators/{login}/permission"
    with suppress(PermissionDenied):  # this endpoint requires admin access to `repo`
        permission = api.get(_RepositoryPermission, repo, path).permission
        return permission in _WRITE_PERMISSIONS
    organization = repo.partition("/")[0]
    organization_path = f"/users/{login}/orgs/{organization}/permissions"
    if api.get_global(_OrganizationPermission, organization_path).is_owner:
        return True
    # An assignee outside the organization is in no team, so it is a collaborator who can write.
    # Only a member can list the teams, and only a member sees private memberships.
    bot_is_member = _resource_exists(api, f"/orgs/{organization}/teams")
    return bot_is_member and not _resource_exists(api, f"/orgs/{organization}/members/{login}")


def _resource_exists(api: GiteaApi, path: str) -> bool:
    """Also False if the bot may not read `path`, such as the members of another team."""
    with suppress(NotFound, PermissionDenied):
        return api.request("GET", None, path).ok
    return False
