"""What a node learns, without polling EC2, of changes that were made behind its back."""

from ipaddress import IPv4Address

import pytest
from integration.nodes import assigned, configure, fetch, move_away, peer_echo, said
from integration.settling import settle
from vpclab.testing import wait_until

# Far below the hour between routine reads of EC2.
PATIENCE = 90


@pytest.fixture(scope="module")
def nodes(boot_shared):
    """By who refills them. Each got its addresses by itself."""
    found = {refill: boot_shared(warm_ip_target=4) for refill in ("node", "controller")}
    for refill, node in found.items():
        settle(node, ready=4)
        configure(node, warm_ip_target=4, refill=refill)
    return found


def ready(node):
    return {block["cidr"].removesuffix("/32") for block in node.status()["blocks"] if block["ready"]}


def oldest(addresses):
    """The lab assigns in rising order. The loss of the newest address alone would look like the service's lag."""
    return min(addresses, key=IPv4Address)


def test_an_idle_address_that_moves_away_is_not_handed_out(lab, nodes):
    for node in nodes.values():
        settle(node)
    moved = {node: oldest(assigned(node)) for node in nodes.values()}
    move_away(lab, *moved.values())
    before = nodes["controller"].calls()
    for node, address in moved.items():
        settle(node)
        assert address not in ready(node)
        containers = node.add_many(3)
        assert {each.address for each in containers} <= assigned(node)
        assert all(lab.ping(each) for each in containers)
        node.stop(*containers)
    assert nodes["controller"].calls() == before


def test_nor_is_it_while_ec2_cannot_be_read(lab, nodes):
    node = nodes["node"]
    settle(node, ready=4)
    address = oldest(ready(node))
    node.fault("error", action="DescribeNetworkInterfaces", code="UnauthorizedOperation")
    move_away(lab, address)
    wait_until(lambda: address not in ready(node), PATIENCE)
    lab.clear_faults()
    wait_until(lambda: len(ready(node)) >= 4 and not node.status()["problems"], PATIENCE)
    assert ready(node) <= assigned(node)


def test_an_idle_address_that_gets_an_elastic_ip_is_not_handed_out(lab, nodes):
    node = nodes["node"]
    settle(node, ready=4)
    address = oldest(ready(node))
    allocation = lab.ec2.allocate_address()["AllocationId"]
    lab.ec2.associate_address(AllocationId=allocation, NetworkInterfaceId=node.eni_id, PrivateIpAddress=address)
    settle(node)
    assert address in assigned(node) - ready(node)


@pytest.mark.extended
def test_a_new_cidr_of_the_vpc_is_learned_with_no_call_to_ec2(lab, launch, nodes):
    containers = [node.add() for node in nodes.values()]
    settle(nodes["node"], ready=4)
    before = [node.calls() for node in nodes.values()]
    lab.ec2.associate_vpc_cidr_block(VpcId=lab.vpc_id, CidrBlock="100.64.0.0/16")
    far = launch(subnet_id=lab.create_subnet("100.64.0.0/24"))
    with peer_echo(far, 80):
        for container in containers:
            wait_until(lambda each=container: fetch(each, far.address, 2) == each.address, PATIENCE)
    assert [node.calls() for node in nodes.values()] == before


@pytest.mark.extended
def test_a_busy_node_learns_it_too_once_the_metadata_service_answers_again(lab, nodes):
    node = nodes["node"]
    node.fault("error", action="Metadata", status=500)
    lab.ec2.associate_vpc_cidr_block(VpcId=lab.vpc_id, CidrBlock="100.66.0.0/16")
    wait_until(lambda: any("cannot watch for changes in EC2" in text for _priority, text in said(node)), PATIENCE)
    lab.clear_faults()

    def learned_between_starts():
        node.add().stop()
        return "100.66.0.0/16" in node.sh("nft list table ip vpcnet")

    wait_until(learned_between_starts, PATIENCE, interval=1)
