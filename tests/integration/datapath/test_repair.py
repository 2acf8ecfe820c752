"""What the agent puts right without being asked, and the faults from the field that a restart or a read brings."""

import pytest
from integration.nodes import (
    SETTINGS,
    START,
    STOP,
    addresses,
    agent_pid,
    assigned,
    audit,
    configure,
    fetch,
    kill_agent,
    leases,
    on_both_enis,
    running,
    said,
)
from integration.settling import settle
from integration.tiers import first_of
from vpclab.testing import wait_until

SNAPSHOT = """
ip rule | sort; ip -4 route show table all | sort; ip -4 -o address | cut -d' ' -f2- | sort
ip -o link | grep -o ' [^ ]*: <.*> mtu [0-9]*'; nft list ruleset; cat /proc/sys/net/ipv4/conf/eth*/forwarding
"""
DAMAGE = {
    "ENI flap": "ip link set eth1 down; ip link set eth1 up",
    "veth flap": "ip link set {veth} down; ip link set {veth} up",
    "links left down": "ip link set eth1 down; ip link set {veth} down",
    "ENI address": "ip -4 address flush dev eth1",
    "ENI MTU": "ip link set eth1 mtu 1500",
    "rules": "for n in 512 1024 1536; do while ip rule del priority $n; do :; done; done",
    "routes": "ip route flush table all proto 86",
    "nftables table": "nft flush ruleset",
    "nftables chain": "nft flush chain ip vpcnet egress",
    "forwarding": "sysctl -w net.ipv4.ip_forward=0",
    "ENI forwarding": "sysctl -w net.ipv4.conf.eth1.forwarding=0",
}


@pytest.fixture(scope="module")
def pair(boot_shared):
    node = boot_shared()
    containers = on_both_enis(node)
    settle(node, ready=3)
    return containers


def carries_traffic(lab, container):
    return lab.ping(container, wait=1) and fetch(container, lab.outside_address, 2) == container.node.address


def repairs(node):
    return sum(text.startswith("kernel: ") for _priority, text in said(node))


@pytest.mark.parametrize("damage", first_of(DAMAGE, 6))
def test_damage_to_the_kernel_is_repaired_with_no_change_in_ec2(lab, pair, damage):
    node = pair[0].node
    settle(node)
    healthy, before, writes = node.sh(SNAPSHOT), repairs(node), lab.writes(node)
    node.sh(DAMAGE[damage].format(veth=pair[1].veth))
    wait_until(lambda: repairs(node) > before and node.sh(SNAPSHOT) == healthy, 60)
    wait_until(lambda: all(carries_traffic(lab, each) for each in pair), 20)
    assert lab.writes(node) == writes


def test_networkd_wipes_rules(lab, pair):
    container, node = pair[1], pair[1].node
    node.sh(STOP)
    node.sh(f"ip rule del from {container.address}; ip route flush table 2")
    assert not lab.ping(container, wait=1)
    assert {"rule_missing", "route_missing"} <= {finding["rule"] for finding in audit(node)}
    before = repairs(node)
    node.sh(START)
    wait_until(lambda: repairs(node) > before and carries_traffic(lab, container))
    assert repairs(node) == before + 1


def test_a_mistake_in_the_settings_stops_neither_starts_nor_repairs(lab, pair):
    node = pair[0].node
    node.put(SETTINGS, '{"warm_ip_target": 3,')
    kill_agent(node)
    node.sh("nft flush ruleset")
    more = node.add_many(5)
    wait_until(lambda: all(carries_traffic(lab, each) for each in pair))
    assert any(priority == 3 and f"{SETTINGS} is not valid" in text for priority, text in said(node))
    configure(node)
    node.stop(*more)


def test_dead_container_that_got_no_del_loses_its_lease_and_no_other_does(pair):
    node = pair[0].node
    before = leases(node)
    dead = node.add()
    node.sh(["ip", "netns", "delete", dead.name])
    wait_until(lambda: leases(node) == before)
    assert (6, f"the link is gone, so release {dead.address} of vpcnet/{dead.name}/eth0") in said(node)


