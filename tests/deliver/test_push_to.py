"""The `forgewake agent push-to` command, which sets an agent's push target."""

import json

import pytest
import typer
from typer.testing import CliRunner

from functions.deliver.destinations import parse_destination
from infra.cli.push_to import push_to
from infra.errors import CliError
from shared.agents.push_targets import PUSH_TARGET_INDEX_ID, PushTargetIndex
from tests.deliver.harness import AGENT_HANDLE

URL = "https://agent.example/hook/hunter2"
QUEUE_URL = "https://sqs.eu-west-1.amazonaws.com/123456789012/atlas"


@pytest.fixture
def run_push_to(harness, dns_records, monkeypatch):
    monkeypatch.setenv("FORGEWAKE_CONFIG", str(harness.config_file))
    monkeypatch.setenv("FORGEWAKE_DATA", str(harness.runtime.data_directory))
    app = typer.Typer()
    app.command()(push_to)
    return lambda *arguments, input=None: CliRunner().invoke(
        app, arguments, input, catch_exceptions=False
    )


def get_push_target_index(harness) -> list[str]:
    return harness.open_store().get(PushTargetIndex, PUSH_TARGET_INDEX_ID).agents


def test_signing_secret_is_printed_only_when_set(harness, run_push_to):
    secret = run_push_to("@Dana/Atlas", "-", input=f"{URL}\r\n").stdout.removesuffix("\n")
    destination = harness.get_push_target().destination
    assert (destination.secret, destination.url) == (secret, URL)
    assert harness.runtime.bus.count_pending("wakes") == 1
    for output in (run_push_to(AGENT_HANDLE).output, run_push_to(AGENT_HANDLE, "--json").output):
        assert "https://agent.example" in output
        assert secret not in output and "hunter2" not in output
    new_secret = json.loads(run_push_to(AGENT_HANDLE, URL, "--json").stdout)["secret"]
    assert new_secret not in (secret, None)


def test_push_target_index_lists_the_agents_with_targets(harness, run_push_to):
    harness.add_agent("dana/borealis")
    run_push_to(AGENT_HANDLE, URL)
    run_push_to("dana/borealis", QUEUE_URL)
    run_push_to(AGENT_HANDLE, "projects/agents/topics/atlas")
    assert get_push_target_index(harness) == [AGENT_HANDLE, "dana/borealis"]
    assert "no push target" in run_push_to(AGENT_HANDLE, "--remove").output
    assert (get_push_target_index(harness), harness.get_push_target()) == (["dana/borealis"], None)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["dana/nobody", URL], "agent add"),
        (["atlas", URL], "OWNER/NAME"),
        ([AGENT_HANDLE, URL, "--remove"], "not both"),
        ([AGENT_HANDLE, "--allow-private"], "Give the target"),
        ([AGENT_HANDLE, ""], "Give an https"),
        ([AGENT_HANDLE, "agent.example/hunter2"], "Give an https"),
        ([AGENT_HANDLE, "file:///hunter2"], "Give an https"),
        ([AGENT_HANDLE, "https://agent.example:hunter2/"], "Give an https"),
        ([AGENT_HANDLE, "http://agent.example/hunter2"], "Use https"),
        ([AGENT_HANDLE, "https://dana:hunter2@agent.example/"], "credentials"),
        ([AGENT_HANDLE, "https://queue.amazonaws.com/123456789012/atlas"], "sqs.REGION"),
        ([AGENT_HANDLE, URL, "--role-arn", "arn:aws:iam::123456789012:role/x"], "requires an SQS"),
        ([AGENT_HANDLE, QUEUE_URL, "--role-arn", "hunter2"], "must have the form"),
        ([AGENT_HANDLE, QUEUE_URL, "--allow-private"], "HTTPS endpoint"),
    ],
)
def test_invalid_arguments_are_reported_and_change_nothing(
    harness, run_push_to, arguments, expected_message
):
    with pytest.raises(CliError, match=expected_message) as error_info:
        run_push_to(*arguments)
    assert "hunter2" not in str(error_info.value)
    assert harness.get_push_target() is None


@pytest.mark.parametrize(
    ("target", "expected_message"),
    [(QUEUE_URL, "--role-arn"), ("projects/p/topics/forgewake-events", "own")],
)
def test_gcp_backend_rejects_queue_without_role_and_internal_topic(
    harness, target, expected_message
):
    config = harness.runtime.config.model_copy(update={"backend": "gcp", "project": "p"})
    with pytest.raises(ValueError, match=expected_message):
        parse_destination(target, config)
