"""Graviton's CPU, and the kernel, systemd and Python of Amazon Linux 2023."""

from integration.nodes import assigned, configure
from integration.systems.life import live
from vm.machines import FOUR, PATIENCE, SITE, SMALL, assert_traffic, eventually, failed_units, host_addresses
from vpclab.testing import wait_until

ENIS = 20
# As a rule that starts Python does. The node then hears of the link long before udev renames it.
SLOW_RULE = 'ACTION=="add", SUBSYSTEM=="net", DRIVERS=="?*", TEST=="/run/slow", PROGRAM=="/bin/sleep 3"\n'


def test_a_nodes_whole_life_on_arm64(launch, tmp_path):
    node = launch("t4g.small", os="vm-arm64")
    assert node.sh("uname --machine") == "aarch64"
    live(node, tmp_path, PATIENCE)
    assert failed_units(node) == ""


def test_a_nodes_whole_life_as_on_amazon_linux(launch, tmp_path):
    node = launch(SMALL, os="vm-amazon-like")
    versions = node.sh("uname --kernel-release; systemctl --version; python3 --version")
    assert versions.startswith("6.1.") and "systemd 252" in versions and "Python 3.9." in versions
    live(node, tmp_path, PATIENCE)
    assert failed_units(node) == ""


def test_enis_that_come_and_go_get_udevs_names_and_hold_up_no_address_of_the_operators(lab, launch):
    node = launch(SMALL, os="vm-amazon-like")
    node.put("/etc/udev/rules.d/70-slow.rules", SLOW_RULE)
    none = {"use_primary_eni": False, "warm_ip_target": 0, "minimum_ip_target": 0}
    node.play(
        SITE, vars=FOUR | {f"vpcnet_{name}": value for name, value in none.items()} | {"vpcnet_warm_ip_target": 1}
    )

    def links_that_are_up():
        return {link["address"]: link["ifname"] for link in node.json("ip -json link show up") if link}

    def wait(condition):
        return wait_until(condition, PATIENCE, 1)

    names, own, applied_at = {}, [], []
    for number in range(ENIS):
        configure(node, **none)
        wait(lambda: len(lab.ec2.describe_network_interfaces()["NetworkInterfaces"]) == 1)
        if number == 2:
            lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, SecondaryPrivateIpAddressCount=1)
            own = list(assigned(node))
        node.sh("touch /run/slow" if number % 2 else "rm -f /run/slow")
        configure(node, **none | {"warm_ip_target": 1})
        mac = wait(lambda: node.enis()[1:])[0]["MacAddress"]
        names[mac] = wait(lambda: links_that_are_up().get(mac))  # noqa: B023
        if own and own[0] in host_addresses(node):
            applied_at.append(number)

    assert list(names.values()) == ["ens6"] * ENIS
    assert applied_at and applied_at == list(range(applied_at[0], ENIS)), "the address came only afterwards, or went"
    eventually(lambda: not node.sh("systemctl list-jobs --no-legend; find /run/amazon-ec2-net-utils -mindepth 2"))
    assert failed_units(node) == ""
    assert "Failed to rename" not in node.journal("systemd-udevd")
    assert_traffic(node, [node.podman_run()], own)
