"""Compares the latency of `transition_issue_state` with its peer, a direct request to the forge."""

import json
from itertools import cycle

from functions.notify.main import route_message
from tests.bench.deployment import REPO, Deployment, EmulatorHosts
from tests.bench.latency_proxy import run_latency_proxy
from tests.bench.sampling import Comparison, collect_samples, measure_elapsed_ms

_FORGE_LATENCY_SECONDS, _STORE_LATENCY_SECONDS = 0.1, 0.01
_SAMPLE_COUNT, _WARMUP_COUNT = 41, 10


def run_benchmark(hosts: EmulatorHosts) -> dict[str, Comparison]:
    with (
        Deployment(hosts) as deployment,
        run_latency_proxy(hosts.firestore, _STORE_LATENCY_SECONDS) as proxy_host,
    ):
        github, user = deployment.github, deployment.user
        token = deployment.add_agent("dana/atlas")
        our_issue, peer_issue = (user.open_issue(deployment.repo) for _ in range(2))
        deployment.subscribe_agents(token, our_issue, ["omar/atlas"])
        server = deployment.start_function("transition", FIRESTORE_EMULATOR_HOST=proxy_host)
        agent_client = deployment.create_client(server.url, token)
        forge_client = deployment.create_client(github.api_url, user.create_token())
        our_states, peer_states = cycle(["closed", "open"]), cycle(["closed", "open"])
        github.faults.latency = _FORGE_LATENCY_SECONDS

        def sample_ours() -> float:
            # Route the previous transition's webhook first, as notify would have in production.
            for webhook in github.webhooks.take_pending():
                route_message(deployment.runtime, deployment.accept_webhook(webhook))
            arguments = {"repo": REPO, "issue_number": our_issue.number, "state": next(our_states)}
            return measure_elapsed_ms(
                agent_client.execute_call, "transition_issue_state", **arguments
            )

        def sample_peer() -> float:
            path = f"/repos/{REPO}/issues/{peer_issue.number}"
            body = json.dumps({"state": next(peer_states)}).encode()
            return measure_elapsed_ms(forge_client.send_request, path, body, method="PATCH")

        samples = collect_samples(sample_ours, sample_peer, _SAMPLE_COUNT, _WARMUP_COUNT)
    return {"transition_latency": Comparison.from_samples(*samples)}
