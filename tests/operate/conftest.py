import webbrowser
from pathlib import Path

import pytest

from infra.ports import allocate_port
from infra.sandbox import GitHub, Linear, serve_forge
from tests.operate.fake_functions_api import start_functions_api
from tests.operate.fake_secret_manager import start_secret_manager
from tests.operate.harness import Browser, run_cli


@pytest.fixture(autouse=True)
def config_path(tmp_path, monkeypatch) -> Path:
    monkeypatch.setenv("FORGEWAKE_CONFIG", str(tmp_path / "forgewake.toml"))
    monkeypatch.setenv("FORGEWAKE_DATA", str(tmp_path / "data"))
    return tmp_path / "forgewake.toml"


@pytest.fixture
def github():
    with serve_forge(GitHub()) as forge:
        forge.create_repo("acme/app")
        yield forge


@pytest.fixture
def linear():
    with serve_forge(Linear()) as forge:
        forge.create_team("ENG")
        yield forge


@pytest.fixture
def browser(github, monkeypatch):
    browser = Browser(github)
    monkeypatch.setattr(webbrowser, "open", browser.open)
    return browser


@pytest.fixture
def functions_api(monkeypatch):
    with start_functions_api() as fake:
        monkeypatch.setenv("CLOUD_FUNCTIONS_EMULATOR_HOST", fake.host)
        yield fake


@pytest.fixture
def secret_manager(monkeypatch, functions_api):
    """Depends on `functions_api`, because commands that use Secret Manager also call that API."""
    with start_secret_manager("acme-agents") as fake:
        monkeypatch.setenv("SECRET_MANAGER_EMULATOR_HOST", fake.host)
        yield fake


@pytest.fixture
def port() -> int:
    return allocate_port()


@pytest.fixture
def setup_github(github, browser):
    def run_setup(*options):
        return run_cli(
            "setup", "--org", "acme", "--name", "acme-bot", "--api-url", github.api_url, *options
        )

    return run_setup


@pytest.fixture
def setup_linear(linear):
    def run_setup(*options, client_secret=linear.app.client_secret):
        stdin_text = f"{linear.app.client_id}\n{client_secret}\n{linear.hook.secret}\n"
        return run_cli(
            "setup", "linear", "--api-url", linear.api_url, *options, stdin_text=stdin_text
        )

    return run_setup


@pytest.fixture
def configured_forges(setup_github, setup_linear, port):
    """Set up both forges, with webhook URLs that point to `port`."""
    for run_setup in (setup_github, setup_linear):
        assert run_setup("--url", f"http://127.0.0.1:{port}").exit_code == 0
