"""The filter through which network managers read the metadata service. tests/vm runs the real ones behind it."""

import pytest
from integration.nodes import assigned, audit, link_of, on_both_enis
from integration.optional import require
from tools.release_node import FIRST
from vpclab import layout
from vpclab.testing import wait_until

SITE = "vpcnet.cni.site"
ROLE = [{"hosts": "vpcnet", "gather_facts": False, "roles": ["vpcnet.cni.host"]}]
LATEST = f"http://{layout.METADATA_ADDRESS}/latest"
ASK = f"""#!/bin/sh
token=$(curl -sf -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' {LATEST}/api/token) &&
curl -sf -H "X-aws-ec2-metadata-token: $token" {LATEST}/meta-data/network/interfaces/macs/"$1"
"""
PROXY = {"http_proxy": "http://127.0.0.1:169"}
NOTE_ADDRESSES = """[Service]
Type=oneshot
Environment=no_proxy=*
ExecStart=/bin/sh -c 'ask $$(cat /sys/class/net/%i/address)/local-ipv4s >/run/seen-%i'
"""
CLOUD_INIT = "/etc/cloud/cloud.cfg.d/99-vpcnet.cfg"


@pytest.fixture
def node(launch):
    """With a stand-in for amazon-ec2-net-utils, which notes what it would give the host."""
    node = launch()
    node.put("/usr/local/bin/ask", ASK, 0o755)
    node.put("/usr/lib/systemd/network/80-ec2.network", "")
    node.put("/usr/lib/systemd/system/refresh-policy-routes@.service", NOTE_ADDRESSES)
    node.put("/usr/lib/systemd/system/refresh-policy-routes@.timer", "[Timer]\nOnActiveSec=1h\n")
    node.sh("systemctl daemon-reload; systemctl start refresh-policy-routes@eth0.timer")
    return node


def seen_on(node, link):
    """None if the manager is kept from that link."""
    node.sh(f"rm -f /run/seen-{link}; systemctl start refresh-policy-routes@{link}")
    return node.read(f"/run/seen-{link}").split() if node.exists(f"/run/seen-{link}") else None


def ask(node, path):
    return node.sh(["ask", path], env=PROXY).split()


def assign_own(node, eni_id):
    answer = node.lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni_id, SecondaryPrivateIpAddressCount=1)
    return answer["AssignedPrivateIpAddresses"][0]["PrivateIpAddress"]


def test_a_manager_sees_the_operators_enis_and_addresses_and_none_of_the_pools(lab, node):
    own = assign_own(node, node.eni_id)
    node.play(SITE, vars={"vpcnet_warm_ip_target": 1})
    on_both_enis(node)
    eni = lab.ec2.create_network_interface(SubnetId=lab.subnet_id)["NetworkInterface"]
    lab.ec2.attach_network_interface(
        NetworkInterfaceId=eni["NetworkInterfaceId"], InstanceId=node.instance_id, DeviceIndex=2
    )
    second = assign_own(node, eni["NetworkInterfaceId"])
    wait_until(lambda: eni["MacAddress"] in node.sh("ip link"))
    links = [link_of(node, each) for each in node.enis()]
    wanted = [[node.address, own], None, [eni["PrivateIpAddress"], second]]
    assert [seen_on(node, link) for link in links] == wanted
    assert ask(node, "") == [f"{node.mac}/", f"{eni['MacAddress']}/"]

    # It needs neither the agent nor a release.
    node.sh("rm /etc/systemd/system/*.wants/vpcnet-agent.* /opt/vpcnet/current")
    node.reboot()
    assert seen_on(node, "eth0") == wanted[0]
    assert node.run("runuser -u nobody ask ''", env=PROXY).returncode
    assert node.run("runuser -u nobody ask ''").returncode == 0

    node.put("/var/lib/vpcnet/metadata-filter.json", "{")
    assert node.run(["ask", f"{node.mac}/local-ipv4s"], env=PROXY).returncode
    assert ask(node, f"{node.mac}/device-number") == ["0"]


