"""Imports point one way: entry points, use cases, adapters, pure code."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CORE = ROOT / "plugins/module_utils/_core"

BASE = {"errors", "paths", "version", "codec", "stored_files"}
PURE = {"pool", "tuning", "cni", "audit"}
ADAPTERS = {"store", "ec2", "kernel", "files"}
MAY_IMPORT = {
    **dict.fromkeys(BASE, frozenset({"errors"})),
    **dict.fromkeys(PURE | ADAPTERS, BASE | PURE),
    "store": BASE | PURE | {"files"},
    "node": BASE | PURE | ADAPTERS,
    "deploy": BASE | PURE | ADAPTERS | {"node"},
    "agent": BASE | PURE | ADAPTERS | {"node"},
}
LIBRARY_HOMES = {"sqlite3": "store", "boto3": "ec2", "botocore": "ec2", "pyroute2": "kernel", "ansible": None}
SIDE_EFFECTS = {"os", "socket", "subprocess", "shutil", "fcntl", "threading", "http", "tempfile"}


def layer_of(path):
    return path.relative_to(CORE).parts[0].removesuffix(".py")


def imports_of(path):
    """The layers and the outside packages that a file imports."""
    layers, packages = set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            packages.update(alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            packages.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            layers.update(layer_of(base / alias.name) for alias in node.names)
    return layers, packages


@pytest.mark.parametrize("layer", sorted({layer_of(path) for path in CORE.rglob("*.py")} - {"__init__"}))
def test_a_layer_imports_only_what_lies_below_it(layer):
    for path in (path for path in CORE.rglob("*.py") if layer_of(path) == layer):
        layers, packages = imports_of(path)
        assert layers <= MAY_IMPORT[layer] | {layer}, path
        assert all(LIBRARY_HOMES.get(package, layer) == layer for package in packages), path
        assert "ansible_collections" not in packages, path
        assert layer not in PURE or not packages & SIDE_EFFECTS, path


def test_the_product_does_not_know_its_tests():
    files = [path for folder in ("plugins", "roles", "playbooks") for path in (ROOT / folder).rglob("*.*")]
    sources = [path for path in files if path.suffix in (".py", ".yml", ".js")]
    assert len(sources) > 100
    assert [path for path in sources if re.search(r"\b(moto|pytest|vpclab)\b", path.read_text())] == []
