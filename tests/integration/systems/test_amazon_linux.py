"""Stand-ins for udev and for the amazon-ec2-net-utils of Amazon Linux 2023, which is later than Debian's.

tests/vm has the real udev, and Debian's version.
"""

import pytest
from integration.nodes import assigned, configure, link_of
from integration.settling import settle
from vpclab import layout
from vpclab.testing import wait_until

SITE = "vpcnet.cni.site"
# From 2.6.0 it asks through its own link first. From 2.5.5 to 2.7.0 it never writes an empty list of addresses.
MANAGER = rf"""#!/bin/sh
until [ -e /sys/class/net/$1 ]; do sleep 0.1; done
ask() {{ curl -sf --connect-timeout 0.15 $via "$@"; }}
token() {{ ask -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' $latest/api/token; }}
latest=http://{layout.METADATA_ADDRESS}/latest locks=/run/amazon-ec2-net-utils/setup-policy-routes
mkdir -p $locks && touch $locks/$1 && trap "rm $locks/$1" EXIT
via="--interface $1"
token=$(token) || {{ via=; token=$(token); }} || exit 1
path=$latest/meta-data/network/interfaces/macs/$(cat /sys/class/net/$1/address)/local-ipv4s
addresses=$(ask -H "X-aws-ec2-metadata-token: $token" $path | tail -n +2 | sort)
[ -n "$addresses" ] || exit 0
file=/run/systemd/network/70-$1.network.d/ec2net_alias.conf
mkdir -p ${{file%/*}}
printf '[Address]\nAddress=%s/32\nAddPrefixRoute=false\n' $addresses >$file.new
cmp -s $file.new $file || {{ mv $file.new $file; networkctl reload; }}
"""
UNIT = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nExecStart=/usr/local/bin/manager %i\n"
PRIMARY = "[Match]\nName=eth0\n[Network]\nAddress={}/20\nGateway=10.0.0.1\n"
REFRESH = "systemctl start refresh-policy-routes@eth0"


@pytest.fixture
def managed(launch):
    node = launch()
    node.put("/usr/local/bin/manager", MANAGER, 0o755)
    node.put("/usr/lib/systemd/network/80-ec2.network", "")
    node.put("/etc/systemd/network/70-eth0.network", PRIMARY.format(node.address))
    for unit in ("policy-routes@", "refresh-policy-routes@"):
        node.put(f"/usr/lib/systemd/system/{unit}.service", UNIT)
    node.sh("systemctl daemon-reload && systemctl start dbus systemd-networkd")
    return node


def secondary_on_host(node):
    """systemd-networkd takes all of a link's addresses off for a moment when its settings change."""

    def listed():
        assert "configured" in node.sh("networkctl list eth0")
        return {each["local"] for link in node.json("ip -json -4 address show eth0") for each in link["addr_info"]}

    return wait_until(listed) - {node.address}


def assign_own(node, count):
    before = assigned(node)
    node.lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, SecondaryPrivateIpAddressCount=count)
    return sorted(assigned(node) - before)


def test_a_new_link_stays_down_until_udev_has_named_it(boot):
    node = boot()
    node.sh("mkdir -p /run/udev/data")
    configure(node, minimum_ip_target=12)
    eni = wait_until(lambda: node.enis()[1:])[0]
    wait_until(lambda: eni["MacAddress"] in node.sh("ip link"))
    (link,) = node.json(f"ip -json link show {link_of(node, eni)}")
    record = f"/run/udev/data/n{link['ifindex']}"

    def is_up_after_a_repair():
        node.sh("ip rule del priority 512")
        wait_until(lambda: node.sh("ip rule list priority 512").count("\n") >= 8)
        return eni["MacAddress"] in node.sh("ip link show up")

    assert not is_up_after_a_repair()
    for work in ("ID_PROCESSING", "ID_RENAMING"):
        node.put(record, f"I:1\nE:{work}=1\n")
        assert not is_up_after_a_repair()
    node.sh(f"ip link set {link['ifname']} name ens6")
    assert not is_up_after_a_repair()
    node.put(record, "I:1\nE:ID_NET_NAME=ens6\n")
    settle(node, enis=2)
    assert all(node.lab.ping(each) for each in node.add_many(12))
    assert "has not appeared" not in node.journal("vpcnet-agent")


