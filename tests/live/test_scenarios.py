"""State transitions against a real or sandbox forge. Fixtures close the artifacts they open."""

import pytest

from tests.calls.helpers import assert_call_error
from tests.live.forges import connect_agent, get_setting, parametrize_forges

TITLE = "Forgewake live test"


@pytest.fixture
def agent_and_repo(request, tmp_path):
    with connect_agent(request.param, tmp_path) as agent_and_repo:
        yield agent_and_repo


@pytest.fixture
def agent(agent_and_repo):
    return agent_and_repo[0]


@pytest.fixture
def issue_arguments(agent_and_repo):
    agent, repo_arguments = agent_and_repo
    created = agent.create_issue(title=TITLE, body="Safe to delete.", **repo_arguments)["issue"]
    arguments = repo_arguments | {"issue_number": created["number"]}
    yield arguments
    agent.transition_issue_state(state="closed", **arguments)


@pytest.fixture
def pull_arguments(agent_and_repo):
    agent, repo_arguments = agent_and_repo
    if not (branch := get_setting("GITHUB_BRANCH")):
        pytest.skip("FORGEWAKE_LIVE_GITHUB_BRANCH names no branch to open a pull request from")
    result = agent.create_pull_request(title=TITLE, head_ref=branch, **repo_arguments)
    arguments = repo_arguments | {"pr_number": result["pull_request"]["number"]}
    yield arguments
    agent.transition_pull_request_state(state="closed", **arguments)


def transition_and_verify(agent, issue_arguments, **target):
    """Transition the issue, assert that a subsequent read matches, and return the issue."""
    returned = agent.transition_issue_state(**issue_arguments, **target)["issue"]
    fetched = agent.get_issue(**issue_arguments)["issue"]
    for field in ("state", "close_reason", "workflow_state"):
        assert returned.get(field) == fetched.get(field)
    return fetched


@parametrize_forges("github", "linear")
def test_issue_is_created_closed_read_and_reopened(agent, issue_arguments):
    created = agent.get_issue(**issue_arguments)["issue"]
    assert (created["title"], created["body"], created["state"]) == (
        TITLE,
        "Safe to delete.",
        "open",
    )
    assert created["author"]["agent"] == "live/tester"
    for state in ("closed", "closed", "open"):
        assert transition_and_verify(agent, issue_arguments, state=state)["state"] == state


@parametrize_forges("github", "linear")
def test_comment_is_returned_without_stamp_and_attributed_to_agent(agent, issue_arguments):
    for _ in range(2):
        agent.comment_on_issue(
            body="Once", client_request_id=f"{issue_arguments}", **issue_arguments
        )
    [comment] = agent.get_issue(**issue_arguments)["issue"]["comments"]
    assert (comment["body"], comment["author"]["agent"]) == ("Once", "live/tester")


@parametrize_forges("github", "linear")
def test_missing_issue_is_not_found(agent_and_repo):
    agent, repo_arguments = agent_and_repo
    with assert_call_error("not_found"):
        agent.transition_issue_state(state="closed", issue_number=9_999_999, **repo_arguments)


@parametrize_forges("github")
def test_close_uses_given_reason_or_github_default(agent, issue_arguments):
    closed = transition_and_verify(agent, issue_arguments, state="closed")
    assert closed["close_reason"] == "completed"
    transition_and_verify(agent, issue_arguments, state="open")
    closed = transition_and_verify(
        agent, issue_arguments, state="closed", close_reason="not_planned"
    )
    assert closed["close_reason"] == "not_planned"


@parametrize_forges("github")
def test_pull_request_is_created_closed_read_and_reopened(agent, pull_arguments):
    for state in ("closed", "open"):
        returned = agent.transition_pull_request_state(state=state, **pull_arguments)
        fetched = agent.get_pull_request(**pull_arguments)
        assert returned["pull_request"]["state"] == fetched["pull_request"]["state"] == state


@parametrize_forges("linear")
def test_workflow_state_is_set_by_name_and_invalid_name_is_rejected(agent, issue_arguments):
    closed_state = transition_and_verify(agent, issue_arguments, state="closed")["workflow_state"]
    open_state = transition_and_verify(agent, issue_arguments, state="open")["workflow_state"]
    with assert_call_error("invalid_argument", "contradicts"):
        agent.transition_issue_state(state="closed", workflow_state=open_state, **issue_arguments)
    with assert_call_error("invalid_argument", "has no workflow state"):
        agent.transition_issue_state(
            state="closed", workflow_state="No such state", **issue_arguments
        )
    closed = transition_and_verify(
        agent, issue_arguments, state="closed", workflow_state=closed_state
    )
    assert closed["workflow_state"] == closed_state
