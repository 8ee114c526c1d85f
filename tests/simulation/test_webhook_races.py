"""Regression tests for lost and reordered webhooks, and for failed lookups while routing."""

from shared.model.messages import encode_events
from tests.simulation.helpers import create_subscribed_pull, drain_field, drop_webhooks
from tests.support.routing import capture_webhooks


def test_two_rapid_closes_have_distinct_timestamps(environment, github_fixture, agent_a):
    issue = github_fixture.create_subscribed_issue(agent_a)
    with drop_webhooks(github_fixture):
        github_fixture.dana.close_issue(issue)
        github_fixture.dana.reopen_issue(issue)
    environment.clock.advance(1)
    github_fixture.dana.close_issue(issue)
    environment.run_sweep()
    close_times = [
        notification["at"]
        for notification in agent_a.drain_inbox()
        if notification.get("state") == "closed"
    ]
    assert len(close_times) == len(set(close_times)) == 2


def test_two_rapid_closes_have_distinct_timestamps_if_sweep_reports_first_close_late(
    environment, github_fixture, agent_a
):
    issue = github_fixture.create_subscribed_issue(agent_a)
    environment.clock.advance(10)
    [first_webhook] = capture_webhooks(
        github_fixture, lambda: github_fixture.dana.close_issue(issue)
    )
    artifact = environment.tenant.forges["github"].get_artifact("acme/app", 1, None)
    [history_event] = environment.tenant.forges["github"].list_history(artifact, 0)
    environment.clock.advance(2)
    with drop_webhooks(github_fixture):
        github_fixture.dana.reopen_issue(issue)
    github_fixture.dana.close_issue(issue)
    environment.wait_until_idle()
    environment.runtime.bus.publish(
        "events", encode_events("acme", "github", "sweep", [history_event])
    )
    environment.wait_until_idle()
    github_fixture.webhooks.send_webhook(first_webhook)
    assert len(set(drain_field(agent_a, "at"))) == 2


def test_sweep_detects_inline_comment_edit(environment, github_fixture, agent_a):
    dana, pull = github_fixture.dana, create_subscribed_pull(github_fixture, agent_a)
    review = dana.submit_review(pull, "comment", "See below", [("app.py", 1, "Here")])
    environment.clock.advance(300)
    environment.run_sweep()
    assert agent_a.drain_summaries() == ["review by dana"]
    with drop_webhooks(github_fixture):
        dana.edit_comment(review.comments[0], "There")
    environment.run_sweep()
    assert [comment["body"] for comment in drain_field(agent_a, "comment")] == ["There"]


def test_empty_review_of_reply_is_not_notified_when_comment_lookup_fails(
    environment, github_fixture, agent_a
):
    """GitHub wraps each reply to an inline comment in a review with no body."""
    dana, pull = github_fixture.dana, create_subscribed_pull(github_fixture, agent_a)
    review = dana.submit_review(pull, "comment", "See below", [("app.py", 1, "Here")])
    agent_a.drain_inbox()
    environment.github.faults.inject_error("GET", f"/pulls/{pull.number}/comments", times=2)
    dana.post_reply(review.comments[0], "And there")
    assert agent_a.drain_summaries() == ["comment by dana"]


def test_sweep_corrects_late_check_failure_that_could_not_be_verified(
    environment, github_fixture, agent_a
):
    dana, pull = github_fixture.dana, create_subscribed_pull(github_fixture, agent_a)
    *_, failure_webhook = capture_webhooks(
        github_fixture, lambda: dana.finish_check(dana.start_check(pull, "build"), "failure")
    )
    dana.finish_check(dana.start_check(pull, "build"))
    assert agent_a.drain_summaries() == ["checks success"]
    environment.github.faults.drop_connection("GET", "/check-runs")
    github_fixture.webhooks.send_webhook(failure_webhook)
    assert agent_a.drain_summaries() == ["checks failure"]
    environment.run_sweep()
    assert agent_a.drain_summaries() == ["checks success"]
