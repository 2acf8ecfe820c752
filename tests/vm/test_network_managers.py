"""A node's life beside each of the programs that would configure its ENIs."""

import pytest
from integration.nodes import assigned, link_of
from vm.machines import (
    FOUR,
    PATIENCE,
    SITE,
    SMALL,
    assert_traffic,
    attach_own_eni,
    eventually,
    failed_units,
    host_addresses,
    start_four,
)


def set_up_by_hand(node, link, addresses):
    """NetworkManager reads no metadata, so there the operator writes a profile."""
    rules = ",".join(f"priority 9000 from {address} table 9000" for address in addresses[:2])
    settings = {"addresses": f"{addresses[1]}/32", "route-metric": 200, "routing-rules": rules}
    settings["routes"] = "0.0.0.0/0 10.0.0.1 table=9000"
    options = [word for name, value in settings.items() for word in (f"ipv4.{name}", value)]
    node.sh(["nmcli", "connection", "add", "type", "ethernet", "con-name", "own", "ifname", link, *options])
    node.sh("nmcli --wait 300 connection up own")
    primary = node.sh("nmcli --get-values GENERAL.CONNECTION device show ens5")
    node.sh(["nmcli", "connection", "modify", primary, "+ipv4.addresses", f"{addresses[2]}/32"])
    node.sh("nmcli device reapply ens5")


def let_it_finish(node):
    """Have the manager look at the metadata now, as it would in time, and wait until it is done."""
    if node.os == "vm-ec2-net-utils":
        for eni in node.enis():
            node.sh(f"systemctl start refresh-policy-routes@{link_of(node, eni)}")
    eventually(lambda: not node.sh("systemctl list-jobs --no-legend"), "the manager's work")


def assert_left_alone(node):
    """The pool's ENI has what the pool gave it, and nothing from DHCP."""
    eni = node.enis()[1]
    link = link_of(node, eni)
    (found,) = node.json(f"ip -json -4 address show {link}")
    assert [(each["local"], each["prefixlen"]) for each in found["addr_info"]] == [(eni["PrivateIpAddress"], 32)]
    assert f"dev {link}" not in node.sh("ip route")
    assert "ID_NET_DRIVER=virtio_net" in node.sh(f"udevadm info /sys/class/net/{link}")
    assert (failed_units(node), node.sh("journalctl --quiet --identifier vpcnet-metadata-filter")) == ("", "")


def leftovers(node):
    return node.sh(
        "find /etc /opt /run/udev /usr/bin /usr/local /var/lib -maxdepth 5 -iname '*vpcnet*' ! -path '*/containers/*'"
    )


@pytest.mark.parametrize("manager", ["cloud-init", "ec2-net-utils", "network-manager"])
def test_the_pool_and_the_operators_eni_work_side_by_side_across_a_reboot(lab, launch, manager):
    node = launch(SMALL, os=f"vm-{manager}")
    selftest = {"vpcnet_selftest_report": f"{lab.directory}/selftest.json", "vpcnet_selftest_timeout": PATIENCE}
    node.play("vpcnet.cni.selftest", vars=selftest)
    let_it_finish(node)
    assert (host_addresses(node), failed_units(node), leftovers(node)) == ({"127.0.0.1", node.address}, "", "")
    assert_traffic(node, [])

    lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, SecondaryPrivateIpAddressCount=1)
    (on_primary,) = assigned(node)
    node.play(SITE, vars=FOUR)
    assert node.sh("runuser -u admin sudo vpcnet status")
    containers = start_four(node)
    node.play("vpcnet.cni.selftest", vars=selftest)

    link, own = attach_own_eni(node, 2)
    own.append(on_primary)
    if manager == "network-manager":
        set_up_by_hand(node, link, own)
    eventually(lambda: set(own) <= host_addresses(node), "the operator's addresses")
    let_it_finish(node)
    assert_left_alone(node)
    assert_traffic(node, containers, own)

    node.reboot(orderly=True)
    eventually(lambda: set(own) <= host_addresses(node), "the operator's addresses")
    containers = start_four(node)
    let_it_finish(node)
    assert_left_alone(node)
    assert_traffic(node, containers, own)
    node.sh("vpcnet doctor")
    assert node.play(SITE, vars=FOUR).changed == []

    node.stop(*containers)
    node.play("vpcnet.cni.remove", vars=FOUR)
    let_it_finish(node)
    assert (len(node.enis()), assigned(node), leftovers(node), failed_units(node)) == (2, set(own[1:]), "", "")
    assert_traffic(node, [], own)
