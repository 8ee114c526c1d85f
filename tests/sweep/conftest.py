import pytest


@pytest.fixture(autouse=True)
def drop_webhooks(environment):
    environment.github.webhooks.delivery_mode = environment.linear.webhooks.delivery_mode = (
        "dropped"
    )