@pytest.mark.extended
def test_a_link_waits_for_a_udev_that_is_far_behind_and_no_other_eni_is_made_meanwhile(boot):
    node = boot()
    node.sh("mkdir -p /run/udev/data && touch /run/udev/queue")
    # An ENI without a link would have gone back in this time.
    result = node.call("warm_pool", {"minimum_ip_target": 12, "wait_timeout": 40}, may_fail=True)
    assert "udev has not finished" in result["msg"]
    (eni,) = node.enis()[1:]
    assert eni["MacAddress"] not in node.sh("ip link show up")
    (link,) = node.json(f"ip -json link show {link_of(node, eni)}")
    node.put(f"/run/udev/data/n{link['ifindex']}", "I:1\n")
    settle(node, enis=2)
    assert node.calls()["CreateNetworkInterface"] == 1


@pytest.mark.extended
def test_a_udev_that_never_hears_of_the_link_costs_no_eni(boot):
    node = boot(warm_ip_target=1)
    node.sh("mkdir -p /run/udev/data")
    configure(node, minimum_ip_target=12, warm_ip_target=1)
    wait_until(lambda: node.status()["counts"]["ready"] == 12, 120)
    assert node.calls()["CreateNetworkInterface"] == 1


@pytest.mark.extended
def test_the_host_gives_up_adopted_addresses_down_to_the_last_and_takes_none_of_the_pools(lab, managed):
    node = managed
    first, last = assign_own(node, 2)
    node.sh(REFRESH)
    wait_until(lambda: secondary_on_host(node) == {first, last})

    for adopted, left in (([first], {last}), ([first, last], set())):
        node.play(SITE, vars={"vpcnet_adopt_addresses": adopted, "vpcnet_warm_ip_target": 3})
        assert secondary_on_host(node) == left
        node.sh(REFRESH)
        assert secondary_on_host(node) == left
    containers = node.add_many(len(assigned(node)))
    assert {first, last} < {each.address for each in containers} and all(map(lab.ping, containers))

    own = "10.0.2.2"
    lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=[own])
    wait_until(lambda: node.succeeds(REFRESH) and secondary_on_host(node) == {own})


@pytest.mark.extended
def test_the_agent_takes_back_what_the_manager_saw_without_the_filters_file(managed):
    node = managed
    node.play(SITE)
    node.sh(f"systemctl stop vpcnet-agent.socket vpcnet-agent; rm /var/lib/vpcnet/metadata-filter.json; {REFRESH}")
    wait_until(lambda: secondary_on_host(node) == assigned(node) != set())
    node.sh("systemctl start vpcnet-agent.socket vpcnet-agent")
    wait_until(lambda: secondary_on_host(node) == set())
    assert node.lab.ping(node.add())


@pytest.mark.extended
def test_the_host_keeps_nothing_of_a_self_test_that_the_manager_saw(managed, tmp_path):
    node = managed
    node.sh(["systemd-run", "--unit=eager", "sh", "-c", f"while sleep 0.1; do {REFRESH}; done"])
    node.fault("latency", action="UnassignPrivateIpAddresses", eni=node.eni_id, seconds=5)
    node.sh("systemd-run --unit=seen ip -oneline -4 monitor address dev eth0")
    node.play("vpcnet.cni.selftest", vars={"vpcnet_selftest_report": f"{tmp_path}/report.json"})
    assert "/32" in node.journal("seen"), "the manager never had the address"
    wait_until(lambda: secondary_on_host(node) == set(), 10)


@pytest.mark.extended
def test_the_manager_does_not_wait_for_a_link_that_is_not_there(managed):
    managed.play([{"ansible.builtin.import_role": {"name": "vpcnet.cni.host"}}])
    for unit in ("policy-routes@ens9", "refresh-policy-routes@ens9"):
        managed.sh(f"timeout 30 systemctl start {unit}")
        assert managed.run(f"systemctl is-active {unit}").stdout.strip() == "inactive"
