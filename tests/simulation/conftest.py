import pytest


@pytest.fixture
def github_fixture(environment):
    return environment.github_fixture


@pytest.fixture
def linear_fixture(environment):
    return environment.linear_fixture
