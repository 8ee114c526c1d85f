"""The route table that maps a REST method and path to its handler."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from infra.sandbox.github.context import RequestContext
from infra.sandbox.messages import Response

type Handler = Callable[[RequestContext], Response]
type Auth = Literal["token", "jwt", "none"]

_PLACEHOLDER_PATTERNS = {
    "repo": r"(?:repos/(?P<repo>[^/]+/[^/]+)|repositories/(?P<repo_id>\d+))",
    "id": r"(?P<id>\d+)",
    "number": r"(?P<number>\d+)",
}


@dataclass(frozen=True)
class Route:
    method: str
    pattern: re.Pattern[str]
    auth: Auth
    handler: Handler


class Routes(list[Route]):
    def register(
        self, method: str, path: str, auth: Auth = "token"
    ) -> Callable[[Handler], Handler]:
        """In `path`, `{repo}` matches both `repos/OWNER/NAME` and `repositories/ID`."""
        pattern = re.compile(re.sub(r"{(\w+)}", _expand_placeholder, path))

        def add_route(handler: Handler) -> Handler:
            self.append(Route(method, pattern, auth, handler))
            return handler

        return add_route


def _expand_placeholder(match: re.Match[str]) -> str:
    return _PLACEHOLDER_PATTERNS.get(match[1], rf"(?P<{match[1]}>[^/]+)")
