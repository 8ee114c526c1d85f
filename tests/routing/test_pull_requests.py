import pytest

from tests.calls.helpers import get_pull_arguments
from tests.support.routing import capture_webhooks, route_webhook

INLINE_COMMENTS = [{"path": "app.py", "line": line, "body": f"Line {line}"} for line in (1, 2, 3)]


@pytest.fixture
def pull(environment, agent_a, agent_b):
    agent_a.create_pull_request(repo="acme/app", title="Fix", head_ref="fix")
    agent_b.subscribe(repo="acme/app", kind="pull_request", number=1)
    environment.wait_until_idle()
    return environment.repo.pulls[0]


@pytest.fixture
def ci_bot(environment):
    return environment.github.create_bot("github-actions")


@pytest.mark.parametrize("reverse", [False, True])
def test_review_with_inline_comments_produces_one_notification(
    environment, github_fixture, agent_a, agent_b, pull, reverse
):
    def submit_review():
        agent_b.submit_review(
            verdict="request_changes", comments=INLINE_COMMENTS, **get_pull_arguments(pull)
        )

    webhooks = capture_webhooks(github_fixture, submit_review)
    for webhook in reversed(webhooks) if reverse else webhooks:
        route_webhook(environment, github_fixture, webhook)
    assert agent_b.drain_summaries() == []
    [notification] = agent_a.drain_inbox()
    assert notification["actor"]["login"] == "acme-reviewer[bot]"
    assert notification["actor"]["agent"] == "omar/atlas"
    assert [comment["body"] for comment in notification["review"]["comments"]] == [
        comment["body"] for comment in INLINE_COMMENTS
    ]


@pytest.mark.parametrize("delivery_mode", ["normal", "early", "duplicated"])
def test_thread_reply_is_one_comment_and_is_suppressed_for_author(
    environment, github_fixture, agent_a, agent_b, pull, delivery_mode
):
    review = github_fixture.dana.submit_review(pull, "comment", "", [("app.py", 1, "Why?")])
    assert agent_a.drain_summaries() == agent_b.drain_summaries() == ["review by dana"]
    with environment.github.webhooks.use_delivery_mode(delivery_mode):
        agent_a.comment_on_pull_request(
            body="Because", in_reply_to=review.comments[0].id, **get_pull_arguments(pull)
        )
    assert (agent_a.drain_summaries(), agent_b.drain_summaries()) == ([], ["comment by dana/atlas"])


def test_inline_comments_are_delivered_separately_when_listing_fails(
    environment, github_fixture, agent_a, pull
):
    environment.github.faults.inject_error("GET", "/pulls/1/", times=float("inf"))
    github_fixture.dana.submit_review(pull, "comment", "Look", [("app.py", 1, "Here")])
    assert sorted(agent_a.drain_summaries()) == ["comment by dana", "review by dana"]


def test_inline_comment_edit_and_dismissal_notify_reviewer(
    environment, github_fixture, agent_b, pull
):
    agent_b.submit_review(
        verdict="request_changes", comments=INLINE_COMMENTS[:1], **get_pull_arguments(pull)
    )
    environment.wait_until_idle()
    environment.clock.advance(10)
    [review] = pull.reviews
    github_fixture.dana.edit_comment(review.comments[0], f"No. {review.comments[0].body}")
    assert agent_b.drain_summaries() == ["comment by dana"]
    github_fixture.dana.dismiss_review(review)
    assert [notification["review"]["verdict"] for notification in agent_b.drain_inbox()] == [
        "dismissed"
    ]


def test_review_request_notifies_only_requested_agent(environment, agent_a, agent_b, pull):
    reviewer = environment.add_agent("mina/critic")
    for _ in range(2):
        agent_a.request_review(
            agent="Mina/Critic", client_request_id="once", **get_pull_arguments(pull)
        )
    assert (agent_a.drain_summaries(), agent_b.drain_summaries()) == ([], [])
    assert reviewer.drain_summaries() == ["review_requested by dana/atlas"]


