"""Forgewake in subprocesses, on either backend, connected to sandbox forges."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from functions.reconcile.main import run_sweep
from infra.demo.environment import DemoEnvironment, set_webhook_urls, write_config
from infra.demo.scenario import Agent
from infra.emulators import create_topics
from infra.fleet import agents
from infra.sandbox import GitHub, Linear, serve_forge
from shared.backends.google.firestore import FirestoreBackend
from shared.backends.google.pubsub import PubSubBus
from shared.config import load_config
from shared.runtime import Runtime
from tests.e2e.processes import FORGEWAKE_COMMAND, ROOT, Server, create_function_server


@dataclass
class Deployment:
    environment: DemoEnvironment
    servers: dict[str, Server]
    environment_variables: dict[str, str]

    def add_agent(self, handle: str) -> Agent:
        token = agents.add_agent(self.environment.tenant, handle, ["acme/*", "linear:*"])
        agent = Agent(handle, token, self.environment.url)
        # gunicorn closes an idle connection after 2 s, which races with the client reusing it.
        agent.session.headers["Connection"] = "close"
        return agent

    def run_cli(self, *arguments: str) -> str:
        result = subprocess.run(
            [*FORGEWAKE_COMMAND, *arguments],
            cwd=ROOT,
            env=os.environ | self.environment_variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout


@contextmanager
def _start_forges(
    directory: Path, preamble: str
) -> Iterator[tuple[GitHub, Linear, Runtime, dict[str, str]]]:
    with serve_forge(GitHub(log=False)) as github, serve_forge(Linear(log=False)) as linear:
        config_path = write_config(directory, github, linear, preamble)
        data_directory = directory / "data"
        environment_variables = {
            "FORGEWAKE_CONFIG": str(config_path),
            "FORGEWAKE_DATA": str(data_directory),
        }
        yield (
            github,
            linear,
            Runtime(load_config(config_path), data_directory),
            environment_variables,
        )


@contextmanager
def _run_servers(servers: dict[str, Server], runtime: Runtime) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(closing(runtime.backend))
        stack.enter_context(closing(runtime.bus))
        for server in servers.values():
            stack.callback(server.kill)
            server.spawn()
        for server in servers.values():
            server.wait_until_listening()
        yield


def _create_environment(
    github: GitHub, linear: Linear, runtime: Runtime, url: str, mcp_url: str
) -> DemoEnvironment:
    return DemoEnvironment(
        github, linear, runtime, url, f"{mcp_url}/mcp", lambda: run_sweep(runtime)
    )


@contextmanager
def start_local_deployment(directory: Path) -> Iterator[Deployment]:
    """Run `forgewake serve` with the sweep disabled, so that it cannot mask a lost message."""
    with _start_forges(directory, "") as (github, linear, runtime, environment_variables):
        server = Server(
            [*FORGEWAKE_COMMAND, "serve", "--sweep-seconds=0"],
            environment_variables,
            directory / "serve.log",
        )
        set_webhook_urls(github, linear, server.url)
        with _run_servers({"serve": server}, runtime):
            environment = _create_environment(github, linear, runtime, server.url, server.url)
            yield Deployment(environment, {"serve": server}, environment_variables)


@contextmanager
def start_cloud_deployment(
    directory: Path,
    project: str,
    firestore_host: str,
    pubsub_host: str,
    *,
    extra_functions: tuple[str, ...] = (),
    proxy_hosts: tuple[str, str] | None = None,
) -> Iterator[Deployment]:
    """Run one functions-framework process for each function.

    If `proxy_hosts` is given, the functions connect to Firestore and Pub/Sub through those hosts.
    """
    preamble = f'backend = "gcp"\nproject = "{project}"'
    with _start_forges(directory, preamble) as (
        github,
        linear,
        runtime,
        environment_variables,
    ):
        prefix = runtime.config.prefix
        runtime.backend = FirestoreBackend(project, emulator_host=firestore_host)
        runtime.bus = PubSubBus(project, prefix, emulator_host=pubsub_host)
        store_host, bus_host = proxy_hosts or (firestore_host, pubsub_host)
        environment_variables |= {
            "FIRESTORE_EMULATOR_HOST": store_host,
            "PUBSUB_EMULATOR_HOST": bus_host,
        }
        names = ("transition", "ingest", "notify", *extra_functions)
        servers = {
            name: create_function_server(name, environment_variables, directory) for name in names
        }
        # Two workers contend like two instances.
        servers["notify"].environment_variables["WORKERS"] = "2"
        urls = {name: server.url for name, server in servers.items()}
        endpoints = {"events": urls["notify"], "wakes": urls.get("deliver", "")}
        create_topics(pubsub_host, project, prefix, endpoints, max_attempts=100)
        set_webhook_urls(github, linear, urls["ingest"])
        with _run_servers(servers, runtime):
            environment = _create_environment(
                github, linear, runtime, urls["transition"], urls.get("mcp", "")
            )
            yield Deployment(environment, servers, environment_variables)


def create_subscribed_issue(
    environment: DemoEnvironment, *subscribers: Agent, repo: str = "acme/app"
):
    """Open an issue in a new repository, and return `(author, issue, issue_arguments)`."""
    dana = environment.github.create_user("dana")
    with environment.github.webhooks.use_delivery_mode("dropped"):
        issue = dana.open_issue(environment.github.create_repo(repo), "An issue")
    for agent in subscribers:
        agent.call("subscribe", repo=repo, kind="issue", number=issue.number)
    return dana, issue, {"repo": repo, "issue_number": issue.number}
