"""Instances that boot from a disk with everything on it, and never see a play."""

import pytest


def addresses(node):
    return {entry["PrivateIpAddress"] for eni in node.enis() for entry in eni["PrivateIpAddresses"]}


@pytest.mark.extended
def test_a_node_from_an_image_waits_out_late_credentials(lab, launch):
    builder = launch(credentials=False)
    builder.play("vpcnet.cni.image", vars={"vpcnet_minimum_ip_target": 4})
    assert builder.calls() == {}
    assert not builder.exists("/var/lib/vpcnet/pool.db")

    node = launch(clone=builder, credentials=False)
    lab.wait_until(lambda: "credentials" in node.journal("vpcnet-agent"))
    node.set_credentials(True)
    node.sh("vpcnet wait-ready")
    assert node.podman_run().ping(builder)
    assert len(addresses(node)) >= 1 + 4


def test_a_clone_of_a_used_node_touches_nothing_of_the_original(lab, launch):
    original = launch()
    original.play("vpcnet.cni.site", vars={"vpcnet_minimum_ip_target": 11})
    containers = original.add_many(10)
    held = addresses(original)
    theirs = [original.instance_id, *(eni["NetworkInterfaceId"] for eni in original.enis())]

    clone = launch(clone=original)
    clone.sh("vpcnet wait-ready")
    assert clone.status()["leases"] == []
    newcomer = clone.add()
    assert newcomer.address in addresses(clone)
    assert all(newcomer.ping(container) for container in containers)
    assert addresses(original) == held
    assert [call for call in lab.call_log(clone) if any(name in str(call["params"]) for name in theirs)] == []
