"""`client_request_id`: the same id from the same agent writes once and gives the same result."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest

from infra.sandbox import Forge
from tests.calls.helpers import (
    GITHUB_REPO,
    LINEAR_TEAM,
    assert_call_error,
    fail_commits_after_write,
    get_pull_arguments,
    restart_instance,
    run_race,
    sqlite_only,
)
from tests.support.faults import Crash


class WriteCall(NamedTuple):
    """A write call, and a function that counts the objects it has created on the forge."""

    forge: Forge
    call_name: str
    fields: dict
    count_created: Callable[[], int]

    def execute_as(self, agent, **changes):
        fields = self.fields | {"body": "The words", "client_request_id": "once"} | changes
        return getattr(agent, self.call_name)(**fields)

    @property
    def request_pattern(self):
        """The HTTP method and body substring with which an injected fault selects this write."""
        return "POST", "The words"


def build_issue_write(forge_fixture, environment):
    fields = forge_fixture.repo_arguments | {"title": "New"}
    return WriteCall(
        forge_fixture.forge, "create_issue", fields, lambda: len(forge_fixture.container.issues)
    )


def build_comment_write(forge_fixture, environment):
    issue = forge_fixture.create_subscribed_issue()
    return WriteCall(
        forge_fixture.forge,
        "comment_on_issue",
        forge_fixture.get_issue_arguments(issue),
        lambda: len(issue.comments),
    )


def build_pull_write(forge_fixture, environment):
    fields = GITHUB_REPO | {"title": "New", "head_ref": "work"}
    return WriteCall(
        forge_fixture.forge, "create_pull_request", fields, lambda: len(environment.repo.pulls)
    )


def build_review_write(forge_fixture, environment):
    pull = forge_fixture.dana.open_pull(environment.repo)
    inline_comments = [{"path": "app.py", "line": 3, "body": "Here"}]
    fields = get_pull_arguments(pull) | {"verdict": "request_changes", "comments": inline_comments}
    return WriteCall(forge_fixture.forge, "submit_review", fields, lambda: len(pull.reviews))


def build_reply_write(forge_fixture, environment):
    pull = forge_fixture.dana.open_pull(environment.repo)
    [root_comment] = forge_fixture.dana.submit_review(
        pull, comments=[("app.py", 3, "Why?")]
    ).comments
    fields = get_pull_arguments(pull) | {"in_reply_to": root_comment.id}
    return WriteCall(
        forge_fixture.forge,
        "comment_on_pull_request",
        fields,
        lambda: len(pull.inline_comments) - 1,
    )


@pytest.fixture(
    params=[
        ("github", build_issue_write),
        ("github", build_comment_write),
        ("github", build_pull_write),
        ("github", build_review_write),
        ("github", build_reply_write),
        ("linear", build_issue_write),
        ("linear", build_comment_write),
    ],
    ids=lambda param: f"{param[0]}-{param[1].__name__.split('_')[1]}",
)
def write(request, environment):
    forge_name, build_write = request.param
    return build_write(getattr(environment, f"{forge_name}_fixture"), environment)


def test_concurrent_retries_write_once(environment, agent_a, write):
    results = run_race([partial(write.execute_as, agent_a)] * 8)
    assert isinstance(results[0], dict)
    assert results == results[:1] * 8
    assert write.count_created() == 1
    assert agent_a.drain_summaries() == []
    restart_instance(environment)
    assert write.execute_as(agent_a) == results[0]
    assert len(agent_a.get_my_work()["recent_writes"]) == 1


def test_retry_after_timeout_finds_first_attempt(environment, agent_a, write):
    write.forge.faults.drop_connection(*write.request_pattern, as_timeout=True)
    with assert_call_error("unavailable", "may have happened.*same client_request_id"):
        write.execute_as(agent_a)
    environment.clock.advance(21)
    assert write.execute_as(agent_a) == write.execute_as(agent_a)
    assert (write.count_created(), agent_a.drain_summaries()) == (1, [])


def test_retry_after_crash_completes_first_attempt(environment, agent_a, write):
    with fail_commits_after_write(environment, write.forge, Crash), pytest.raises(Crash):
        write.execute_as(agent_a)
    restart_instance(environment)
    environment.clock.advance(31)
    assert write.execute_as(agent_a) == write.execute_as(agent_a)
    assert write.count_created() == len(agent_a.get_my_work()["recent_writes"]) == 1


@sqlite_only
def test_retry_resends_write_that_was_not_applied(environment, agent_a, write):
    write.forge.faults.inject_error(*write.request_pattern, status=502)
    with assert_call_error("unavailable", "may have happened"):
        write.execute_as(agent_a)
    environment.clock.advance(4)
    write.execute_as(agent_a)
    assert write.count_created() == 1


@sqlite_only
def test_store_failure_after_write_returns_success_and_retry_matches(environment, agent_a, write):
    with fail_commits_after_write(environment, write.forge):
        first_result = write.execute_as(agent_a)
    environment.clock.advance(31)
    assert (write.execute_as(agent_a), write.count_created()) == (first_result, 1)


def test_immediate_retry_after_crash_does_not_wait_for_lease_expiry(
    environment, github_fixture, agent_a
):
    write = build_comment_write(github_fixture, environment)
    with fail_commits_after_write(environment, write.forge, Crash), pytest.raises(Crash):
        write.execute_as(agent_a)
    sleep_durations = []
    environment.clock.sleep = lambda seconds: (
        sleep_durations.append(seconds),
        environment.clock.advance(seconds),
    )
    assert write.execute_as(agent_a)["comment"]["body"] == "The words"
    assert write.count_created() == 1
    assert sum(sleep_durations) < 3


@sqlite_only
def test_write_is_not_resent_while_lookup_of_first_attempt_fails(
    environment, github_fixture, agent_a
):
    write = build_comment_write(github_fixture, environment)
    environment.github.faults.drop_connection(*write.request_pattern)
    environment.github.faults.inject_error("GET", "/comments")
    for _ in range(2):
        with assert_call_error("unavailable", "may have happened"):
            write.execute_as(agent_a)
        environment.clock.advance(4)
    write.execute_as(agent_a)
    assert write.count_created() == 1


@sqlite_only
def test_stamp_copied_by_user_is_not_matched_as_first_attempt(
    environment, github_fixture, agent_a, dana
):
    issue = github_fixture.create_subscribed_issue()
    request = github_fixture.get_issue_arguments(issue) | {
        "body": "The words",
        "client_request_id": "once",
    }
    environment.github.faults.drop_connection("POST", "The words", applied=False)
    with assert_call_error("unavailable"):
        agent_a.comment_on_issue(**request)
    dana.post_comment(
        issue, environment.github.find_requests("POST", "The words")[0].request.json()["body"]
    )
    environment.clock.advance(4)
    assert agent_a.comment_on_issue(**request)["comment"]["id"] == str(issue.comments[1].id)


def test_retry_of_crashed_create_subscribes_author(environment, forge_fixture, agent_a):
    write = build_issue_write(forge_fixture, environment)
    with fail_commits_after_write(environment, forge_fixture.forge, Crash), pytest.raises(Crash):
        write.execute_as(agent_a)
    environment.clock.advance(31)
    write.execute_as(agent_a)
    forge_fixture.dana.post_comment(forge_fixture.container.issues[1], "Seen")
    assert agent_a.drain_summaries() == ["comment by dana"]


def test_request_id_cannot_be_reused_for_different_request(environment, github_fixture, agent_a):
    write = build_comment_write(github_fixture, environment)
    write.execute_as(agent_a)
    other_issue = github_fixture.create_subscribed_issue()
    for changes in ({"body": "Other words"}, {"issue_number": other_issue.number}):
        with assert_call_error("failed_precondition", "another request"):
            write.execute_as(agent_a, **changes)
    with assert_call_error("failed_precondition"):
        agent_a.create_issue(title="New", client_request_id="once", **LINEAR_TEAM)
    assert (write.count_created(), other_issue.comments, environment.team.issues) == (1, [], {})


@sqlite_only
def test_equivalent_request_after_normalization_is_a_retry(environment, github_fixture, agent_a):
    write = build_comment_write(github_fixture, environment)
    first_result = write.execute_as(agent_a, client_request_id=7)
    retry_result = write.execute_as(
        agent_a, client_request_id="7", repo="ACME/app", forge="github", issue_number="1"
    )
    assert (retry_result, write.count_created()) == (first_result, 1)


@sqlite_only
def test_request_ids_are_per_agent_and_calls_without_id_always_write(
    environment, forge_fixture, agent_a, agent_b
):
    write = build_comment_write(forge_fixture, environment)
    for agent, request_id in (
        (agent_a, "once"),
        (agent_b, "once"),
        (agent_a, None),
        (agent_a, None),
        (agent_a, ""),
    ):
        write.execute_as(agent, client_request_id=request_id)
    assert write.count_created() == 5


def test_id_of_rejected_request_can_be_reused(environment, github_fixture, agent_a):
    write = build_pull_write(github_fixture, environment)
    with assert_call_error("invalid_argument", "No commits between"):
        write.execute_as(agent_a, head_ref="main")
    write.execute_as(agent_a)
    assert write.count_created() == 1
