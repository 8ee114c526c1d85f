"""Helpers for tests of agent calls."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from shared.backends.store import StoreUnavailable
from shared.base.errors import ApiError

# Call arguments that select the test environment's repository or team.
GITHUB_REPO = {"repo": "acme/app"}
LINEAR_TEAM = {"forge": "linear", "repo": "ENG"}

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
"""Marks a test whose behaviour does not depend on the store backend."""


def get_pull_arguments(pull):
    return GITHUB_REPO | {"pr_number": pull.number}


@contextmanager
def assert_call_error(code, message_pattern=None):
    with pytest.raises(ApiError, match=message_pattern) as error_info:
        yield error_info
    assert error_info.value.code == code, error_info.value


def run_race(tasks):
    """Start the tasks simultaneously, and return each task's result or `ApiError`."""
    barrier = threading.Barrier(len(tasks))

    def run_task(task):
        barrier.wait()
        try:
            return task()
        except ApiError as error:
            return error

    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(run_task, tasks))


@contextmanager
def record_requests(environment, forge):
    """Record the block's forge requests. Webhooks are delayed, so routing adds none."""
    environment.wait_until_idle()
    requests, log_length = [], len(forge.log)
    with forge.webhooks.use_delivery_mode("delayed"):
        yield requests
        requests += [entry.request for entry in forge.log[log_length:]]
    forge.webhooks.release_delayed()


def restart_instance(environment, **changes):
    """Simulate a restart: keep the store, drop all caches, and apply `changes` to the config."""
    environment.wait_until_idle()
    old_tenant = environment.tenant
    config = type(old_tenant.config).model_validate(old_tenant.config.model_dump() | changes)
    environment.set_tenant(old_tenant.name, config)


def write_secret(environment, name, text):
    (environment.directory / name).write_text(text)
    return f"file:{environment.directory / name}"


def build_github_config(environment, **changes):
    return environment.tenant.config.github.model_dump() | changes


def move_to_other_container(environment, forge_fixture, issue):
    """Move `issue` to a new repository or team, and return that container's name."""
    if forge_fixture.name == "github":
        forge_fixture.dana.transfer_issue(issue, environment.github.create_repo("acme/vault"))
        return "acme/vault"
    forge_fixture.dana.move_issue(issue, environment.linear.create_team("SEC"))
    return "SEC"


@contextmanager
def fail_commits_after_write(environment, forge, error=StoreUnavailable):
    """Raise `error` from every commit after the next write to `forge`, and drop all webhooks."""
    environment.wait_until_idle()
    backend, change_count = environment.runtime.backend, len(forge.history)
    commit = backend.commit

    def commit_or_raise(*arguments):
        if len(forge.history) > change_count:
            raise error
        return commit(*arguments)

    with pytest.MonkeyPatch.context() as patch, forge.webhooks.use_delivery_mode("dropped"):
        patch.setattr(backend, "commit", commit_or_raise)
        yield
