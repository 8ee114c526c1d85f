"""Runs ingest with webhooks from both sandbox forges, and records what it publishes."""

import asyncio
import hmac
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from functions.ingest.main import handle_request
from infra.sandbox import GitHub, Linear
from shared.config import Config
from shared.model.messages import Envelope
from shared.runtime import Runtime
from tests.support.clocks import FrozenClock

SECRET = "It's a Secret to Everybody"


class RecordingBus:
    def __init__(self) -> None:
        self.messages: list[bytes] = []
        self.fault: Exception | None = None

    async def publish_async(self, topic: str, data: bytes) -> None:
        assert topic == "events"
        if self.fault:
            raise self.fault
        self.messages.append(data)


def build_signed_headers(
    forge: str, body: bytes, event: str = "issues", secret: str = SECRET
) -> dict[str, str]:
    signature = hmac.digest(secret.encode(), body, "sha256").hex()
    if forge == "linear":
        return {"linear-signature": signature}
    return {"x-hub-signature-256": f"sha256={signature}", "x-github-event": event}


class IngestHarness:
    def __init__(self, directory: Path) -> None:
        self.directory, self.clock, self.bus = directory, FrozenClock(), RecordingBus()
        self.github = GitHub(now=self.clock.now, webhook_secret=SECRET)
        self.linear = Linear(now=self.clock.now, webhook_secret=SECRET)
        self.configure([self.write_secret("current", SECRET)])

    def write_secret(self, name: str, value: str) -> str:
        (self.directory / name).write_text(f"{value}\n")
        return f"file:{self.directory / name}"

    def configure(self, secrets: list[str]) -> None:
        github = {"token": "env:UNUSED", "api_url": self.github.api_url}
        linear = {"api_key": "env:UNUSED", "api_url": self.linear.api_url}
        webhook_config = {"webhook_secret": secrets}
        tenants = {
            "acme": {"github": github | webhook_config, "linear": linear | webhook_config},
            "other": {"github": github | {"webhook_secret": self.write_secret("other", "another")}},
        }
        config = Config.model_validate({"tenants": tenants})
        self.runtime = Runtime(
            config, self.directory / "data", self.clock, create_session=_forbid_forge_session
        )
        self.runtime.bus = self.bus
        self.tenant = self.runtime.tenants["acme"]

    def send_request(
        self, path: str, headers: Mapping[str, str], chunks: Iterable[bytes], method: str = "POST"
    ) -> Response:
        """Send one ASGI request. A `None` in `chunks` simulates a client disconnect."""
        pending = iter(chunks)

        async def receive() -> dict[str, Any]:
            chunk = next(pending, b"")
            if chunk is None:
                return {"type": "http.disconnect"}
            return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

        raw_headers = [
            (name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()
        ]
        scope = {"type": "http", "method": method, "path": path, "headers": raw_headers}
        return asyncio.run(handle_request(Request(scope, receive), self.runtime))

    def post_webhook(
        self, forge: str, payload: Any, event: str = "issues", **headers: str
    ) -> Response:
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return self.send_request(
            f"/webhooks/acme/{forge}", build_signed_headers(forge, body, event) | headers, [body]
        )

    def drain_published(self) -> list[Any]:
        """Return and clear the events published since the previous call."""
        messages, self.bus.messages = self.bus.messages, []
        return [event for data in messages for event in Envelope.model_validate_json(data).events]

    def deliver_webhooks(self) -> list[Any]:
        """Deliver the sandboxes' pending webhooks, and return the published events."""
        for name, forge in (("github", self.github), ("linear", self.linear)):
            for webhook in forge.webhooks.take_pending():
                response = self.send_request(
                    f"/webhooks/acme/{name}", webhook.headers, [webhook.body]
                )
                assert response.status_code == 200, response.body
        return self.drain_published()

    def discard_events_and_advance(self, seconds: float = 60) -> float:
        """Discard pending events, advance the clock by `seconds`, and return the new time."""
        self.deliver_webhooks()
        self.clock.advance(seconds)
        return self.clock.now()


def _forbid_forge_session() -> Any:
    raise AssertionError("ingest must not call a forge")
