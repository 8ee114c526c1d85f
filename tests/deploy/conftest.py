"""Fixtures that run the steps of docs/deploy.md that need no cloud account.

The scope is the session, because pytest-xdist runs other packages between this package's modules.
"""

import uuid
import webbrowser
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from infra.pins import FUNCTION_PACKAGES
from infra.ports import allocate_port
from infra.sandbox import GitHub, Linear, serve_forge
from tests.deploy import cloud
from tests.deploy.stack import Stack, apply_stack, require_tools
from tests.operate.fake_functions_api import start_functions_api
from tests.operate.fake_secret_manager import FakeSecretManager, start_secret_manager
from tests.operate.harness import Browser, is_responding, run_cli
from tests.support.waiting import wait_until


@dataclass(frozen=True)
class SetupResult:
    """The configuration, forge apps and secrets that `forgewake setup` created."""

    config_path: Path
    github: GitHub
    linear: Linear
    secret_manager: FakeSecretManager
    functions_api_host: str
    ports: dict[str, int]

    @property
    def urls(self) -> dict[str, str]:
        return {name: f"http://127.0.0.1:{port}" for name, port in self.ports.items()}

    @property
    def secrets(self) -> dict[str, str]:
        return {id: versions[-1] for id, versions in self.secret_manager.versions.items()}

    @property
    def variables(self) -> dict[str, str]:
        return {
            "FORGEWAKE_CONFIG": str(self.config_path),
            "SECRET_MANAGER_EMULATOR_HOST": self.secret_manager.host,
            "CLOUD_FUNCTIONS_EMULATOR_HOST": self.functions_api_host,
        }


@pytest.fixture(scope="session")
def setup_result(tmp_path_factory):
    require_tools()
    config_path = tmp_path_factory.mktemp("setup") / "forgewake.toml"
    project = f"test-{uuid.uuid4().hex[:20]}"
    with (
        serve_forge(GitHub()) as github,
        serve_forge(Linear()) as linear,
        start_secret_manager(project) as secret_manager,
        start_functions_api() as functions_api,
    ):
        # `doctor` requires a team. The demo scenarios create ENG and OPS themselves.
        linear.create_team("SUPPORT")
        ports = {name: allocate_port() for name in FUNCTION_PACKAGES}
        setup_result = SetupResult(
            config_path, github, linear, secret_manager, functions_api.host, ports
        )
        url_option = ("--url", setup_result.urls["ingest"])
        stdin_text = f"{linear.app.client_id}\n{linear.app.client_secret}\n{linear.hook.secret}\n"
        with (
            mock.patch.dict("os.environ", setup_result.variables),
            mock.patch.object(webbrowser, "open", Browser(github).open),
        ):
            for arguments in (
                ("github", "--project", project, "--api-url", github.api_url, *url_option),
                ("reviewer",),
                ("linear", "--api-url", linear.api_url, *url_option),
            ):
                name_options = ("--org", "acme", "--name", f"acme-{arguments[0]}")
                result = run_cli("setup", *arguments, *name_options, stdin_text=stdin_text)
                assert result.exit_code == 0, result.stderr
        linear.webhooks.set_url(f"{setup_result.urls['ingest']}/webhooks/acme/linear")
        with config_path.open("a") as file:
            file.write('\n[tenants.acme]\ndefault_agent = "dana/triage"\n')
        yield setup_result


@pytest.fixture(scope="session")
def stack(setup_result, tmp_path_factory) -> Stack:
    return apply_stack(setup_result.config_path, tmp_path_factory.mktemp("stack"))


@pytest.fixture(scope="session")
def builds(stack, tmp_path_factory) -> dict[str, cloud.Build]:
    directory = tmp_path_factory.mktemp("builds")
    return {name: cloud.build_function(stack, name, directory) for name in stack.functions}


@pytest.fixture(scope="session")
def emulator_variables(firestore_emulator, pubsub_emulator) -> dict[str, str]:
    return {"FIRESTORE_EMULATOR_HOST": firestore_emulator, "PUBSUB_EMULATOR_HOST": pubsub_emulator}


@pytest.fixture(scope="module")
def running_functions(setup_result, stack, builds, emulator_variables):
    with ExitStack() as exit_stack:
        processes = {}
        for name, function in stack.functions.items():
            port, secrets = setup_result.ports[name], setup_result.secrets
            processes[name] = exit_stack.enter_context(
                cloud.start_function(builds[name], function, port, secrets, emulator_variables)
            )
        for name, process in processes.items():
            _wait_until_started(process, setup_result.urls[name], builds[name])
        cloud.create_pubsub_resources(
            stack,
            emulator_variables["PUBSUB_EMULATOR_HOST"],
            setup_result.secret_manager.project,
            setup_result.urls,
        )
        yield


def _wait_until_started(process, url: str, build: cloud.Build) -> None:
    # The framework answers this path itself, once the function has been imported.
    wait_until(lambda: process.poll() is not None or is_responding(f"{url}/robots.txt"), url)
    assert process.poll() is None, build.log_path.read_text()
