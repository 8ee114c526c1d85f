"""HTTP requests and responses, independent of the transport."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

type Json = dict[str, Any]


class ConnectionDropped(Exception):
    """The forge closed the connection without sending a response."""


class TimedOut(ConnectionDropped):
    """The client's read timeout expired before the forge responded."""


def encode_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def lowercase_keys(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str  # still percent-encoded
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: bytes

    @classmethod
    def parse(cls, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Self:
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        return cls(method.upper(), parts.path, query, lowercase_keys(headers), body)

    def json(self) -> Any:
        return json.loads(self.body) if self.body else None

    def matches(self, method: str | None, containing: str) -> bool:
        """Return whether the method is `method` and the path or body includes `containing`.

        A `method` of None matches any method. The body is searched because every GraphQL request
        has the same path.
        """
        return (method is None or method.upper() == self.method) and (
            containing in unquote(self.path) or containing.encode() in self.body
        )


@dataclass(slots=True)
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    body: bytes = b""

    @classmethod
    def from_json(
        cls, value: object, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> Self:
        content_type = {"content-type": "application/json; charset=utf-8"}
        return cls(status, {**content_type, **(headers or {})}, encode_json(value))

    def json(self) -> Any:
        return json.loads(self.body) if self.body else None


@dataclass(slots=True)
class Exchange:
    """A logged request and its response."""

    at: float
    request: Request
    response: Response | None = None  # None while stalled, or if the connection was dropped
    faulted: bool = False  # True if a fault replaced the forge's response
