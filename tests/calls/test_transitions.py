"""State transitions against the sandbox forges. tests/golden checks the exact requests."""

import pytest

from shared.state.records import ArtifactRecord
from tests.calls.helpers import (
    GITHUB_REPO,
    assert_call_error,
    fail_commits_after_write,
    get_pull_arguments,
    record_requests,
    restart_instance,
    sqlite_only,
)

FORBIDDEN_RESPONSE = {"errors": [{"message": "No", "extensions": {"type": "forbidden"}}]}


def get_artifact_record(environment):
    [(_, record)] = environment.tenant.open_store().scan(ArtifactRecord)
    return record


def test_close_and_reopen_notify_all_subscribers_except_author(forge_fixture, agent_a, agent_b):
    issue = forge_fixture.create_subscribed_issue(agent_a, agent_b)
    for state, state_name in (
        ("closed", forge_fixture.closed_state_name),
        ("open", forge_fixture.reopened_state_name),
    ):
        result = agent_a.transition_issue_state(
            state=state, **forge_fixture.get_issue_arguments(issue)
        )
        assert result["issue"]["state"] == state
        assert (agent_a.drain_summaries(), agent_b.drain_summaries()) == (
            [],
            [f"{state_name} by dana/atlas"],
        )


def test_pull_request_is_closed_and_reopened(agent_a, agent_b, own_pull):
    agent_b.subscribe(kind="pull_request", number=own_pull.number, **GITHUB_REPO)
    for state in ("closed", "open"):
        returned = agent_a.transition_pull_request_state(
            state=state, **get_pull_arguments(own_pull)
        )["pull_request"]
        assert returned["state"] == own_pull.state == state
        assert (agent_a.drain_summaries(), agent_b.drain_summaries()) == (
            [],
            [f"{state} by dana/atlas"],
        )


@sqlite_only
@pytest.mark.parametrize("caching_call", ["subscribe", "get_issue", "list_issues"])
def test_transition_of_cached_issue_makes_one_forge_request(
    environment, forge_fixture, agent_a, caching_call
):
    agent_a.transition_issue_state(
        state="closed", **forge_fixture.get_issue_arguments(forge_fixture.create_subscribed_issue())
    )
    issue = forge_fixture.create_subscribed_issue()
    fields = {
        "subscribe": forge_fixture.repo_arguments | {"kind": "issue", "number": issue.number},
        "get_issue": forge_fixture.get_issue_arguments(issue),
        "list_issues": forge_fixture.repo_arguments,
    }
    getattr(agent_a, caching_call)(**fields[caching_call])
    for state in ("closed", "open"):
        with record_requests(environment, forge_fixture.forge) as requests:
            agent_a.transition_issue_state(state=state, **forge_fixture.get_issue_arguments(issue))
        assert len(requests) == 1


@sqlite_only
def test_transition_makes_one_request_when_permission_lookup_fails(environment, agent_a, pull):
    reviewer = environment.github.apps[-1]
    reviewer.installations.clear()
    environment.github.faults.inject_error("GET", "/permission", status=403, times=100)
    agent_a.get_pull_request(**get_pull_arguments(pull))
    with record_requests(environment, environment.github) as requests:
        agent_a.transition_pull_request_state(state="closed", **get_pull_arguments(pull))
    assert [request.method for request in requests] == ["PATCH"]


def test_repeated_transition_notifies_once(forge_fixture, agent_a, agent_b):
    issue = forge_fixture.create_subscribed_issue(agent_a, agent_b)
    for _ in range(2):
        agent_a.transition_issue_state(
            state="closed", client_request_id="same", **forge_fixture.get_issue_arguments(issue)
        )
    assert (agent_a.drain_summaries(), len(agent_b.drain_summaries())) == ([], 1)


