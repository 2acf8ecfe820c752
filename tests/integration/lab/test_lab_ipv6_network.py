"""IPv6 on the lab's nodes and router, with real traffic."""

import json
from ipaddress import IPv6Network, ip_address, ip_network

import pytest
from vpclab import layout
from vpclab.ec2.metadata import TTL_HEADER
from vpclab.testing import LabError, wait_until
from vpclab.testing.cluster import SERVICE_IPV6_CIDR, Cluster
from vpclab.testing.node import IMAGE

pytestmark = pytest.mark.extended

LAB = {"nodes": 1}
FORWARD = "sysctl -w net.ipv6.conf.all.forwarding=1"


def delegate(lab, eni_id):
    reply = lab.ec2.assign_ipv6_addresses(NetworkInterfaceId=eni_id, Ipv6PrefixCount=1)
    return IPv6Network(reply["AssignedIpv6Prefixes"][0])


def arrives(sender, source, receiver):
    """Whether a ping gets there. Its reply may have no way back."""
    echoes = "nstat -asz Icmp6InEchos"
    before = receiver.sh(echoes)
    sender.ping(receiver, source=source, wait=1, ipv6=True)
    return receiver.sh(echoes) != before


def instance_id_from_metadata(place):
    url = f"http://[{layout.METADATA_IPV6_ADDRESS}]/latest"
    token = place.sh(f"curl -gfsm9 -XPUT -H '{TTL_HEADER}: 60' {url}/api/token")
    return place.sh(f"curl -gfsm9 -H 'X-aws-ec2-metadata-token: {token}' {url}/meta-data/instance-id")


