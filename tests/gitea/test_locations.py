"""Renames, transfers, URLs, and a Gitea whose public URL is not its `api_url`."""

import pytest
from pydantic import ValidationError

from shared.forges.gitea.api import GiteaApi
from shared.forges.gitea.config import GiteaConfig
from shared.forges.github.config import GitHubConfig
from shared.forges.names import parse_reference
from tests.calls.helpers import assert_call_error, sqlite_only
from tests.support.gitea import start_gitea

CONFIGS = {
    "github": GitHubConfig(token="env:TOKEN"),
    "gitea": GiteaConfig(api_url="https://example.com/git/api/v1", token="env:TOKEN"),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gitea:acme/app#7", ("gitea", "acme/app", 7)),
        ("gitea:acme.io/app#7", ("gitea", "acme.io/app", 7)),
        ("https://example.com/git/acme/app/pulls/7/files", ("gitea", "acme/app", 7)),
        ("https://example.com/git/acme/app/issues/7#issuecomment-1", ("gitea", "acme/app", 7)),
        ("acme/app#7", ("github", "acme/app", 7)),
    ],
)
def test_reference_is_parsed_into_forge_repo_and_number(text, expected):
    assert parse_reference(text, CONFIGS) == expected


def test_api_url_without_the_api_path_is_rejected():
    with pytest.raises(ValidationError, match="must end in /api/v1"):
        GiteaConfig(api_url="https://git.example.com", token="env:TOKEN")


@sqlite_only
def test_subscription_survives_a_rename_even_if_the_old_name_is_reused(
    gitea, gitea_fixture, recorder, agent_a, agent_b
):
    issue, old_repo = gitea_fixture.create_subscribed_issue(agent_a), gitea_fixture.container
    issue.repo = gitea.rename_repo(old_repo)
    gitea.owner.create_repository(old_repo, empty=True)
    gitea.owner.create_issue(old_repo, "Another issue with the same number")

    [notification], _ = recorder.record(lambda: gitea_fixture.dana.post_comment(issue, "Renamed"))

    assert (notification["repo"], notification["comment"]["body"]) == (issue.repo, "Renamed")


@sqlite_only
def test_subscription_to_a_reused_name_is_for_the_new_repository(
    environment, gitea, gitea_fixture, agent_a
):
    repo = gitea_fixture.container
    agent_a.list_issues(**gitea_fixture.repo_arguments)  # Caches the name's repository id.
    gitea.rename_repo(repo)
    gitea.owner.create_repository(repo, empty=True)
    gitea.owner.add_collaborator(repo, gitea.bot.login, "write")

    agent_a.subscribe(kind="issue", **gitea_fixture.repo_arguments)
    gitea.owner.create_issue(repo, "In the new repository")
    environment.run_sweep()

    assert agent_a.drain_summaries() == ["opened by dana"]


@sqlite_only
def test_forge_defaults_to_the_tenants_only_forge(environment, gitea_fixture, agent_a):
    issue = gitea_fixture.create_subscribed_issue()
    environment.configure(github=None, linear=None)

    result = agent_a.get_issue(repo=issue.repo, issue_number=issue.number)

    assert result["issue"]["forge"] == "gitea"


@sqlite_only
def test_write_does_not_follow_a_transfer_out_of_the_grants(gitea, gitea_fixture, agent_a):
    issue = gitea_fixture.create_subscribed_issue(agent_a)
    gitea.owner.request("POST", f"/repos/{issue.repo}/transfer", new_owner="dana")

    with assert_call_error("permission_denied"):
        agent_a.comment_on_issue(**gitea_fixture.get_issue_arguments(issue), body="Hello")

    assert gitea.owner.request("GET", f"{issue.path}/comments") == []


@sqlite_only
class TestSubPathOnAnotherHost:
    """Gitea builds its links from its `ROOT_URL` setting, which is unreachable in these tests."""

    @pytest.fixture(scope="class")
    @classmethod
    def gitea(cls):
        with start_gitea(root_url="http://localhost:1/git/") as gitea:
            yield gitea

    def test_redirects_pagination_and_web_urls_resolve_to_the_api_url(
        self, environment, gitea, gitea_fixture, agent_a, monkeypatch
    ):
        monkeypatch.setattr(GiteaApi, "page_size_params", {"limit": 2})
        gitea_fixture.connect(web_url="http://localhost:1/git")
        repo, dana = gitea_fixture.container, gitea_fixture.dana
        agent_a.subscribe(repo=f"http://localhost:1/git/{repo}", kind="issue")
        with gitea.webhooks.use_delivery_mode("dropped"):
            issues = [dana.open_issue(repo) for _ in range(3)]
        new_repo = gitea.rename_repo(repo)

        environment.run_sweep()
        result = agent_a.comment_on_issue(**gitea_fixture.get_issue_arguments(issues[0]), body="Hi")

        assert agent_a.drain_summaries() == ["opened by dana"] * 3
        assert result["comment"]["url"].startswith(f"http://localhost:1/git/{new_repo}/issues/1#")
