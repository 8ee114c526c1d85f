"""Large request bodies that stop arriving, and their effect on other requests."""

import asyncio

import pytest
from starlette.requests import Request

from shared.base import web
from shared.base.errors import InvalidArgument
from shared.base.web import LARGE_BODY_BYTES, MAX_CONCURRENT_LARGE_BODIES, read_body

LARGE_BODY = b" " * (LARGE_BODY_BYTES + 1)


class BodySender:
    """Feeds a request body to `read_body`, one chunk at a time."""

    def __init__(self) -> None:
        self._messages = asyncio.Queue()
        request = Request({"type": "http", "headers": []}, self._receive)
        self.read_task = asyncio.create_task(read_body(request, 10 * LARGE_BODY_BYTES))

    async def _receive(self):
        message = await self._messages.get()
        self._messages.task_done()
        return message

    async def send(self, body, *, is_last=False):
        """Send one chunk, and return when `read_body` has consumed it."""
        self._messages.put_nowait({"type": "http.request", "body": body, "more_body": not is_last})
        await self._messages.join()
        return self

    async def disconnect(self):
        self._messages.put_nowait({"type": "http.disconnect"})
        with pytest.raises(InvalidArgument, match="not received completely"):
            await self.read_task


async def start_stalled_senders(count):
    return [await BodySender().send(LARGE_BODY) for _ in range(count)]


async def is_read_immediately(body):
    return (await BodySender().send(body, is_last=True)).read_task.done()


def test_stalled_senders_block_no_request_below_the_buffer_limit():
    async def run_test():
        senders = await start_stalled_senders(8 * MAX_CONCURRENT_LARGE_BODIES)
        assert await is_read_immediately(LARGE_BODY)
        assert not any(sender.read_task.done() for sender in senders)

    asyncio.run(run_test())


def test_large_bodies_queue_above_the_buffer_limit_and_buffers_are_released(monkeypatch):
    monkeypatch.setattr(web, "SHARED_BUFFER_BYTES", 2 * len(LARGE_BODY))

    async def run_test():
        for _ in range(2):
            senders = await start_stalled_senders(2 + MAX_CONCURRENT_LARGE_BODIES)
            queued_sender = await BodySender().send(LARGE_BODY, is_last=True)
            assert await is_read_immediately(b"{}") and not queued_sender.read_task.done()
            for sender in senders:
                await sender.disconnect()
            assert await queued_sender.read_task == LARGE_BODY
            assert web._budgets[asyncio.get_running_loop()].buffered_bytes == 0

    asyncio.run(run_test())


@pytest.mark.parametrize("buffer_limit", [0, web.SHARED_BUFFER_BYTES])
def test_stalled_sender_times_out_and_a_queued_request_does_not(monkeypatch, buffer_limit):
    monkeypatch.setattr(web, "SHARED_BUFFER_BYTES", buffer_limit)
    monkeypatch.setattr(web, "LARGE_BODY_TIMEOUT_SECONDS", 0.05)

    async def run_test():
        senders = await start_stalled_senders(3 * MAX_CONCURRENT_LARGE_BODIES)
        assert await (await BodySender().send(LARGE_BODY, is_last=True)).read_task == LARGE_BODY
        for sender in senders:
            with pytest.raises(InvalidArgument, match="not received completely"):
                await sender.read_task

    asyncio.run(run_test())
