"""Named pools come, change and go on a node whose containers keep running."""

from contextlib import ExitStack

import pytest
from integration.nodes import assigned, no_packet_lost
from integration.pool_networks import pool_by_ec2
from integration.settling import settle

pytestmark = pytest.mark.extended


def play(node, name, **variables):
    return node.play(f"vpcnet.cni.{name}", vars={f"vpcnet_{key}": value for key, value in variables.items()})


def open_group(lab, name):
    group = lab.create_group(name)
    lab.admit(group, "0.0.0.0/0")
    return group


def routing(node):
    return node.sh("ip rule; ip -4 route show table all; nft --stateless list ruleset")


def test_adding_changing_and_removing_a_pool_cuts_off_no_container(lab, boot):
    own = {"warm_ip_target": 1, "cooldown": 0}
    first, second = ({"security_groups": [open_group(lab, name)]} for name in ("first", "second"))
    moved = second | {"mode": "prefix", "subnets": [lab.create_subnet("10.0.48.0/24")]}
    node = boot(**own)
    resident = node.add()
    settle(node)
    before = routing(node)
    with ExitStack() as pings:
        pings.enter_context(no_packet_lost(lab, resident.address))
        play(node, "site", pools={"payments": first}, **own)
        assert len(node.enis()) == 1
        old = node.add(network="payments")
        with no_packet_lost(resident, old.address):
            play(node, "site", pools={"payments": moved}, **own)
            new = node.add(network="payments")
            assert new.address.startswith("10.0.48.")
            with no_packet_lost(old, new.address):
                play(node, "site", **own)
        assert [eni["Groups"][0]["GroupId"] for eni in node.enis()[1:]] == second["security_groups"] * 2
        assert "no pool 'payments'" in node.cni("ADD", "late", network="payments").json["msg"]
        lab.revoke(*second["security_groups"], "0.0.0.0/0")
        assert not resident.ping(new, wait=1)
        node.stop(old, new)
        settle(node, enis=1)
    assert routing(node) == before


def test_the_controller_fills_drains_and_removes_every_pool(lab, launch):
    node = launch(credentials=False)
    pools = {name: {"security_groups": [open_group(lab, name)], "minimum_ip_target": 2} for name in ("back", "front")}
    variables = {"refill": "controller", "minimum_ip_target": 1, "cooldown": 0, "pools": pools}
    play(node, "site", **variables)
    assert not play(node, "site", **variables).changed
    back, front, last = (node.add(network=name) for name in ("back", "front", "front"))
    assert [pool_by_ec2(node, each.address) for each in (back, front)] == ["back", "front"]
    assert back.ping(front)
    assert "pool front: only a play refills" in node.cni("ADD", "more", network="front").json["msg"]

    node.stop(front, last)
    play(node, "drain", **variables)
    assert (assigned(node), len(node.enis())) == ({back.address}, 2)
    back.stop()
    play(node, "remove", **variables)
    ours = [{"Name": "tag:vpcnet:instance", "Values": [node.instance_id]}]
    assert lab.ec2.describe_network_interfaces(Filters=ours)["NetworkInterfaces"] == []
    assert node.sh("find /etc -iname '*vpcnet*'; ip rule | grep 'proto 86' || true") == ""
