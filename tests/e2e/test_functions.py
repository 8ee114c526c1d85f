"""End-to-end tests with one process per function, on the Firestore and Pub/Sub emulators."""

import asyncio

import pytest

from infra.demo.mcp_client import call_tool
from infra.demo.scenario import Scenario, summarize_notification
from tests.deliver.harness import Endpoint, get_notification_ids
from tests.e2e.deployments import create_subscribed_issue, start_cloud_deployment
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, firestore_emulator, pubsub_emulator):
    directory = tmp_path_factory.mktemp("functions")
    emulators = (firestore_emulator, pubsub_emulator)
    with start_cloud_deployment(
        directory, "test-functions", *emulators, extra_functions=("mcp", "deliver")
    ) as deployment:
        yield deployment


@pytest.mark.parametrize("delivery_mode", ["normal", "early"])
def test_on_firestore_closing_an_issue_wakes_only_the_other_agent(deployment, delivery_mode):
    agent_a = deployment.add_agent(f"dana/{delivery_mode}")
    agent_b = deployment.add_agent(f"omar/{delivery_mode}")
    environment = deployment.environment
    scenario = Scenario(deployment.environment, "", [agent_a, agent_b])
    dana, issue, issue_arguments = create_subscribed_issue(
        environment, agent_a, agent_b, repo=f"acme/{delivery_mode}"
    )
    with environment.github.webhooks.use_delivery_mode(delivery_mode):
        agent_a.call("transition_issue_state", state="closed", **issue_arguments)
    scenario.expect_wakes("A closes.", {agent_b: [f"closed by {agent_a.handle}"]})
    dana.reopen_issue(issue)
    scenario.expect_wakes(
        "A person reopens.", {agent_a: ["open by dana"], agent_b: ["open by dana"]}
    )


def test_on_firestore_comment_over_mcp_is_pushed_to_the_other_agent(deployment):
    agent_a, agent_b = deployment.add_agent("dana/claude"), deployment.add_agent("omar/service")
    *_, issue_arguments = create_subscribed_issue(deployment.environment, agent_a, agent_b)
    with Endpoint() as endpoint:
        deployment.run_cli("agent", "push-to", agent_b.handle, endpoint.url, "--allow-private")
        url, comment = deployment.environment.mcp_url, issue_arguments | {"body": "Please review."}
        asyncio.run(call_tool(url, agent_a.token, "forge_comment_on_issue", comment))
        [push] = wait_until(lambda: endpoint.received, "the push")
    [notification] = agent_b.drain_inbox(1)
    assert (get_notification_ids(push.body), summarize_notification(notification)) == (
        [notification["id"]],
        "comment by dana/claude",
    )
    assert agent_a.drain_inbox() == []
    for server in deployment.servers.values():
        log = server.log_path.read_text()
        assert agent_a.token not in log and "Please review" not in log and "Traceback" not in log
