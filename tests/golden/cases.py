"""Reads the cases in testdata/transitions. testdata/README.md describes their format."""

import json
from pathlib import Path

import graphql

CASE_DIRECTORY = Path(__file__).parents[2] / "testdata" / "transitions"
CASE_NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in CASE_DIRECTORY.glob("*/*.json"))

_SHARED_PARTS = json.loads((CASE_DIRECTORY / "parts.json").read_text("utf-8"))
_QUERY_BY_OPERATION = {
    definition.name.value: graphql.print_ast(definition)
    for definition in graphql.parse(
        (CASE_DIRECTORY / "linear.graphql").read_text("utf-8")
    ).definitions
}


def load_steps(name):
    steps = _expand_references(
        json.loads((CASE_DIRECTORY / f"{name}.json").read_text("utf-8"))["steps"]
    )
    for exchange in (exchange for step in steps for exchange in step["forge"]):
        exchange["request"] = _build_http_request(**exchange["request"])
    return steps


def _build_http_request(method="POST", path="/graphql", body=None, operation=None, variables=None):
    if operation:
        body = {"query": _QUERY_BY_OPERATION[operation], "variables": variables}
    return {"method": method, "path": path, "body": body}


def _expand_references(value):
    """Recursively replace each `{"like": NAME}` with entry NAME of parts.json.

    The other keys next to "like" override the keys of that entry.
    """
    if isinstance(value, list):
        return [_expand_references(item) for item in value]
    if not isinstance(value, dict):
        return value
    overrides = {key: _expand_references(item) for key, item in value.items() if key != "like"}
    return (
        _merge_recursively(_expand_references(_SHARED_PARTS[value["like"]]), overrides)
        if "like" in value
        else overrides
    )


def _merge_recursively(base, overrides):
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: _merge_recursively(base.get(key), item) for key, item in overrides.items()}
