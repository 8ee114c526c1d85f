"""Verifies a webhook and reduces it to a bus message. The only I/O is reading a secret."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ValidationError

from shared.base.digest import compute_digest
from shared.base.errors import (
    ContentTooLarge,
    InvalidArgument,
    Unauthenticated,
    Unavailable,
    format_validation_error,
)
from shared.base.secrets import ConfigError
from shared.config import TenantConfig
from shared.forges.definition import ForgeConfig, ForgeDefinition
from shared.forges.registry import get_definition
from shared.forges.webhooks import Webhook
from shared.model.events import Commented, Event, Opened, Probe, Reviewed, SessionPrompted
from shared.model.messages import encode_events

MAX_BODY_BYTES = 25 * 1024 * 1024
"""GitHub's limit on a webhook payload."""

MAX_TEXT_CHARACTERS = 262_144
"""GitHub's limit on a body, so that truncation never changes the identity of a GitHub event."""

MAX_MESSAGE_BYTES = 2 * 1024 * 1024
"""Fits `MAX_TEXT_CHARACTERS` even if all are JSON-escaped. Pub/Sub's limit is 10 MB."""

_DELIVERY_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)
_SHA256_HEX = re.compile(r"[0-9a-fA-F]{64}")
_PROBE_KEY = "forgewake_probe"


@dataclass(frozen=True)
class WebhookRequest:
    """A webhook whose URL and headers are valid. Its body has not been read or verified yet."""

    tenant_name: str
    definition: ForgeDefinition[Any]
    config: ForgeConfig
    headers: Mapping[str, str]
    signature: bytes
    delivery_id: str

    @classmethod
    def from_headers(
        cls, tenant_name: str, tenant: TenantConfig, forge_name: str, headers: Mapping[str, str]
    ) -> Self:
        """`headers` has lower-case keys."""
        forge_config = tenant.forges.get(forge_name)
        if forge_config is None or not forge_config.webhook_secret:
            raise Unauthenticated(
                f"This tenant has no {forge_name}.webhook_secret, so it accepts no webhook."
            )
        definition = get_definition(forge_name)
        names = definition.webhook_headers
        value, prefix = headers.get(names.signature, ""), names.signature_prefix
        if not (value.startswith(prefix) and _SHA256_HEX.fullmatch(value, len(prefix))):
            raise Unauthenticated(
                f"The {names.signature} header is missing or malformed. Give the webhook a secret."
            )
        signature = bytes.fromhex(value.removeprefix(prefix))
        delivery_id = headers.get(names.delivery_id, "")
        if not _DELIVERY_ID.fullmatch(delivery_id):  # a proxy may have dropped the header
            delivery_id = compute_digest(signature.hex())
        return cls(tenant_name, definition, forge_config, headers, signature, delivery_id)

    def verify_and_encode(self, body: bytes, now: float) -> bytes | None:
        """Return the encoded `Envelope`, or None if the webhook has no relevant event."""
        self._verify_signature(body)
        webhook = Webhook(self.headers, body, self.config.host, self.delivery_id, now)
        try:
            events = _parse_probe(webhook) or self.definition.parse_webhook(webhook)
        except ValidationError as error:
            details = format_validation_error(error)
            raise InvalidArgument(f"The payload is invalid for its event type. {details}") from None
        if not events:
            return None
        for event in events:
            _truncate_text(event)
        message = encode_events(self.tenant_name, self.definition.name, self.delivery_id, events)
        if len(message) > MAX_MESSAGE_BYTES:
            raise ContentTooLarge(f"The event is over the limit of {MAX_MESSAGE_BYTES:,} bytes.")
        return message

    def _verify_signature(self, body: bytes) -> None:
        """Any configured secret is accepted, so that a rotation loses no webhook."""
        read_error = None
        for secret in self.config.webhook_secret:
            try:
                key = secret.read().encode(errors="surrogateescape")
            except ConfigError as error:
                read_error = error
                continue
            if hmac.compare_digest(hmac.digest(key, body, "sha256"), self.signature):
                return
        if read_error:
            raise Unavailable(
                "A webhook_secret cannot be read. The log says which."
            ) from read_error
        raise Unauthenticated(
            "The signature does not match the body under this tenant's webhook_secret."
        )


def _parse_probe(webhook: Webhook) -> list[Event]:
    """Parse a test webhook from `forgewake doctor`. The substring test avoids decoding others."""
    if _PROBE_KEY.encode() in webhook.body[:100]:
        probe_id = webhook.payload.get(_PROBE_KEY)
        if isinstance(probe_id, str):
            return [Probe(type="probe", id=probe_id)]
    return []


def _truncate_text(event: Event) -> None:
    match event:
        case Opened(opened=text) | Commented(comment=text) | Reviewed(review=text):
            if len(text.body) > MAX_TEXT_CHARACTERS:
                text.body = text.body[:MAX_TEXT_CHARACTERS]
        case SessionPrompted():
            event.prompt = event.prompt[:MAX_TEXT_CHARACTERS]
