"""The message bus interface. Publishing is durable. Delivery is unordered and at least once."""

from typing import Literal, NamedTuple, Protocol

Topic = Literal["events", "wakes"]

MAX_ATTEMPTS = 20
"""Deliveries of one message before it becomes a dead letter."""


class BusUnavailable(Exception):
    """The bus did not confirm the message in time. It may still be delivered."""


class Bus(Protocol):
    def publish(self, topic: Topic, data: bytes) -> None:
        """Return once the message is durable."""

    async def publish_async(self, topic: Topic, data: bytes) -> None:
        """Like `publish`, without blocking the event loop."""


class DeadLetter(NamedTuple):
    id: str
    topic: Topic
    data: bytes
    published_at: float


class DeadLetters(Protocol):
    def peek(self, limit: int) -> list[DeadLetter]:
        """Return up to `limit` dead letters without removing them."""

    def replay(self, ids: frozenset[str] | None) -> int:
        """Republish these dead letters, or all if `ids` is None, and return their count."""

    def discard(self, ids: frozenset[str]) -> int:
        """Delete these dead letters permanently, and return their count."""
