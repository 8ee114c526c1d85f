"""Measures the latency from sending a webhook until a long poll of `read_inbox` returns.

The peer for comparison is the minimal implementation in `wake_peer.py`.
"""

import random
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.bench.deployment import Deployment, EmulatorHosts
from tests.bench.sampling import Comparison, collect_samples
from tests.bench.servers import Server

_SAMPLE_COUNT, _WARMUP_COUNT = 61, 30
_TRIGGER_DELAY_RANGE_SECONDS = (0.08, 0.18)
"""The time allowed for the long poll to start. Random, to avoid aliasing with periodic timers."""


def run_benchmark(hosts: EmulatorHosts) -> dict[str, Comparison]:
    with Deployment(hosts) as our_deployment, Deployment(hosts) as peer_deployment:
        samplers = _create_our_sampler(our_deployment), _create_peer_sampler(peer_deployment)
        samples = collect_samples(*samplers, _SAMPLE_COUNT, _WARMUP_COUNT)
    return {"wake_latency": Comparison.from_samples(*samples)}


def _create_our_sampler(deployment: Deployment) -> Callable[[], float]:
    deployment.create_topics(events=deployment.start_function("notify"))
    token, issue = deployment.add_agent("dana/atlas"), deployment.user.open_issue(deployment.repo)
    deployment.subscribe_agents(token, issue, [])
    ingest_client = deployment.create_client(deployment.start_function("ingest").url)
    agent_client = deployment.create_client(deployment.start_function("transition").url, token)

    def sample_latency() -> float:
        latency_ms, inbox = _measure_wake(
            long_poll=partial(agent_client.execute_call, "read_inbox", wait_seconds=30),
            trigger=partial(ingest_client.send_webhook, deployment.post_comment(issue)),
        )
        [notification] = inbox["notifications"]
        agent_client.execute_call("ack", ids=[notification["id"]])
        return latency_ms

    return sample_latency


def _create_peer_sampler(deployment: Deployment) -> Callable[[], float]:
    def start_peer(bundle_name: str, target: str) -> Server:
        return deployment.start_function(
            bundle_name, FUNCTION_SOURCE="wake_peer.py", FUNCTION_TARGET=target
        )

    deployment.create_topics(events=start_peer("notify", "commit_document"))
    publisher = deployment.create_client(start_peer("ingest", "publish_message").url)
    listener = deployment.create_client(start_peer("transition", "wait_for_document").url)

    def sample_latency() -> float:
        document_id = uuid.uuid4().hex.encode()
        latency_ms, _ = _measure_wake(
            long_poll=partial(listener.send_request, "/", document_id),
            trigger=partial(publisher.send_request, "/", document_id),
        )
        return latency_ms

    return sample_latency


def _measure_wake[T](long_poll: Callable[[], T], trigger: Callable[[], object]) -> tuple[float, T]:
    """Return the milliseconds from `trigger` until `long_poll` returns, and the poll's result."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: (long_poll(), time.perf_counter()))
        time.sleep(random.uniform(*_TRIGGER_DELAY_RANGE_SECONDS))
        started_at = time.perf_counter()
        trigger()
        result, ended_at = future.result()
    return (ended_at - started_at) * 1000, result
