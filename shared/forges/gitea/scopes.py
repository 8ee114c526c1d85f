"""The scopes that a token needs, and a check for them."""

from contextlib import suppress

from shared.base.errors import NotFound, PermissionDenied
from shared.forges.gitea.api import GiteaApi

# A token cannot list its own scopes, but Gitea checks the scope before it looks up the resource.
# No account can be named `-`, so these requests write nothing.
_REQUESTS_BY_SCOPE = {
    "write:issue": ("POST", "/repos/-/-/issues"),
    "write:repository": ("POST", "/repos/-/-/pulls"),
    "read:user": ("GET", "/user"),
    "read:organization": ("GET", "/orgs/-"),
}

REQUIRED_SCOPES = tuple(_REQUESTS_BY_SCOPE)


def find_missing_scopes(api: GiteaApi) -> list[str]:
    missing_scopes = []
    for scope, (method, path) in _REQUESTS_BY_SCOPE.items():
        try:
            with suppress(NotFound):
                api.request(method, None, path)
        except PermissionDenied as error:
            if scope not in str(error):  # the account is disabled, for example
                raise
            missing_scopes.append(scope)
    return missing_scopes
