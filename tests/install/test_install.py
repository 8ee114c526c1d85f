"""An installed Forgewake runs without its checkout. These tests need a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

PROJECT_ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(900)


def run_command(*command, cwd):
    excluded_prefixes = (
        "PYTHON",
        "VIRTUAL_ENV",
        "FORGEWAKE_",
        "GIT_DIR",
        "GIT_INDEX",
        "GIT_WORK_TREE",
    )
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    }
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture
def source_repo(tmp_path):
    """A git repository with the checkout's current files, including uncommitted changes."""
    repo = tmp_path / "source"
    if not (PROJECT_ROOT / ".git").exists():
        pytest.skip("The project directory is not a git checkout")
    file_list = run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT_ROOT
    )
    for name in file_list.split("\0"):
        if (PROJECT_ROOT / name).is_file():
            (repo / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT_ROOT / name, repo / name)
    settings = ("user.name=Test", "user.email=test@example.com", "commit.gpgsign=false")
    git_command = ["git", *(part for setting in settings for part in ("-c", setting))]
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"]):
        run_command(*git_command, *command, cwd=repo)
    return repo


def build_wheel(source_repo):
    # uv builds the wheel from the source distribution, so this tests the contents of both.
    run_command(
        find_uv_bin(), "build", "--python", sys.executable, "--out-dir", "../dist", cwd=source_repo
    )
    [wheel_path] = (source_repo.parent / "dist").glob("*.whl")
    return str(wheel_path)


def get_git_url(source_repo):
    return f"git+{source_repo.as_uri()}"


@pytest.fixture(scope="module")
def virtual_environment(tmp_path_factory):
    """Module-scoped, so dependencies compile once. The spaces in the path test shell quoting."""
    directory = tmp_path_factory.mktemp("install") / "a new user"
    run_command(find_uv_bin(), "venv", "--python", sys.executable, directory, cwd=directory.parent)
    return directory


@pytest.mark.parametrize("get_requirement", [build_wheel, get_git_url])
def test_demo_runs_outside_the_checkout(
    tmp_path, source_repo, virtual_environment, get_requirement
):
    working_directory = tmp_path / "working directory"
    working_directory.mkdir()
    install_command = (find_uv_bin(), "pip", "install", "--python", virtual_environment)
    # --exact removes every package that this requirement does not depend on.
    options = ("--exact", "--reinstall-package=forgewake", "-c", PROJECT_ROOT / "requirements.txt")
    run_command(*install_command, *options, get_requirement(source_repo), cwd=working_directory)
    shutil.rmtree(source_repo)

    output = run_command(virtual_environment / "bin/forgewake", "demo", cwd=working_directory)

    assert "none extra, none missing" in output
    assert list(working_directory.iterdir()) == []
