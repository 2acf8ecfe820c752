"""The playbooks on a live node: adding and removing a family, the host's own route, refusals, and removal."""

from contextlib import ExitStack

import pytest
from integration.nodes import no_packet_lost, on_both_enis
from integration.settling import settle
from vpclab import layout
from vpclab.testing import wait_until

USUAL = {"vpcnet_warm_ip_target": 2, "vpcnet_cooldown": 0}
IPV4, BOTH, ONLY = ["ipv4"], ["ipv4", "ipv6"], ["ipv6"]
HOST = """
ip -6 rule; ip -6 route show table all proto 86; nft list tables
sysctl --all --pattern 'ipv6.*[.](accept_ra|forwarding)$'
"""


def site(node, families, *, may_fail=False, **more):
    variables = {**USUAL, "vpcnet_ip_families": families, **{f"vpcnet_{name}": more[name] for name in more}}
    return node.play("vpcnet.cni.site", vars=variables, may_fail=may_fail)


def pool(node, families, check=False):
    return node.call("warm_pool", {"warm_ip_target": 2, "cooldown": 0, "ip_families": families}, check=check)


def prefixes(node):
    return [len(eni.get("Ipv6Prefixes", ())) for eni in node.enis()]


def to_restart(node, families):
    found = node.call("node_audit", {"warm_ip_target": 2, "cooldown": 0, "ip_families": families}, may_fail=True)
    problems = [each for each in found["findings"] if each["severity"] != "info"]
    assert {each["rule"] for each in problems} <= {"ip_family_drift"}
    return {entry.split()[0] for each in problems for entry in each["found"].split("; ")}


def test_a_family_comes_and_goes_under_traffic_and_its_prefixes_go_back(lab, boot):
    node = boot(warm_ip_target=2)
    old = on_both_enis(node)
    names = {lease["container_id"] for lease in node.status()["leases"]}
    with ExitStack() as pings:
        for container in old:
            pings.enter_context(no_packet_lost(lab, container.address))
        assert pool(node, BOTH, check=True)["changed"] and prefixes(node) == [0, 0]
        pool(node, BOTH)
        assert (prefixes(node), to_restart(node, BOTH)) == ([1, 1], names)
        dual = node.add()
        assert node.devices()[dual.address] == 1
        wait_until(lambda: lab.outside.ping(dual, ipv6=True))

        with no_packet_lost(lab.outside, dual.ipv6_address), no_packet_lost(lab, dual.address):
            pool(node, ONLY)
            lone = node.add()
            assert lone.result.addresses == [lone.ipv6_address]
            assert sum(len(eni["PrivateIpAddresses"]) - 1 for eni in node.enis()) == len(names) + 1
            with no_packet_lost(lab.outside, lone.address):
                pool(node, IPV4)
                assert (prefixes(node), to_restart(node, IPV4)) == ([1, 1], {dual.name, lone.name})
        assert node.add().ipv6_address is None
        lone.stop()
        settle(node)
        assert prefixes(node) == [0, 1]
        dual.stop()
        settle(node)
        assert prefixes(node) == [0, 0]
    assert "proto 86" not in node.sh("ip -6 rule; ip -6 route show table all")


@pytest.mark.parametrize("listener", ["kernel", "networkd"])
@pytest.mark.extended
def test_the_node_keeps_its_own_default_route_and_remove_leaves_no_trace(lab, node, listener):
    if listener == "networkd":
        node.use_networkd()
    before = node.sh(HOST)
    with no_packet_lost(lab.outside, node.ipv6_address):
        site(node, BOTH, use_primary_eni=False, allow_restart=False)
    # A route that is merely left from before would now run out.
    node.advertise(lifetime=4, interval=1)
    node.sh("sleep 6")
    assert {route["dev"] for route in node.ipv6_default_routes()} == {"eth0"}
    assert node.fetch(layout.OUTSIDE_IPV6_ADDRESS) == node.ipv6_address
    node.advertise(lifetime=1800)

    variables = {**USUAL, "vpcnet_ip_families": BOTH, "vpcnet_verify_targets": [f"[{layout.OUTSIDE_IPV6_ADDRESS}]:80"]}
    said = node.play("vpcnet.cni.verify", vars=variables).result("Say what answered")["msg"]
    assert all(each in said for each in (layout.OUTSIDE_IPV6_ADDRESS, layout.CONTROLLER_IPV6_ADDRESS, "10.0.0.1"))
    assert site(node, BOTH, use_primary_eni=False, allow_restart=False).changed == []

    node.reboot()
    node.sh("vpcnet wait-ready --timeout 120")
    container = node.add()
    assert container.fetch(layout.OUTSIDE_IPV6_ADDRESS) == container.ipv6_address
    wait_until(lambda: {route["dev"] for route in node.ipv6_default_routes()} == {"eth0"})
    container.stop()
    pool(node, BOTH)
    node.play("vpcnet.cni.remove")
    assert (prefixes(node), node.sh(HOST)) == ([0], before)
    assert node.fetch(layout.OUTSIDE_IPV6_ADDRESS) == node.ipv6_address


