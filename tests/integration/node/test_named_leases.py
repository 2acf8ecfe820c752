"""ip_lease when EC2 no longer agrees with the store, or refuses some action, and no agent runs that could help."""

import pytest
from integration.nodes import STOP, assigned, configure, move_away
from integration.settling import settle
from vpclab.testing import wait_until


@pytest.fixture(scope="module")
def shared(boot_shared):
    node = boot_shared()
    settle(node, ready=3)
    node.sh(STOP)
    return node


@pytest.fixture
def leased(request, shared):
    """The arguments of a lease that exists."""
    wanted = {"name": request.node.originalname, "interface": "lo"}
    yield {**wanted, "address": shared.call("ip_lease", wanted)["address"]}
    shared.lab.clear_faults()
    configure(shared)
    shared.call("ip_lease", {**wanted, "state": "absent"})


def unassign(node, address):
    node.lab.ec2.unassign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=[address])


def test_an_address_that_was_taken_away_is_assigned_again(lab, shared, leased):
    for wanted in (leased, {**leased, "address": None}):
        unassign(shared, leased["address"])
        before = shared.calls()
        assert shared.call("ip_lease", wanted, check=True)["changed"]
        assert shared.calls() == before
        again = shared.call("ip_lease", wanted)
        assert (again["changed"], again["address"]) == (True, leased["address"])
        assert leased["address"] in assigned(shared)
        assert lab.ping(leased["address"])
    assert not shared.call("ip_lease", leased)["changed"]


def test_an_address_that_somebody_else_has_now_fails_the_task(lab, shared, leased):
    address = leased["address"]
    theirs = move_away(lab, address)
    refused = shared.call("ip_lease", leased, may_fail=True)
    assert (refused.get("failed"), address in refused["msg"]) == (True, True)
    (eni,) = lab.ec2.describe_network_interfaces(NetworkInterfaceIds=[theirs])["NetworkInterfaces"]
    assert address in [each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"]]


def test_without_ec2_the_metadata_service_must_list_the_address(shared, leased):
    shared.fault("error", code="UnauthorizedOperation")
    result = shared.call("ip_lease", leased)
    assert (result["changed"], "only the metadata service confirms" in str(result["warnings"])) == (False, True)
    unassign(shared, leased["address"])
    quickly = {**leased, "wait_timeout": 1}
    assert "EC2 cannot be read" in shared.call("ip_lease", quickly, may_fail=True)["msg"]
    configure(shared, refill="controller")
    assert "run vpcnet.cni.site" in shared.call("ip_lease", quickly, may_fail=True)["msg"]


def test_a_refusal_of_another_action_does_not_fail_the_task(boot):
    node = boot(warm_ip_target=4)
    settle(node, ready=4)
    node.fault("error", code="UnauthorizedOperation", action="UnassignPrivateIpAddresses")
    configure(node, warm_ip_target=1)
    wait_until(lambda: "UnassignPrivateIpAddresses" in str(node.status()["problems"]))
    node.sh(STOP)
    assert node.call("ip_lease", {"name": "dns", "address": "10.0.9.53"})["address"] == "10.0.9.53"
    assert "10.0.9.53" in assigned(node)
