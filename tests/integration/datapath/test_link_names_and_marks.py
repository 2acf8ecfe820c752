"""The options link_prefix and mark_mask, which make room for a policy engine."""

import hashlib

import pytest
from integration.nodes import START, STOP, STORE, audit, configure, fetch, kill_agent, leases, no_packet_lost, peer_echo
from integration.settling import settle
from vpclab.testing import wait_until

SETTINGS = {"link_prefix": "cali", "mark_mask": "0x7c", "use_primary_eni": False}
PORT = {"runtimeConfig": {"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]}}


def add_pod(node, name, **options):
    return node.add(name, env={"CNI_ARGS": f"K8S_POD_NAMESPACE=shop;K8S_POD_NAME={name}"}, **options)


def masks(node):
    return {rule["fwmask"] for rule in node.json("ip -json rule") if "fwmask" in rule}


def test_a_pod_with_calicos_link_name_has_all_that_any_container_has(lab, boot):
    node = boot(**SETTINGS)
    node.sh("iptables -P FORWARD DROP; ip link add cali0123456789a type veth")
    configure(node, **SETTINGS, open_firewall=True)
    wait_until(lambda: "cali+" in node.sh("iptables-save"))
    web = add_pod(node, "web", extra=PORT)
    assert (web.veth, masks(node)) == ("cali" + hashlib.sha1(b"shop.web").hexdigest()[:11], {"0x7c"})
    assert fetch(web, lab.outside_address) == node.address
    assert not fetch(web, "169.254.169.254", 2)
    with peer_echo(web, 80):
        assert all(fetch(place, target) for place, target in ((lab, f"{node.address}:8080"), (node, "localhost:8080")))
    assert [each["rule"] for each in audit(node, **SETTINGS, open_firewall=True) if each["severity"] != "info"] == []

    kill_agent(node)
    node.sh(f"{STOP}; rm {STORE}*; {START}")
    wait_until(lambda: leases(node) == {"web": web.address})
    assert "cali0123456789a" in node.sh("ip link"), "somebody else's link was taken for a half-made one"

    configure(node, use_primary_eni=False, open_firewall=True, mark_mask=0x1F000000)
    settle(node)
    assert masks(node) == {"0x1f000000"} and "| 0x1c000000" in node.sh("nft list table ip vpcnet")
    assert add_pod(node, "db").veth.startswith("vpcn-")
    assert fetch(web, lab.outside_address) == node.address
    web.stop()
    wait_until(lambda: "cali" not in node.sh("nft list table ip vpcnet; iptables-save"))


@pytest.mark.extended
def test_a_move_to_overlapping_bits_sends_no_reply_by_the_wrong_eni(lab, boot):
    """In the bits 0x1f0, the mark 0x10 is the node's way. In 0x7c it is device 3."""
    settings = {"minimum_ip_target": 50}
    node = boot("m5.xlarge", mark_mask="0x1f0", **settings)
    container = node.add()
    settle(node, enis=4)
    with no_packet_lost(lab, container.address):
        for mask in ("0x7c", "0x1f0") * 3:
            node.call("warm_pool", {"mark_mask": mask, **settings})
    assert "/0x1f0" in node.sh("ip rule")
