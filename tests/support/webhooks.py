"""Calls the ingest function's verification and parsing directly, without HTTP."""

from functions.ingest.accept import WebhookRequest


def accept_webhook(tenant, forge_name, headers, body):
    """Return the bus message for a webhook, or None if it has no relevant event."""
    headers = {name.lower(): value for name, value in headers.items()}
    request = WebhookRequest.from_headers(tenant.name, tenant.config, forge_name, headers)
    return request.verify_and_encode(body, tenant.clock.now())
