"""What we add is what iproute2 lists, and what we list. What others have added never makes a listing fail."""

import ipaddress
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import IPV4, IPV6, family_of, short
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import events, links, netns, routes
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.netlink import Netlink
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Address, Route, Rule

# Each example takes away what it added, so they can share a namespace.
examples = settings(
    max_examples=40, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
FAMILIES = st.sampled_from([IPV4, IPV6])
NETWORKS = {IPV4: "10.0.0.0/8", IPV6: "2001:db8::/32"}
TABLES = st.sampled_from([2, 252, 254, 256, 8601, 2**31 - 1])
NUMBERS = st.integers(1, 2**31 - 1)


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True).stdout


def listed(family, *words):
    return json.loads(ip("-json", "-Numeric", "-details", "-4" if family == IPV4 else "-6", *words))


@st.composite
def cidrs(draw, family):
    address = draw(st.ip_addresses(network=NETWORKS[family]))
    length = draw(st.integers(8, address.max_prefixlen))
    return str(ipaddress.ip_network((address, length), strict=False))


@pytest.fixture
def channel(sealed):
    with Netlink() as opened:
        yield opened


@pytest.fixture
def link(channel):
    links.create_veth(channel, "near", "far", None, 1500)
    ip("link", "set", "near", "up")
    ip("link", "set", "far", "up")
    return links.find(channel, "near")


@examples
@given(st.data(), FAMILIES, NUMBERS, st.booleans())
def test_an_address(channel, link, data, family, metric, is_special):
    local = str(data.draw(st.ip_addresses(network=NETWORKS[family])))
    address = Address(link.index, local, length=32 if family == IPV4 else 64, metric=metric)
    if family == IPV4:
        address = replace(address, label="near:ours", peer="169.254.1.1" if is_special else "")
    routes.add(channel, address, "add it")
    (theirs,) = [each for each in listed(family, "address", "show", "near")[0]["addr_info"] if each["local"] == local]
    assert (theirs["prefixlen"], theirs["metric"]) == (address.length, metric)
    assert (theirs.get("address", ""), theirs.get("label", "")) == (address.peer, address.label)
    assert (theirs.get("noprefixroute", False), theirs.get("nodad", False)) == (bool(address.peer), family == IPV6)
    assert address in routes.addresses(channel, family)
    routes.delete(channel, address, "delete it")
    assert local not in [each.local for each in routes.addresses(channel, family)]


@examples
@given(FAMILIES.flatmap(cidrs), TABLES, NUMBERS, st.sampled_from(["unreachable", "link", "gateway"]))
def test_a_route(channel, link, destination, table, metric, way):
    family = family_of(destination)
    route = Route(table, destination, 0 if way == "unreachable" else link.index, metric=metric, protocol=86)
    if way == "gateway":
        route = replace(route, gateway="169.254.1.1" if family == IPV4 else "fe80::1")
    routes.add(channel, route, "add it")
    (theirs,) = listed(family, "route", "show", "table", "all", "proto", "86")
    assert (theirs["dst"], theirs["table"], theirs["metric"]) == (short(destination), str(table), metric)
    assert (theirs.get("gateway", ""), theirs.get("dev") == "near") == (route.gateway, bool(route.link))
    assert routes.routes(channel, 86, family) == [route]
    assert routes.tables_of_others(channel, 1, family) == ({} if table == 254 else {table: False})
    routes.delete(channel, route, "delete it")
    assert listed(family, "route", "show", "table", "all", "proto", "86") == []


@examples
@given(FAMILIES.flatmap(cidrs), TABLES, st.integers(0, 32765), st.sampled_from(["src", "dst", "fwmark"]), NUMBERS)
def test_a_rule(channel, cidr, table, priority, selector, mark):
    family = family_of(cidr)
    match = {"src": {"source": cidr}, "dst": {"destination": cidr}, "fwmark": {"mark": mark, "mask": mark}}[selector]
    rule = Rule(table, priority, protocol=86, family=family, **match)
    before = listed(family, "rule")
    routes.add(channel, rule, "add it")
    (theirs,) = [each for each in listed(family, "rule") if each not in before]
    assert (theirs["priority"], theirs["table"], theirs["protocol"]) == (priority, str(table), "86")
    assert theirs[selector] == (hex(mark) if selector == "fwmark" else cidr.partition("/")[0])
    assert replace(rule, takes_all=selector == "src") in routes.rules(channel, family)
    routes.delete(channel, rule, "delete it")
    assert listed(family, "rule") == before


