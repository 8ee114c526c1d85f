"""Builds runnable bundles in the same way as Cloud Run functions builds a deployment.

A bundle contains one Forgewake function, or the peer of ingest. A peer is the reference
implementation that a benchmark compares Forgewake with: for ingest, a Probot application.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
BUILD_DIRECTORY = PROJECT_ROOT / "build" / "bench"


class NodeMissingError(Exception):
    pass


@dataclass
class Bundle:
    directory: Path
    command: list[str | Path]
    environment_variables: dict[str, str]


@cache
def build_function_bundle(name: str) -> Bundle:
    """Reproduce Terraform's source archive, pinned requirements and environment variables."""
    source_directory, venv = BUILD_DIRECTORY / name / "source", BUILD_DIRECTORY / name / "venv"
    _copy_source(name, source_directory)
    interpreter, requirements = venv / "bin/python", source_directory / "requirements.txt"
    requirements.write_text("\n".join(_read_requirements(name)))
    _run_uv("venv", "--allow-existing", "--python", sys.executable, venv)
    _run_uv("pip", "sync", "--compile-bytecode", "--python", interpreter, requirements)
    # Google's buildpack also compiles the source ahead of time.
    subprocess.run([interpreter, "-m", "compileall", "-q", source_directory], check=True, env={})
    environment_variables = _read_environment_from_terraform() | {
        "FUNCTION_TARGET": name,
        "PYTHONUNBUFFERED": "1",
    }
    return Bundle(source_directory, [venv / "bin/functions-framework"], environment_variables)


@cache
def build_probot_bundle() -> Bundle:
    directory = BUILD_DIRECTORY / "probot"
    shutil.copytree(Path(__file__).with_name("ingest_peer"), directory, dirs_exist_ok=True)
    flags = "--ignore-scripts --no-package-lock --no-audit --no-fund --no-update-notifier"
    install_command = [_find_node_executable("npm"), "install", *flags.split()]
    subprocess.run(install_command, cwd=directory, check=True, stdout=sys.stderr)
    environment_variables = {
        "FUNCTION_TARGET": "ingest",
        "NODE_ENV": "production",
        "NODE_COMPILE_CACHE": str(directory / "compile-cache"),
    }
    command = [_find_node_executable("node"), directory / "node_modules/.bin/functions-framework"]
    return Bundle(directory, command, environment_variables)


def get_node_version() -> str:
    return subprocess.check_output([_find_node_executable("node"), "--version"], text=True).strip()


def _find_node_executable(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise NodeMissingError(
        f"`{name}` is not on PATH. The ingest benchmark requires Node.js 26 or later."
    )


def _copy_source(function_name: str, destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    ignore_bytecode = shutil.ignore_patterns("*.pyc")
    for package in ("shared", f"functions/{function_name}"):
        shutil.copytree(PROJECT_ROOT / package, destination / package, ignore=ignore_bytecode)
    (destination / "functions/__init__.py").touch()
    main_template = (PROJECT_ROOT / "terraform/main.py.tftpl").read_text()
    (destination / "main.py").write_text(main_template.replace("${name}", function_name))
    shutil.copy(Path(__file__).with_name("wake_peer.py"), destination)


def _read_requirements(function_name: str) -> list[str]:
    """Return the lines of requirements.txt whose trailing comment lists `function_name`."""
    requirements = (PROJECT_ROOT / "requirements.txt").read_text()
    return re.findall(rf"(?m)^([^#\n]+?) +#[a-z ]* {function_name}\b", requirements)


def _read_environment_from_terraform() -> dict[str, str]:
    terraform_source = (PROJECT_ROOT / "terraform/functions.tf").read_text()
    block = re.search(r"(?s)\n +environment_variables = \{(.*?)\}", terraform_source)[1]
    return dict(re.findall(r'(?m)^ *(\w+) += "(.*)"', block))


def _run_uv(*args: str | Path) -> None:
    # Exclude variables such as PYTHONPATH, which would expose the checkout to the bundle's venv.
    environment_variables = {
        key: value for key, value in os.environ.items() if not key.startswith("PYTHON")
    }
    subprocess.run(
        [sys.executable, "-m", "uv", "--quiet", *args], check=True, env=environment_variables
    )
