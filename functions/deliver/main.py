"""The deliver function. Pub/Sub pushes each message of the `wakes` topic to it."""

from functools import partial

import functions_framework.aio
from starlette.requests import Request
from starlette.responses import Response

from functions.deliver.push import push_inbox
from shared.backends.push import consume_message
from shared.base import logs
from shared.model.messages import Wake
from shared.runtime import Runtime, get_deployed_runtime


@functions_framework.aio.http
async def deliver(request: Request) -> Response:
    return await consume_message(request, partial(deliver_wake, get_deployed_runtime()))


def deliver_wake(runtime: Runtime, data: bytes) -> None:
    wake = Wake.model_validate_json(data)
    with logs.bind_fields(tenant=wake.tenant, agent=wake.agent, delivery=wake.delivery):
        if tenant := runtime.tenants.get(wake.tenant):
            push_inbox(tenant, wake)
        else:
            logs.warning("wake for an unknown tenant")