def test_missing_delete_on_termination_is_mended(lab, pair):
    node = pair[0].node
    eni = node.enis()[1]
    attachment = {"AttachmentId": eni["Attachment"]["AttachmentId"], "DeleteOnTermination": False}
    lab.ec2.modify_network_interface_attribute(NetworkInterfaceId=eni["NetworkInterfaceId"], Attachment=attachment)
    node.sh("systemctl restart vpcnet-agent")  # brings the next read forward
    wait_until(lambda: node.enis()[1]["Attachment"]["DeleteOnTermination"])


def test_duplicate_ip_after_restart(lab, pair):
    node = pair[0].node
    settle(node, ready=3)
    before = leases(node)
    node.fault("hang")
    node.sh("systemctl kill --signal KILL vpcnet-agent")
    later = node.add_many(3)
    assert leases(node) == before | addresses(later)
    assert not {each.address for each in later} & set(before.values())
    lab.clear_faults()
    node.stop(*later)


def test_aws_node_stops_starts_but_not_stops_until_it_has_gone(lab, pair):
    node = pair[0].node
    node.put("/root/aws-k8s-agent", "#!/bin/sh\necho started; read line\n", 0o755)
    stand_in = ["sh", "-c", "mkfifo -m 666 /run/idle; exec /root/aws-k8s-agent <>/run/idle"]
    leaving = node.add()
    with running(pair[0], stand_in):  # in a container, the name means nothing
        kill_agent(node)
        node.add().stop()
    with running(node, stand_in):
        kill_agent(node)
        refused = node.cni("ADD", "refused")
        assert (refused.json["code"], "aws-node" in refused.json["msg"]) == (11, True)
        assert "aws-node" in node.call("warm_pool", {"warm_ip_target": 1}, may_fail=True)["msg"]
        leaving.stop()
        assert leaving.name not in leases(node)
        assert carries_traffic(lab, pair[1])
    wait_until(lambda: node.cni("ADD", "refused").ok)
    assert node.cni("DEL", "refused").ok


@pytest.mark.extended
def test_watchdog_replaces_an_agent_that_hangs_and_spares_one_that_waits_for_ec2(boot):
    node = boot()
    assert node.sh("systemctl show --property WatchdogUSec --value vpcnet-agent") == "1min"
    node.put("/etc/systemd/system/vpcnet-agent.service.d/quick.conf", "[Service]\nWatchdogSec=5\nLimitCORE=0\n")
    node.fault("hang")
    node.sh("systemctl daemon-reload; systemctl restart vpcnet-agent")
    first = agent_pid(node)

    def fed_for():
        stamps = "systemctl show -p WatchdogTimestampMonotonic -p ExecMainStartTimestampMonotonic --value vpcnet-agent"
        return abs(int.__sub__(*map(int, node.sh(stamps).split()))) / 1e6

    wait_until(lambda: fed_for() > 6)
    assert agent_pid(node) == first
    node.sh(f"kill -STOP {first}")
    assert node.add().address
    assert agent_pid(node) != first
    assert "Watchdog timeout" in node.journal("vpcnet-agent")


def test_ips_leak_on_reboot(lab, boot):
    node = boot(max_addresses=9, minimum_ip_target=9, use_primary_eni=False, cooldown=30)
    old = node.add_many(6)
    held = assigned(node)
    kill_agent(node)
    assert leases(node) == addresses(old)
    node.reboot()
    new = node.add_many(6)
    assert leases(node) == addresses(new)
    assert assigned(node) == held
    assert all(carries_traffic(lab, each) for each in new)


def is_held_up(node, action):
    return [call for call in node.lab.call_log(node) if (call["action"], call["outcome"]) == (action, "pending")]


