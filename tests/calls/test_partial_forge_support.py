"""Graceful degradation when a forge lacks an endpoint, rejects a query or omits a field."""

import json
import math
from dataclasses import replace

import pytest

from tests.calls.helpers import (
    GITHUB_REPO,
    LINEAR_TEAM,
    build_github_config,
    get_pull_arguments,
    restart_instance,
    sqlite_only,
    write_secret,
)

pytestmark = sqlite_only


def fail_github_endpoint(environment, path, status=404):
    environment.github.faults.inject_error("GET", path, status=status, times=math.inf)


def reject_linear_query(environment, query):
    errors = [{"message": "Cannot query this field"}]
    environment.linear.faults.inject_error(
        "POST", query, status=400, body={"errors": errors}, times=math.inf
    )


def sweep_issue_lifecycle(environment, forge_fixture, agent):
    """Open, comment on and close an issue without webhooks; return the notified change types."""
    agent.subscribe(kind="issue", **forge_fixture.repo_arguments)
    forge_fixture.webhooks.delivery_mode = "dropped"
    issue = forge_fixture.create_subscribed_issue(agent)
    forge_fixture.dana.post_comment(issue, "Missed")
    forge_fixture.dana.close_issue(issue)
    assert environment.run_sweep().problems == {}
    notifications = agent.drain_inbox()
    assert notifications[-1]["current_state"] == "closed"
    return {notification["change"] for notification in notifications}


@pytest.mark.parametrize(
    ("path", "close_change"),
    [("/events", "update"), ("/issues/comments", "state"), ("/hook/deliveries", "state")],
)
def test_subscribe_and_sweep_tolerate_missing_github_endpoint(
    environment, github_fixture, agent_a, path, close_change
):
    fail_github_endpoint(environment, path)
    changes = sweep_issue_lifecycle(environment, github_fixture, agent_a)
    assert changes == {"opened", "comment", close_change}


@pytest.mark.parametrize(("query", "close_change"), [("History", "update"), ("Comments", "state")])
def test_subscribe_and_sweep_tolerate_rejected_linear_query(
    environment, linear_fixture, agent_a, query, close_change
):
    reject_linear_query(environment, f"query {query}")
    changes = sweep_issue_lifecycle(environment, linear_fixture, agent_a)
    assert changes == {"opened", "comment", close_change}


def test_sweep_finds_review_without_inline_comments_endpoint(environment, agent_a, dana, own_pull):
    fail_github_endpoint(environment, f"/pulls/{own_pull.number}/comments")
    with environment.github.webhooks.use_delivery_mode("dropped"):
        dana.submit_review(own_pull, "comment", "Missed")
    environment.run_sweep()
    assert agent_a.drain_summaries() == ["review by dana"]
    assert (
        len(agent_a.get_pull_request(**get_pull_arguments(own_pull))["pull_request"]["reviews"])
        == 1
    )


def test_check_runs_complete_without_statuses_endpoint(environment, agent_a, dana, own_pull):
    fail_github_endpoint(environment, f"{own_pull.head_sha}/status")
    assert (
        agent_a.get_pull_request(**get_pull_arguments(own_pull))["pull_request"]["checks"]["state"]
        == "unknown"
    )
    dana.finish_check(dana.start_check(own_pull, "test"), "success")
    assert agent_a.drain_summaries() == ["checks success"]


def test_app_without_user_profile_recognizes_own_actions_by_login(
    environment, github_fixture, agent_a, agent_b
):
    fail_github_endpoint(environment, "/users/")
    issue_arguments = github_fixture.get_issue_arguments(
        github_fixture.create_subscribed_issue(agent_a, agent_b)
    )
    agent_a.transition_issue_state(state="closed", **issue_arguments)
    assert (agent_a.drain_summaries(), agent_b.drain_summaries()) == ([], ["closed by dana/atlas"])


def test_members_are_trusted_when_user_endpoint_is_forbidden(
    environment, github_fixture, agent_a, dana
):
    token = write_secret(environment, "token", dana.create_token())
    restart_instance(
        environment,
        github=build_github_config(environment, app_id=None, private_key=None, token=token),
    )
    fail_github_endpoint(environment, "/user", status=403)
    assert (
        agent_a.get_issue(
            **github_fixture.get_issue_arguments(github_fixture.create_subscribed_issue())
        )["issue"]["body"]
        == "Its body"
    )


def test_open_pull_request_for_another_branch_is_not_reused(environment, agent_a, own_pull):
    response_body = (
        environment.tenant.forges["github"]
        .api.request("GET", "acme/app", "/repos/acme/app/pulls")
        .content
    )
    environment.github.faults.inject_error("GET", "/pulls", status=200, body=response_body)
    result = agent_a.create_pull_request(title="Another", head_ref="other", **GITHUB_REPO)
    assert result["pull_request"]["head_ref"] == "other"


def test_linear_webhook_without_team_object_is_routed(environment, linear_fixture, agent_a):
    agent_a.subscribe(kind="issue", **LINEAR_TEAM)
    with environment.linear.webhooks.use_delivery_mode("delayed"):
        linear_fixture.dana.open_issue(environment.team, "New")
    [webhook] = environment.linear.webhooks.take_pending()
    payload = json.loads(webhook.body)
    del payload["data"]["team"]
    body = json.dumps(payload).encode()
    headers = {"linear-signature": environment.linear.hook.sign_body(body)}
    environment.ingest_webhook("linear", replace(webhook, headers=headers, body=body))
    assert [
        (notification["repo"], notification["title"]) for notification in agent_a.drain_inbox()
    ] == [("ENG", "New")]


def test_linear_trust_falls_back_to_webhook_actor_type_when_user_query_fails(
    environment, linear_fixture, agent_a
):
    reject_linear_query(environment, "query User")
    issue = linear_fixture.create_subscribed_issue(agent_a)
    for author, expected_body in (
        (linear_fixture.dana, "Words"),
        (environment.linear.create_bot("relay"), None),
    ):
        author.post_comment(issue, "Words")
        bodies = [notification["comment"]["body"] for notification in agent_a.drain_inbox()]
        assert bodies == [expected_body]


def test_edit_found_by_sweep_does_not_notify_editor_after_another_agents_edit(
    environment, forge_fixture, agent_a, agent_b
):
    issue_arguments = forge_fixture.get_issue_arguments(
        forge_fixture.create_subscribed_issue(agent_a, agent_b)
    )
    forge_fixture.webhooks.delivery_mode = "dropped"
    for editor, other_agent in ((agent_a, agent_b), (agent_b, agent_a)):
        editor.update_issue(title=f"By {editor.handle}", **issue_arguments)
        environment.clock.advance(15)
        environment.run_sweep()
        assert (editor.drain_summaries(), other_agent.drain_summaries()) == ([], ["update"])


def test_unreadable_checks_produce_no_notification(environment, agent_a, own_pull):
    fail_github_endpoint(environment, "/check-runs", status=403)
    environment.run_sweep()
    assert agent_a.drain_summaries() == []
