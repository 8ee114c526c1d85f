"""Labels, titles, lists and deletions on Gitea."""

from functools import partial

import pytest

from shared.base.clock import HOUR
from shared.forges.gitea.api import PAGE_SIZE
from shared.forges.gitea.wire import MAX_BODY_LENGTH
from tests.calls.helpers import assert_call_error, sqlite_only

pytestmark = sqlite_only


def test_unknown_label_is_rejected_and_organization_label_is_accepted(
    gitea, gitea_fixture, agent_a
):
    repo = gitea_fixture.repo_arguments
    gitea.owner.request("POST", "/orgs/acme/labels", name="Security", color="#ff0000")

    with assert_call_error("invalid_argument", 'no label "typo". It has: Security, bug, urgent'):
        agent_a.create_issue(**repo, title="Leak", labels=["typo"])
    agent_a.create_issue(**repo, title="Leak", labels=["security"])
    agent_a.create_issue(**repo, title="Crash")

    [issue] = agent_a.list_issues(**repo, labels=["security"])["issues"]
    assert issue["labels"] == ["Security"]
    assert agent_a.list_issues(**repo, labels=["typo"])["issues"] == []


def test_replacing_an_exclusive_label_does_not_notify_the_editor(
    gitea, gitea_fixture, recorder, agent_a, agent_b
):
    for name in ("priority/low", "priority/high"):
        path = f"/repos/{gitea_fixture.container}/labels"
        gitea.owner.request("POST", path, name=name, color="#808080", exclusive=True)
    issue = gitea_fixture.dana.open_issue(gitea_fixture.container)
    gitea_fixture.dana.add_labels(issue, "priority/low")
    gitea_fixture.environment.wait_until_idle()
    for agent in (agent_a, agent_b):
        agent.subscribe(kind="issue", number=issue.number, **gitea_fixture.repo_arguments)
    arguments = gitea_fixture.get_issue_arguments(issue)

    own_inbox, other_inbox = recorder.record_changed_fields(
        partial(agent_a.update_issue, **arguments, add_labels=["priority/high"])
    )

    assert own_inbox == []
    assert ["labels"] in other_inbox
    assert agent_a.get_issue(**arguments)["issue"]["labels"] == ["priority/high"]


def test_replaced_and_cleared_labels_are_read_from_the_timeline(
    environment, gitea, gitea_fixture, agent_a
):
    """Gitea's webhooks for PUT and DELETE on `/labels` list labels that the issue does not have."""
    issue = gitea_fixture.create_subscribed_issue(agent_a)

    for method, fields in (("PUT", {"labels": ["bug"]}), ("DELETE", {})):
        gitea.owner.request(method, f"{issue.path}/labels", **fields)
        assert agent_a.drain_summaries() == ["update by dana"]
        environment.run_sweep()
        assert agent_a.drain_summaries() == []


def test_write_that_changes_nothing_notifies_nobody(gitea_fixture, agent_a):
    issue, dana = gitea_fixture.create_subscribed_issue(agent_a), gitea_fixture.dana

    dana.edit_issue(issue, body="Its body")
    dana.add_labels(issue, "unknown")

    assert agent_a.drain_inbox() == []


@pytest.mark.parametrize("title", ["x" * 256, "漢" * 128], ids=["narrow", "wide"])
def test_title_that_gitea_would_truncate_is_rejected(gitea_fixture, agent_a, title):
    create_issue = partial(agent_a.create_issue, **gitea_fixture.repo_arguments)

    with assert_call_error("invalid_argument", "255"):
        create_issue(title=title)
    assert create_issue(title=title[:-1])["issue"]["title"] == title[:-1]


def test_close_reason_is_rejected(gitea_fixture, agent_a):
    arguments = gitea_fixture.repo_arguments | {"issue_number": 1}

    with assert_call_error("invalid_argument", "close_reason"):
        agent_a.transition_issue_state(**arguments, state="closed", close_reason="not_planned")


