"""ip_lease when EC2 no longer agrees with the store, or refuses some action, and no agent runs that could help."""

import pytest
from integration.nodes import START, STATE, STOP, assigned, configure, move_away
from integration.settling import settle
from integration.tiers import first_of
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


@pytest.mark.parametrize("families", first_of([["ipv4"], ["ipv6", "ipv4"]]))
def test_named_leases_and_idle_addresses_outlast_the_loss_of_the_store_and_its_copy(lab, boot, families):
    node = boot(use_primary_eni=families == ["ipv4"], ip_families=families)
    node.sh("ip link add tap0 up type veth peer name guest; ip link set guest up")
    tasks = [{"name": "vm", "interface": "tap0"}, {"name": "dns", "interface": "lo"}]
    before = [node.call("ip_lease", task)["addresses"] for task in tasks]
    settle(node, ready=3)
    held = assigned(node)
    node.sh(f"{STOP}; rm -r {STATE}/*; {START}")
    settle(node, ready=3)
    assert assigned(node) == held and not any(eni["foreign_blocks"] for eni in node.status()["enis"])
    assert {each.address for each in node.add_many(6)}.isdisjoint(before[0] + before[1])
    assert all(map(lab.ping, before[1])) and "tap0" in node.sh(f"ip route get {before[0][0]}")
    assert [node.call("ip_lease", task)["addresses"] for task in tasks] == before
    assert {each["owner"] for each in node.status()["leases"] if each["kind"] == "named"} == {"vm", "dns"}


@pytest.mark.extended
def test_the_metadata_guard_covers_a_guest_and_not_a_service_of_the_node(boot):
    node = boot()
    node.sh("ip netns add vm; ip link add tap0 up type veth peer name eth0 netns vm; ip -n vm link set eth0 up")
    guest, service = (node.call("ip_lease", {"name": link, "interface": link})["address"] for link in ("tap0", "lo"))
    node.sh(f"ip -n vm address add {guest}/32 dev eth0; ip -n vm route add default via 169.254.1.1 dev eth0 onlink")
    ask = "curl -sf -m 3 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 9' http://192.0.2.20/latest/api/token"
    assert node.succeeds("ip netns exec vm ping -c1 -W3 10.0.0.1")
    assert not node.succeeds(f"ip netns exec vm {ask}") and node.succeeds(f"{ask} --interface {service}")
    configure(node, metadata_guard=False)
    wait_until(lambda: node.succeeds(f"ip netns exec vm {ask}"))
