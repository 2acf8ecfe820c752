"""The router enforces security groups as EC2 does."""

import itertools
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from ipaddress import ip_network

import pytest
from botocore.exceptions import ClientError
from vpclab import layout, namespaces
from vpclab.testing import wait_until
from vpclab.testing.lab import permission

pytestmark = pytest.mark.extended

LAB = {"nodes": 2}
WORLD = {4: "0.0.0.0/0", 6: "::/0"}
_numbers = itertools.count(1)
_ports = itertools.count(5000)


class Host:
    """A new ENI with a group of its own. Its link is in a namespace, so all its traffic is on the wire."""

    def __init__(self, lab, node):
        self.lab, self.node, self.name = lab, node, f"host{next(_numbers)}"
        self.group = lab.create_group(self.name)
        options = {"SecondaryPrivateIpAddressCount": 1, "Ipv6AddressCount": 1}
        eni = lab.ec2.create_network_interface(SubnetId=lab.subnet_id, Groups=[self.group], **options)
        eni = eni["NetworkInterface"]
        self.id = eni["NetworkInterfaceId"]
        prefix = lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=self.id, Ipv4PrefixCount=1)
        prefix6 = lab.ec2.assign_ipv6_addresses(NetworkInterfaceId=self.id, Ipv6PrefixCount=1)
        self.addresses = {
            4: [each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"]],
            6: [eni["Ipv6Addresses"][0]["Ipv6Address"], str(ip_network(prefix6["AssignedIpv6Prefixes"][0])[5])],
        }
        self.addresses[4].append(str(ip_network(prefix["AssignedIpv4Prefixes"][0]["Ipv4Prefix"])[5]))
        lab.ec2.attach_network_interface(
            NetworkInterfaceId=self.id, InstanceId=node.instance_id, DeviceIndex=len(node.enis())
        )
        find = f"ip -o link | awk -F'[:@ ]+' '/{eni['MacAddress']}/ {{print $2}}'"
        link = wait_until(lambda: node.sh(find))
        commands = [f"link set {link} up"]
        commands += [f"address add {address} dev {link}" for address in self.addresses[4]]
        commands += [f"address add {address} dev {link} nodad" for address in self.addresses[6]]
        commands += [f"route replace default via 10.0.0.1 dev {link} onlink"]
        commands += [f"route replace ::/0 via {layout.IPV6_GATEWAY} dev {link} metric 1"]
        node.sh(f"ip netns add {self.name} && ip link set {link} netns {self.name}")
        node.sh(f"ip -n {self.name} -batch -", input="\n".join(commands))
        for family in WORLD:
            wait_until(lambda family=family: self.pings(lab.ipv6_address if family == 6 else "10.0.0.1"))

    def socket(self, address, kind):
        def make():
            with self.node.file(f"/run/netns/{self.name}").open() as namespace:
                namespaces.setns(namespace)
            return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()

    def pings(self, address):
        return self.node.succeeds(f"ip netns exec {self.name} ping -c1 -W0.5 {address}")

    def set_groups(self, *groups):
        self.lab.ec2.modify_network_interface_attribute(NetworkInterfaceId=self.id, Groups=groups)


@pytest.fixture(scope="module")
def shared_hosts(lab):
    first, second = lab.nodes
    return Host(lab, first), Host(lab, first), Host(lab, second)


@pytest.fixture
def hosts(lab, shared_hosts):
    """A server, a caller on the same instance and one on another, each with a new group."""
    for host in shared_hosts:
        host.group = lab.create_group(f"group{next(_numbers)}")
        host.set_groups(host.group)
    return shared_hosts


@pytest.fixture(params=[4, 6])
def family(request):
    return request.param


@pytest.fixture
def flow(family):
    """Opens the two ends of a flow over UDP."""
    with ExitStack() as stack:

        def open_flow(caller, server, port=None, source=None):
            target = server.addresses[family][-1], port or next(_ports)
            near, far = (stack.enter_context(host.socket(target[0], socket.SOCK_DGRAM)) for host in (caller, server))
            far.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            far.bind(target)
            near.bind((source or caller.addresses[family][0], next(_ports)))
            near.connect(target)
            far.connect(near.getsockname())
            return near, far

        yield open_flow


def carries(sender, receiver):
    sender.send(b"x")
    receiver.settimeout(0.2)
    with suppress(TimeoutError):
        return receiver.recv(1) == b"x"
    return False


def works(ends):
    return carries(*ends) and carries(*reversed(ends))


def close_egress(lab, group):
    lab.ec2.revoke_security_group_egress(GroupId=group, IpPermissions=[permission(cidr) for cidr in WORLD.values()])


def test_a_reference_admits_every_address_of_its_members_and_no_other(lab, hosts, family, flow):
    server, *callers = hosts
    for caller, other in (callers, reversed(callers)):
        assert not carries(*flow(caller, server))
        lab.admit(server.group, caller.group)
        assert all(works(flow(caller, server, source=source)) for source in caller.addresses[family])
        assert not carries(*flow(other, server)) and not carries(*flow(server, caller))
        lab.revoke(server.group, caller.group)


def test_rules_name_a_cidr_a_protocol_and_a_port_and_groups_add_up(lab, hosts, family, flow):
    server, caller, other = hosts
    own, further = str(ip_network(caller.addresses[family][0])), lab.create_group(f"further{family}")
    lab.admit(server.group, own, "udp", 53)
    lab.admit(server.group, own, "tcp", 54)
    lab.admit(further, own, "udp", 55)
    assert [carries(*flow(caller, server, port)) for port in (53, 54, 55)] == [True, False, False]
    assert not carries(*flow(other, server, 53)) and not caller.pings(server.addresses[family][0])
    lab.admit(further, own, "icmp" if family == 4 else "icmpv6", 8 if family == 4 else 128)
    server.set_groups(server.group, further)
    assert [carries(*flow(caller, server, port)) for port in (53, 54, 55)] == [True, False, True]
    assert caller.pings(server.addresses[family][0])


def test_a_prefix_list_admits_what_it_holds_now(lab, hosts, family, flow):
    server, caller, other = hosts
    first, second = ([{"Cidr": str(ip_network(host.addresses[family][0]))}] for host in (caller, other))
    options = {"PrefixListName": "callers", "MaxEntries": 2, "AddressFamily": f"IPv{family}"}
    listed = lab.ec2.create_managed_prefix_list(Entries=first, **options)["PrefixList"]["PrefixListId"]
    rule = {"IpProtocol": "-1", "PrefixListIds": [{"PrefixListId": listed}]}
    lab.ec2.authorize_security_group_ingress(GroupId=server.group, IpPermissions=[rule])
    assert works(flow(caller, server)) and not carries(*flow(other, server))
    lab.ec2.modify_managed_prefix_list(PrefixListId=listed, CurrentVersion=1, AddEntries=second, RemoveEntries=first)
    assert works(flow(other, server)) and not carries(*flow(caller, server))


def test_egress_is_filtered_but_for_replies_and_the_vpcs_own_services(lab, hosts, family, flow):
    server, caller, _other = hosts
    outside = layout.OUTSIDE_IPV6_ADDRESS
    lab.admit(server.group, caller.group)
    lab.admit(caller.group, server.group)

    def reaches(address):
        with caller.socket(address, socket.SOCK_STREAM) as connection:
            connection.settimeout(0.5)
            return connection.connect_ex((address, 80)) == 0

    assert reaches(layout.EC2_ADDRESS) and reaches(outside)
    assert not lab.outside.ping(caller.addresses[6][0], wait=1)
    close_egress(lab, caller.group)
    assert not carries(*flow(caller, server)) and works(flow(server, caller))
    assert not reaches(layout.EC2_ADDRESS) and not reaches(outside)
    assert reaches(layout.METADATA_ADDRESS) and reaches(layout.METADATA_IPV6_ADDRESS)
    assert lab.ping(caller.addresses[family][0])
    lab.ec2.authorize_security_group_egress(GroupId=caller.group, IpPermissions=[permission(server.group)])
    assert works(flow(caller, server))


def test_a_tracked_flow_outlives_its_rule_and_an_untracked_one_ends_with_it(lab, hosts, family, flow):
    server, caller, _other = hosts
    rules = {60: caller.group, 61: WORLD[family]}
    for port, source in rules.items():
        lab.admit(server.group, source, "udp", port)
    tracked, untracked = (flow(caller, server, port) for port in rules)
    assert works(tracked) and works(untracked)
    for port, source in rules.items():
        lab.revoke(server.group, source, "udp", port)
    assert works(tracked) and not carries(*untracked) and not carries(*flow(caller, server, 60))

    close_egress(lab, server.group)
    lab.admit(server.group, WORLD[family], "udp", 62)
    without_open_replies = flow(caller, server, 62)
    assert works(without_open_replies)
    lab.revoke(server.group, WORLD[family], "udp", 62)
    assert works(without_open_replies)


def test_a_tcp_connection_outlives_a_change_of_groups(lab, hosts, family):
    server, caller, _other = hosts
    target = server.addresses[family][0], next(_ports)
    lab.admit(server.group, caller.group, "tcp", target[1])
    with server.socket(target[0], socket.SOCK_STREAM) as listener, caller.socket(target[0], socket.SOCK_STREAM) as near:
        listener.bind(target)
        listener.listen()
        near.settimeout(3)
        near.connect(target)
        with listener.accept()[0] as far:
            server.set_groups(caller.group)
            assert works((near, far))


def refusal(call, **options):
    with pytest.raises(ClientError) as caught:
        call(**options)
    return caught.value.response["Error"]["Code"]


def test_ec2s_rules_for_groups_that_moto_lacks(cloud):
    ec2, place = cloud.ec2, {"SubnetId": cloud.subnet_id}
    (default,) = ec2.create_network_interface(**place)["NetworkInterface"]["Groups"]
    (rule,) = ec2.describe_security_groups(GroupIds=[default["GroupId"]])["SecurityGroups"][0]["IpPermissions"]
    assert (rule["IpProtocol"], rule["UserIdGroupPairs"][0]["GroupId"]) == ("-1", default["GroupId"])

    ids = [
        ec2.create_security_group(GroupName=name, Description=name, VpcId=cloud.vpc_id)["GroupId"] for name in "abcdef"
    ]
    eni = {
        "NetworkInterfaceId": ec2.create_network_interface(Groups=ids[:5], **place)["NetworkInterface"][
            "NetworkInterfaceId"
        ]
    }
    assert refusal(ec2.create_network_interface, Groups=ids, **place) == "SecurityGroupsPerInterfaceLimitExceeded"
    assert (
        refusal(ec2.modify_network_interface_attribute, Groups=ids, **eni) == "SecurityGroupsPerInterfaceLimitExceeded"
    )

    ec2.authorize_security_group_ingress(GroupId=ids[0], IpPermissions=[permission(ids[0]), permission(ids[5])])
    assert [refusal(ec2.delete_security_group, GroupId=ids[index]) for index in (0, 5)] == ["DependencyViolation"] * 2
    ec2.delete_network_interface(**eni)
    for group in ids:
        ec2.delete_security_group(GroupId=group)
