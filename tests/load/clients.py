"""The HTTP clients of the load scenarios: webhook senders and inbox readers."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import requests

from infra.demo.scenario import Agent, ScenarioError
from infra.sandbox import Webhook
from tests.load.harness import LoadHarness

CLIENT_COUNT = 32
STALL_TIMEOUT_SECONDS = 120
"""After this long without progress, outstanding webhooks and notifications count as lost."""


def map_concurrently(function: Callable, items: Iterable, client_count: int = CLIENT_COUNT) -> list:
    with ThreadPoolExecutor(client_count) as pool:
        return list(pool.map(function, items))


def take_pending_webhooks(harness: LoadHarness) -> list[Webhook]:
    return (
        harness.environment.github.webhooks.take_pending()
        + harness.environment.linear.webhooks.take_pending()
    )


def send_webhook(webhook: Webhook) -> list[int]:
    """Retry until the status is 200. Return each attempt's status, with 0 for no response."""
    statuses, deadline = [], time.monotonic() + STALL_TIMEOUT_SECONDS
    while True:
        try:
            response = _get_thread_session().post(
                webhook.hook.url,
                webhook.body,
                headers=webhook.headers,
                timeout=STALL_TIMEOUT_SECONDS,
            )
            statuses.append(response.status_code)
        except requests.RequestException:
            statuses.append(0)
        if statuses[-1] == 200:
            return statuses
        assert statuses[-1] in (0, 503) and time.monotonic() < deadline, statuses
        time.sleep(0.5)


_thread_local = threading.local()


def _get_thread_session() -> requests.Session:
    if not hasattr(_thread_local, "session"):
        _thread_local.session = requests.Session()
        _thread_local.session.trust_env = False
    return _thread_local.session


def wait_for_count(
    get_count: Callable[[], int], expected_count: int, interval_seconds: float = 0.05
) -> None:
    """Poll `get_count` until it reaches `expected_count` or stops increasing.

    A stall raises no error, so that the caller's assertion can report what is missing.
    """
    highest_count, deadline = -1, 0.0
    while (count := get_count()) < expected_count:
        if count > highest_count:
            highest_count, deadline = count, time.monotonic() + STALL_TIMEOUT_SECONDS
        elif time.monotonic() > deadline:
            return
        time.sleep(interval_seconds)


def get_event_key(notification: dict) -> tuple:
    """Return the fields that uniquely identify an event within a load run."""
    return (
        notification["repo"],
        notification["number"],
        notification["change"],
        notification.get("comment", {}).get("body"),
    )


class InboxReader:
    """Reads and acknowledges an inbox. Deduplicates by id, since a lost `ack` causes redelivery."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.event_keys_by_id = agent, {}

    def read_batch(self, wait_seconds: float = 0) -> int:
        result = self.agent.call("read_inbox", limit=1000, wait_seconds=wait_seconds)
        if notifications := result["notifications"]:
            self.event_keys_by_id.update(
                (notification["id"], get_event_key(notification)) for notification in notifications
            )
            self.agent.call("ack", ids=[notification["id"] for notification in notifications])
        return len(notifications)

    def read_all(self) -> list[tuple]:
        while self.read_batch():
            pass
        return list(self.event_keys_by_id.values())

    def read_until_stopped(self, stop_event: threading.Event, interval_seconds: float) -> None:
        """Read the inbox every `interval_seconds` until `stop_event` is set, ignoring outages.

        Avoids long polls, because the Firestore emulator reruns their queries after every commit.
        """
        while not stop_event.wait(interval_seconds):
            with suppress(requests.RequestException):
                try:
                    self.read_batch()
                except ScenarioError as error:
                    assert '"unavailable"' in str(error), error
