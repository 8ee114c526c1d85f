import subprocess
import sys

from infra.pins import FUNCTION_PACKAGES

SCRIPT = """
import sys, {entry_modules}
from shared.base.clock import Clock
from shared.forges.http import create_session
from shared.forges.registry import FORGE_NAMES, get_definition

for name in FORGE_NAMES:
    definition = get_definition(name)
    table = {{"api_url": "https://forge.invalid/api/v1"}}
    table["api_key" if name == "linear" else "token"] = "env:TOKEN"
    definition.connect(definition.config_type(**table), create_session(), Clock())
print(*sys.modules)
"""


def test_functions_import_no_setup_or_admin_module():
    entry_modules = ", ".join(f"functions.{name}.main" for name in FUNCTION_PACKAGES)
    command = [sys.executable, "-c", SCRIPT.format(entry_modules=entry_modules)]

    modules = subprocess.check_output(command, text=True).split()

    forge_modules = [name for name in modules if name.startswith("shared.forges.")]
    assert "shared.forges.gitea.client" in forge_modules
    assert [name for name in forge_modules if name.endswith((".setup", ".admin"))] == []
