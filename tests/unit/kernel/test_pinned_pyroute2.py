"""Our copy of pyroute2 and any other keep out of each other's way. The tests' own environment has another."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import pyroute2

ROOT = Path(__file__).parents[3]
OURS = """
from plugins.module_utils._core.kernel import pyroute2 as ours
assert ours.core.__file__.startswith(ours.WHEEL) and ours.ifinfmsg.__file__.startswith(ours.WHEEL)
"""
MORE_OF_OURS = """
assert issubclass(ours.nfctsocket.nfct_msg, ours.core.nlmsg)
"""
THEIRS = """
import pyroute2.netlink.rtnl.ifinfmsg
assert pyroute2.IPRoute and "site-packages" in pyroute2.netlink.rtnl.ifinfmsg.__file__
assert sys.modules["pyroute2"] is pyroute2 and sys.modules["pyroute2.netlink"] is pyroute2.netlink
"""


def run(script, *options):
    command = [sys.executable, "-B", *options, "-c", f"import sys\n{script}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("first, second", [(OURS, THEIRS), (THEIRS, OURS)], ids=["ours first", "theirs first"])
def test_a_process_may_import_the_real_one_too(first, second):
    run(first + second + MORE_OF_OURS + THEIRS)


def test_ours_needs_no_other_and_leaves_no_trace():
    unchanged = 'assert sys.path_hooks == hooks and not [name for name in sys.modules if name.startswith("pyroute2")]'
    run("hooks = list(sys.path_hooks)" + OURS + MORE_OF_OURS + unchanged, "-S", "-E")


def test_ours_is_found_where_ansible_loads_the_collection():
    run("""
import os
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader([os.path.abspath("build")])
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import pyroute2 as ours
assert ours.ifinfmsg.__file__.startswith(ours.WHEEL)
""")


def test_threads_that_all_need_it_at_once_get_one_copy():
    run("""
from concurrent.futures import ThreadPoolExecutor
from plugins.module_utils._core.kernel import pyroute2 as ours
sys.setswitchinterval(1e-5)
names = ["fibmsg", "ifaddrmsg", "ifinfmsg", "rtmsg"] * 4
with ThreadPoolExecutor(len(names)) as threads:
    classes = list(threads.map(lambda name: getattr(getattr(ours, name), name), names))
assert all(issubclass(each, ours.core.nlmsg) for each in classes) and len(set(classes)) == 4
""")


def test_importing_our_code_imports_none_of_it():
    run("""
from plugins.module_utils._core.kernel import conntrack, events, links, routes, pyroute2 as ours
from plugins.module_utils._core.takeover import their_routing
from plugins.module_utils._core.agent import daemon
assert list(ours._ours) == ["pyroute2"]
""")


def test_mypy_checks_against_the_version_that_we_carry():
    assert Path(pyroute2.WHEEL).name.split("-")[1] == metadata.version("pyroute2")
