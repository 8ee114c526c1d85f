"""The resources and bundles that Terraform creates when applied with a mock Google provider."""

import json
import os
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS_DIRECTORY = ROOT / "build/terraform"

_APPLY_TEST = """
mock_provider "google" {
  source = "./tests/mocks"
}
mock_provider "time" {}
run "apply" {}
"""


@dataclass(frozen=True)
class Stack:
    directory: Path
    resources: list[dict]

    def get_instances(self, address: str) -> dict[str, dict]:
        """Return the attributes of each instance of the resource at `address`, by instance key."""
        return {
            resource["index"]: resource["values"]
            for resource in self.resources
            if f"{resource['type']}.{resource['name']}" == address
        }

    def get_resources(self, resource_type: str) -> list[dict]:
        return [
            resource["values"] for resource in self.resources if resource["type"] == resource_type
        ]

    @property
    def functions(self) -> dict[str, dict]:
        return self.get_instances("google_cloudfunctions2_function.this")

    def extract_bundle(self, name: str, output_directory: Path) -> None:
        """Extract the source of the function `name`, and restore the files that were truncated."""
        with zipfile.ZipFile(self._get_bundle_path(name)) as bundle:
            bundle.extractall(output_directory)
        for file in output_directory.glob("shared/**/*.py"):
            if file.stat().st_size == 0:
                shutil.copy(ROOT / file.relative_to(output_directory), file)

    def _get_bundle_path(self, name: str) -> Path:
        [source] = self.functions[name]["build_config"][0]["source"]
        object_name = source["storage_source"][0]["object"]
        objects = self.get_instances("google_storage_bucket_object.bundle").values()
        return next(
            self.directory / item["source"] for item in objects if item["name"] == object_name
        )


def require_tools() -> None:
    if not (TOOLS_DIRECTORY / "packages").exists():
        fail_or_skip = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        fail_or_skip("Run `.ci/terraform install` first.")


def apply_stack(config_path: Path, output_directory: Path) -> Stack:
    ignored = shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars", "*.tftest.hcl")
    for name in ("terraform", "functions", "shared"):
        shutil.copytree(ROOT / name, output_directory / name, ignore=ignored)
    shutil.copy(ROOT / "requirements.txt", output_directory)
    _truncate_ascii_modules(output_directory / "shared")
    directory = output_directory / "terraform"
    (directory / "tests/apply.tftest.hcl").write_text(_APPLY_TEST)
    _run_terraform(
        directory, "init", "-backend=false", f"-plugin-dir={TOOLS_DIRECTORY / 'plugins'}"
    )
    messages = _run_terraform(directory, "test", "-verbose", f"-var=config_file={config_path}")
    [state] = [message["test_state"] for message in messages if "test_state" in message]
    modules = [state["root_module"], *state["root_module"]["child_modules"]]
    return Stack(
        directory, [resource for module in modules for resource in module.get("resources", [])]
    )


def _truncate_ascii_modules(directory: Path) -> None:
    """Empty the ASCII-only modules in `directory`, which Terraform would take 30 s to hash.

    `Stack.extract_bundle` restores them. Non-ASCII modules keep their content, so that tests
    detect any change made by Terraform's Unicode normalization.
    """
    for file in directory.rglob("*.py"):
        if file.read_bytes().isascii():
            file.write_bytes(b"")


def _run_terraform(directory: Path, *arguments: str) -> list[dict]:
    variables = {
        "CHECKPOINT_DISABLE": "1",
        "GOGC": "400",  # less garbage collection
        "TF_CLI_CONFIG_FILE": str(TOOLS_DIRECTORY / "empty.tfrc"),
    }
    result = subprocess.run(
        [TOOLS_DIRECTORY / "bin/terraform", *arguments, "-json"],
        cwd=directory,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    messages = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    assert result.returncode == 0, [
        result.stderr,
        *(message.get("diagnostic") for message in messages),
    ]
    return messages