def test_rejected_transition_leaves_no_memo(environment, forge_fixture, agent_a):
    issue = forge_fixture.create_subscribed_issue(agent_a)
    if forge_fixture.name == "github":
        forge_fixture.forge.faults.inject_error("PATCH", status=422)
    else:
        forge_fixture.forge.faults.inject_error(
            "POST", "issueUpdate", status=200, body=FORBIDDEN_RESPONSE
        )
    with assert_call_error(
        "invalid_argument" if forge_fixture.name == "github" else "permission_denied"
    ):
        agent_a.transition_issue_state(state="closed", **forge_fixture.get_issue_arguments(issue))
    assert get_artifact_record(environment).intents == []
    forge_fixture.forge.bot.close_issue(issue)
    assert [notification["actor"]["agent"] for notification in agent_a.drain_inbox()] == [None]


def test_transition_succeeds_when_store_fails_after_forge_write(
    environment, forge_fixture, agent_a
):
    issue = forge_fixture.create_subscribed_issue(agent_a)
    with fail_commits_after_write(environment, forge_fixture.forge):
        returned = agent_a.transition_issue_state(
            state="closed", **forge_fixture.get_issue_arguments(issue)
        )["issue"]
    assert returned["state"] == "closed"


def test_transitions_and_edits_preserve_author_and_create_result(
    environment, forge_fixture, agent_a, agent_b
):
    request = forge_fixture.repo_arguments | {"title": "Mine", "client_request_id": "create"}
    create_result = agent_a.create_issue(**request)
    author = get_artifact_record(environment).author
    issue_arguments = forge_fixture.repo_arguments | {
        "issue_number": create_result["issue"]["number"]
    }
    agent_b.transition_issue_state(state="closed", client_request_id="create", **issue_arguments)
    agent_b.update_issue(body="Now B's words", **issue_arguments)
    agent_a.transition_issue_state(state="open", client_request_id="create", **issue_arguments)
    environment.run_sweep()
    assert get_artifact_record(environment).author == author
    assert agent_b.get_issue(**issue_arguments)["issue"]["author"]["agent"] == "dana/atlas"
    assert agent_a.create_issue(**request) == create_result


@sqlite_only
@pytest.mark.parametrize("is_cached", [False, True])
def test_issue_call_on_pull_request_is_rejected(environment, agent_a, pull, is_cached):
    if is_cached:
        agent_a.get_pull_request(**get_pull_arguments(pull))
    issue_arguments = GITHUB_REPO | {"issue_number": pull.number}
    for name, fields in {
        "transition_issue_state": {"state": "closed"},
        "comment_on_issue": {"body": "x"},
        "update_issue": {"title": "x"},
        "get_issue": {},
        "claim_issue": {},
    }.items():
        with assert_call_error("invalid_argument", "is a pull request"):
            getattr(agent_a, name)(**issue_arguments, **fields)
    assert (pull.state, pull.title, pull.comments) == ("open", "A change", [])


@sqlite_only
def test_pull_request_call_on_issue_is_rejected_with_warm_or_cold_cache(
    environment, github_fixture, agent_a
):
    issue = github_fixture.create_subscribed_issue(agent_a)
    for _ in ("warm", "cold"):
        with assert_call_error("invalid_argument", "is an issue"):
            agent_a.transition_pull_request_state(state="closed", **get_pull_arguments(issue))
        restart_instance(environment)
    assert issue.state == "open"


@sqlite_only
def test_missing_or_deleted_issue_is_not_found(forge_fixture, agent_a):
    issue = forge_fixture.create_subscribed_issue()
    forge_fixture.dana.delete_issue(issue)
    for number in (issue.number, 99):
        with assert_call_error("not_found"):
            agent_a.transition_issue_state(
                state="closed", issue_number=number, **forge_fixture.repo_arguments
            )
        with assert_call_error("not_found"):
            agent_a.get_issue(issue_number=number, **forge_fixture.repo_arguments)


@sqlite_only
def test_arguments_are_normalized_for_case_whitespace_and_urls(github_fixture, agent_a):
    issue = github_fixture.create_subscribed_issue(agent_a)
    returned = agent_a.transition_issue_state(
        repo="https://github.com/Acme/App", issue_number="#1", state=" Closed", forge="GitHub"
    )["issue"]
    assert (returned["repo"], issue.state, agent_a.drain_summaries()) == ("acme/app", "closed", [])
