"""CRI-O's sequence of calls, replayed as its sources have it. CRI-O itself is not run.

It sets a pod's sysctls, and calls ADD and CHECK. When it restarts it calls CHECK for every pod, and kubelet replaces
each pod for which that fails. Nomad does the same with its allocations.
"""

import secrets
import uuid
from dataclasses import replace

import pytest
from integration.nodes import START, STOP, STORE, agent_pid, move_away
from integration.reserved_addresses import as_pod
from vpclab.testing import wait_until

SYSCTLS = {"net.core.somaxconn": "777", "net.ipv4.tcp_fin_timeout": "21", "net.ipv4.conf.IFNAME.arp_ignore": "1"}
MAIN = {"type": "vpcnet", "tuning": {"sysctl": SYSCTLS}}
CHAINED = {"type": "vpcnet-tuning", "sysctl": {"net.ipv4.ip_default_ttl": "70"}}
CONFLIST = {"cniVersion": "1.1.0", "name": "vpcnet", "plugins": [MAIN, CHAINED]}
ITS_OWN_DOING = [
    "ip route del default",
    "ip route del 169.254.1.1",
    "sysctl -w net.core.somaxconn=5 net.ipv4.ip_default_ttl=5",
    "ip link set eth0 mtu 1300 down name eth0-nic; ip address flush eth0-nic",
]


@pytest.fixture(scope="module")
def node(boot_shared):
    return boot_shared()


def pod(node, before="true"):
    name = secrets.token_hex(32)
    node.sh(f"ip netns add {name} && ip netns exec {name} {before}")
    return node.add(name, config=CONFLIST, env=as_pod(f"shop/web-{name[:5]}", uuid.uuid4()))


def allocation(node):
    name = str(uuid.uuid4())
    return node.add(name, config=CONFLIST, env={"CNI_ARGS": f"IgnoreUnknown=1;NOMAD_NAMESPACE=a;NOMAD_ALLOC_ID={name}"})


def passing(node, *containers):
    return [result.ok for result in node.cni_many([replace(each.call, verb="CHECK") for each in containers])]


@pytest.mark.parametrize("start", [pod, allocation])
def test_a_restart_replaces_only_what_has_lost_its_link_whatever_the_agent_does(node, start):
    kept, lost = start(node), start(node)
    lost.sh("ip link del eth0")
    for change in ITS_OWN_DOING:
        kept.sh(change)
        assert passing(node, kept, lost) == [True, False], change

    node.sh(f"kill -STOP {agent_pid(node)}")
    try:
        assert passing(node, kept) == [True]
    finally:
        node.sh(STOP.replace("systemctl", f"kill -CONT {agent_pid(node)}; systemctl"))
    assert passing(node, kept, lost) == [True, False]
    node.sh(f"rm {STORE}*; {START}")
    assert passing(node, kept, lost) == [True, False]
    node.sh("vpcnet wait-ready")


@pytest.mark.extended
def test_a_pod_whose_address_ec2_has_taken_is_replaced(lab, node):
    kept, robbed = pod(node), pod(node)
    move_away(lab, robbed.address)
    wait_until(lambda: passing(node, kept, robbed) == [True, False], 400, interval=2)


def test_a_pods_own_sysctl_wins_and_the_others_are_set(node):
    read = "sysctl -n net.core.somaxconn net.ipv4.tcp_fin_timeout net.ipv4.conf.eth0.arp_ignore"
    own, plain = pod(node, "sysctl -w net.core.somaxconn=55 net.ipv4.tcp_syn_retries=2"), pod(node)
    assert [each.sh(read).split() for each in (own, plain)] == [["55", "21", "1"], ["777", "21", "1"]]
    assert passing(node, own, plain) == [True, True]
