"""End-to-end tests of `forgewake serve`, which runs in a subprocess."""

import sqlite3
from contextlib import closing

import pytest
import requests

from infra.demo.scenario import Agent
from tests.e2e.deployments import create_subscribed_issue, start_local_deployment
from tests.support.waiting import wait_until


@pytest.fixture
def deployment(tmp_path):
    with start_local_deployment(tmp_path) as deployment:
        yield deployment


def test_adding_and_revoking_an_agent_take_effect_without_restart(deployment):
    url = deployment.environment.url
    assert requests.get(f"{url}/health").status_code == 200
    [token] = deployment.run_cli("agent", "add", "dana/atlas", "--repo", "acme/*").splitlines()
    assert Agent("dana/atlas", token, url).call("get_my_work")["agent"] == "dana/atlas"
    deployment.run_cli("agent", "revoke", "dana/atlas")
    response = requests.post(f"{url}/v1/get_my_work", headers={"Authorization": f"Bearer {token}"})
    assert response.status_code == 401


def test_webhooks_accepted_before_a_kill_are_routed_once_after_the_restart(deployment, tmp_path):
    environment = deployment.environment
    server = deployment.servers["serve"]
    agent = deployment.add_agent("dana/atlas")
    dana, issue, _ = create_subscribed_issue(environment, agent)
    bus, bodies = environment.runtime.bus, [f"comment {number}" for number in range(30)]
    with closing(sqlite3.connect(tmp_path / "data/store.db", isolation_level=None)) as store:
        store.execute("BEGIN IMMEDIATE")  # The write lock blocks routing.
        for body in bodies:
            dana.post_comment(issue, body)
        environment.wait_until_idle()
        server.kill()
    assert bus.count_pending("events") == len(bodies)
    server.start()
    wait_until(lambda: bus.count_pending("events") == 0, "the queue to empty")
    actual_bodies = [notification["comment"]["body"] for notification in agent.drain_inbox()]
    assert sorted(actual_bodies) == sorted(bodies)


def test_sigterm_causes_clean_exit(deployment):
    server = deployment.servers["serve"]
    wait_until(lambda: "Calls:" in server.log_path.read_text(), "the startup message")
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log_path.read_text()
