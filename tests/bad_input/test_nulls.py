"""Language models often send null for an optional field instead of omitting it."""

import asyncio

import pytest
import requests

from infra.demo.mcp_client import connect_client
from infra.demo.scenario import Scenario
from shared.calls.registry import CALLS
from tests.e2e.deployments import create_subscribed_issue

SAMPLE_VALUES = {
    "repo": "acme/app",
    "issue_number": 1,
    "pr_number": 1,
    "head_sha": "a" * 40,
    "ids": [],
    "title": "Title",
    "body": "Body",
    "state": "open",
    "kind": "issue",
    "check": "tests",
    "head_ref": "work",
    "verdict": "comment",
    "agent": "omar/atlas",
    "subscription_id": "a",
}


@pytest.fixture(params=["http", "mcp"])
def send_call(request, demo_environment):
    token = Scenario(demo_environment).add_agent("dana/atlas").token

    def call_over_http(name, fields):
        headers = {"Authorization": f"Bearer {token}"}
        return requests.post(
            f"{demo_environment.url}/v1/{name}", json=fields, headers=headers
        ).json()

    async def call_over_mcp(name, fields):
        async with connect_client(demo_environment.mcp_url, token) as client:
            return (await client.call_tool(f"forge_{name}", fields)).structured_content

    return (
        call_over_http
        if request.param == "http"
        else lambda *call: asyncio.run(call_over_mcp(*call))
    )


def fill_with_nulls(name, fields):
    return dict.fromkeys(CALLS[name].request_type.model_fields) | fields


@pytest.mark.parametrize("name", CALLS)
def test_null_optional_field_takes_its_default(name):
    request = CALLS[name].request_type
    arguments = {
        field: value for field, value in SAMPLE_VALUES.items() if field in request.model_fields
    }
    expected = request.model_validate(arguments)
    assert request.model_validate(fill_with_nulls(name, arguments)) == expected


def test_null_field_of_inline_comment_takes_its_default():
    request_class = CALLS["submit_review"].request_type
    comment = {"path": "a.py", "line": 1, "body": "Why?"}
    review = {"repo": "acme/app", "pr_number": 1, "verdict": "comment"}
    expected = request_class(**review, comments=[comment])
    assert request_class(**review, comments=[comment | {"side": None}]) == expected


def test_create_issue_treats_null_fields_as_omitted(demo_environment, send_call):
    demo_environment.github.create_repo("acme/app")
    fields = {"repo": "acme/app", "title": "Title", "client_request_id": "once"}
    created = send_call("create_issue", fill_with_nulls("create_issue", fields))
    assert send_call("create_issue", fields)["issue"] == created["issue"]
    assert len(send_call("list_subscriptions", {})["subscriptions"]) == 1
    assert send_call("read_inbox", fill_with_nulls("read_inbox", {}))["notifications"] == []


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"repo": None}, "repo: "),
        ({"issue_number": None}, "issue_number: "),
        ({"add_labels": [None]}, "add_labels.0: "),
        ({"labels": None}, "labels: unknown key"),
        ({}, "set at least one field to change"),
    ],
)
def test_null_is_rejected_where_there_is_no_default(
    demo_environment, send_call, fields, expected_message
):
    *_, issue_arguments = create_subscribed_issue(demo_environment)
    arguments = fill_with_nulls("update_issue", issue_arguments | fields)
    error = send_call("update_issue", arguments)["error"]
    assert error["code"] == "invalid_argument" and error["message"].startswith(expected_message)