@pytest.mark.parametrize("when", ["before", "after"])
def test_shrink_races_with_add(lab, boot, when):
    node = boot(warm_ip_target=6)
    settle(node, ready=6)
    held = assigned(node)
    node.fault("hang", action="UnassignPrivateIpAddresses", when=when)
    configure(node, warm_ip_target=2)
    wait_until(lambda: is_held_up(node, "UnassignPrivateIpAddresses"))
    leaving = set(node.status()["in_flight"])
    assert len(leaving) == 4
    assert {each.address for each in node.add_many(2)} == held - leaving
    call = '{"cniVersion": "1.0.0", "name": "vpcnet", "type": "vpcnet"}'
    variables = "CNI_COMMAND=ADD CNI_CONTAINERID=third CNI_IFNAME=eth0 CNI_NETNS=/run/netns/third"
    with node.popen(f"ip netns add third; echo '{call}' | {variables} /opt/cni/bin/vpcnet") as third:
        wait_until(lambda: "agent.sock" in node.sh("ss -x"))
        assert "third" not in leases(node)
        lab.clear_faults()
        assert third.wait(60) == 0
    assert set(leases(node).values()) <= assigned(node)
    assert all(lab.ping(address) for address in leases(node).values())


def test_eni_leaks_mid_removal(lab, boot):
    node = boot(warm_ip_target=12)
    settle(node, ready=12)
    eni = {"Name": "network-interface-id", "Values": [node.enis()[1]["NetworkInterfaceId"]]}

    def states():
        return [each["Status"] for each in lab.ec2.describe_network_interfaces(Filters=[eni])["NetworkInterfaces"]]

    node.fault("hang", action="DetachNetworkInterface", when="after")
    configure(node)
    wait_until(lambda: states() == ["available"])
    node.sh("systemctl kill --signal KILL vpcnet-agent")
    assert not node.calls()["DeleteNetworkInterface"]
    settle(node, ready=3)
    assert states() == []


def test_stale_imds_same_count(lab, boot):
    settings = {"warm_ip_target": None, "minimum_ip_target": 2, "release_delay": 600, "adopt_addresses": ["10.0.9.13"]}
    node = boot(**settings)
    settle(node, ready=2)
    kept, gone = sorted(assigned(node))
    node.sh(STOP)
    node.fault("stale-metadata")
    lab.ec2.unassign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=[gone])
    lab.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=["10.0.9.13"])
    lab.ec2.create_network_interface(SubnetId=lab.subnet_id, PrivateIpAddress=gone)
    node.sh(START)
    settle(node, ready=2)
    assert {block["cidr"] for block in node.status()["blocks"]} == {f"{kept}/32", "10.0.9.13/32"}
    containers = {each.address: each for each in node.add_many(2)}
    containers[kept].stop()

    reads = node.calls()["DescribeNetworkInterfaces"]
    kill_agent(node)
    wait_until(lambda: node.calls()["DescribeNetworkInterfaces"] > reads)
    settle(node)
    assert list(leases(node).values()) == ["10.0.9.13"]
    assert node.add().address == kept
    assert node.add().address not in (kept, gone, "10.0.9.13")


def test_partial_read_erases_leases(lab, boot):
    node = boot(mode="prefix")
    containers = node.add_many(4)
    (prefix,) = [block["cidr"] for block in node.status()["blocks"]]
    node.fault("partial", omit=[prefix], count=1)
    node.fault("hang", action="DescribeNetworkInterfaces", skip=1)
    node.sh("systemctl restart vpcnet-agent")
    wait_until(lambda: is_held_up(node, "DescribeNetworkInterfaces"))
    assert sum("EC2 does not list" in problem for problem in node.status()["problems"]) == 4
    assert leases(node) == addresses(containers)
    assert all(lab.ping(each) for each in containers)
    lab.clear_faults()
    settle(node)
    assert node.status()["problems"] == []
    assert leases(node) == addresses(containers)
