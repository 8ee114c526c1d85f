"""A local substitute for Google Cloud: builds, starts and connects the functions of a stack."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from google.pubsub_v1.services.publisher import PublisherClient
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber import SubscriberClient
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport
from uv import find_uv_bin

from shared.backends.google.channels import open_transport
from tests.deploy.stack import Stack

_NO_METADATA_SERVER = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}


@dataclass(frozen=True)
class Build:
    """An unpacked bundle, and a virtual environment with only its requirements."""

    source: Path
    venv: Path

    @property
    def log_path(self) -> Path:
        return self.source.with_name("log")

    def run_python(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [self.venv / "bin/python", *arguments]
        variables |= _NO_METADATA_SERVER
        return subprocess.run(
            command, cwd=self.source, env=variables, capture_output=True, text=True
        )

    def read_log_entries(self) -> list[dict]:
        complete_lines = self.log_path.read_text().split("\n")[:-1]
        return [json.loads(line) for line in complete_lines if line.startswith("{")]


def build_function(stack: Stack, name: str, directory: Path) -> Build:
    """Functions with identical requirements share one virtual environment and its bytecode."""
    runtime = stack.functions[name]["build_config"][0]["runtime"]
    assert runtime == f"python{sys.version_info.major}{sys.version_info.minor}"
    source = directory / name / "source"
    stack.extract_bundle(name, source)
    requirements_path = source / "requirements.txt"
    venv = directory / hashlib.sha256(requirements_path.read_bytes()).hexdigest()[:12]
    if not venv.exists():
        _run_uv("venv", "--python", sys.executable, venv)
        # With --no-deps, `pip check` fails if a dependency is not pinned.
        _run_uv("pip", "install", "--python", venv, "--no-deps", "-r", requirements_path)
        _run_uv("pip", "check", "--python", venv)
    return Build(source, venv)


def _run_uv(*arguments: str | Path) -> None:
    result = subprocess.run([find_uv_bin(), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@contextmanager
def start_function(
    build: Build,
    function: dict,
    port: int,
    secrets: dict[str, str],
    emulator_variables: dict[str, str],
) -> Iterator[subprocess.Popen]:
    service = function["service_config"][0]
    variables = {
        **service["environment_variables"],
        **{
            variable["key"]: secrets[variable["secret"]]
            for variable in service["secret_environment_variables"]
        },
        "FUNCTION_TARGET": function["build_config"][0]["entry_point"],
        "FUNCTION_SIGNATURE_TYPE": "http",
        "PORT": str(port),
        "HOME": str(build.source.parent),
        **emulator_variables,
        **_NO_METADATA_SERVER,
    }
    with build.log_path.open("wb") as log_file:
        process = subprocess.Popen(
            [build.venv / "bin/functions-framework", "--host", "127.0.0.1"],
            cwd=build.source,
            env=variables,
            stdout=log_file,
            stderr=subprocess.STDOUT,
            process_group=0,  # gunicorn forks a worker, so kill the group.
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def create_pubsub_resources(
    stack: Stack, emulator_host: str, project: str, urls: dict[str, str]
) -> None:
    """Create Terraform's topics and subscriptions, without OIDC, which the emulator lacks."""

    def get_topic_path(name: str) -> str:
        return f"projects/{project}/topics/{name.rpartition('/')[2]}"

    def build_subscription(resource: dict) -> dict:
        subscription = {
            "name": f"projects/{project}/subscriptions/{resource['name']}",
            "topic": get_topic_path(resource["topic"]),
            "ack_deadline_seconds": resource["ack_deadline_seconds"],
        }
        for push in resource["push_config"]:
            function = urlsplit(push["push_endpoint"]).hostname.removesuffix(".invalid")
            subscription["push_config"] = {"push_endpoint": urls[function]}
        for policy in resource["dead_letter_policy"]:
            dead_letter_topic = {"dead_letter_topic": get_topic_path(policy["dead_letter_topic"])}
            subscription["dead_letter_policy"] = policy | dead_letter_topic
        for policy in resource["retry_policy"]:
            subscription["retry_policy"] = {
                bound: timedelta(seconds=int(duration.removesuffix("s")))
                for bound, duration in policy.items()
            }
        return subscription

    with (
        PublisherClient(
            transport=open_transport(PublisherGrpcTransport, emulator_host)
        ) as publisher,
        SubscriberClient(
            transport=open_transport(SubscriberGrpcTransport, emulator_host)
        ) as subscriber,
    ):
        for resource in stack.get_resources("google_pubsub_topic"):
            publisher.create_topic(name=get_topic_path(resource["name"]), timeout=30)
        for resource in stack.get_resources("google_pubsub_subscription"):
            subscriber.create_subscription(build_subscription(resource), timeout=30)
