"""The contract suite runs on the sandbox GitHub, the sandbox Linear and a real Gitea."""

import pytest

GRANTS = ["acme/*", "linear:*", "gitea:acme/*"]


@pytest.fixture(params=["github", "linear", "gitea"])
def forge_fixture(request, environment):
    """A repository or team in which the labels `bug` and `urgent` can be used."""
    for name in ("bug", "urgent"):
        environment.linear.create_label(name)
    return request.getfixturevalue(f"{request.param}_fixture")


@pytest.fixture
def agent_a(environment):
    return environment.add_agent("dana/atlas", GRANTS, can_merge=True)


@pytest.fixture
def agent_b(environment):
    return environment.add_agent("omar/atlas", GRANTS)