def test_push_notifies_only_push_subscribers(github_fixture, agent_a, agent_b, pull):
    agent_b.subscribe(repo="acme/app", kind="pull_request", number=1, changes=["push"])
    head_sha = github_fixture.dana.push_commit(pull)
    assert agent_a.drain_summaries() == []
    assert [
        (notification["change"], notification["head_sha"]) for notification in agent_b.drain_inbox()
    ] == [("push", head_sha)]


def test_check_result_is_not_suppressed_for_author(agent_a, agent_b, pull, ci_bot):
    ci_bot.finish_check(ci_bot.start_check(pull, "tests"))
    assert agent_a.drain_summaries() == agent_b.drain_summaries() == ["checks success"]


def test_check_runs_notify_only_on_first_failure_and_on_completion(
    github_fixture, agent_a, pull, ci_bot
):
    stale_run = ci_bot.start_check(pull, "tests")
    github_fixture.dana.push_commit(pull)
    runs = [ci_bot.start_check(pull, f"job-{number}") for number in range(20)]
    ci_bot.finish_check(stale_run, "failure")
    ci_bot.finish_check(runs[0])
    assert agent_a.drain_summaries() == []
    ci_bot.finish_check(runs[1], "failure")
    [first_checks] = [notification["checks"] for notification in agent_a.drain_inbox()]
    assert (first_checks["settled"], [run["name"] for run in first_checks["failed"]]) == (
        False,
        ["job-1"],
    )
    ci_bot.finish_check(runs[2], "failure")
    for run in runs[3:]:
        ci_bot.finish_check(run)
    [final_checks] = [notification["checks"] for notification in agent_a.drain_inbox()]
    assert (final_checks["settled"], len(final_checks["failed"]), final_checks["passed"]) == (
        True,
        2,
        18,
    )


def test_failure_on_old_commit_is_ignored_before_push_webhook_arrives(
    github_fixture, agent_a, pull, ci_bot
):
    stale_run = ci_bot.start_check(pull, "tests")
    capture_webhooks(github_fixture, lambda: github_fixture.dana.push_commit(pull))
    ci_bot.finish_check(stale_run, "failure")
    assert agent_a.drain_summaries() == []


def test_checks_completed_before_push_webhook_are_delivered_when_it_arrives(
    environment, github_fixture, agent_a, pull, ci_bot
):
    [push_webhook] = capture_webhooks(github_fixture, lambda: github_fixture.dana.push_commit(pull))
    ci_bot.finish_check(ci_bot.start_check(pull, "tests"), "failure")
    environment.wait_until_idle()
    environment.github.webhooks.send_webhook(push_webhook)
    assert agent_a.drain_summaries() == ["checks failure"]


def test_commit_statuses_and_check_runs_of_fork_are_combined(
    environment, github_fixture, agent_a, ci_bot
):
    pull = github_fixture.dana.open_pull(environment.repo, fork=True)
    agent_a.subscribe(repo="acme/app", kind="pull_request", number=pull.number)
    ci_bot.set_status(pull, "deploy", "pending")
    ci_bot.finish_check(ci_bot.start_check(pull, "tests"))
    assert agent_a.drain_summaries() == []
    ci_bot.set_status(pull, "deploy", "success")
    assert [notification["checks"]["passed"] for notification in agent_a.drain_inbox()] == [2]


def test_successful_rerun_is_delivered(agent_a, pull, ci_bot):
    ci_bot.finish_check(ci_bot.start_check(pull, "tests"), "failure")
    assert agent_a.drain_summaries() == ["checks failure"]
    ci_bot.finish_check(ci_bot.start_check(pull, "tests"))
    assert agent_a.drain_summaries() == ["checks success"]


def test_check_failure_is_delivered_when_listing_checks_fails(environment, agent_a, pull, ci_bot):
    environment.github.faults.inject_error("GET", times=float("inf"))
    ci_bot.finish_check(ci_bot.start_check(pull, "tests"), "failure")
    assert agent_a.drain_summaries() == ["checks failure"]
