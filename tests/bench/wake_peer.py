"""The reference implementation for the wake benchmark, which gives a lower bound on latency.

Its three functions replace ingest, notify and `read_inbox`. They use Forgewake's store and bus
clients, but do no validation, routing or logging.
"""

import asyncio

import functions_framework.aio
from starlette.requests import Request
from starlette.responses import Response

from shared.backends.push import decode_push_message
from shared.backends.store import Key, Precondition, Write
from shared.runtime import get_deployed_runtime

_TENANT = _COLLECTION = "peer"


@functions_framework.aio.http
async def publish_message(request: Request) -> Response:
    await get_deployed_runtime().bus.publish_async("events", await request.body())
    return Response()


@functions_framework.aio.http
async def commit_document(request: Request) -> Response:
    key = Key(_COLLECTION, decode_push_message(await request.body()).decode())
    get_deployed_runtime().backend.commit(_TENANT, [Write(key, b"{}", Precondition.ANYTHING)])
    return Response()


@functions_framework.aio.http
async def wait_for_document(request: Request) -> Response:
    document_id = (await request.body()).decode()
    async with get_deployed_runtime().backend.listen(
        _TENANT, _COLLECTION, document_id
    ) as document_exists:
        await asyncio.wait_for(document_exists.wait(), 30)
    return Response()
