"""Compares the time that notify takes to route a comment with that of a naive implementation.

The naive implementation, the peer, makes one sequential read and write for each subscriber.
"""

import os
import uuid
from unittest.mock import patch

from google.auth.credentials import AnonymousCredentials
from google.cloud import firestore

from shared.agents.identity import get_agent_id
from shared.state.inboxes import InboxEntry
from tests.bench.client import Client
from tests.bench.deployment import Deployment, EmulatorHosts, generate_handles
from tests.bench.sampling import Comparison, collect_samples, measure_elapsed_ms

_ITERATIONS_BY_SUBSCRIBER_COUNT = {100: (21, 10), 1000: (7, 1)}
"""`(sample_count, warmup_count)`. The first run also warms up the Firestore emulator's JVM."""


def run_benchmark(hosts: EmulatorHosts) -> dict[str, Comparison]:
    with Deployment(hosts) as deployment:
        notify_client = deployment.create_client(deployment.start_function("notify").url)
        token = deployment.add_agent(*generate_handles(1))
        return {
            f"route_{count}": _compare_routing(deployment, notify_client, token, count)
            for count in _ITERATIONS_BY_SUBSCRIBER_COUNT
        }


def _compare_routing(
    deployment: Deployment, notify_client: Client, token: str, subscriber_count: int
) -> Comparison:
    handles, issue = generate_handles(subscriber_count), deployment.user.open_issue(deployment.repo)
    deployment.subscribe_agents(token, issue, handles)
    with patch.dict(os.environ, FIRESTORE_EMULATOR_HOST=deployment.hosts.firestore):
        database = firestore.Client(f"{deployment.project}-peer", AnonymousCredentials())
    agent_documents = [database.document("identities", get_agent_id(handle)) for handle in handles]
    batch = database.batch()
    for document, handle in zip(agent_documents, handles, strict=True):
        batch.set(document, {"handle": handle})
    batch.commit()

    def route_sequentially(message: bytes) -> None:
        for document in agent_documents:
            entry = {"agent": document.get().get("handle"), "event": message.decode()}
            database.document("inbox", f"{document.id}:{uuid.uuid4().hex}").set(entry)

    def sample_ours() -> float:
        message = deployment.create_comment_message(issue)
        return measure_elapsed_ms(notify_client.push_message, message)

    def sample_peer() -> float:
        return measure_elapsed_ms(route_sequentially, deployment.create_comment_message(issue))

    sample_count, warmup_count = _ITERATIONS_BY_SUBSCRIBER_COUNT[subscriber_count]
    samples = collect_samples(sample_ours, sample_peer, sample_count, warmup_count)
    entries = list(deployment.tenant.open_store().scan(InboxEntry, f"{get_agent_id(handles[-1])}:"))
    expected_count = sample_count + warmup_count
    assert len(entries) == expected_count, f"Routed {len(entries)} of {expected_count} comments"
    return Comparison.from_samples(*samples)
