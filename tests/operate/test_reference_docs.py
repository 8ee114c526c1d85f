"""The reference pages cover every setting that the code defines."""

import re
from pathlib import Path

from shared.config import Config, TenantConfig, load_config
from shared.forges.github.permissions import EVENTS, PERMISSIONS
from shared.forges.registry import FORGE_NAMES, get_definition

ROOT = Path(__file__).parents[2]


def find_undocumented(names, page: str) -> list[str]:
    text = (ROOT / "docs" / page).read_text()
    return [name for name in names if f"`{name}`" not in text]


def test_every_key_permission_and_event_is_documented():
    models = (Config, TenantConfig, *(get_definition(name).config_type for name in FORGE_NAMES))
    tables = {"tenants", "reviewer"}
    keys = {key for model in models for key in model.model_fields} - tables

    assert find_undocumented([*keys, *PERMISSIONS, *EVENTS], "configuration.md") == []


def test_example_configuration_loads(config_path):
    page = (ROOT / "docs/configuration.md").read_text()
    config_path.write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])

    assert load_config(config_path).tenants["acme"].github.app_id == 12345


def test_every_variable_and_output_of_the_module_is_documented():
    source = "".join(file.read_text() for file in ROOT.glob("terraform/*.tf"))
    names = re.findall(r'^(?:variable|output) "(\w+)"', source, re.MULTILINE)

    assert names and find_undocumented(names, "deploy.md") == []
