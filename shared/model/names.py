"""The names of agents, tenants and artifacts. An invalid name raises `ValueError`."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

_AGENT_HANDLE = re.compile(r"[a-z0-9][a-z0-9._-]{0,38}/[a-z0-9][a-z0-9._-]{0,38}")
_TENANT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,38}")


def parse_agent_handle(text: str) -> str:
    handle = text.strip().removeprefix("@").lower()
    if not _AGENT_HANDLE.fullmatch(handle):
        raise ValueError("an agent handle must have the form OWNER/NAME, such as dana/atlas")
    return handle


def parse_tenant_name(text: str) -> str:
    name = text.strip().lower()
    if not _TENANT_NAME.fullmatch(name):
        raise ValueError("a tenant name must have 1 to 39 letters, digits, hyphens and underscores")
    return name


AgentHandle = Annotated[str, AfterValidator(parse_agent_handle)]
TenantName = Annotated[str, AfterValidator(parse_tenant_name)]


class Reference(NamedTuple):
    """An artifact as users name it. Unlike a coordinate, it changes on a rename or a move."""

    forge: str
    repo: str
    number: int
