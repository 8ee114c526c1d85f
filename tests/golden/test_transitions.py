"""Replays the cases in testdata/transitions, and compares the exact forge requests and results."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
import requests
import responses
from responses.registries import OrderedRegistry

from infra.fleet import agents
from infra.sandbox import Exchange, Request, Response
from shared.base.errors import ApiError
from shared.config import Config
from shared.runtime import Runtime
from tests.golden import cases
from tests.support import conformance
from tests.support.clocks import FrozenClock

BASE_URLS = {"github": "https://github.localhost/api/v3", "linear": "https://linear.localhost"}
AUTHORIZATION_HEADERS = {"github": "Bearer golden", "linear": "golden"}
START_TIME = datetime(2027, 1, 2, 10, tzinfo=UTC).timestamp()


@pytest.fixture
def runtime(tmp_path, monkeypatch, disable_fsync):
    monkeypatch.setenv("GOLDEN_SECRET", "golden")
    tenant = {
        "github": {"api_url": BASE_URLS["github"], "token": "env:GOLDEN_SECRET"},
        "linear": {"api_url": f"{BASE_URLS['linear']}/graphql", "api_key": "env:GOLDEN_SECRET"},
    }
    runtime = Runtime(Config(tenants={"acme": tenant}), tmp_path, FrozenClock(START_TIME))
    with closing(runtime.backend):
        yield runtime


def mock_exchanges(forge, exchanges):
    mock = responses.RequestsMock(assert_all_requests_are_fired=False, registry=OrderedRegistry)
    for exchange in exchanges:
        request, response = exchange["request"], exchange["response"]
        exception = "raises" in response and getattr(requests, response["raises"])()
        mock.add(
            request["method"],
            BASE_URLS[forge] + request["path"],
            body=exception or response.get("text") or json.dumps(response["body"]),
            status=response.get("status", 200),
            headers=response.get("headers"),
        )
    return mock


def execute_step(runtime, token, step):
    try:
        result = runtime.dispatcher.execute_call(
            token, step["call"], json.dumps(step["arguments"]).encode()
        )
    except ApiError as error:
        return error.to_json()
    return {"result": result.model_dump(mode="json")}


def serialize_request(forge, request):
    assert request.headers["Authorization"] == AUTHORIZATION_HEADERS[forge]
    path, body = request.url.removeprefix(BASE_URLS[forge]), json.loads(request.body or "null")
    return {"method": request.method, "path": path, "body": body}


@pytest.mark.parametrize("name", cases.CASE_NAMES)
def test_transition_requests_and_result_match_golden_case(runtime, name):
    forge = name.partition("/")[0]
    token = agents.add_agent(runtime.tenants["acme"], "dana/atlas", ["acme/app", "linear:ENG"])
    for step in cases.load_steps(name):
        runtime.clock.advance(step.get("after_seconds", 0))
        with mock_exchanges(forge, step["forge"]) as mock:
            outcome = execute_step(runtime, token, step)
            sent_requests = [serialize_request(forge, call.request) for call in mock.calls]
        assert sent_requests == [exchange["request"] for exchange in step["forge"]]
        assert outcome == {key: step[key] for key in step.keys() & {"result", "error"}}


def load_exchanges(forge):
    for name in (name for name in cases.CASE_NAMES if name.startswith(forge)):
        for exchange in (*step["forge"] for step in cases.load_steps(name)):
            (method, path, body), response = exchange["request"].values(), exchange["response"]
            request = Request.parse(method, path, {}, json.dumps(body).encode() if body else b"")
            succeeded = response.get("status") == 200 and "body" in response
            yield Exchange(0, request, Response.from_json(response["body"]) if succeeded else None)


def test_golden_cases_conform_to_published_api_schemas():
    conformance.assert_github_conforms(load_exchanges("github"), allow_partial_responses=True)
    conformance.assert_linear_conforms(load_exchanges("linear"))