def install_ptp_network(lab, node):
    """Upstream's ptp on a /80 and a /28 of the primary ENI stands in for a dual-stack VPC network."""
    reply = lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, Ipv4PrefixCount=1)
    prefixes = [str(delegate(lab, node.eni_id)), reply["AssignedIpv4Prefixes"][0]["Ipv4Prefix"]]
    ipam = {"type": "host-local", "ranges": [[{"subnet": prefix}] for prefix in prefixes]}
    plugin = {"type": "ptp", "ipam": ipam | {"routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]}}
    node.put("/etc/cni/net.d/10-vpcnet.conflist", {"cniVersion": "1.0.0", "name": "vpcnet", "plugins": [plugin]})
    node.sh("mkdir -p /opt/cni/bin && cp -s /usr/lib/cni/* /opt/cni/bin && sysctl -w net.ipv6.conf.eth0.accept_ra=2")


def test_a_node_boots_with_one_address_and_an_advertised_route(lab, node):
    for _boot in range(2):
        (eth0,) = node.json("ip -json -6 address show eth0")
        assert not any(entry.get("tentative") for entry in eth0["addr_info"])
        found = [(entry["local"], entry["prefixlen"]) for entry in eth0["addr_info"] if entry["scope"] == "global"]
        assert found == [(node.ipv6_address, 128)]
        routes = [(route["gateway"], route["protocol"]) for route in node.ipv6_default_routes()]
        assert routes == [(layout.IPV6_GATEWAY, "ra")]
        assert node.ping(lab.node(), ipv6=True) and node.ping(f"{layout.IPV6_GATEWAY}%eth0")
        assert lab.ping(node, ipv6=True)
        node.reboot()


def test_a_node_can_do_without_an_address(lab):
    node = lab.node(json.loads(lab.sh("lab launch --no-ipv6"))["name"])
    assert (node.ipv6_address, node.enis()[0]["Ipv6Addresses"]) == (None, [])
    assert node.sh("ip -6 address show scope global") == ""
    assert node.ipv6_default_routes()
    node.terminate()


def test_a_subnet_has_a_router_only_once_it_has_ipv6(lab, launch):
    node = launch(subnet_id=lab.create_subnet("10.0.16.0/24"))
    node.advertise()
    assert (node.ipv6_address, node.ipv6_default_routes()) == (None, [])
    lab.ec2.associate_subnet_cidr_block(SubnetId=node.subnet_id, Ipv6CidrBlock="2001:db8:1:a01::/64")
    wait_until(node.ipv6_default_routes)
    node.sh(f"ip address add {delegate(lab, node.eni_id)[1]} dev eth0 nodad")
    assert node.ping(lab.node(), ipv6=True)


def test_a_prefix_is_delivered_and_accepted_only_while_the_eni_holds_it(lab, node):
    peer, prefix = lab.node(), delegate(lab, node.eni_id)
    address = str(prefix[0xBEEF])
    # The node answers no neighbour solicitation on eth0 for an address on lo.
    node.sh(f"ip address add {address} dev lo")
    assert peer.ping(address) and arrives(node, address, peer)
    lab.ec2.unassign_ipv6_addresses(NetworkInterfaceId=node.eni_id, Ipv6Prefixes=[str(prefix)])
    assert not peer.ping(address, wait=1)
    assert not arrives(node, address, peer)


def test_a_secondary_enis_prefix_must_leave_by_that_eni(lab, node):
    peer, eni = lab.node(), lab.ec2.create_network_interface(SubnetId=node.subnet_id, Groups=[lab.security_group_id])
    eni_id = eni["NetworkInterface"]["NetworkInterfaceId"]
    address = str(delegate(lab, eni_id)[1])
    lab.ec2.attach_network_interface(NetworkInterfaceId=eni_id, InstanceId=node.instance_id, DeviceIndex=1)
    wait_until(lambda: node.succeeds("ip link show eth1"))
    node.sh(f"sysctl -w net.ipv6.conf.eth1.accept_ra=0 && ip link set eth1 up && ip address add {address} dev lo")
    assert not arrives(node, address, peer)
    node.sh(f"ip -6 route add default via {layout.IPV6_GATEWAY} dev eth1 table 2")
    node.sh(f"ip -6 rule add from {address} lookup 2")
    assert peer.ping(address, wait=9)


def test_the_outside_host_sees_the_true_source_and_reaches_in(lab):
    node = lab.node()
    assert node.fetch(lab.outside, ipv6=True) == node.ipv6_address
    assert node.sh(f"busybox nc {lab.outside_ipv6_address} 7000") == node.ipv6_address
    with node.serving_peer(8080):
        assert lab.outside.fetch(node, 8080, ipv6=True) == lab.outside_ipv6_address
        assert lab.outside.fetch(node, 8080) == lab.outside_address


def test_nat64_leads_to_the_outside_host_once_it_is_started(lab):
    node = lab.node()
    assert not node.ping(layout.OUTSIDE_NAT64_ADDRESS, wait=1)
    lab.start_nat64()
    assert ip_address(node.fetch(layout.OUTSIDE_NAT64_ADDRESS)) in ip_network(layout.NAT64_POOL)
    assert node.ping(layout.OUTSIDE_NAT64_ADDRESS)


def test_forwarding_costs_the_kernels_route_unless_accept_ra_is_2(node):
    node.sh(FORWARD)
    node.advertise()
    assert node.ipv6_default_routes() == []
    node.sh("sysctl -w net.ipv6.conf.eth0.accept_ra=2")
    node.advertise(interval=None)
    wait_until(node.ipv6_default_routes)


def test_advertisements_repeat_expire_and_answer_solicitations(node):
    def received():
        return node.json("nstat -aszj Icmp6InRouterAdvertisements")["kernel"]["Icmp6InRouterAdvertisements"]

    before = received()
    node.advertise(lifetime=60, interval=0.1)
    wait_until(lambda: received() > before + 10)
    assert node.ipv6_default_routes()[0]["expires"] <= 60
    node.advertise(lifetime=0)
    wait_until(lambda: not node.ipv6_default_routes())
    node.advertise(interval=None)
    node.sh("ip link set eth0 down")
    assert node.ipv6_default_routes() == []
    node.sh("ip link set eth0 up")
    wait_until(node.ipv6_default_routes)
    with pytest.raises(LabError, match="lifetime"):
        node.advertise(lifetime=-1)


def test_networkd_can_handle_the_advertisements(lab, node):
    node.use_networkd()
    assert node.sh("sysctl -n net.ipv6.conf.eth0.accept_ra") == "0"
    node.sh(FORWARD)
    node.advertise(lifetime=0)
    wait_until(lambda: not node.ipv6_default_routes())
    node.advertise()
    assert [route["metric"] for route in wait_until(node.ipv6_default_routes)] == [100]
    assert node.ping(lab.node(), ipv6=True) and node.ping(lab.node())
    node.reboot()
    wait_until(lambda: 100 in [route["metric"] for route in node.ipv6_default_routes()])
    assert node.ping(lab.node(), ipv6=True) and node.ping(lab.node())


def test_containers_have_both_addresses_and_metadata_knows_their_node(lab, node):
    install_ptp_network(lab, node)
    real, bare = node.podman_run(), node.add()
    for container in (real, bare):
        assert (ip_address(container.address).version, ip_address(container.ipv6_address).version) == (4, 6)
        assert container.fetch(lab.outside, wait=9, ipv6=True) == container.ipv6_address
    with bare.serving_peer():
        assert lab.node().fetch(bare, ipv6=True) == lab.node().ipv6_address
    assert instance_id_from_metadata(bare) == instance_id_from_metadata(node) == node.instance_id


def test_a_cluster_can_be_dual_stack(kubelet, lab, node, tmp_path):
    install_ptp_network(lab, node)
    serve = ["sh", "-c", "echo hello >/index.html && exec busybox httpd -f -h /"]
    main = {"name": "main", "image": IMAGE, "imagePullPolicy": "Never", "command": serve}
    common = {"apiVersion": "v1", "metadata": {"name": "web", "labels": {"app": "web"}}}
    service = {"selector": {"app": "web"}, "ports": [{"port": 80}], "ipFamilyPolicy": "RequireDualStack"}
    with Cluster.started(lab, tmp_path, dual_stack=True) as cluster:
        cluster.join(node, "nftables", 10)
        cluster.apply(common | {"kind": "Pod", "spec": {"containers": [main]}})
        cluster.apply(common | {"kind": "Service", "spec": service})
        cluster.kubectl("wait", "--for=condition=Ready", "pod/web", "--timeout=300s")
        hosts = cluster.get("pod/web")["status"]["hostIPs"]
        assert [entry["ip"] for entry in hosts] == [node.address, node.ipv6_address]
        ipv4, ipv6 = cluster.get("service/web")["spec"]["clusterIPs"]
        assert ip_address(ipv6) in ip_network(SERVICE_IPV6_CIDR)
        wait_until(lambda: node.fetch(ipv4, wait=2) == node.fetch(ipv6, wait=2) == "hello", 120)
