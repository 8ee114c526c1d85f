"""GitHub timestamps have one-second resolution, so several changes can share a timestamp."""

import pytest

from shared.forges.github.client import GitHubClient
from tests.calls.helpers import GITHUB_REPO, sqlite_only

pytestmark = sqlite_only


@pytest.fixture(autouse=True)
def freeze_github_clock(environment):
    """Freeze GitHub's clock only; Forgewake's clock keeps running."""
    timestamp = int(environment.clock.now())
    environment.github.now = lambda: timestamp + 0.5


@pytest.mark.parametrize("delivery_mode", ["early", "normal"])
def test_agent_close_reopen_close_produces_three_notifications(
    environment, github_fixture, agent_a, agent_b, delivery_mode
):
    issue_arguments = github_fixture.get_issue_arguments(
        github_fixture.create_subscribed_issue(agent_a, agent_b)
    )
    environment.github.webhooks.delivery_mode = delivery_mode
    for state in ("closed", "open", "closed"):
        agent_a.transition_issue_state(state=state, **issue_arguments)
        assert (agent_a.drain_summaries(), agent_b.drain_summaries()) == (
            [],
            [f"{state} by dana/atlas"],
        )
    environment.run_sweep()
    assert agent_a.drain_summaries() == agent_b.drain_summaries() == []


def test_close_by_second_agent_is_not_deduplicated(
    environment, github_fixture, agent_a, agent_b, dana
):
    issue = github_fixture.create_subscribed_issue(agent_a, agent_b)
    agent_a.transition_issue_state(state="closed", **github_fixture.get_issue_arguments(issue))
    environment.wait_until_idle()
    dana.reopen_issue(issue)
    environment.wait_until_idle()
    agent_b.transition_issue_state(state="closed", **github_fixture.get_issue_arguments(issue))
    assert agent_a.drain_summaries() == ["open by dana", "closed by omar/atlas"]
    assert agent_b.drain_summaries() == ["closed by dana/atlas", "open by dana"]
    environment.run_sweep()
    assert agent_a.drain_summaries() == agent_b.drain_summaries() == []


def test_user_close_reopen_close_produces_three_notifications(
    environment, github_fixture, agent_a, dana
):
    issue = github_fixture.create_subscribed_issue(agent_a)
    for action in (dana.close_issue, dana.reopen_issue, dana.close_issue):
        action(issue)
        environment.wait_until_idle()
    environment.run_sweep()
    assert agent_a.drain_summaries() == ["closed by dana", "open by dana", "closed by dana"]


def test_close_reopen_close_with_delayed_webhooks_produces_three_notifications(
    environment, github_fixture, agent_a, dana
):
    issue = github_fixture.create_subscribed_issue(agent_a)
    with environment.github.webhooks.use_delivery_mode("delayed"):
        for action in (dana.close_issue, dana.reopen_issue, dana.close_issue):
            action(issue)
    for webhook in environment.github.webhooks.take_pending():
        environment.github.webhooks.send_webhook(webhook)
        environment.wait_until_idle()
    environment.run_sweep()
    assert agent_a.drain_summaries() == ["closed by dana", "open by dana", "closed by dana"]


def test_burst_of_transitions_notifies_only_other_agent(github_fixture, agent_a, agent_b):
    issue_arguments = github_fixture.get_issue_arguments(
        github_fixture.create_subscribed_issue(agent_a, agent_b)
    )
    for state in ("closed", "open", "closed", "open"):
        agent_a.transition_issue_state(state=state, **issue_arguments)
    assert (agent_a.drain_summaries(), len(agent_b.drain_summaries())) == ([], 4)


def test_close_webhook_routed_during_own_reopen_does_not_wake_the_author(
    environment, github_fixture, agent_a, agent_b, monkeypatch
):
    def route_webhooks_then_set_status(*arguments):
        monkeypatch.undo()
        github_fixture.webhooks.release_delayed()
        environment.wait_until_idle()
        return GitHubClient.set_status(*arguments)

    issue = github_fixture.create_subscribed_issue(agent_a, agent_b)
    issue_arguments = github_fixture.get_issue_arguments(issue)
    with github_fixture.webhooks.use_delivery_mode("delayed"):
        agent_a.transition_issue_state(state="closed", **issue_arguments)
    monkeypatch.setattr(GitHubClient, "set_status", route_webhooks_then_set_status)
    agent_a.transition_issue_state(state="open", **issue_arguments)

    assert [entry["current_state"] for entry in agent_b.drain_inbox()] == ["open", "open"]
    environment.run_sweep()
    assert agent_a.drain_summaries() == agent_b.drain_summaries() == []


def test_edit_that_restores_previous_value_is_delivered(
    environment, github_fixture, agent_a, agent_b, dana
):
    issue = github_fixture.create_subscribed_issue(agent_a, agent_b)
    agent_a.update_issue(
        title="Mine", add_labels=["x"], **github_fixture.get_issue_arguments(issue)
    )
    assert (agent_a.drain_summaries(), set(agent_b.drain_summaries())) == (
        [],
        {"update by dana/atlas"},
    )
    dana.edit_issue(issue, title="Hers")
    assert agent_a.drain_summaries() == agent_b.drain_summaries() == ["update by dana"]
    agent_b.update_issue(title="Mine", **github_fixture.get_issue_arguments(issue))
    assert (agent_a.drain_summaries(), agent_b.drain_summaries()) == (["update by omar/atlas"], [])
    environment.run_sweep()
    assert agent_a.drain_summaries() == agent_b.drain_summaries() == []


def test_late_webhook_for_review_that_predates_subscription_is_ignored(
    environment, agent_b, dana, pull
):
    environment.wait_until_idle()
    with environment.github.webhooks.use_delivery_mode("delayed"):
        [inline_comment] = dana.submit_review(pull, comments=[("app.py", 3, "Why?")]).comments
        next_second = environment.github.now() + 1
        environment.github.now = lambda: next_second
        dana.post_reply(inline_comment, "Never mind")
    agent_b.subscribe(kind="pull_request", number=pull.number, **GITHUB_REPO)
    environment.github.webhooks.release_delayed()
    assert agent_b.drain_summaries() == []
    environment.run_sweep()
    assert agent_b.drain_summaries() == []


def test_repository_subscriber_is_notified_of_changes_in_same_second(
    github_fixture, agent_a, agent_b
):
    issue_arguments = github_fixture.get_issue_arguments(github_fixture.create_subscribed_issue())
    agent_a.subscribe(kind="issue", changes=["state"], **GITHUB_REPO)
    agent_b.transition_issue_state(state="closed", **issue_arguments)
    assert agent_a.drain_summaries() == ["closed by omar/atlas"]
    agent_b.transition_issue_state(state="open", **issue_arguments)
    assert agent_a.drain_summaries() == ["open by omar/atlas"]
