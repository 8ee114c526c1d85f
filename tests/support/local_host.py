"""The local host on a real port, with sandbox forges that send it real webhooks."""

import pytest

from infra.demo.environment import start_demo_environment


@pytest.fixture
def demo_environment(tmp_path):
    """The configuration file is `tmp_path/forgewake.toml`; the data is in `tmp_path/data`."""
    with start_demo_environment(tmp_path) as environment:
        yield environment
