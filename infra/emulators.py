"""Starts and stops Google's Firestore and Pub/Sub emulators, and creates Pub/Sub topics.

The launcher scripts are run directly, because `gcloud` reads the user's account and sends
telemetry.
"""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from google.pubsub_v1.services.publisher import PublisherClient
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber import SubscriberClient
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from infra.ports import LOOPBACK, allocate_port, is_listening
from shared.backends.bus import MAX_ATTEMPTS, Topic
from shared.backends.google.channels import open_transport
from shared.backends.google.pubsub import get_topic_path
from shared.backends.google.pubsub_dead_letters import get_subscription_path

INSTALL_COMMAND = "gcloud components install cloud-firestore-emulator pubsub-emulator"

_START_TIMEOUT_SECONDS = 90.0
_STOP_TIMEOUT_SECONDS = 10.0
_CALL_TIMEOUT_SECONDS = 30.0

# Disables the optimizing JIT compiler and the concurrent garbage collector, which cost more CPU
# than they save in a short test run. The benchmark and the load test keep the JVM's defaults.
_TEST_JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m"


class EmulatorMissingError(Exception):
    def __init__(self, dependency: str) -> None:
        super().__init__(
            f"{dependency} was not found. Install Java and the Google Cloud SDK, then run"
            f" `{INSTALL_COMMAND}` (with apt: `sudo apt-get install default-jre-headless"
            " google-cloud-cli-firestore-emulator google-cloud-cli-pubsub-emulator`)."
        )


class EmulatorFailedError(Exception):
    """The emulator is installed but did not start."""


def start_firestore_emulator() -> AbstractContextManager[str]:
    """Return a context manager that runs an empty Firestore and yields its `host:port`."""
    return _run_emulator(
        _find_launcher("cloud-firestore-emulator/cloud_firestore_emulator"), "start"
    )


def start_pubsub_emulator() -> AbstractContextManager[str]:
    """Return a context manager that runs an empty Pub/Sub and yields its `host:port`."""
    return _run_emulator(_find_launcher("pubsub-emulator/bin/cloud-pubsub-emulator"))


def create_topics(
    host: str,
    project: str,
    prefix: str,
    push_endpoints: Mapping[Topic, str] | None = None,
    *,
    max_attempts: int = MAX_ATTEMPTS,
) -> None:
    """Create each topic and its dead-letter topic, both with a subscription of the same name.

    A topic without a push endpoint gets a pull subscription. A failed push is retried about once a
    second. No retry policy is set, because the emulator notices an expired backoff only while
    another delivery is outstanding, which could delay the last retries indefinitely.
    """
    with (
        PublisherClient(transport=open_transport(PublisherGrpcTransport, host)) as publisher,
        SubscriberClient(transport=open_transport(SubscriberGrpcTransport, host)) as subscriber,
    ):

        def create_topic_and_subscription(name: str, **subscription: Any) -> str:
            topic = get_topic_path(project, prefix, name)
            publisher.create_topic(name=topic, timeout=_CALL_TIMEOUT_SECONDS)
            subscriber.create_subscription(
                {
                    "name": get_subscription_path(project, prefix, name),
                    "topic": topic,
                    **subscription,
                },
                timeout=_CALL_TIMEOUT_SECONDS,
            )
            return topic

        for topic in get_args(Topic):
            dead_letter_topic = create_topic_and_subscription(f"{topic}-dead")
            create_topic_and_subscription(
                topic,
                ack_deadline_seconds=60,
                push_config={"push_endpoint": (push_endpoints or {}).get(topic, "")},
                dead_letter_policy={
                    "dead_letter_topic": dead_letter_topic,
                    "max_delivery_attempts": max_attempts,
                },
            )


def _find_launcher(relative_path: str) -> Path:
    gcloud = shutil.which("gcloud")
    if gcloud is None:
        raise EmulatorMissingError("`gcloud`")
    path = Path(gcloud).resolve().parent.parent / "platform" / relative_path
    if not path.is_file():
        raise EmulatorMissingError(str(path))
    if shutil.which("java") is None:
        raise EmulatorMissingError("`java`")
    return path


def _build_jvm_environment() -> dict[str, str]:
    is_test_run = "PYTEST_VERSION" in os.environ
    return ({"JAVA_TOOL_OPTIONS": _TEST_JVM_OPTIONS} if is_test_run else {}) | os.environ


@contextmanager
def _run_emulator(launcher: Path, *arguments: str) -> Iterator[str]:
    port = allocate_port()
    with TemporaryDirectory(prefix="forgewake-emulator-") as directory:
        log_path = Path(directory, "log")
        with log_path.open("wb") as log_file:
            process = subprocess.Popen(
                [launcher, *arguments, f"--host={LOOPBACK}", f"--port={port}"],
                cwd=directory,
                env=_build_jvm_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                process_group=0,  # Firestore's launcher runs Java as a child, so kill the group.
            )
        try:
            _wait_until(
                lambda: process.poll() is not None or is_listening(port), _START_TIMEOUT_SECONDS
            )
            if process.poll() is not None or not is_listening(port):
                log_tail = log_path.read_text(errors="replace")[-2000:]
                raise EmulatorFailedError(f"{launcher.name} did not start:\n{log_tail}")
            yield f"{LOOPBACK}:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # The emulator has no state to save.
            process.wait()
            _wait_until(lambda: not is_listening(port), _STOP_TIMEOUT_SECONDS)


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> None:
    """Return when `condition` is true or the timeout expires. A timeout is not an error."""
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
