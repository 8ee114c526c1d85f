"""Code outside `shared/forges/` may depend on a forge's capabilities, but not on its name.

import-linter keeps that code from importing an adapter. This test covers string literals.
"""

import ast
from pathlib import Path

from shared.forges.registry import FORGE_NAMES

ROOT = Path(__file__).parents[2]
# Each demo scenario targets one forge, so it must name that forge.
EXEMPT_PATHS = ("shared/forges/", "infra/demo/", "infra/cli/demo.py", "infra/gitea_server.py")


def find_forge_literals(path: Path) -> list[str]:
    return [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in FORGE_NAMES
    ]


def test_no_forge_name_literal_outside_the_forges_package():
    paths = [
        path
        for package in ("shared", "functions", "infra")
        for path in (ROOT / package).rglob("*.py")
        if not path.relative_to(ROOT).as_posix().startswith(EXEMPT_PATHS)
    ]

    assert paths
    assert [location for path in paths for location in find_forge_literals(path)] == []
