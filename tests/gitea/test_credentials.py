"""Webhook signatures and tokens, and a missing Gitea executable."""

from dataclasses import replace

import pytest

from infra.gitea_server import GiteaMissingError, find_gitea
from shared.base.errors import Unauthenticated
from tests.calls.helpers import assert_call_error, sqlite_only
from tests.support.routing import capture_webhooks


@sqlite_only
def test_webhook_with_an_altered_body_is_rejected(environment, gitea_fixture):
    [webhook] = capture_webhooks(
        gitea_fixture, lambda: gitea_fixture.dana.open_issue(gitea_fixture.container)
    )

    with pytest.raises(Unauthenticated):
        environment.ingest_webhook("gitea", replace(webhook, body=webhook.body + b" "))


@sqlite_only
def test_invalid_token_and_missing_scope_are_explained(gitea, gitea_fixture, agent_a):
    repo = gitea_fixture.repo_arguments

    gitea_fixture.connect(token="0" * 40)
    with assert_call_error("unavailable", "Gitea refused Forgewake's credentials"):
        agent_a.list_issues(**repo)

    gitea_fixture.connect(
        token=gitea.server.create_token(gitea.bot.login, ["read:repository"]).token
    )
    with assert_call_error("permission_denied", "write:issue"):
        agent_a.create_issue(**repo, title="Crash")


def test_missing_executable_error_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("FORGEWAKE_GITEA", str(tmp_path / "gitea"))

    with pytest.raises(GiteaMissingError, match=r"\.ci/gitea"):
        find_gitea()
