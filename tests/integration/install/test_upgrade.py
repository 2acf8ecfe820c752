"""New code is installed while containers start and stop."""

import shutil
import tempfile
from pathlib import Path

import pytest
from integration.nodes import containers_keep_starting

pytestmark = pytest.mark.extended

ROOT = Path(__file__).resolve().parents[3]
SITE = "vpcnet.cni.site"
SETTINGS = {
    "vpcnet_minimum_ip_target": 9,
    "vpcnet_cooldown": 0,
    "vpcnet_chained_plugins": [{"type": "vpcnet-tuning", "txQLen": 500}],
}


@pytest.fixture
def older(lab):
    """The environment for a copy of the collection, which a test makes into an earlier version."""
    folder = Path(tempfile.mkdtemp(dir=lab.directory))
    for part in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / part, folder / "ansible_collections/vpcnet/cni" / part)
    return {"ANSIBLE_COLLECTIONS_PATH": folder}


def core_of(environment):
    return environment["ANSIBLE_COLLECTIONS_PATH"] / "ansible_collections/vpcnet/cni/plugins/module_utils/_core"


def append(path, line):
    with path.open("a") as stream:
        print(line, file=stream)


def agent_pid(node):
    return node.sh("systemctl show --value -p MainPID vpcnet-agent.service")


def test_an_upgrade_that_was_interrupted_is_finished_with_no_call_lost_and_no_file_left(node, older):
    append(core_of(older) / "agent/retired.py", "")
    append(core_of(older) / "agent/daemon.py", "from . import retired")
    node.play(SITE, vars=SETTINGS, env=older)
    resident, old_agent = node.add(), agent_pid(node)
    assert node.sh("find /opt/vpcnet -name 'retired*'")

    with containers_keep_starting(node, pause=0), containers_keep_starting(node, pause=0):
        node.play([{"hosts": "vpcnet", "gather_facts": False, "roles": ["vpcnet.cni.runtime"]}])
        assert agent_pid(node) == old_agent
        assert node.sh("find /opt/vpcnet -name 'retired*'"), "the running agent lost its code"
        node.play(SITE, vars=SETTINGS)

    assert agent_pid(node) != old_agent
    assert node.sh("find /opt/vpcnet -name 'retired*'") == ""
    assert len(node.sh("ls /opt/vpcnet/releases").split()) == 1
    assert resident.ping("10.0.0.1")
    assert [lease["address"] for lease in node.status()["leases"]] == [resident.address]


def test_a_change_to_the_report_or_the_simulator_restarts_no_agent(node, older):
    for name in ("audit/report/formats.py", "simulate/replay.py"):
        append(core_of(older) / name, "# as it was before")
    node.play(SITE, env=older)
    before = agent_pid(node)
    assert node.play(SITE).changed == []
    assert agent_pid(node) == before