@pytest.mark.extended
def test_only_another_user_is_logged_as_refused_and_not_root_who_gave_up(node):
    def refusals():
        return node.sh("journalctl --sync; journalctl --identifier vpcnet-metadata-filter").count("Only root")

    node.play(ROLE)
    assert ask(node, "") == [f"{node.mac}/"]
    node.sh("systemctl kill --signal STOP vpcnet-metadata-filter.service")
    assert node.run(["curl", "--max-time", "1", LATEST], env=PROXY).returncode == 28
    node.sh("systemctl kill --signal CONT vpcnet-metadata-filter.service")
    assert ask(node, "") == [f"{node.mac}/"]
    assert node.run("runuser -u nobody ask ''", env=PROXY).returncode
    assert wait_until(refusals) == 1


@pytest.mark.extended
def test_what_ec2_has_assigned_is_hidden_before_the_pool_hears_of_it(node):
    own = assign_own(node, node.eni_id)
    node.play(SITE, vars={"vpcnet_mode": "prefix", "vpcnet_warm_prefix_target": 1})
    assert (len(node.sh(["ask", f"{node.mac}/ipv4-prefix"]).split()), ask(node, f"{node.mac}/ipv4-prefix")) == (1, [])
    node.fault("hang", action="AssignPrivateIpAddresses", when="after")
    node.call("warm_pool", {"minimum_ip_target": 18, "reconcile": False})
    wait_until(lambda: assigned(node) > {own})
    assert seen_on(node, "eth0") == [node.address, own]


@pytest.mark.extended
def test_of_the_ipv6_prefixes_a_manager_sees_only_the_operators(lab, node):
    own = lab.ec2.assign_ipv6_addresses(NetworkInterfaceId=node.eni_id, Ipv6PrefixCount=1)["AssignedIpv6Prefixes"]
    node.play(SITE, vars={"vpcnet_ip_families": ["ipv4", "ipv6"]})
    path = f"{node.mac}/ipv6-prefix"
    assert (len(node.sh(["ask", path]).split()), ask(node, path)) == (2, own)
    assert seen_on(node, "eth0") == [node.address]


@pytest.mark.extended
def test_a_port_that_is_taken_stops_the_role_before_any_manager_is_sent_there(node):
    node.sh("systemd-run --unit theirs python3 -m http.server 169")
    wait_until(lambda: ":169" in node.sh("ss -ltn"))
    assert "127.0.0.1:169" in node.play(ROLE, may_fail=True).failed[0].result["msg"]
    assert seen_on(node, "eth0") == [node.address]
    node.sh("systemctl stop theirs")
    node.play(ROLE)
    assert (seen_on(node, "eth0"), node.play(ROLE).changed) == ([node.address], [])


@pytest.mark.extended
def test_an_upgrade_lifts_the_masks_of_the_first_release(node):
    require(FIRST.is_unpacked(), FIRST.remedy)
    node.play(SITE, env=FIRST.environment)
    assert "masked" in node.run("systemctl start refresh-policy-routes@eth0").stderr
    node.play(SITE)
    assert assigned(node)
    assert seen_on(node, "eth0") == [node.address]
    assert node.sh("systemctl is-active refresh-policy-routes@eth0.timer") == "active"
    assert node.play(SITE).changed == []


@pytest.mark.extended
def test_cloud_init_follows_hotplug_only_where_it_did(node):
    def events():
        node.play(ROLE)
        return node.read(CLOUD_INIT).split("when: ")[1].strip()

    node.put("/usr/bin/cloud-init", "")
    assert events() == "[boot-new-instance]"
    node.put("/etc/udev/rules.d/90-cloud-init-hook-hotplug.rules", "")
    assert events() == "[boot-new-instance, hotplug]"
    node.put("/etc/cloud/cloud.cfg.d/10-theirs.cfg", "updates:\r\n\r\n  network:\r\n    when: [boot]  # no hotplug\r\n")
    assert events() == "[boot-new-instance]"


@pytest.mark.extended
def test_a_pool_address_that_the_host_has_taken_fails_the_audit_and_the_play(boot):
    node = boot()
    address = min(assigned(node))
    node.sh(f"ip address add {address}/20 dev eth0")
    (finding,) = (each for each in audit(node) if each["rule"] == "network_manager")
    assert (finding["severity"], finding["subject"]) == ("error", address)
    variables = {"vpcnet_warm_ip_target": 3, "vpcnet_cooldown": 0}
    assert f"{address} on eth0" in node.play(SITE, vars=variables, may_fail=True).failed[0].result["msg"]
    node.play(SITE, vars={**variables, "vpcnet_exclude_addresses": [address]})
