"""The HTTP endpoint of a Pub/Sub push subscription."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel, ConfigDict
from starlette.requests import Request
from starlette.responses import Response

from shared.base import logs
from shared.base.errors import Unavailable
from shared.base.web import map_errors, read_body

_MAX_PUSH_BYTES = 14_000_000
"""Pub/Sub's limit of 10 MB, encoded in base64."""

# Handlers are I/O-bound, so there are more threads than the default pool would start.
_HANDLER_POOL = ThreadPoolExecutor(80, "consume")


class _Message(BaseModel):
    model_config = ConfigDict(val_json_bytes="base64")

    data: bytes


class _PushBody(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    message: _Message


def decode_push_message(body: bytes) -> bytes:
    """Return the published bytes, or raise a `ValueError` that does not quote `body`."""
    return _PushBody.model_validate_json(body).message.data


@map_errors("message not handled")
async def consume_message(request: Request, handler: Callable[[bytes], None]) -> Response:
    """Any failure is logged and answered 503, so that Pub/Sub retries and then dead-letters."""
    try:
        data = decode_push_message(await read_body(request, _MAX_PUSH_BYTES))
        await asyncio.get_running_loop().run_in_executor(_HANDLER_POOL, handler, data)
    except Exception as error:
        logs.exception("message not handled", error)
        raise Unavailable("The message could not be handled. Deliver it again.") from None
    return Response(status_code=204)
