"""The `Bus` and `DeadLetters` contracts, tested on both SQLite and Pub/Sub."""

import asyncio
import itertools
import queue
import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import get_args

import pytest

from infra.emulators import create_topics
from infra.local.consumer import Consumer
from shared.backends.bus import BusUnavailable, Topic
from shared.backends.google.pubsub import PubSubBus
from shared.backends.google.pubsub_dead_letters import PubSubDeadLetters
from shared.backends.push import decode_push_message
from shared.backends.sqlite.bus import MAX_BACKOFF_SECONDS, SqliteBus
from tests.support.waiting import wait_until

ALWAYS = float("inf")  # A failure count that is never exhausted.


class FakeSubscriber:
    """Fails on each payload `failure_counts[payload]` times, then records the message."""

    def __init__(self):
        self.failure_counts = {}
        self._messages = queue.Queue()

    def handle_message(self, topic, data):
        if self.failure_counts.get(data, 0) > 0:
            self.failure_counts[data] -= 1
            raise RuntimeError("injected error")
        self._messages.put((topic, data))

    def wait_for_message(self):
        return self._messages.get(timeout=60)


class PushHandler(BaseHTTPRequestHandler):
    """Passes each Pub/Sub push to `server.subscriber`. The URL path is the topic."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            self.server.subscriber.handle_message(self.path.strip("/"), decode_push_message(body))
            self.send_response(204)
        except RuntimeError:
            self.send_response(500)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def subscriber():
    return FakeSubscriber()


@pytest.fixture
def sqlite_bus(subscriber, tmp_path, monkeypatch):
    monkeypatch.setattr("shared.backends.sqlite.bus.POLL_SECONDS", 0.01)
    # Each clock read advances past any backoff. That also expires leases, so each topic has only
    # one worker: a second worker would lease the same message again.
    clock = itertools.count(time.time(), MAX_BACKOFF_SECONDS).__next__
    with closing(SqliteBus(tmp_path / "bus.db", clock)) as bus, ExitStack() as stack:
        for topic in get_args(Topic):
            handler = partial(subscriber.handle_message, topic)
            stack.enter_context(Consumer(bus, topic, handler, worker_count=1))
        yield bus


@pytest.fixture
def push_endpoints(subscriber):
    with ThreadingHTTPServer(("127.0.0.1", 0), PushHandler) as server:
        server.subscriber = subscriber
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}).start()
        yield {topic: f"http://127.0.0.1:{server.server_port}/{topic}" for topic in get_args(Topic)}
        server.shutdown()


@pytest.fixture
def pubsub_bus(pubsub_emulator, project, push_endpoints):
    create_topics(pubsub_emulator, project, "test", push_endpoints, max_attempts=5)
    with closing(PubSubBus(project, "test", emulator_host=pubsub_emulator)) as bus:
        yield bus


@pytest.fixture(params=["sqlite", "pubsub"])
def bus(request):
    return request.getfixturevalue(f"{request.param}_bus")


@pytest.fixture
def dead_letters(bus, request):
    if isinstance(bus, SqliteBus):
        yield bus
        return
    host, project = request.getfixturevalue("pubsub_emulator"), request.getfixturevalue("project")
    with closing(
        PubSubDeadLetters(project, "test", emulator_host=host, pull_timeout_seconds=0.5)
    ) as letters:
        yield letters


def wait_for_dead_letters(dead_letters, count):
    def peek_if_complete():
        letters = dead_letters.peek(100)
        return letters if len(letters) >= count else None

    return wait_until(peek_if_complete, f"{count} dead letters")


def test_payload_is_delivered_unchanged_on_its_topic(bus, subscriber):
    data = bytes(range(256)) * 400

    bus.publish("events", data)
    assert subscriber.wait_for_message() == ("events", data)

    for _ in range(2):  # The bus must also work in a second event loop.
        asyncio.run(bus.publish_async("wakes", b"wake"))
        assert subscriber.wait_for_message() == ("wakes", b"wake")


def test_failed_delivery_is_retried(bus, dead_letters, subscriber):
    subscriber.failure_counts[b"flaky"] = 2

    bus.publish("events", b"flaky")

    assert subscriber.wait_for_message() == ("events", b"flaky")
    assert dead_letters.peek(10) == []


def test_dead_letters_are_retained_until_replayed(bus, dead_letters, subscriber):
    messages = {("events", b"one"), ("events", b"two"), ("wakes", b"three")}
    for topic, data in messages:
        subscriber.failure_counts[data] = ALWAYS
        bus.publish(topic, data)

    letters = wait_for_dead_letters(dead_letters, 3)
    assert {(letter.topic, letter.data) for letter in letters} == messages
    assert len(dead_letters.peek(1)) == 1
    assert set(wait_for_dead_letters(dead_letters, 3)) == set(letters)

    subscriber.failure_counts.clear()
    selected = letters[1]
    assert dead_letters.replay(frozenset()) == 0
    assert dead_letters.replay(frozenset({selected.id, "unknown"})) == 1
    assert subscriber.wait_for_message() == (selected.topic, selected.data)

    wait_for_dead_letters(dead_letters, 2)
    assert dead_letters.replay(None) == 2
    replayed_messages = {subscriber.wait_for_message(), subscriber.wait_for_message()}
    assert replayed_messages == messages - {(selected.topic, selected.data)}
    assert dead_letters.peek(10) == []


def test_discard_removes_only_the_selected_dead_letters(bus, dead_letters, subscriber):
    # On Pub/Sub, publish straight to the dead-letter topic, to save five seconds of retries.
    topic = "events-dead" if isinstance(bus, PubSubBus) else "events"
    for data in (b"one", b"two"):
        subscriber.failure_counts[data] = ALWAYS
        bus.publish(topic, data)
    discarded, retained = wait_for_dead_letters(dead_letters, 2)
    subscriber.failure_counts.clear()

    assert dead_letters.discard(frozenset()) == 0
    assert dead_letters.discard(frozenset({discarded.id, "unknown"})) == 1

    assert wait_for_dead_letters(dead_letters, 1) == [retained]
    assert dead_letters.replay(None) == 1
    assert subscriber.wait_for_message() == ("events", retained.data)


@pytest.fixture(params=["closed_file", "refusing_host", "unresponsive_host"])
def unavailable_bus(request, tmp_path):
    if request.param == "closed_file":
        bus = SqliteBus(tmp_path / "bus.db")
        bus.close()
    else:
        host = request.getfixturevalue(request.param)
        bus = PubSubBus("test", "test", emulator_host=host, timeout_seconds=0.1)
    with closing(bus):
        yield bus


def test_publish_raises_bus_unavailable_during_an_outage(unavailable_bus):
    with pytest.raises(BusUnavailable):
        unavailable_bus.publish("events", b"payload")
    with pytest.raises(BusUnavailable):
        asyncio.run(unavailable_bus.publish_async("events", b"payload"))


def test_peek_raises_bus_unavailable_during_an_outage(refusing_host):
    dead_letters = PubSubDeadLetters("test", "test", emulator_host=refusing_host)
    with closing(dead_letters), pytest.raises(BusUnavailable):
        dead_letters.peek(1)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"secret",
        b'["secret"]',
        b'{"message": {"attributes": "secret"}}',
        b'{"message": {"data": 7}}',
        b'{"message": {"data": "secret!?"}}',
    ],
)
def test_error_for_a_malformed_push_omits_the_body(body):
    with pytest.raises(ValueError, match="validation error") as exception_info:
        decode_push_message(body)

    assert "secret" not in str(exception_info.value)
