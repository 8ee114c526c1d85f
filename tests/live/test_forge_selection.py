import os

import pytest

from tests.live.forges import PREFIX, connect_agent, is_real_forge, serve_sandbox


@pytest.fixture(autouse=True)
def clear_live_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        monkeypatch.delenv(name)


def test_unprefixed_credentials_do_not_select_real_forge(monkeypatch):
    for name in ("GITHUB_TOKEN", "GH_TOKEN", "LINEAR_API_KEY"):
        monkeypatch.setenv(name, "unrelated credential")
    assert not (is_real_forge("github") or is_real_forge("linear"))


@pytest.mark.parametrize("forge", ["github", "linear"])
def test_forge_configured_by_variables_is_used(tmp_path, forge):
    with serve_sandbox(forge) as server, connect_agent(forge, tmp_path) as (agent, repo_arguments):
        agent.create_issue(title="Here", **repo_arguments)
    assert [change.kind for change in server.history] == ["opened"]


def test_incomplete_settings_fail_instead_of_using_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}GITHUB_REPO", "acme/testbed")
    with (
        pytest.raises(pytest.fail.Exception, match="GITHUB_TOKEN"),
        connect_agent("github", tmp_path),
    ):
        pass
