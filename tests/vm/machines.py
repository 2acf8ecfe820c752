"""What the tests of virtual machines do to one, and ask of it."""

from integration.nodes import assigned, fetch, link_of, peer_echo
from vpclab.testing import wait_until

SITE = "vpcnet.cni.site"
PATIENCE = 600
# An ENI of a t3.small has three secondary addresses, so four containers need two ENIs.
SMALL = "t3.small"
FOUR = {
    "vpcnet_minimum_ip_target": 5,
    "vpcnet_warm_ip_target": 1,
    "vpcnet_wait_timeout": PATIENCE,
    "vpcnet_cooldown": 0,
}
_PORT = 7100


def eventually(condition, what=None):
    return wait_until(condition, PATIENCE, 3, what)


def host_addresses(node):
    return {each["local"] for link in node.json("ip -json -4 address") for each in link["addr_info"]}


def start_four(node):
    """A real container and three bare ones."""
    node.sh(f"vpcnet wait-ready --timeout {PATIENCE}")
    containers = [node.podman_run(), *node.add_many(3)]
    assert len(set(node.devices().values())) == 2
    return containers


def assert_traffic(node, containers, own=()):
    """`own` are the operator's addresses on the host. The router drops what leaves by the wrong ENI."""
    lab = node.lab
    assert host_addresses(node) & assigned(node) <= set(own)
    with peer_echo(lab, _PORT):
        for container in containers:
            assert lab.ping(container, wait=30)
            assert fetch(container, f"10.0.0.1:{_PORT}", 30) == container.address
            assert fetch(container, lab.outside_address, 30) == node.address
        for address in own:
            assert lab.ping(address, wait=30)
            assert node.sh(f"curl --silent --max-time 30 --interface {address} http://10.0.0.1:{_PORT}") == address
    assert fetch(node, lab.outside_address, 30) == node.address
    metrics = [route.get("metric", 0) for route in node.json("ip -json route show default")]
    assert len(set(metrics)) == len(metrics), "two default routes are equal"


def attach_own_eni(node, device):
    """An operator's ENI with a secondary address. Returns its link, and its two addresses."""
    ec2 = node.lab.ec2
    place = {"SubnetId": node.subnet_id, "Groups": [node.lab.security_group_id]}
    eni = ec2.create_network_interface(**place, SecondaryPrivateIpAddressCount=1)["NetworkInterface"]
    ec2.attach_network_interface(
        NetworkInterfaceId=eni["NetworkInterfaceId"], InstanceId=node.instance_id, DeviceIndex=device
    )
    eventually(lambda: eni["MacAddress"] in node.sh("ip link"))
    node.sh(f"udevadm settle --timeout {PATIENCE}")
    return link_of(node, eni), [each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"]]


def failed_units(node):
    """With the end of each one's journal."""
    units = [line.split()[0] for line in node.sh("systemctl list-units --failed --plain --no-legend").splitlines()]
    return "".join(f"{unit}: {node.sh(['journalctl', '--lines=15', '--unit', unit])}\n" for unit in units)
