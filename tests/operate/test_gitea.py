"""`setup`, `doctor` and secret rotation against a real Gitea."""

import re
import subprocess
from itertools import count

import pytest

from infra.demo.scenario import Agent, summarize_notification
from infra.gitea_server import BOT_SCOPES
from shared.config import load_config
from tests.operate.harness import get_findings, run_cli, start_local_host
from tests.support.gitea import start_gitea

_name_suffixes = count(1)


@pytest.fixture(scope="module")
def gitea():
    """A separate server: the session-scoped one expects every webhook at its own receiver."""
    with start_gitea() as gitea:
        yield gitea


@pytest.fixture
def create_account(gitea):
    return lambda scopes=BOT_SCOPES: gitea.server.create_user(
        f"setup-{next(_name_suffixes)}", scopes
    )


@pytest.fixture
def bot(create_account):
    """A new account, so that it cannot access the repositories of other tests."""
    return create_account()


@pytest.fixture
def repo(gitea, bot):
    """A repository that `bot` administers."""
    repo = f"acme/{bot.login}"
    gitea.owner.create_repository(repo, empty=True)
    gitea.owner.add_collaborator(repo, bot.login, "admin")
    return repo


@pytest.fixture
def url(port):
    return f"http://127.0.0.1:{port}"


@pytest.fixture
def setup_gitea(bot):
    def run_setup(*options, token=bot.token):
        arguments = ("setup", "gitea", "--tenant", "acme", "--api-url", bot.api_url, *options)
        return run_cli(*arguments, stdin_text=f"{token}\n")

    return run_setup


@pytest.fixture
def list_hooks(gitea, repo):
    return lambda: gitea.owner.request("GET", f"/repos/{repo}/hooks")


def load_gitea_config(config_path):
    return load_config(config_path).tenants["acme"].forges["gitea"]


def assert_webhook_wakes_an_agent(owner, repo, url):
    handle = f"dana/agent-{next(_name_suffixes)}"
    token = run_cli("agent", "add", handle, "--repo", f"gitea:{repo}").stdout.strip()
    agent = Agent(handle, token, url)
    agent.call("subscribe", forge="gitea", repo=repo, kind="issue")
    owner.create_issue(repo, "An issue")
    assert list(map(summarize_notification, agent.drain_inbox(1))) == ["opened by dana"]


def test_setup_creates_a_working_webhook_and_doctor_passes(
    gitea, setup_gitea, bot, repo, create_account, config_path, port, url
):
    reviewer = create_account()
    gitea.owner.add_collaborator(repo, reviewer.login)

    result = setup_gitea("--url", url, "--repo", repo)
    assert run_cli("setup", "reviewer", stdin_text=reviewer.token).exit_code == 0

    assert f"Created the webhook of {repo}" in result.stdout
    config = load_gitea_config(config_path)
    assert (config.token.read(), config.reviewer.token.read()) == (bot.token, reviewer.token)
    for secret in (bot.token, config.webhook_secret[0].read()):
        assert secret not in result.stdout + result.stderr + config_path.read_text()
    with start_local_host(port):
        assert_webhook_wakes_an_agent(gitea.owner, repo, url)
        report = run_cli("doctor").stdout
    assert {line.split()[0] for line in report.splitlines()} == {"ok"}, report
    for expected in (reviewer.login, f"{repo} sends its webhooks", "reached the store"):
        assert expected in report


def test_setup_creates_an_organization_webhook(gitea, setup_gitea, create_account, url):
    owner = create_account([*BOT_SCOPES, "write:organization"])
    organization = f"{owner.login}-org"
    gitea.server.create_organization(organization, owner)
    owner.create_repository(f"{organization}/app", empty=True)

    setup_gitea("--url", url, "--org", organization, token=owner.token)

    assert any(f"{organization}/app sends its webhooks" in line for line in get_findings("ok"))


def test_setup_prints_manual_steps_if_the_bot_is_not_an_administrator(
    gitea, setup_gitea, bot, repo, list_hooks, config_path, url
):
    gitea.owner.add_collaborator(repo, bot.login, "write")

    result = setup_gitea("--url", url, "--repo", repo)

    assert result.exit_code == 0 and list_hooks() == []
    assert f"Cannot create the webhook of {repo}" in result.stdout
    assert f"target URL {url}/webhooks/acme/gitea" in result.stdout
    command = re.search(r"the output of: (.*)", result.stdout)[1]
    secret = subprocess.check_output(command, shell=True, text=True)
    assert secret == load_gitea_config(config_path).webhook_secret[0].read()
    assert any(f"can read no webhook for {repo}" in line for line in get_findings("warning"))
    assert get_findings("failure") == []


def test_replace_does_not_duplicate_the_webhook(setup_gitea, repo, list_hooks, url):
    setup_gitea("--url", url, "--repo", repo)
    [old_hook] = list_hooks()

    assert "--replace" in setup_gitea("--url", url, "--repo", repo).stderr
    assert setup_gitea("--url", url, "--repo", repo, "--replace").exit_code == 0

    [new_hook] = list_hooks()
    assert new_hook["id"] != old_hook["id"]


def test_cloud_setup_stores_secrets_in_secret_manager(setup_gitea, bot, secret_manager):
    result = setup_gitea("--project", "acme-agents")

    assert secret_manager.versions["FORGEWAKE_ACME_GITEA_TOKEN"] == [bot.token]
    assert "access latest --secret FORGEWAKE_ACME_GITEA_WEBHOOK_SECRET" in result.stdout


