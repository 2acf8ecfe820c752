"""pool_simulate under the real Ansible, for a host that does not exist."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ansible_collections.vpcnet.cni.plugins.doc_fragments.pool import ModuleDocFragment
from ansible_collections.vpcnet.cni.plugins.modules.pool_simulate import DOCUMENTATION
from ansible_collections.vpcnet.cni.plugins.plugin_utils._simulation import ARGUMENTS

BUILD = Path(__file__).resolve().parents[3] / "build"
BASE = {"trace": "trace.csv", "instance_type": "m5.large"}
COMPARE = {**BASE, "warm_ip_target": 2, "svg": "out/pool.svg", "compare": [{"warm_ip_target": None}, {"name": "same"}]}
TASKS = {
    "check": {**COMPARE},
    "compare": COMPARE,
    "again": COMPARE,
    "limits": {"trace": "trace.csv", "limits": {"enis": 1, "addresses_per_eni": 2}, "warm_ip_target": 5, "mtu": 1500},
    "wait": {**BASE, "trace": "pair.csv", "warm_ip_target": 1},
    "misspelt": {**BASE, "compare": [{"warm_ip_targt": 1}]},
    "onto the trace": {**BASE, "svg": "trace.csv"},
    "no file": {**BASE, "trace": "absent.csv"},
    "no type": {"trace": "trace.csv"},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulate")
    (folder / "trace.csv").write_text("Node;Start;End\r\na;0;\r\na;100;\r\n", encoding="utf-16")
    (folder / "pair.csv").write_text("node,start,end\na,0,\na,0,\n")
    tasks = [
        {
            "vpcnet.cni.pool_simulate": arguments,
            "register": f"r{n}",
            "ignore_errors": True,
            "check_mode": name == "check",
        }
        for n, (name, arguments) in enumerate(TASKS.items())
    ]
    registered = ", ".join(task["register"] for task in tasks)
    tasks.append({"ansible.builtin.debug": {"msg": f"<{{{{ [{registered}] | to_json | b64encode }}}}>"}})
    # Any attempt to connect would fail: the ssh program is `false`.
    play = {"hosts": "all", "gather_facts": False, "vars": {"ansible_ssh_executable": "false"}, "tasks": tasks}
    (folder / "play.yml").write_text(json.dumps([play]))
    done = subprocess.run(
        [sys.executable, "-m", "ansible", "playbook", "-i", "nowhere.invalid,", folder / "play.yml"],
        env={**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(BUILD), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(base64.b64decode(done.stdout.rpartition('"<')[2].partition(">")[0]))
    return {**dict(zip(TASKS, found)), "folder": folder, "stderr": done.stderr}


def test_it_takes_what_it_documents():
    options = yaml.safe_load(DOCUMENTATION)["options"] | yaml.safe_load(ModuleDocFragment.DOCUMENTATION)["options"]
    assert {name: each["type"] for name, each in options.items()} == {
        name: each["type"] for name, each in ARGUMENTS.items()
    }


def test_the_tasks_own_settings_come_first_and_the_others_lie_over_them(results):
    found = results["compare"]
    assert (found["idle_per_node"], found["calls_per_1000_starts"], found["waited_percent"]) == (1.99, 1000, 0)
    idle = [(each["name"], each["idle_per_node"]) for each in found["comparison"]]
    assert idle == [("warm_ip_target: 2", 1.99), ("policy: auto", 7), ("same", 1.99)]


def test_the_drawing_is_a_change_once_and_check_mode_only_predicts_it(results):
    assert [results[name]["changed"] for name in ("check", "compare", "again", "limits")] == [True, True, False, False]
    assert "policy: auto" in (results["folder"] / "out/pool.svg").read_text()


def test_limits_stand_in_for_a_type(results):
    assert results["limits"]["waited_percent"] == 50
    assert (results["limits"]["unserved_percent"], results["limits"]["longest_wait_seconds"]) == (50, 0)
    assert "passes this node's capacity of 1" in " ".join(results["stderr"].split())


def test_a_start_that_finds_nothing_ready_waits_for_one_call(results):
    fields = ("waited_percent", "unserved_percent", "mean_wait_seconds", "longest_wait_seconds")
    assert [results["wait"][name] for name in fields] == [50, 0, 1, 1]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("misspelt", "entry 1 of compare: warm_ip_targt is not a pool option: write warm_ip_target"),
        ("onto the trace", "is not an SVG"),
        ("no file", "absent.csv"),
        ("no type", "instance_type, limits"),
    ],
)
def test_a_mistake_is_named(results, task, message):
    assert results[task]["failed"]
    assert message in results[task]["msg"]
