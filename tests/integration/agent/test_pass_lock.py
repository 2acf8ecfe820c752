"""What goes on while somebody holds the pass lock or EC2 hangs, who gives up waiting, and who may not write at all."""

from contextlib import contextmanager

import pytest
from integration.nodes import STORE, agent_pid, configure, fetch, on_both_enis, running
from integration.settling import settle
from integration.tiers import first_of
from vpclab.testing import wait_until

LOCK = "/run/vpcnet/reconcile.lock"
HOLD_LOCK = f"""
import fcntl, os, time
lock = open({LOCK!r}, "w")
fcntl.flock(lock, fcntl.LOCK_EX)
print("held", flush=True)
time.sleep(600)
"""
HOLD_STORE = f"""
import sqlite3, time
store = sqlite3.connect({STORE!r}, isolation_level=None, timeout=60)
store.execute("BEGIN IMMEDIATE")
print("held", flush=True)
time.sleep(600)
"""
DAMAGE = (
    "ip link set eth1 down; ip link set eth1 up",
    "ip link set {veth} down",
    "for n in 512 1024 1536; do while ip rule del priority $n; do :; done; done",
    "nft flush ruleset",
)


@pytest.fixture(scope="module")
def container(boot_shared):
    """On the second ENI, which has routes of its own to lose."""
    node = boot_shared()
    found = on_both_enis(node)[1]
    node.call("ip_lease", {"name": "dns"})
    return found


@pytest.fixture
def node(container):
    settle(container.node, ready=3)
    return container.node


@contextmanager
def stuck_in_a_call(node):
    """The reconcile process waits for EC2, and is stopped so that it never gives up. Metadata hangs as well."""
    node.fault("hang", action="AssignPrivateIpAddresses")
    configure(node, warm_ip_target=4)
    wait_until(lambda: any(call["outcome"] == "pending" for call in node.lab.call_log(node)))
    node.fault("hang", action="Metadata")
    (worker,) = node.sh(f"cat /proc/{agent_pid(node)}/task/*/children").split()
    node.sh(f"kill -STOP {worker}")
    try:
        yield worker
    finally:
        node.lab.clear_faults()
        node.sh(f"kill -CONT {worker}")
        settle(node, ready=4)
        configure(node)


def holding_the_lock(node):
    return running(node, ["python3", "-IS", "-c", HOLD_LOCK])


def holding_the_store(node):
    return running(node, ["python3", "-IS", "-c", HOLD_STORE])


@pytest.mark.parametrize("obstacle", first_of([stuck_in_a_call, holding_the_lock, holding_the_store]))
def test_the_kernel_is_repaired_while_an_obstacle_lasts(lab, node, container, obstacle):
    agent = agent_pid(node)
    with obstacle(node):
        for damage in DAMAGE:
            node.sh(damage.format(veth=container.veth))
            wait_until(lambda: lab.ping(container, wait=1), 20, what=f"a ping after {damage}")
            wait_until(lambda: fetch(container, lab.outside_address, 1) == node.address, 20, what=f"NAT after {damage}")
    assert agent_pid(node) == agent


@pytest.mark.extended
@pytest.mark.parametrize("command", ["drain", "undrain"])
def test_a_command_stops_waiting_for_the_lock_and_names_its_holder(node, command):
    with stuck_in_a_call(node) as worker:
        refused = node.run(["timeout", "60", "vpcnet", command, "--timeout", "1"])
    assert refused.returncode == 1
    for words in (f"process {worker} (", "which is stopped", "waits for EC2 to assign 1 address", "--timeout"):
        assert words in refused.stderr
    assert not node.status()["drained"]


def refusals(node, tasks):
    results = [node.call(name, given, may_fail=True) for name, given in tasks]
    assert [result["failed"] for result in results] == [True] * len(tasks)
    return [result["msg"] for result in results]


@pytest.mark.extended
def test_modules_stop_waiting_for_the_lock_and_name_its_holder(lab, node):
    tasks = [
        ("warm_pool", {"warm_ip_target": 5}),
        ("warm_pool", {"state": "drained"}),
        ("ip_lease", {"name": "web"}),
        ("ip_lease", {"name": "dns", "state": "absent"}),
        ("eni", {"name": "storage", "subnet_id": node.subnet_id}),
    ]
    before = lab.writes(node), node.status()["leases"], node.read("/etc/vpcnet/pool.json")
    with holding_the_lock(node):
        messages = refusals(node, [(name, {**given, "wait_timeout": 1}) for name, given in tasks])
    assert [message for message in messages if "(python3 -IS -c import fcntl" not in message] == []
    assert (lab.writes(node), node.status()["leases"], node.read("/etc/vpcnet/pool.json")) == before


@pytest.mark.extended
def test_a_command_stops_waiting_for_a_call_that_hangs(lab, node):
    node.sh("systemctl stop vpcnet-agent.socket vpcnet-agent")
    node.fault("hang")
    refused = node.run("timeout 60 vpcnet drain --timeout 1")
    lab.clear_faults()
    node.sh("vpcnet undrain; systemctl start vpcnet-agent.socket vpcnet-agent")
    assert (refused.returncode, "gave no answer in time" in refused.stderr) == (1, True)


def test_no_door_to_the_pool_writes_to_ec2_while_aws_node_runs(lab, boot):
    node = boot()
    settle(node, ready=3)
    node.put("/root/aws-k8s-agent", "#!/bin/sh\necho started; read line\n", 0o755)
    tasks = [
        ("warm_pool", {"warm_ip_target": 5}),
        ("warm_pool", {"warm_ip_target": 5, "refill": "controller"}),
        ("warm_pool", {"state": "drained"}),
        ("ip_lease", {"name": "web", "address": "10.0.9.80"}),
    ]
    before = lab.writes()
    with running(node, "mkfifo /run/idle; exec /root/aws-k8s-agent <>/run/idle"):
        configure(node, warm_ip_target=6)  # the agent's own door
        commands = [node.run(["vpcnet", command]) for command in ("drain", "undrain", "reconcile")]
        commands.append(node.run(["vpcnet", "wait-ready", "--timeout", "1"]))
        assert [(each.returncode, "aws-node" in each.stderr) for each in commands] == [(1, True)] * 4
        assert [message for message in refusals(node, tasks) if "aws-node" not in message] == []
        for playbook in ("drain", "remove"):
            play = node.play(f"vpcnet.cni.{playbook}", vars={"vpcnet_force": True}, may_fail=True)
            assert ("aws-node" in play.failed[0].result["msg"], play.changed) == (True, [])
        assert (lab.writes(), node.status()["drained"]) == (before, False)
