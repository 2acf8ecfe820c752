"""What is sent to a node, or installed there, is enough to run each module and is the same every time."""

import ast
import io
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import pyroute2
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _node_code, _pyroute2_files

PLUGINS = Path(__file__).parents[3] / "plugins"
MODULES = sorted(Path(name).stem for name in _node_code.RELEASE if name.startswith("vpcnet_modules/modules/"))
MODULES.remove("__init__")
IMPORT_EVERYTHING = """
import importlib, pathlib, sys
sys.path.insert(0, ".")
for path in sorted(pathlib.Path("vpcnet_core").rglob("*.py")):
    if ".whl" not in str(path):
        importlib.import_module(".".join(["vpcnet_modules.module_utils._core", *path.with_suffix("").parts[1:]]))
print(importlib.import_module(f"vpcnet_modules.modules.{sys.argv[1]}").main.__name__)
"""
# Prints the files of pyroute2 that are loaded once each module that our files name has been used.
USE_PYROUTE2 = """
import importlib, os, pathlib, sys
sys.path.insert(0, ".")
from vpcnet_core.kernel import pyroute2
for path in pathlib.Path("vpcnet_core/kernel").glob("*.py"):
    if path.stem != "pyroute2":
        for value in vars(importlib.import_module(f"vpcnet_core.kernel.{path.stem}")).values():
            if isinstance(value, pyroute2.LazyModule):
                value.__file__
for name, module in pyroute2._ours.items():
    if name != "pyroute2":
        print(os.path.relpath(module.__file__, pyroute2.WHEEL))
"""


def of_pyroute2(names):
    return {name.partition(".whl/")[2]: name for name in names if ".whl/" in name}


def archive(module):
    return zipfile.ZipFile(io.BytesIO(_node_code.archive_for(module)))


@pytest.mark.parametrize("module", ["tuning", "_step", "eni"])
def test_a_modules_archive_lacks_nothing_that_its_files_import(tmp_path, module):
    archive(module).extractall(tmp_path)
    done = subprocess.run([sys.executable, "-IB", "-c", IMPORT_EVERYTHING, module], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"main\n", done.stderr.decode()


@pytest.mark.parametrize("module", ["tuning", "_step", "_selftest"])
def test_an_archive_has_just_the_files_of_pyroute2_that_python_imports(tmp_path, module):
    sent = archive(module)
    sent.extractall(tmp_path)
    done = subprocess.run([sys.executable, "-ISB", "-c", USE_PYROUTE2], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "pyroute2/netlink/rtnl/ifinfmsg/__init__.py" in done.stdout
    assert set(done.stdout.split()) == of_pyroute2(sent.namelist()).keys()


def test_the_release_has_pyroute2_as_it_is_in_the_wheel():
    shipped = of_pyroute2(_node_code.RELEASE)
    assert "pyroute2/netlink/nfnetlink/nftsocket.py" in shipped
    with zipfile.ZipFile(pyroute2.WHEEL) as wheel:
        assert [path for path, name in shipped.items() if _node_code.RELEASE[name] != wheel.read(path)] == []


@pytest.mark.parametrize("module", ["_release", "tuning_allowlist", "subnet_capacity_info"])
def test_a_module_that_needs_no_netlink_is_sent_no_pyroute2(module):
    assert [name for name in archive(module).namelist() if "pyroute2" in name] == []


@pytest.mark.parametrize(("suffix", "message"), [(b"\0", "pinned SHA-256"), (None, "cannot read")])
def test_a_wheel_that_is_changed_or_missing_is_refused(tmp_path, monkeypatch, suffix, message):
    if suffix:
        (tmp_path / "other.whl").write_bytes(Path(pyroute2.WHEEL).read_bytes() + suffix)
    monkeypatch.setattr(pyroute2, "WHEEL", str(tmp_path / "other.whl"))
    with pytest.raises(VpcnetError, match=f"{message}.*install the collection again"):
        _pyroute2_files._wheel.__wrapped__()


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
        if b"ansible" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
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
