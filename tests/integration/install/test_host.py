"""The role host, against a real systemd-networkd, NetworkManager and apt, and stand-ins for other systems' units."""

import pytest
from integration.nodes import on_both_enis, with_core
from integration.settling import settle

SITE = "vpcnet.cni.site"
ROLE = [{"hosts": "vpcnet", "become": True, "gather_facts": False, "roles": ["vpcnet.cni.host"]}]
# What a cloud image does: the primary ENI keeps its address, and any other link is set up as it appears.
PRIMARY = "[Match]\nMACAddress={mac}\n[Network]\nAddress={address}/20\nGateway=10.0.0.1\nKeepConfiguration=yes\n"
EVERY_OTHER = "[Match]\nName=!lo\n[Network]\nDHCP=yes\n"
NM_PRIMARY = (
    "[connection]\nid=primary\ntype=ethernet\ninterface-name=eth0\n[ipv4]\nmethod=manual\naddress1={}/20,10.0.0.1\n"
)
NM_EVERY_OTHER = "[connection]\nid=other\ntype=ethernet\nmulti-connect=3\n[match]\ninterface-name=!eth*\n"
UNITS = {
    "nm-cloud-setup.service": "[Service]\nType=oneshot\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n",
    "nm-cloud-setup.timer": "[Timer]\nOnActiveSec=1h\n",
    "policy-routes@.service": "[Service]\nRemainAfterExit=yes\nExecStart=/bin/true\nExecStop=/bin/touch /run/cut-off\n",
    "refresh-policy-routes@.service": "[Service]\nType=oneshot\nExecStart=/bin/true\n",
    "refresh-policy-routes@.timer": "[Timer]\nOnActiveSec=1h\n",
}
TIMERS = "nm-cloud-setup.timer refresh-policy-routes@ens5.timer"
CONFLICTS = """
import json, subprocess
from _core.install import host

def run(arguments):
    done = subprocess.run(arguments, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr

print(json.dumps({each.manager: each.pending for each in host.conflicts(run)}))
"""


def conflicts(node):
    """What the audit would say of each network manager."""
    return with_core(node, CONFLICTS)


def networkd_pid(node):
    return node.sh("systemctl show --value -p MainPID systemd-networkd")


def setup_states(node):
    links = node.json("networkctl --json=short list")["Interfaces"]
    return {link["Name"]: link["AdministrativeState"] for link in links}


def routing(node):
    return node.sh("ip rule; ip route show table all proto 86")


@pytest.mark.extended
def test_networkd_is_restarted_only_on_request_and_then_leaves_the_pool_alone(lab, launch):
    node = launch(ssh=True)
    node.put("/etc/systemd/network/10-primary.network", PRIMARY.format(mac=node.mac, address=node.address))
    node.put("/etc/systemd/network/80-other.network", EVERY_OTHER)
    node.sh("systemctl unmask systemd-networkd && systemctl start dbus systemd-networkd")
    first = networkd_pid(node)

    play = node.play("vpcnet.cni.site", vars={"vpcnet_minimum_ip_target": 11})
    assert "vpcnet_allow_restart" in play.output
    assert networkd_pid(node) == first
    assert conflicts(node) == {"systemd-networkd": True}
    containers = node.add_many(10)

    node.play(ROLE, vars={"vpcnet_allow_restart": True})
    assert networkd_pid(node) != first
    assert conflicts(node) == {}
    assert node.play(ROLE, vars={"vpcnet_allow_restart": True}).changed == []

    # With the agent stopped, nothing could put back what networkd deleted.
    node.sh("systemctl stop vpcnet-agent.socket vpcnet-agent.service")
    before = routing(node)
    node.sh("systemctl restart systemd-networkd")
    lab.wait_until(lambda: [state for state in setup_states(node).values() if state != "unmanaged"] == ["configured"])
    assert len(node.enis()) == 2
    assert routing(node) == before
    assert all(container.ping("10.0.0.1") for container in containers)


def unmanaged_devices(node):
    devices = (line.split(":") for line in node.sh("nmcli --terse --fields DEVICE,STATE device").splitlines())
    return {name for name, state in devices if state == "unmanaged"}


@pytest.mark.extended
def test_network_manager_is_told_of_the_pools_enis_and_leaves_containers_alone(lab, launch):
    node = launch(ssh=True)
    node.offer_packages()
    profiles = "/etc/NetworkManager/system-connections"
    node.put(f"{profiles}/primary.nmconnection", NM_PRIMARY.format(node.address), 0o600)
    node.put(f"{profiles}/other.nmconnection", NM_EVERY_OTHER, 0o600)
    node.sh("apt-get update && apt-get install --yes --no-install-recommends network-manager", timeout=180)
    node.sh("systemctl start NetworkManager; ip link add own0 up type veth peer name own1")
    assert "NetworkManager" in conflicts(node)

    node.play("vpcnet.cni.site", vars={"vpcnet_warm_ip_target": 2})
    assert conflicts(node) == {}
    containers = node.add_many(10)
    ours = {container.veth for container in containers}
    lab.wait_until(lambda: unmanaged_devices(node) == ours)
    # It matches a permanent MAC, which a real ENI has and the lab's has not. So see only that the agent got through.
    assert f"mac:{node.enis()[1]['MacAddress']}" in node.sh("NetworkManager --print-config")
    assert "90-vpcnet-enis.conf" in node.journal("NetworkManager")

    node.sh("systemctl stop vpcnet-agent.socket vpcnet-agent.service")
    before = routing(node)
    node.sh("systemctl restart NetworkManager && nm-online --wait-for-startup --timeout 2; true")
    lab.wait_until(lambda: unmanaged_devices(node) == ours)
    assert routing(node) == before
    assert all(container.ping("10.0.0.1") for container in containers)


