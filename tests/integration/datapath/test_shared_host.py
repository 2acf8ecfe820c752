"""A node whose route tables and forwarding other software uses too, from the first ENI to the removal."""

import pytest
from integration.nodes import fetch, on_both_enis
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended

TUNNEL = "ip link add tun7 up type veth peer name far7; ip link set far7 up; ip address add 172.30.9.1/24 dev tun7"
ROUTING = "ip -4 rule; ip -4 route show table all"


def table_of(node, address):
    (rule,) = node.json(f"ip -json rule show from {address} priority 1536")
    return rule["table"]


def test_the_pool_keeps_out_of_the_operators_tables_and_gives_its_own_back(lab, node):
    node.sh(f"{TUNNEL}; ip route add default via 172.30.9.2 dev tun7 table 2")
    theirs, original = node.sh("ip route show table 2"), node.sh(ROUTING)
    node.play("vpcnet.cni.site", vars={"vpcnet_warm_ip_target": 3, "vpcnet_cooldown": 0})
    container = on_both_enis(node)[1]
    assert node.sh("ip route show table 2") == theirs
    assert lab.ping(container)

    # The operator moves into the pool's table, and the pool moves out.
    taken = table_of(node, container.address)
    node.sh(f"ip route replace default via 172.30.9.2 dev tun7 table {taken}")
    wait_until(lambda: lab.ping(container, wait=1) and "proto 86" not in node.sh(f"ip route show table {taken}"))
    assert node.sh(f"ip route show table {taken}") == theirs
    assert f"lookup {taken} " not in node.sh("ip rule")

    node.sh(f"ip route flush table {taken}")
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    assert node.sh(ROUTING) == original


def test_remove_leaves_forwarding_on_for_a_container_on_podmans_bridge_and_says_so(lab, boot):
    node = boot(warm_ip_target=1)
    bridged = node.podman_run(network="podman")
    play = node.play("vpcnet.cni.remove")
    assert fetch(bridged, lab.outside_address) == node.address
    assert "net.ipv4.ip_forward stays 1" in " ".join(play.output.split())
