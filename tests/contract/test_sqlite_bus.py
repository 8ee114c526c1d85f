"""Behaviour specific to `SqliteBus`: leases, backoff and durability."""

import logging
import threading
from contextlib import ExitStack, closing

import pytest

from infra.local.consumer import Consumer
from shared.backends.bus import MAX_ATTEMPTS
from shared.backends.sqlite import bus as sqlite_bus
from shared.backends.sqlite.bus import LEASE_SECONDS, SqliteBus
from tests.support.bus import drain_topic

START_TIME = 1000.0


class ManualClock:
    """Signals `lease_renewed` when the renewal thread reads a time after `START_TIME`."""

    def __init__(self):
        self.now = START_TIME
        self.lease_renewed = threading.Semaphore(0)

    def __call__(self):
        now = self.now
        if threading.current_thread().name == "lease-renewal" and now > START_TIME:
            self.lease_renewed.release()
        return now


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def open_bus(tmp_path, clock, monkeypatch):
    """A function that opens a bus. Like separate processes, buses share only the database file."""
    monkeypatch.setattr(sqlite_bus, "POLL_SECONDS", 0.01)
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(SqliteBus(tmp_path / "bus.db", clock)))


def test_queue_survives_a_restart(open_bus, clock):
    old_bus = open_bus()
    old_bus.publish("events", b"in flight")
    old_bus.publish("events", b"waiting")
    old_bus.lease("events")
    old_bus.close()

    new_bus, handled_payloads = open_bus(), []
    assert new_bus.count_pending("events") == 2
    drain_topic(new_bus, "events", handled_payloads.append)
    assert handled_payloads == [b"waiting"]

    clock.now += LEASE_SECONDS
    drain_topic(new_bus, "events", handled_payloads.append)
    assert handled_payloads == [b"waiting", b"in flight"]
    assert new_bus.count_pending("events") == 0


def test_lease_is_renewed_while_its_holder_is_running(open_bus, clock, monkeypatch):
    monkeypatch.setattr(sqlite_bus, "RENEWAL_INTERVAL_SECONDS", 0.01)
    bus = open_bus()
    bus.publish("events", b"long job")
    bus.lease("events")

    clock.now += 100 * LEASE_SECONDS
    assert clock.lease_renewed.acquire(timeout=30)

    assert open_bus().lease("events") is None


def test_backoff_doubles_up_to_its_cap_and_ends_in_a_dead_letter(open_bus, clock):
    bus = open_bus()
    bus.publish("events", b"poison")

    for attempt in range(MAX_ATTEMPTS):
        bus.nack(bus.lease("events"))
        clock.now += min(2**attempt, 600) - 0.5
        assert bus.lease("events") is None
        assert bus.is_idle("events")
        clock.now += 0.5

    assert bus.count_pending("events") == 0
    assert [letter.data for letter in bus.peek(10)] == [b"poison"]


def test_message_whose_lease_always_expires_becomes_a_dead_letter(open_bus, clock):
    open_bus().publish("events", b"poison")
    for _ in range(MAX_ATTEMPTS):
        with closing(open_bus()) as crashing_bus:
            assert crashing_bus.lease("events")
        clock.now += LEASE_SECONDS

    bus = open_bus()
    assert bus.lease("events") is None
    assert len(bus.peek(10)) == 1


def test_two_consumers_handle_each_message_once(open_bus):
    bus_a, bus_b, handled_payloads = open_bus(), open_bus(), []
    messages = [b"%03d" % number for number in range(200)]

    with (
        Consumer(bus_a, "events", handled_payloads.append, worker_count=3) as consumer,
        Consumer(bus_b, "events", handled_payloads.append, worker_count=3),
    ):
        for data in messages:
            bus_a.publish("events", data)
        assert consumer.wait_until_idle(30)

    assert sorted(handled_payloads) == messages


def test_consumer_is_not_idle_while_a_handler_runs(open_bus):
    bus, barrier = open_bus(), threading.Barrier(2, timeout=30)
    bus.publish("events", b"job")

    def handle_message(data):
        barrier.wait()  # Signals that the handler has started.
        barrier.wait()  # Blocks until the test releases it.

    with Consumer(bus, "events", handle_message, worker_count=1) as consumer:
        barrier.wait()
        assert not consumer.wait_until_idle(0)
        barrier.wait()
        assert consumer.wait_until_idle(30)


def test_handler_error_is_logged_without_the_payload(open_bus, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("forgewake"), "handlers", [caplog.handler])
    bus = open_bus()
    bus.publish("events", b"private payload")

    # `int` raises a ValueError whose message quotes the payload.
    assert drain_topic(bus, "events", int) == 1

    assert caplog.records[-1].fields["error"] == "ValueError"
    assert "private" not in repr([*map(vars, caplog.records)])
    assert bus.count_pending("events") == 1
