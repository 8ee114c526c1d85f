"""Helpers for the scripted tests of races and known limits, which do not run random episodes."""


def drop_webhooks(forge_fixture):
    """Return a context manager in which the forge sends no webhook."""
    return forge_fixture.webhooks.use_delivery_mode("dropped")


def subscribe_to_pull(github_fixture, agent, pull):
    agent.subscribe(kind="pull_request", number=pull.number, **github_fixture.repo_arguments)


def create_subscribed_pull(github_fixture, agent):
    pull = github_fixture.dana.open_pull(github_fixture.container)
    subscribe_to_pull(github_fixture, agent, pull)
    return pull


def drain_field(agent, name):
    """Drain the inbox of `agent`, and return the field `name` of each notification."""
    return [notification[name] for notification in agent.drain_inbox()]
