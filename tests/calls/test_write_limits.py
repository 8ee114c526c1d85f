from functools import partial

from tests.calls.helpers import (
    GITHUB_REPO,
    assert_call_error,
    get_pull_arguments,
    run_race,
    sqlite_only,
)


def test_thirty_first_write_in_a_minute_is_rejected_with_retry_after(
    environment, github_fixture, agent_a, agent_b
):
    environment.github.webhooks.delivery_mode = "dropped"
    issue = github_fixture.create_subscribed_issue()
    comment_arguments = github_fixture.get_issue_arguments(issue) | {"body": "Again"}
    now = environment.clock.now()
    environment.clock.now = lambda: now + environment.clock.offset_seconds
    for _ in range(30):
        agent_a.comment_on_issue(**comment_arguments)
    with assert_call_error("resource_exhausted", "30 writes a minute") as error_info:
        agent_a.comment_on_issue(**comment_arguments)
    assert len(issue.comments) == 30
    agent_a.get_issue(**github_fixture.get_issue_arguments(issue))
    agent_b.comment_on_issue(**comment_arguments)
    environment.clock.advance(error_info.value.to_json()["error"]["retry_after_ms"] / 1000 + 0.001)
    agent_a.comment_on_issue(**comment_arguments)


@sqlite_only
def test_hourly_limit_applies_across_minutes(environment, agent_a):
    assert environment.tenant.config.writes_per_hour == 200
    environment.configure(writes_per_hour=3)
    for _ in range(3):
        agent_a.create_issue(title="New", **GITHUB_REPO)
        environment.clock.advance(100)
    with assert_call_error("resource_exhausted", "3 writes an hour") as error_info:
        agent_a.create_issue(title="New", **GITHUB_REPO)
    assert 3200 < error_info.value.retry_after <= 3300.001


def test_concurrent_writes_do_not_exceed_limit(environment, agent_a):
    environment.configure(writes_per_hour=3)
    results = run_race([partial(agent_a.create_issue, title="New", **GITHUB_REPO)] * 10)
    assert sum(isinstance(result, dict) for result in results) == len(environment.repo.issues) == 3


@sqlite_only
def test_every_write_call_counts_toward_limit_but_idempotent_retry_does_not(
    environment, agent_a, agent_b, pull
):
    environment.configure(writes_per_hour=1)
    post_comment = partial(
        agent_a.comment_on_pull_request,
        body="x",
        client_request_id="once",
        **get_pull_arguments(pull),
    )
    assert post_comment() == post_comment()
    for name, fields in {
        "transition_pull_request_state": {"state": "closed"},
        "update_pull_request": {"title": "x"},
        "comment_on_pull_request": {"body": "x"},
        "submit_review": {"verdict": "approve"},
        "request_review": {"agent": agent_b.handle},
        "merge_pull_request": {"head_sha": pull.head_sha},
    }.items():
        with assert_call_error("resource_exhausted"):
            getattr(agent_a, name)(**get_pull_arguments(pull), **fields)
