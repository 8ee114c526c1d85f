"""The ingest function: verify a webhook, publish its events, and only then respond."""

import re

import functions_framework.aio
from starlette.requests import Request
from starlette.responses import Response

from functions.ingest.accept import MAX_BODY_BYTES, WebhookRequest
from shared.backends.bus import BusUnavailable
from shared.base import logs
from shared.base.errors import ApiError, NotFound, Unavailable
from shared.base.web import map_errors, read_body, require_post
from shared.forges.registry import FORGE_NAMES
from shared.runtime import Runtime, get_deployed_runtime

_PATH = re.compile(rf"/webhooks/(?P<tenant>[^/]+)/(?P<forge>{'|'.join(FORGE_NAMES)})/?")

# The outcome is sent in a header, because a body would need a second write to the socket.
_ACCEPTED = Response(headers={"Forgewake-Outcome": "accepted"})
_IGNORED = Response(headers={"Forgewake-Outcome": "ignored"})


@functions_framework.aio.http
async def ingest(request: Request) -> Response:
    return await handle_request(request, get_deployed_runtime())


@map_errors("webhook failed")
async def handle_request(request: Request, runtime: Runtime) -> Response:
    with logs.bind_fields() as log_fields:
        try:
            webhook = _parse_request(request, runtime, log_fields)
            body = await read_body(request, MAX_BODY_BYTES)
            if message := webhook.verify_and_encode(body, runtime.clock.now()):
                await _publish_message(runtime, message)
        except ApiError as error:
            if error.__cause__:
                log_fields["cause"] = str(error.__cause__)
            logs.warning("webhook refused", status=error.http_status, reason=str(error))
            raise
        logs.info("webhook accepted" if message else "webhook ignored")
    return _ACCEPTED if message else _IGNORED


def _parse_request(
    request: Request, runtime: Runtime, log_fields: dict[str, object]
) -> WebhookRequest:
    """Adds to `log_fields` as it validates, so that unchecked input is never logged."""
    path = _PATH.fullmatch(request.scope["path"])
    if path is None:
        urls = " or ".join(f"/webhooks/TENANT/{name}" for name in FORGE_NAMES)
        raise NotFound(f"Send webhooks to {urls}.")
    require_post(request)
    tenant_name, forge_name = path["tenant"].lower(), path["forge"]
    tenant = runtime.config.tenants.get(tenant_name)
    if tenant is None:
        raise NotFound("The configuration has no tenant of the name in this URL.")
    log_fields.update(tenant=tenant_name, forge=forge_name)
    headers = dict(request.headers.items())
    webhook = WebhookRequest.from_headers(tenant_name, tenant, forge_name, headers)
    log_fields["delivery"] = webhook.delivery_id
    return webhook


async def _publish_message(runtime: Runtime, message: bytes) -> None:
    try:
        await runtime.bus.publish_async("events", message)
    except BusUnavailable as error:
        raise Unavailable("The queue did not confirm the event. Send the webhook again.") from error
