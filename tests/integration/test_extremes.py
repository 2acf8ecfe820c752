"""The oldest and the newest ansible-core, against a node with the oldest Python, through a node's whole life."""

import importlib
import json
import os
import subprocess

import pytest
import yaml
from integration.optional import require
from integration.settling import settle
from vpclab import layout

pytestmark = pytest.mark.extended

PYTHON, NEWEST = layout.BUILD / "python3.9", layout.BUILD / "newest"
VARIABLES = {
    "ansible_python_interpreter": "/opt/python3.9/bin/python3.9",
    "vpcnet_wheel_dir": str(layout.BUILD / "wheels"),
    "vpcnet_warm_ip_target": 2,
    "vpcnet_cooldown": 0,
    "vpcnet_metrics_listen": "9464",
    "vpcnet_tuning_allowlist": [r"^net\.core\.somaxconn$"],
    "vpcnet_container_tuning": {"sysctl": {"net.core.somaxconn": 777}},
    "vpcnet_chained_plugins": [{"type": "vpcnet-tuning", "txQLen": 250}],
    "vpcnet_host_tuning": {"sysctl": {"net.ipv4.tcp_fin_timeout": 20}},
}


def examples_of(*names):
    modules = (importlib.import_module(f"ansible_collections.vpcnet.cni.plugins.modules.{name}") for name in names)
    return [task for module in modules for task in yaml.safe_load(module.EXAMPLES)]


@pytest.fixture
def old_node(node):
    require(PYTHON.exists() and NEWEST.exists(), "install micromamba, then run `make setup`")
    archive = ["tar", "--create", "--exclude=*.a", "--directory", layout.BUILD, "python3.9/bin", "python3.9/lib"]
    with subprocess.Popen(archive, stdout=subprocess.PIPE) as tar:
        subprocess.run(node.argv(["tar", "--extract", "--directory=/opt"]), stdin=tar.stdout, check=True)
    return node


@pytest.mark.parametrize(("tools", "minors"), [("oldest", [16]), ("newest", range(20, 100))], ids=["oldest", "newest"])
def test_every_part_of_a_nodes_life(old_node, tmp_path, tools, minors):
    node = old_node
    environment = {"PATH": f"{layout.LAB}:{layout.BUILD}/{tools}/bin:{os.environ['PATH']}"}
    variables = {**VARIABLES, "vpcnet_audit_dir": str(tmp_path), "vpcnet_selftest_report": f"{tmp_path}/test.json"}

    def play(playbook, **options):
        return node.play(playbook, vars=variables, env=environment, **options)

    versions = [{"ansible.builtin.debug": {"msg": "{{ ansible_version.minor }}"}, "name": "version"}]
    assert int(play(versions).result("version")["msg"]) in minors
    play("vpcnet.cni.selftest")
    assert play("vpcnet.cni.site", check=True, diff=True).changed
    play("vpcnet.cni.site")
    assert not play("vpcnet.cni.site").changed
    assert node.sh("head -qn1 /opt/cni/bin/vpcnet /usr/local/bin/vpcnet").count("/opt/python3.9/") == 2

    containers = node.add_many(11)
    assert containers[-1].sh("cat /proc/sys/net/core/somaxconn").strip() == "777"
    assert "qlen 250" in containers[-1].sh("ip link show eth0")
    assert all(container.ping(node.lab.outside_address) for container in containers)
    assert node.cni("CHECK", containers[0].name, extra={"prevResult": containers[0].result.json}).ok
    assert 'vpcnet_addresses{state="leased"} 11' in node.sh("curl -s 127.0.0.1:9464/metrics")
    play("vpcnet.cni.verify")
    play("vpcnet.cni.audit")
    assert {each["severity"] for each in json.loads((tmp_path / "audit.json").read_text())["findings"]} <= {"info"}

    node.stop(*containers)
    settle(node, enis=1)
    assert len(play(examples_of("ip_lease", "pool_info", "warm_pool")).changed) == 6
    play("vpcnet.cni.drain")
    assert node.status()["drained"]
    assert "Traceback" not in node.journal("vpcnet-agent")
    play("vpcnet.cni.remove")
    assert ([len(eni["PrivateIpAddresses"]) for eni in node.enis()], node.exists("/opt/vpcnet")) == ([1], False)
