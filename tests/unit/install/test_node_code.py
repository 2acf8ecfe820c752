"""What is sent to a node, or installed there, is enough to run each module and is the same every time."""

import ast
import io
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.plugin_utils import _node_code

PLUGINS = Path(__file__).parents[3] / "plugins"
MODULES = sorted(Path(name).stem for name in _node_code.RELEASE if name.startswith("vpcnet_modules/modules/"))
MODULES.remove("__init__")
IMPORT_EVERYTHING = """
import importlib, pathlib, sys
sys.path.insert(0, ".")
for path in sorted(pathlib.Path("vpcnet_core").rglob("*.py")):
    importlib.import_module(".".join(["vpcnet_modules.module_utils._core", *path.with_suffix("").parts[1:]]))
print(importlib.import_module(f"vpcnet_modules.modules.{sys.argv[1]}").main.__name__)
"""


def archive(module):
    return zipfile.ZipFile(io.BytesIO(_node_code.archive_for(module)))


@pytest.mark.parametrize("module", ["tuning", "_step", "eni"])
def test_a_modules_archive_lacks_nothing_that_its_files_import(tmp_path, module):
    archive(module).extractall(tmp_path)
    done = subprocess.run([sys.executable, "-IB", "-c", IMPORT_EVERYTHING, module], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"main\n", done.stderr.decode()


@pytest.mark.parametrize("module", MODULES)
def test_a_node_runs_the_same_files_whether_they_are_sent_or_installed(module):
    sent = archive(module)
    assert [name for name in sent.namelist() if sent.read(name) != _node_code.RELEASE[name]] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_module_is_run_through_the_launcher(module):
    """Without an action of ours, Ansible would ship all of the module's imports."""
    actions = "".join(path.read_text() for path in (*PLUGINS.glob("action/*.py"), *PLUGINS.glob("plugin_utils/*.py")))
    assert (PLUGINS / f"action/{module}.py").exists() or module.startswith("_")
    assert re.search(rf'(module = |run_module\(\s*)"{module}"', actions)


def test_modules_need_nothing_of_ansible_that_the_launcher_does_not_bring():
    """It brings basic, and what that imports."""
    needed = set()
    for source in _node_code.RELEASE.values():
        for node in ast.walk(ast.parse(source)) if b"ansible" in source else ():
            if isinstance(node, ast.Import):
                needed.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                needed.add(node.module)
    assert {name for name in needed if name.startswith("ansible")} == {
        "ansible.module_utils.basic",
        "ansible.module_utils.common.arg_spec",
    }


def test_the_launcher_is_a_handful_of_files():
    assert len([name for name in archive("_launch").namelist() if not name.endswith("__init__.py")]) <= 8
