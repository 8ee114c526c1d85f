"""Load scenario: both forges send webhooks during process kills and store and bus outages."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.load.clients import (
    InboxReader,
    map_concurrently,
    send_webhook,
    take_pending_webhooks,
    wait_for_count,
)
from tests.load.harness import LoadHarness

_AGENT_COUNT = 8
_WEBHOOKS_PER_ISSUE = 50


def _generate_activity(
    harness: LoadHarness, readers: list[InboxReader], webhook_count: int
) -> Counter:
    """Open, comment on and close issues. Return the expected `(reader, event key)` pairs.

    The first reader subscribes to both containers, and the last reader to nothing. Each issue has
    two subscribers, chosen at random from the remaining readers.
    """
    github, linear = harness.environment.github, harness.environment.linear
    random_generator, expected = random.Random(1), Counter()
    containers = [
        (github.create_user("dana"), github.create_repo("acme/faults"), "github", "acme/faults"),
        (linear.create_user("lin"), linear.create_team("LOAD"), "linear", "LOAD"),
    ]
    issues = []
    for index in range(webhook_count // _WEBHOOKS_PER_ISSUE):
        user, container, forge, repo = containers[index % 2]
        subscription = {"forge": forge, "repo": repo, "kind": "issue"}
        if index < len(containers):
            readers[0].agent.call("subscribe", **subscription)
        issue = user.open_issue(container, "An issue")
        subscribers = random_generator.sample(readers[1:-1], 2)
        expected[readers[0], (repo, issue.number, "opened", None)] = 1
        for subscriber in subscribers:
            subscriber.agent.call("subscribe", number=issue.number, **subscription)
        issues.append((user, repo, issue, subscribers))
    for user, repo, issue, subscribers in issues:
        bodies = [f"Comment {number}" for number in range(_WEBHOOKS_PER_ISSUE - 2)]
        for body in bodies:
            user.post_comment(issue, body)
        user.close_issue(issue)
        events = [("state", None), *(("comment", body) for body in bodies)]
        expected.update(
            (subscriber, (repo, issue.number, *event))
            for subscriber in subscribers
            for event in events
        )
    return expected


def run_fault_injection(harness: LoadHarness, webhook_count: int, round_count: int) -> dict:
    """Inject each of `harness.faults` `round_count` times, during one batch of webhooks each."""
    readers = [InboxReader(harness.add_agent(f"faults/{number}")) for number in range(_AGENT_COUNT)]
    expected = _generate_activity(harness, readers, webhook_count)
    webhooks = take_pending_webhooks(harness)
    random.Random(1).shuffle(webhooks)
    faults, statuses_per_webhook = harness.faults * round_count, []
    stop_event, start_time = threading.Event(), time.monotonic()
    with ThreadPoolExecutor(len(readers)) as pool:
        # The Firestore emulator slows down as documents accumulate, so larger runs poll less often.
        interval_seconds = max(1, webhook_count / 2000)
        futures = [
            pool.submit(reader.read_until_stopped, stop_event, interval_seconds)
            for reader in readers
        ]
        try:
            for index, fault in enumerate(faults):
                jobs = [
                    partial(send_webhook, webhook) for webhook in webhooks[index :: len(faults)]
                ]
                jobs.insert(len(jobs) // 3, fault)
                statuses_per_webhook += filter(None, map_concurrently(lambda job: job(), jobs))
            wait_for_count(
                lambda: sum(len(reader.event_keys_by_id) for reader in readers), len(expected)
            )
            elapsed_seconds = time.monotonic() - start_time
            harness.wait_until_drained()
        finally:
            stop_event.set()
    for future in futures:
        future.result()
    actual = Counter((reader, event) for reader in readers for event in reader.read_all())
    metrics = {
        "webhooks accepted": len(statuses_per_webhook),
        "faults": len(faults),
        "failed attempts": sum(len(statuses) - 1 for statuses in statuses_per_webhook),
        "notifications expected": len(expected),
        "lost": (expected - actual).total(),
        "duplicated or misrouted": (actual - expected).total(),
        "dead letters": len(harness.dead_letters.peek(1000)),
        "seconds": elapsed_seconds,
    }
    mismatched_events = [event for _, event in (expected - actual) + (actual - expected)]
    assert not mismatched_events and not metrics["dead letters"], (metrics, mismatched_events[:10])
    assert len(statuses_per_webhook) == webhook_count and metrics["failed attempts"], metrics
    return metrics