def test_issue_with_an_open_dependency_cannot_be_closed(gitea, gitea_fixture, agent_a):
    issue, blocker = (
        gitea_fixture.create_subscribed_issue(),
        gitea_fixture.create_subscribed_issue(),
    )
    owner, name = issue.repo.split("/")
    path = f"{issue.path}/dependencies"
    gitea.owner.request("POST", path, owner=owner, repo=name, index=blocker.number)

    with assert_call_error("failed_precondition", "open dependencies"):
        agent_a.transition_issue_state(**gitea_fixture.get_issue_arguments(issue), state="closed")


def test_sweep_reports_a_deletion_but_not_disabled_issues(
    environment, gitea, gitea_fixture, agent_a
):
    issue = gitea_fixture.create_subscribed_issue(agent_a)
    edit_repo = partial(gitea.owner.request, "PATCH", f"/repos/{issue.repo}")

    edit_repo(has_issues=False)
    environment.clock.advance(HOUR)
    environment.run_sweep()
    assert agent_a.drain_inbox() == []

    edit_repo(has_issues=True)
    with gitea.webhooks.use_delivery_mode("dropped"):
        gitea_fixture.dana.delete_issue(issue)
    environment.clock.advance(HOUR)
    environment.run_sweep()
    assert [notification["deleted"] for notification in agent_a.drain_inbox()] == [True]


def test_deletion_is_reported_for_issue_last_updated_before_subscription(
    environment, gitea_fixture, agent_a
):
    issue = gitea_fixture.create_subscribed_issue()
    environment.clock.advance(HOUR)
    agent_a.subscribe(kind="issue", number=issue.number, **gitea_fixture.repo_arguments)

    gitea_fixture.dana.delete_issue(issue)

    assert [notification["deleted"] for notification in agent_a.drain_inbox()] == [True]


def test_oversized_comment_is_delivered_once(gitea_fixture, recorder, agent_a):
    issue = gitea_fixture.create_subscribed_issue(agent_a)

    post_comment = partial(gitea_fixture.dana.post_comment, issue, "x" * (MAX_BODY_LENGTH + 1))

    assert recorder.record_summaries(post_comment) == [["comment by dana"], []]


def test_comments_are_not_limited_to_one_page(environment, gitea, gitea_fixture, agent_a):
    issue = gitea_fixture.create_subscribed_issue(agent_a)
    bodies = [f"Comment {index}" for index in range(PAGE_SIZE + 1)]
    with gitea.webhooks.use_delivery_mode("dropped"):
        for body in bodies:
            gitea_fixture.dana.post_comment(issue, body)

    environment.run_sweep()

    assert [entry["comment"]["body"] for entry in agent_a.drain_inbox()] == bodies
    comments = agent_a.get_issue(**gitea_fixture.get_issue_arguments(issue))["issue"]["comments"]
    assert [comment["body"] for comment in comments] == bodies[-20:]


@pytest.mark.parametrize("call", ["create_issue", "comment_on_issue"])
def test_retry_after_a_lost_response_finds_the_first_write(gitea_fixture, agent_a, call):
    arguments = gitea_fixture.get_issue_arguments(gitea_fixture.create_subscribed_issue(agent_a))
    fields = (
        arguments if call == "comment_on_issue" else gitea_fixture.repo_arguments | {"title": "A"}
    )
    write = partial(getattr(agent_a, call), **fields, body="Once", client_request_id="retried")

    with (
        gitea_fixture.fail_requests("POST", "/issues", after_sending=True),
        assert_call_error("unavailable", "may have happened"),
    ):
        write()
    write()

    issues = agent_a.list_issues(**gitea_fixture.repo_arguments)["issues"]
    texts = issues + agent_a.get_issue(**arguments)["issue"]["comments"]
    assert [text["body"] for text in texts].count("Once") == 1
    assert agent_a.drain_inbox() == []