@pytest.mark.extended
def test_a_pools_eni_gives_a_node_without_ipv6_containers_no_second_default_route(boot):
    node = boot(use_primary_eni=False)
    node.advertise()
    assert node.sh("cat /proc/sys/net/ipv6/conf/eth1/accept_ra") == "0"
    assert {route["dev"] for route in node.ipv6_default_routes()} == {"eth0"}


@pytest.mark.extended
def test_a_node_that_has_no_ipv6_itself_serves_it_from_another_subnet_with_no_credentials(lab, launch):
    plain = lab.create_subnet("10.0.32.0/24")
    node = launch(subnet_id=plain, credentials=False)
    site(node, ONLY, use_primary_eni=False, subnets=[lab.subnet_id], refill="controller", verify=True)
    container = node.add()
    assert container.fetch(layout.OUTSIDE_IPV6_ADDRESS) == container.address
    assert node.ipv6_default_routes() == []


REFUSALS = {
    "subnet": ("has no IPv6 CIDR", {}),
    "instance type": ("need a Nitro or bare-metal instance, and m4.large is neither", {}),
    "mtu": ("mtu is 1200, and IPv6 needs 1280", {"mtu": 1200}),
    "container's mtu": ("tuning sets mtu 1200, and IPv6 needs 1280", {"container_tuning": {"mtu": 1200}}),
    "link's mtu": ("the MTU of eth0 is 1200, and IPv6 needs 1280", {}),
    "kernel": ("this kernel has IPv6 off, by net.ipv6.conf.all.disable_ipv6", {}),
}


@pytest.mark.parametrize("what", REFUSALS)
@pytest.mark.extended
def test_site_refuses_what_cannot_carry_ipv6_before_any_change(lab, launch, what):
    subnet_id = lab.create_subnet("10.0.33.0/24") if what == "subnet" else None
    node = launch("m4.large" if what == "instance type" else None, subnet_id=subnet_id)
    damage = {"kernel": "sysctl -w net.ipv6.conf.all.disable_ipv6=1", "link's mtu": "ip link set eth0 mtu 1200"}
    node.sh(damage.get(what, "true"))
    cause, variables = REFUSALS[what]
    play = site(node, BOTH, may_fail=True, **variables)
    assert cause in play.failed[0].result["msg"]
    assert (play.changed, node.exists("/opt/vpcnet"), lab.writes(node)) == ([], False, {})


def test_a_live_node_refuses_what_would_cut_its_ipv6_off_and_keeps_its_settings(lab, boot):
    node = boot(ip_families=BOTH)
    container = node.add()
    before = node.read("/etc/vpcnet/pool.json")
    requests = [
        ("warm_pool", {"ip_families": BOTH, "subnets": [lab.create_subnet("10.0.34.0/24")]}, "without an IPv6 CIDR"),
        ("warm_pool", {"mtu": 1200}, "would cut off the containers that still have IPv6"),
        ("tuning", {"sysctl": {"net.ipv6.conf.all.forwarding": 0}}, "containers would lose traffic"),
        ("tuning", {"sysctl": {"net.ipv6.conf.eth0.disable_ipv6": 1}}, "containers would lose traffic"),
    ]
    said = [node.call(name, options, may_fail=True).get("msg", "") for name, options, _cause in requests]
    assert [cause in message for (*_, cause), message in zip(requests, said, strict=True)] == [True] * 4, said
    assert node.read("/etc/vpcnet/pool.json") == before
    assert container.fetch(layout.OUTSIDE_IPV6_ADDRESS) == container.ipv6_address


FIREWALLS = {
    "ip6tables": "ip6tables-nft --policy FORWARD DROP",
    "ip6tables-legacy": "ip6tables-legacy --policy FORWARD DROP",
    "nftables": "nft 'add table inet theirs; add chain inet theirs out { type filter hook forward priority 0; }; "
    "add rule inet theirs out ip saddr != 10.0.0.0/8 ip daddr != 10.0.0.0/8 accept; "
    "add rule inet theirs out meta nfproto ipv6 drop'",
}


@pytest.mark.parametrize("kind", FIREWALLS)
@pytest.mark.extended
def test_a_firewall_that_drops_only_ipv6_is_reported_and_opened_on_request(lab, boot, kind):
    node = boot(ip_families=BOTH)
    container = node.add()
    node.sh(FIREWALLS[kind])
    assert container.fetch(lab.outside_address) and not container.fetch(layout.OUTSIDE_IPV6_ADDRESS, wait=1)
    (problem,) = node.status()["problems"]
    assert container.ipv6_address in problem
    node.call("warm_pool", {"ip_families": BOTH, "open_firewall": True})
    assert container.fetch(layout.OUTSIDE_IPV6_ADDRESS) and node.status()["problems"] == []


@pytest.mark.extended
def test_the_node_keeps_its_default_route_through_a_restart_of_networkd(lab, launch):
    """Debian 13's networkd gives that route a next hop, which it would take for a stranger's a second later."""
    node = launch(os="debian13")
    node.use_networkd()
    with no_packet_lost(lab.outside, node.ipv6_address):
        site(node, IPV4, allow_restart=True)
        node.sh("sleep 3")
