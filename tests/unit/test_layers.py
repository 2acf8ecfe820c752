"""Imports point one way, down the order that docs/architecture.md gives, and nodes get only what they import."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.plugin_utils import _node_code

ROOT = Path(__file__).parents[2]
CORE = ROOT / "plugins/module_utils/_core"
FILES = sorted(str(path.relative_to(CORE)) for path in CORE.rglob("*.py") if path.name != "__init__.py")

# A folder imports only from the lines below its own. "" stands for the files beside the folders.
ORDER = [
    {"bin", "takeover"},
    {"audit"},
    {"agent"},
    {"install", "selftest"},
    {"eni", "capacity", "reservation", "simulate", "verify"},
    {"runtimes"},
    {"aws_node"},
    {"node"},
    {"tuning", "firewalls", "ports"},
    {"datapath"},
    {"store", "ec2", "kernel"},
    {"pool"},
    {""},
]
# Although it lies below: the kernel's adapters know nothing of pools.
NEVER = {"kernel": {"pool"}}
LIBRARY_HOMES = {"sqlite3": "store", "boto3": "ec2", "botocore": "ec2", "ansible": None, "ansible_collections": None}
PURE = re.compile(
    r"(pool|simulate|audit/checks|audit/report)/|(tuning|datapath)/\w+\.py|ports/(table|mappings)"
    r"|runtimes/(cni|podman)/(protocol|capabilities|results)"
)
SIDE_EFFECTS = {"os", "socket", "subprocess", "shutil", "fcntl", "threading", "http", "tempfile"}


def folder_of(name):
    return name.partition("/")[0] if "/" in name else ""


def imports_of(name):
    """The files of the core, and the outside packages, that a file imports anywhere in it."""
    path = CORE / name
    files, packages = set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            packages.update(alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            packages.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            targets = [base / alias.name for alias in node.names] if base.is_dir() else [base]
            files.update(f"{target.relative_to(CORE)}.py" for target in targets)
    return files, packages


IMPORTS = {name: imports_of(name)[0] for name in FILES}


def reached_from(*names):
    found, due = set(), list(names)
    while due:
        if (name := due.pop()) not in found:
            found.add(name)
            due += IMPORTS[name]
    return found


def test_every_folder_has_its_place_in_the_order_and_in_the_manual():
    folders = {folder_of(name) for name in FILES}
    assert folders == set().union(*ORDER)
    page = (ROOT / "docs/architecture.md").read_text()
    assert [folder for folder in folders - {""} if f"`{folder}/`" not in page] == []


@pytest.mark.parametrize("folder", sorted(set().union(*ORDER)))
def test_a_folder_imports_only_what_lies_below_it(folder):
    place = next(number for number, line in enumerate(ORDER) if folder in line)
    allowed = {folder}.union(*ORDER[place + 1 :])
    own = [name for name in FILES if folder_of(name) == folder]
    assert [(name, other) for name in own for other in IMPORTS[name] if folder_of(other) not in allowed] == []
    assert [name for name in reached_from(*own) if folder_of(name) in NEVER.get(folder, ())] == []


def test_no_files_import_each_other_in_a_circle():
    assert sorted(graphlib.TopologicalSorter(IMPORTS).static_order()) == FILES


def test_a_library_has_one_home_and_the_rules_have_no_side_effects():
    for name in FILES:
        packages = imports_of(name)[1]
        assert all(LIBRARY_HOMES.get(package, folder_of(name)) == folder_of(name) for package in packages), name
        assert not (PURE.match(name) and packages & SIDE_EFFECTS), name


def test_pyroute2_comes_through_one_file_and_netlink_stays_in_the_kernels_folder():
    """A plain import would find the copy that the tests' environment has for mypy, and fail on a node."""
    sources = {path: path.read_text() for path in (ROOT / "plugins").rglob("*.py")}
    importing = [path for path, text in sources.items() if re.search(r"^ *(from|import) pyroute2\b", text, re.M)]
    assert importing == [CORE / "kernel/pyroute2.py"]
    assert {folder_of(name) for name in FILES if "kernel/pyroute2.py" in IMPORTS[name]} == {"kernel"}
    assert {path.parent for path, text in sources.items() if "socket.AF_NETLINK" in text} == {CORE / "kernel"}


def test_only_the_session_opens_the_nodes_store_and_settings():
    opening = re.compile(r"\bStore\(paths\.|settings_file\.\w+\(paths\.|reconcile\.lock")
    sources = (ROOT / "plugins").rglob("*.py")
    assert [path for path in sources if opening.search(path.read_text())] == [CORE / "node/session.py"]


def test_the_controller_finds_the_imports_that_pythons_parser_finds():
    for name in FILES:
        found = {
            each.removeprefix("module_utils/_core/") for each in _node_code.imports_of(f"module_utils/_core/{name}")
        }
        assert found == IMPORTS[name], name


def test_nodes_get_what_their_programs_import_and_nothing_that_only_the_controller_runs():
    shipped = {name.removeprefix("vpcnet_core/") for name in _node_code.RELEASE if name.startswith("vpcnet_core/")}
    assert reached_from("bin/cli.py", "bin/tuning_plugin.py", "bin/loopback_plugin.py") <= shipped
    assert {"simulate/replay.py", "audit/report/formats.py", "audit/collect/fleet.py"} & shipped == set()


def test_the_product_does_not_know_its_tests():
    files = [path for folder in ("plugins", "roles", "playbooks") for path in (ROOT / folder).rglob("*.*")]
    sources = [path for path in files if path.suffix in (".py", ".yml", ".js")]
    assert len(sources) > 100
    assert [path for path in sources if re.search(r"\b(moto|pytest|vpclab)\b", path.read_text())] == []
