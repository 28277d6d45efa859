import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from nncore.registry import Registry

PLUGINS = Path(__file__).parents[2] / "plugins"


@pytest.fixture
def plugin_backend(monkeypatch):
    """Builds a plugin's backend from the entry point that it declares, whether or not it is installed."""

    def build(name):
        folder = PLUGINS / f"nncore-{name}"
        project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        monkeypatch.syspath_prepend(folder)
        return Registry({name: lambda: import_module(project["entry-points"]["nncore"][name])}).get(name)

    return build
