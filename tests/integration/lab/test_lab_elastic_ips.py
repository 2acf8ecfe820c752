"""Traffic under an Elastic IP and across a move, and nodes that are cut off or killed."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from vpclab import layout, namespaces
from vpclab.testing import wait_until

from .test_lab_addresses import associate
from .test_lab_nodes import assign, metadata

pytestmark = pytest.mark.extended

LAB = {"nodes": 2}


def address_on(lab, holder, *claimants):
    """A new address of the holder's ENI, which the kernels of all these nodes take for their own."""
    address = assign(lab, holder.eni_id)
    for node in (holder, *claimants):
        node.sh(f"ip address add {address}/32 dev lo")
    return address


def seen_as(node, source):
    return node.run(["curl", "-sm1", "--interface", source, layout.OUTSIDE_ADDRESS]).stdout.strip()


def udp_socket(namespace, address, port):
    def make():
        with namespace.open() as file:
            namespaces.setns(file)
        return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)

    with ThreadPoolExecutor(1) as thread:
        made = thread.submit(make).result()
    made.bind((address, port))
    made.settimeout(10)
    return made


def move(lab, address, node):
    options = {"PrivateIpAddresses": [address], "AllowReassignment": True}
    lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, **options)


def test_an_elastic_ip_carries_traffic_while_it_is_associated_and_routed(lab):
    node = lab.node()
    address, elastic = address_on(lab, node), lab.allocate_elastic_ip()
    association = associate(lab.ec2, elastic, node.eni_id, address)
    assert (seen_as(node, address), seen_as(node, node.address)) == (elastic.address, node.address)
    with node.serving_peer():
        assert lab.outside.fetch(elastic) == layout.OUTSIDE_ADDRESS
    echoes = node.sh("nstat -asz IcmpInEchos")
    lab.outside.ping(address, wait=1)
    assert node.sh("nstat -asz IcmpInEchos") == echoes
    assert metadata(node, f"network/interfaces/macs/{node.mac}/ipv4-associations/{elastic.address}") == address

    (table,) = lab.ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [lab.vpc_id]}])["RouteTables"]
    private = lab.ec2.create_route_table(VpcId=table["VpcId"])["RouteTable"]["RouteTableId"]
    made = lab.ec2.associate_route_table(RouteTableId=private, SubnetId=lab.subnet_id)
    assert not lab.outside.ping(elastic, wait=1)
    lab.ec2.disassociate_route_table(AssociationId=made["AssociationId"])
    assert lab.outside.ping(elastic)
    lab.ec2.disassociate_address(AssociationId=association)
    assert not lab.outside.ping(elastic, wait=1)
    assert seen_as(node, address) == ""


def test_security_groups_apply_to_an_elastic_ip(lab, node):
    elastic, group = lab.allocate_elastic_ip(), lab.create_group("elastic")
    associate(lab.ec2, elastic, node.eni_id, node.address)
    lab.ec2.modify_network_interface_attribute(NetworkInterfaceId=node.eni_id, Groups=[group])
    assert seen_as(node, node.address) == elastic.address
    assert not lab.outside.ping(elastic, wait=1)
    lab.admit(group, f"{layout.OUTSIDE_ADDRESS}/32", "icmp")
    assert lab.outside.ping(elastic)


def test_a_tracked_flow_follows_a_move_and_a_new_elastic_ip(lab):
    old, new = lab.nodes
    address, elastic, other = address_on(lab, old, new), lab.allocate_elastic_ip(), lab.allocate_elastic_ip()
    associate(lab.ec2, elastic, old.eni_id, address)
    # Otherwise a stray packet waits for the gateway's MAC, and leaves once the address has come.
    assert old.ping(lab.outside) and new.ping(lab.outside)
    far = (layout.OUTSIDE_ADDRESS, 5000)
    with (
        udp_socket(lab.file("/run/netns/outside"), *far) as outside,
        udp_socket(old.file("/proc/1/ns/net"), address, 5000) as at_old,
        udp_socket(new.file("/proc/1/ns/net"), address, 5000) as at_new,
    ):

        def flows(holder, bystander, public):
            bystander.sendto(b"stray", far)
            holder.sendto(b"out", far)
            assert outside.recvfrom(9) == (b"out", (public.address, 5000))
            outside.sendto(b"in", (public.address, 5000))
            assert holder.recvfrom(9) == (b"in", far)

        flows(at_old, at_new, elastic)
        move(lab, address, new)
        # The VPC must get there by itself, so this asks neither EC2 nor the metadata.
        wait_until(lambda: seen_as(new, address) == elastic.address)
        flows(at_new, at_old, elastic)
        associate(lab.ec2, other, new.eni_id, address)
        flows(at_new, at_old, other)
        lab.set_address_behaviour(move_seconds=3600)
        move(lab, address, old)
        lab.set_address_behaviour()
        flows(at_new, at_old, other)
    for node in (old, new):
        interface = f"network/interfaces/macs/{node.mac}"
        assert (address in metadata(node, f"{interface}/local-ipv4s").split()) == (node is new)
        assert (other.address in metadata(node, f"{interface}/public-ipv4s").split()) == (node is new)


def test_a_node_is_cut_off_or_killed_and_keeps_its_addresses(lab, node):
    def reaches():
        ask = "curl -sgm1 -o /dev/null http://{}"
        services = (layout.EC2_ADDRESS, layout.METADATA_ADDRESS, f"[{layout.METADATA_IPV6_ADDRESS}]")
        return [node.succeeds(ask.format(each)) for each in services]

    address, peer = assign(lab, node.eni_id), lab.node()
    node.cut_off(ec2=False, metadata=True)
    assert reaches() == [True, False, False]
    node.cut_off()
    assert peer.ping(node)
    assert peer.succeeds(f"curl -sm9 {layout.EC2_ADDRESS}")
    node.power_off()
    assert not peer.ping(node, wait=1)
    assert lab.place_of(address).instance_id == node.instance_id
    node.power_on()
    assert peer.ping(node)
    assert reaches() == [False, True, True]
    node.reconnect()
    assert reaches() == [True, True, True]
