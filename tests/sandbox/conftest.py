import functools
from collections.abc import Iterator
from dataclasses import dataclass

import jwt
import pytest
import requests

from infra.sandbox import GitHub, Linear, mount_forges
from tests.support import conformance


@functools.cache
def load_key(pem: str) -> jwt.Key:
    """Cached, because loading validates the key, which takes longer than most tests."""
    return jwt.Key.load(pem, "RS256")


@dataclass
class FakeClock:
    seconds: float = 1_800_000_000.25

    def __call__(self) -> float:
        return self.seconds


@pytest.fixture
def clock() -> FakeClock:
    return FakeClock()


@pytest.fixture
def github(clock) -> Iterator[GitHub]:
    """A sandbox GitHub whose traffic is validated against the OpenAPI description at teardown."""
    forge = GitHub(now=clock)
    yield forge
    if conformance.FORGE_DATA.is_dir():
        conformance.assert_github_conforms(forge.log)


@pytest.fixture
def repo(github):
    return github.create_repo("acme/app")


@pytest.fixture
def dana(github):
    return github.create_user("dana")


@pytest.fixture
def build_client(github):
    """A function that takes a token, and returns a function that sends requests with it."""

    def build_token_client(token: str):
        session = mount_forges(requests.Session(), github)
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {token}"

        def send_request(method: str, path: str, body=None, **options) -> requests.Response:
            url = github.api_url + path if path.startswith("/") else path
            return session.request(method, url, json=body, allow_redirects=False, **options)

        return send_request

    return build_token_client


@pytest.fixture
def call_as_app(github, build_client, clock):
    claims = {"iss": str(github.app.id), "iat": int(clock()) - 60, "exp": int(clock()) + 540}
    return build_client(jwt.encode(claims, load_key(github.app.private_key), "RS256"))


@pytest.fixture
def call_as_bot(repo, call_as_app, build_client):
    installation_id = call_as_app("GET", "/repos/acme/app/installation").json()["id"]
    token_response = call_as_app("POST", f"/app/installations/{installation_id}/access_tokens")
    return build_client(token_response.json()["token"])


@pytest.fixture(params=["compact schema", "full schema"])
def linear(request, clock) -> Iterator[Linear]:
    use_full_schema = request.param == "full schema"
    forge = Linear(now=clock, schema=conformance.load_linear_schema() if use_full_schema else None)
    yield forge
    if use_full_schema:
        conformance.assert_linear_conforms(forge.log)
        for webhook in forge.webhooks.take_pending():
            conformance.assert_linear_webhook_conforms(webhook.payload)
