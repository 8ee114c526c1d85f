"""Network errors on real sockets must report whether the write may have been applied."""

import pytest

from infra.sandbox import GitHub, serve_forge
from shared.base.clock import Clock
from shared.forges.github.client import GitHubClient
from shared.forges.github.config import GitHubConfig
from shared.forges.http import create_session
from shared.model.artifacts import Status
from tests.calls.helpers import assert_call_error


@pytest.fixture
def github(monkeypatch):
    forge = GitHub()
    dana = forge.create_user("dana")
    dana.open_issue(forge.create_repo("acme/app"))
    monkeypatch.setenv("TEST_TOKEN", dana.create_token())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return forge


def connect_client(github):
    """Return a client of the `github` sandbox, and a function that closes issue 1 with it."""
    config = GitHubConfig(api_url=github.api_url, token="env:TEST_TOKEN")
    client = GitHubClient.connect(config, create_session(), Clock())
    location = client.get_artifact("acme/app", 1, "issue").place

    def close_issue(timeout_seconds=None):
        return client.with_options(timeout_seconds=timeout_seconds).set_status(
            location, Status(state="closed"), None
        )

    return client, close_issue


def test_refused_connection_reports_nothing_written(github):
    with serve_forge(github):
        client, close_issue = connect_client(github)
        client.api.http.session.close()
    with assert_call_error("unavailable", "Nothing was written"):
        close_issue()


def test_dropped_connection_reports_unknown_outcome_and_is_not_retried(github):
    with serve_forge(github):
        _, close_issue = connect_client(github)
        github.faults.drop_connection("PATCH")
        with assert_call_error("unavailable", "may have happened"):
            close_issue()
    assert len(github.find_requests("PATCH")) == 1


def test_stalled_write_times_out_and_reports_unknown_outcome(github):
    with serve_forge(github), github.faults.stall_request("PATCH"):
        _, close_issue = connect_client(github)
        with assert_call_error("unavailable", "ReadTimeout.*may have happened"):
            close_issue(timeout_seconds=0.5)