def test_grant_without_a_prefix_warns_and_suggests_the_gitea_grant(setup_gitea):
    setup_gitea()

    result = run_cli("agent", "add", "dana/atlas", "--repo", "acme/*")

    assert result.stdout.startswith("fw_") and "Did you mean gitea:acme/*?" in result.stderr


def test_setup_stores_no_invalid_token(setup_gitea, create_account, config_path):
    read_only_token = create_account(["read:issue", "write:repository"]).token

    assert "refused" in setup_gitea(token="wrong").stderr
    stderr = setup_gitea(token=read_only_token).stderr
    assert "lacks write:issue, read:user, read:organization." in stderr
    assert not config_path.exists() and not list(config_path.parent.glob("secrets/acme*"))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["gitea"], "Pass --api-url"),
        (["gitea", "--api-url", "https://git.invalid"], "must end in /api/v1"),
        (["gitea", "--repo", "acme"], "--repo takes OWNER/NAME"),
        (["reviewer", "--forge", "gitea"], "Run `forgewake setup gitea` first"),
        (["reviewer", "--forge", "linear"], "--forge takes github or gitea"),
    ],
)
def test_invalid_setup_arguments_are_reported(arguments, expected_message):
    result = run_cli("setup", *arguments)

    assert result.exit_code == 1 and expected_message in result.stderr


def test_doctor_fails_on_a_bad_token_a_missing_scope_or_no_repository(
    gitea, setup_gitea, bot, config_path
):
    setup_gitea()
    limited_token = gitea.server.create_token(bot.login, BOT_SCOPES[1:]).token

    for token, expected_message in (
        (bot.token, "cannot write to any repository"),
        (limited_token, "lacks write:issue."),
        ("wrong", "refused"),
    ):
        (config_path.parent / "secrets/acme_gitea_token").write_text(token)
        [failure] = get_findings("failure")
        assert failure.startswith("acme.gitea: ") and expected_message in failure


def test_doctor_fails_on_a_reviewer_that_cannot_approve(setup_gitea, bot, repo, create_account):
    setup_gitea()

    for token, expected_message in (
        (bot.token, "cannot approve its own work"),
        (create_account().token, f"cannot write to {repo}"),
    ):
        run_cli("setup", "reviewer", "--forge", "gitea", "--replace", stdin_text=token)
        [failure] = get_findings("failure")
        assert failure.startswith("acme.gitea.reviewer: ") and expected_message in failure


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"active": False}, "is inactive"),
        ({"events": ["issues", "pull_request"]}, "lacks the events status."),
    ],
)
def test_doctor_fails_on_a_misconfigured_webhook(
    gitea, setup_gitea, repo, list_hooks, url, settings, expected_message
):
    setup_gitea("--url", url, "--repo", repo)
    gitea.owner.request("PATCH", f"/repos/{repo}/hooks/{list_hooks()[0]['id']}", **settings)

    assert expected_message in get_findings("failure")[0]


def test_doctor_fails_on_two_webhooks_for_one_repository(gitea, setup_gitea, repo, list_hooks, url):
    setup_gitea("--url", url, "--repo", repo)
    [hook] = list_hooks()
    settings = {key: hook[key] for key in ("type", "active", "events", "config")}
    gitea.owner.request("POST", f"/repos/{repo}/hooks", **settings)

    assert any("has 2 active webhooks" in line for line in get_findings("failure"))


def test_setup_explains_that_a_webhook_needs_a_url(setup_gitea, repo, list_hooks):
    result = setup_gitea("--repo", repo)

    assert "--repo and --org need --url" in result.stdout and list_hooks() == []


def test_rotation_sets_the_new_secret_and_preserves_the_webhook_settings(
    gitea, setup_gitea, repo, list_hooks, config_path, port, url
):
    setup_gitea("--url", url, "--repo", repo)
    [old_secret] = load_gitea_config(config_path).webhook_secret
    hook_path = f"/repos/{repo}/hooks/{list_hooks()[0]['id']}"
    gitea.owner.request("PATCH", hook_path, events=["issues"], authorization_header="Basic proxy")

    assert run_cli("setup", "gitea", "--rotate", "start").exit_code == 0
    with start_local_host(port):
        assert run_cli("setup", "gitea", "--rotate", "finish").exit_code == 0

    [new_secret], [hook] = load_gitea_config(config_path).webhook_secret, list_hooks()
    assert new_secret.read() != old_secret.read()
    assert hook["authorization_header"] == "Basic proxy"
    with start_local_host(port):
        assert_webhook_wakes_an_agent(gitea.owner, repo, url)


@pytest.mark.parametrize("cause", ["hidden webhook", "second deployment"])
def test_rotation_asks_for_the_secret_if_it_cannot_be_set_safely(
    gitea, setup_gitea, bot, repo, config_path, url, cause
):
    setup_gitea("--url", url, "--repo", repo)
    if cause == "hidden webhook":
        gitea.owner.add_collaborator(repo, bot.login, "write")
    else:
        gitea.owner.create_webhook(repo, f"{url}/staging/webhooks/acme/gitea", "another secret")

    run_cli("setup", "gitea", "--rotate", "start", stdin_text="from the operator\n")

    assert load_gitea_config(config_path).webhook_secret[1].read() == "from the operator"