def test_site_does_not_take_nm_cloud_setup_from_the_operators_own_addresses(lab, node):
    for name in ("nm-cloud-setup.service", "nm-cloud-setup.timer"):
        node.put(f"/usr/lib/systemd/system/{name}", UNITS[name])
    node.sh("systemctl daemon-reload; systemctl enable nm-cloud-setup; systemctl start nm-cloud-setup.timer")
    lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=["10.0.2.50"])
    state = "find /etc /opt ! -type d -printf '%p %l %s\\n' | sort; systemctl is-active nm-cloud-setup.timer"
    before = node.sh(state)
    refused = node.play(SITE, may_fail=True)
    assert refused.failed and "your own 10.0.2.50" in refused.failed[0].result["msg"]
    assert node.sh(state) == before

    node.sh("ip address add 10.0.2.50/20 dev eth0; systemctl disable --now nm-cloud-setup.timer nm-cloud-setup")
    node.play(SITE)
    assert lab.ping("10.0.2.50") and lab.ping(node.add()) and not node.play(SITE).changed


@pytest.mark.extended
def test_other_systems_managers_are_held_off_and_remove_puts_them_back(node):
    for name, text in UNITS.items():
        node.put(f"/usr/lib/systemd/system/{name}", text)
    node.put("/etc/systemd/system/nm-cloud-setup.timer", "[Timer]\nOnActiveSec=2h\n")
    node.put("/usr/lib/systemd/network/80-ec2.network", "")
    node.put("/usr/bin/cloud-init", "")
    node.put("/etc/cloud/cloud.cfg.d/README", "")
    node.sh(f"systemctl daemon-reload; systemctl enable nm-cloud-setup; systemctl start {TIMERS} policy-routes@ens5")
    state = f"find /etc /opt ! -type d -printf '%p %l %s\\n' | sort; systemctl is-active {TIMERS}"
    before = node.sh(state)
    assert set(conflicts(node)) == {"nm-cloud-setup", "amazon-ec2-net-utils", "cloud-init"}

    node.play(ROLE)
    assert conflicts(node) == {}
    assert node.run(f"systemctl is-active {TIMERS}").stdout.split() == ["inactive", "active"]
    assert "masked" in node.run("systemctl start nm-cloud-setup").stderr
    assert "http_proxy" in node.sh("systemctl show --property Environment policy-routes@ens5")
    assert not node.exists("/run/cut-off")

    node.play("vpcnet.cni.remove")
    assert node.sh(state) == before


@pytest.mark.extended
def test_what_one_run_of_dhcp_has_left_on_a_pool_eni_at_boot_is_taken_off(boot):
    node = boot(minimum_ip_target=12)
    settle(node, ready=12)
    node.sh("rm /etc/systemd/system/*.wants/vpcnet-agent.*")
    node.reboot()
    address = node.enis()[1]["PrivateIpAddress"]
    node.sh(f"ip link set eth1 up; ip address add {address}/20 dev eth1 valid_lft 3600 preferred_lft 3600")
    node.sh("ip route add default via 10.0.0.1 dev eth1 metric 1003; systemctl start vpcnet-agent")
    settle(node, ready=12)
    assert node.sh("ip -4 -brief address show eth1").split()[2:] == [f"{address}/32"]
    assert "eth1" not in node.sh("ip route")
    assert on_both_enis(node)[1].ping("10.0.0.1")


@pytest.mark.extended
def test_sudo_finds_the_command_without_usr_local_bin_and_nobodys_file_is_replaced_for_that(launch):
    node, other = launch(ssh=True), launch()
    node.put("/etc/sudoers.d/path", "Defaults secure_path = /sbin:/bin:/usr/sbin:/usr/bin\n", 0o440)
    other.put("/usr/bin/vpcnet", "theirs")
    node.lab.play([{**ROLE[0], "roles": ["vpcnet.cni.runtime"]}], limit=[node, other])
    assert node.sh("runuser -u admin -- sudo vpcnet --help") == node.sh("/usr/local/bin/vpcnet --help")
    node.lab.play("vpcnet.cni.remove", limit=[node, other])
    assert (node.sh("find /usr/bin -name 'vpcnet*'"), other.read("/usr/bin/vpcnet")) == ("", "theirs")


@pytest.mark.extended
def test_nftables_is_installed_where_it_is_missing_and_removed_with_the_rest(node):
    node.offer_packages()
    node.sh("dpkg --purge nftables")
    assert node.play(ROLE, check=True).changed
    assert not node.exists("/usr/sbin/nft")
    assert "vpcnet.cni.host : Install the package nftables" in [task.name for task in node.play(SITE).changed]
    assert node.add().ping(node.lab.outside_address)
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    assert not node.exists("/usr/sbin/nft")


@pytest.mark.extended
def test_a_node_that_cannot_get_nft_is_told_the_package(node):
    node.sh("rm /usr/sbin/nft /usr/bin/apt-get")
    (failure,) = node.play(ROLE, may_fail=True).failed
    assert "Install the package nftables" in failure.result["msg"]