@pytest.mark.parametrize("alias", [b"", b"x" * 255, "\N{SNOWMAN}".encode(), b"\xff\xfe"], ids=len)
def test_names_and_aliases_are_any_bytes(channel, alias):
    name = os.fsdecode(b"caf\xe9")
    links.create_veth(channel, name, "far", None, 1400)
    ip("link", "set", name, "alias", "earlier")
    links.change(channel, links.find(channel, name), alias=os.fsdecode(alias), mac="02:00:00:00:00:07", promisc=True)
    theirs = ip("link", "show", name)
    assert b"02:00:00:00:00:07" in theirs and b"PROMISC" in theirs and b"mtu 1400" in theirs
    assert theirs.partition(b" alias ")[2].rstrip(b"\n") == alias
    assert {each.name: each.alias for each in links.every(channel)}[name] == os.fsdecode(alias)


def test_a_new_veths_ends_are_as_the_kernel_describes_them(channel):
    with netns.throwaway() as namespace:
        with netns.entered(namespace):
            inside = Netlink()
        with inside:
            made = links.create_veth(channel, "near", "eth0", (namespace, inside), 1400)
            assert made == (links.find(channel, "near"), links.find(inside, "eth0"))


def test_other_peoples_links_routes_and_rules_are_listed_and_announced(channel, link, caplog):
    announced = events.RoutingEvents()
    for command in (
        "link add bridge0 type bridge",
        "link set far master bridge0",
        "link property add dev near altname a-much-longer-name-than-fits",
        "link add vxlan0 type vxlan id 1 dstport 4789",
        "tuntap add tun0 mode tun",
        "address add 10.1.0.1/24 dev near",
        "route add 10.2.0.0/16 table 70000 nexthop via 10.1.0.2 nexthop via 10.1.0.3",
        "route add 10.3.0.0/16 via inet6 fe80::1 dev near mtu 1400",
        "route add 10.4.0.0/16 encap ip id 1 dst 10.1.0.2 dev near",
        "route add blackhole default table 9",
        "rule add pref 7 uidrange 5-9 ipproto tcp dport 80-90 lookup 9",
        "rule add pref 8 not fwmark 1 lookup 9",
    ):
        ip(*command.split())
    assert {each.name for each in links.every(channel)} == {each["ifname"] for each in json.loads(ip("-j", "link"))}
    assert Route(254, "10.3.0.0/16", link.index, protocol=3) in routes.routes(channel)
    assert Route(254, "10.4.0.0/16", link.index, protocol=3, link_scope=True) in routes.routes(channel)
    assert routes.tables_of_others(channel, 86) == {70000: False, 9: True}
    assert {rule.priority: rule.takes_all for rule in routes.rules(channel) if rule.table == 9} == {7: False, 8: True}
    heard = list(announced.drain())
    assert {"bridge0", "tun0", "vxlan0"} <= {each.link.name for each in heard if isinstance(each, events.LinkChanged)}
    assert events.RouteChanged(Route(70000, "10.2.0.0/16", 0, protocol=3), deleted=False) in heard
    assert caplog.records == []


def test_a_sysctl_is_announced_with_its_link(link):
    announced = events.RoutingEvents()
    for name in ("near", "all"):
        subprocess.run(["sysctl", "-qw", *(f"net.ipv4.conf.{name}.rp_filter={value}" for value in (1, 2))], check=True)
    heard = {each for each in announced.drain() if isinstance(each, events.SysctlChanged)}
    assert heard == {events.SysctlChanged(link.index), events.SysctlChanged(None)}


@pytest.mark.parametrize(
    "change",
    ["add chain t d", "add rule t c accept", "add element t s { 1 }", "add counter t n", "delete table t"],
)
def test_each_change_to_nftables_names_its_table(sealed, change):
    subprocess.run(["nft", "add table t; add chain t c; add set t s { type mark; }"], check=True)
    announced = events.FirewallEvents()
    subprocess.run(["nft", change], check=True)
    assert set(announced.drain()) == {"t"}


def test_threads_do_not_mix_their_messages_up(channel):
    def make(number):
        with Netlink() as own:
            links.create_veth(own, f"near{number}", f"far{number}", None, 1300 + number)
            links.change(own, links.find(own, f"near{number}"), alias=str(number))
            return links.find(own, f"near{number}")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            made = list(threads.map(make, range(40)))
    finally:
        sys.setswitchinterval(interval)
    assert [(each.mtu, each.alias) for each in made] == [(1300 + number, str(number)) for number in range(40)]
