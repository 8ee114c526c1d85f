"""The `forgewake try` command, which polls one repository with two temporary agents."""

import re
from contextlib import contextmanager

import pytest

from infra.demo.scenario import Agent, summarize_notification
from infra.operate.trial import build_trial
from infra.sandbox import GitHub, Linear, serve_forge
from tests.cli.processes import read_until, start_cli
from tests.operate.harness import run_cli


@pytest.fixture(autouse=True)
def clear_forge_variables(monkeypatch):
    for prefix in ("GITHUB", "GITEA", "LINEAR"):
        for suffix in ("TOKEN", "API_KEY", "API_URL"):
            monkeypatch.delenv(f"{prefix}_{suffix}", raising=False)


@contextmanager
def start_try(repo, **variables):
    """Yield the process and its two agents."""
    with start_cli("try", repo, "--port", "0", "--poll-seconds", "0.2", **variables) as process:
        banner = read_until(process, "as they happen")
        url = re.search(r"http://[\d.:]+\d", banner)[0]
        credentials = re.findall(r"(try/\w+)  (fw_\w+)", banner)
        yield process, *(Agent(handle, token, url) for handle, token in credentials)


def wait_for_summaries(agent):
    return [summarize_notification(notification) for notification in agent.drain_inbox(1)]


def test_try_needs_only_a_token_and_makes_no_writes_itself():
    with serve_forge(GitHub()) as github:
        dana, repo = github.create_user("dana"), github.create_repo("acme/app")
        issue = dana.open_issue(repo)
        variables = {"GITHUB_TOKEN": f"{dana.create_token()}\n", "GITHUB_API_URL": github.api_url}
        with start_try("https://github.com/Acme/App", **variables) as (process, agent_a, agent_b):
            assert {exchange.request.method for exchange in github.log} == {"GET"}

            agent_a.call("transition_issue_state", repo="acme/app", issue_number=1, state="closed")
            output = read_until(process, "acme/app#1 state")
            assert "by try/atlas: suppressed try/atlas, woke try/birch" in output
            assert wait_for_summaries(agent_b) == ["closed by try/atlas"]
            dana.reopen_issue(issue)  # Uses the token's account, but bypasses Forgewake.
            assert wait_for_summaries(agent_a) == ["open by dana"]


def test_try_runs_on_a_gitea_url_with_only_a_token(gitea):
    repo, dana = "dana/try", gitea.owner
    dana.create_repository(repo, empty=True)
    issue = dana.create_issue(repo, "An issue")
    with start_try(issue["html_url"], GITEA_TOKEN=dana.token) as (_, agent_a, agent_b):
        agent_a.call(
            "transition_issue_state", forge="gitea", repo=repo, issue_number=1, state="closed"
        )
        assert wait_for_summaries(agent_b) == ["closed by try/atlas"]
        dana.edit_issue(repo, 1, state="open")
        assert wait_for_summaries(agent_a) == ["open by dana"]


def test_try_runs_on_a_linear_team():
    with serve_forge(Linear()) as linear:
        team, dana = linear.create_team("ENG"), linear.create_user("dana")
        variables = {"LINEAR_API_KEY": dana.create_api_key(), "LINEAR_API_URL": linear.api_url}
        with start_try("linear:eng", **variables) as (_, agent_a, _):
            dana.open_issue(team)
            assert wait_for_summaries(agent_a) == ["opened by dana"]


@pytest.mark.parametrize(
    ("text", "api_urls", "expected_forge", "expected_api_url"),
    [
        ("acme/app", {}, "github", "https://api.github.com"),
        ("https://git.invalid/acme/app.git", {}, "gitea", "https://git.invalid/api/v1"),
        ("https://git.invalid/sub/acme/app/pulls/3", {}, "gitea", "https://git.invalid/sub/api/v1"),
        ("gitea:https://git.invalid/sub/acme/app/", {}, "gitea", "https://git.invalid/sub/api/v1"),
        (
            "gitea:acme/app",
            {"GITEA_API_URL": "https://git.invalid/api/v1"},
            "gitea",
            "https://git.invalid/api/v1",
        ),
        (
            "https://ghe.invalid/acme/app",
            {"GITHUB_API_URL": "https://api.ghe.invalid"},
            "github",
            "https://api.ghe.invalid",
        ),
    ],
)
def test_forge_and_api_url_are_derived_from_the_repository(
    monkeypatch, text, api_urls, expected_forge, expected_api_url
):
    for name, value in {"GITHUB_TOKEN": "a", "GITEA_TOKEN": "b", **api_urls}.items():
        monkeypatch.setenv(name, value)

    config, forge_name, repo = build_trial(text)

    api_url = config.tenants["try"].forges[forge_name].api_url
    assert (forge_name, repo, api_url) == (expected_forge, "acme/app", expected_api_url)


@pytest.mark.parametrize(
    ("text", "variable", "expected_message"),
    [
        ("acme/app", "GITEA_TOKEN", "Set GITHUB_TOKEN"),
        ("https://git.invalid/acme/app", "GITHUB_TOKEN", "Set GITEA_TOKEN"),
        ("gitea:acme/app", "GITEA_TOKEN", "Set GITEA_API_URL"),
        ("acme", "GITHUB_TOKEN", "is not a repository"),
    ],
)
def test_try_reports_a_missing_variable_or_an_invalid_repository(
    monkeypatch, text, variable, expected_message
):
    monkeypatch.setenv(variable, "token")

    result = run_cli("try", text)

    assert result.exit_code == 1 and expected_message in result.stderr
