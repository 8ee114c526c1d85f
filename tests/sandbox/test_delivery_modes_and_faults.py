import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import requests

from infra.sandbox import GitHub, mount_forges, serve_forge


@pytest.fixture(params=["in process", "over HTTP"])
def post_comment(request, github, repo, dana):
    """A function that posts a comment on a new issue, parametrized by transport."""
    dana.open_issue(repo)
    github.webhooks.take_pending()  # Discard the webhook for opening the issue.
    in_process = request.param == "in process"
    with nullcontext() if in_process else serve_forge(github), requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {dana.create_token()}"
        if in_process:
            mount_forges(session, github)
        url = f"{github.api_url}/repos/acme/app/issues/1/comments"
        yield lambda body="Hi", timeout=10: session.post(url, json={"body": body}, timeout=timeout)


@pytest.fixture
def received_bodies(github) -> list[str]:
    bodies = []
    github.webhooks.sink = lambda webhook: bodies.append(webhook.payload["comment"]["body"])
    return bodies


@pytest.mark.parametrize(
    ("delivery_mode", "expected"),
    [("normal", "ab"), ("early", "ab"), ("duplicated", "aabb"), ("delayed", ""), ("dropped", "")],
)
def test_flush_delivers_webhooks_according_to_delivery_mode(
    github, post_comment, received_bodies, delivery_mode, expected
):
    with github.webhooks.use_delivery_mode(delivery_mode):
        post_comment("a")
        post_comment("b")
    github.webhooks.flush()
    assert "".join(received_bodies) == expected


def test_late_webhooks_can_be_released_in_reverse_order(github, post_comment, received_bodies):
    with github.webhooks.use_delivery_mode("delayed"):
        post_comment("a")
        post_comment("b")
    github.webhooks.release_delayed(reverse=True)
    assert received_bodies == ["b", "a"]


def test_early_webhook_precedes_the_response_and_can_call_the_api(github, post_comment):
    observations = []

    def call_api_from_sink(webhook):
        # Use another thread, which would block if the forge still held its reentrant lock.
        with ThreadPoolExecutor() as pool:
            status = pool.submit(github.handle_request, "GET", "/users/dana").result(5).status
        observations.append((github.log[0].response, status))

    github.webhooks.sink, github.webhooks.delivery_mode = call_api_from_sink, "early"
    post_comment()
    assert observations == [(None, 200)]


def test_injected_failure_occurs_once_before_or_after_the_write(github, repo, post_comment):
    github.faults.inject_error("POST", "/comments", status=429, headers={"Retry-After": "3"})
    github.faults.inject_error("POST", status=502, applied=True)
    assert post_comment("rejected").headers["Retry-After"] == "3"
    assert [post_comment("applied").status_code, post_comment("normal").status_code] == [502, 201]
    assert [comment.body for comment in repo.issues[1].comments] == ["applied", "normal"]


def test_write_with_dropped_response_is_applied_and_emits_a_webhook(
    github, post_comment, received_bodies
):
    github.faults.drop_connection("POST")
    with pytest.raises(requests.ConnectionError):
        post_comment("applied")
    github.webhooks.flush()
    assert received_bodies == ["applied"]


def test_stall_blocks_one_request_until_released(github, repo, post_comment):
    with ThreadPoolExecutor() as pool, github.faults.stall_request("POST") as stall:
        response_future = pool.submit(post_comment)
        stall.wait_until_reached()
        assert repo.issues[1].comments == []
    assert response_future.result().status_code == 201


def test_webhook_is_delivered_while_the_response_is_stalled(github, post_comment, received_bodies):
    with ThreadPoolExecutor() as pool, github.faults.stall_request(applied=True) as stall:
        pool.submit(post_comment)
        stall.wait_until_reached()
        github.webhooks.flush()
        assert received_bodies == ["Hi"]


def test_stall_causes_a_client_read_timeout(github, post_comment):
    with github.faults.stall_request(applied=True), pytest.raises(requests.ReadTimeout):
        post_comment(timeout=0.02)


def test_seeded_run_is_deterministic_and_starts_no_thread(monkeypatch):
    def run_scenario() -> list[tuple[str, bytes]]:
        github = GitHub(now=lambda: 1e9, seed=7)
        github.bot.open_pull(github.create_repo("acme/app"))
        return [(webhook.id, webhook.body) for webhook in github.webhooks.take_pending()]

    monkeypatch.setattr(threading, "Thread", None)
    assert run_scenario() == run_scenario() != []


def test_concurrent_writers_get_distinct_numbers(repo, dana):
    with ThreadPoolExecutor(8) as pool:
        issues = pool.map(lambda _: dana.open_issue(repo), range(200))
    assert sorted(issue.number for issue in issues) == list(range(1, 201))


def test_webhooks_are_posted_to_a_url(github, repo, dana):
    with serve_forge(GitHub()) as receiver:
        github.webhooks.set_url(f"{receiver.origin}/hook")
        dana.open_issue(repo)
        github.webhooks.flush()
    assert receiver.log[0].request.headers["x-github-event"] == "issues"
