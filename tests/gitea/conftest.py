import pytest

from tests.forges.conftest import agent_a, agent_b  # noqa: F401


@pytest.fixture
def forge_fixture(gitea_fixture):
    return gitea_fixture
