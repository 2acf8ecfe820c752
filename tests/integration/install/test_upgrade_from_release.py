"""A node in use under the first release is upgraded, audited and removed by this one."""

from contextlib import ExitStack

import pytest
from integration.install.conversations import echoing, no_connection_broken, over_both_protocols
from integration.install.upgrades import host_state
from integration.nodes import agent_pid, assigned, containers_keep_starting, no_packet_lost
from integration.optional import require
from tools import release_node
from tools.release_node import FIRST

RUNTIME = [{"hosts": "vpcnet", "gather_facts": False, "roles": ["vpcnet.cni.runtime"]}]


@pytest.fixture(autouse=True)
def _release():
    require(FIRST.is_unpacked(), FIRST.remedy)


def test_an_upgrade_changes_no_lease_and_loses_no_packet_and_remove_restores_the_originals(lab, node, launch):
    peer = launch()
    release_node.furnish(node)
    original = host_state(node)
    containers = FIRST.install(node)
    leases, old_agent = node.status()["leases"], agent_pid(node)
    by_device = {lease["device"]: lease["address"] for lease in leases if lease["kind"] == "container"}
    (named,) = (lease["address"] for lease in leases if lease["kind"] == "named")
    assert sorted(by_device) == [0, 1]
    assert "777" in host_state(node)

    with ExitStack() as watching:
        for address in (*by_device.values(), named):
            watching.enter_context(no_packet_lost(peer, address))
        watching.enter_context(no_packet_lost(containers[-1], lab.outside_address))
        for place in (peer, lab.outside):
            watching.enter_context(echoing(place, 7007, [place.address]))
        outward = over_both_protocols((peer.address, lab.outside_address), 7007)
        for container in {node.devices()[each.address]: each for each in containers}.values():
            watching.enter_context(no_connection_broken(container, outward))
        watching.enter_context(containers_keep_starting(node))
        node.play("vpcnet.cni.site", vars=FIRST.variables)

    assert agent_pid(node) != old_agent
    assert node.status()["leases"] == [
        {**lease, "addresses": [lease["address"]], "pool": "default"} for lease in leases
    ]
    assert node.sh("ls /var/lib/vpcnet | grep -c damaged || true") == "0"
    assert all(node.cni("CHECK", each.name).ok for each in containers[1:])
    node.play("vpcnet.cni.audit", vars={**FIRST.variables, "vpcnet_audit_dir": f"{lab.directory}/report"})

    node.stop(*containers)
    assert [lease["address"] for lease in node.status()["leases"]] == [named]
    assert node.sh("ip -o link | grep -c vpcn- || true; ls /run/cni/tuning") == "0"
    node.play([release_node.lease_play(state="absent"), {"import_playbook": "vpcnet.cni.remove"}])
    assert (host_state(node), assigned(node), len(node.enis())) == (original, set(), 1)


@pytest.mark.extended
def test_the_old_tuning_plugin_in_a_folder_that_is_no_longer_named_works_with_the_new_code(node):
    node.play(RUNTIME, vars={"vpcnet_cni_bin_dir": "/opt/former"}, env=FIRST.environment)
    node.play(RUNTIME)
    assert "supportedVersions" in node.sh("/opt/former/vpcnet-tuning", input="{}", env={"CNI_COMMAND": "VERSION"})
