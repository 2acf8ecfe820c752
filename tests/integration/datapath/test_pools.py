"""Named pools are kept apart by their security groups, on one node as between two, whatever is missing."""

import itertools
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from integration.datapath.stations import PORT, leaks, station, tries
from integration.nodes import START, STATE, STOP, configure, link_of, no_packet_lost
from integration.pool_networks import eni_with, offer_pools
from integration.settling import settle
from vpclab import layout
from vpclab.testing import wait_until
from vpclab.testing.containers import CniCall, Container

DUAL_STACK = {"ip_families": ["ipv4", "ipv6"]}
HIGH_PORT = 7000


@pytest.fixture(scope="module")
def groups(lab):
    return {name: lab.create_group(name) for name in ("payments", "back")}


@pytest.fixture(scope="module")
def settings(lab, groups):
    subnet = lab.create_subnet("10.0.64.0/24", ipv6_cidr="2001:db8:1:a40::/64")
    pools = {
        "payments": {"security_groups": [groups["payments"]], "subnets": [subnet], "warm_ip_target": 3},
        "back": {"security_groups": [groups["back"]], "warm_ip_target": 1},
    }
    return {"pools": pools, "source_guard": False, **DUAL_STACK}


@pytest.fixture(scope="module")
def node(boot_shared, settings):
    return boot_shared(**settings)


@contextmanager
def stations_on(node):
    networks = {"front": "vpcnet", "back": "back", "payments": "payments", "ledger": "payments"}
    with ExitStack() as stack:
        found = {name: stack.enter_context(station(name, node.add(network=each))) for name, each in networks.items()}
        yield SimpleNamespace(**found, node=stack.enter_context(station("node", node, (PORT, HIGH_PORT))))


@pytest.fixture(scope="module")
def here(node):
    with stations_on(node) as found:
        yield found


@pytest.fixture(scope="module")
def far(boot_shared):
    with station("far", boot_shared(**DUAL_STACK).add()) as found:
        yield found


@pytest.fixture
def stopped_agent(node, here):
    node.sh(STOP)
    yield
    node.sh(START)
    wait_until(lambda: node.succeeds("nft list table ip6 vpcnet"))


@contextmanager
def admitting(lab, group, *sources):
    for source in sources:
        lab.admit(group, source)
    try:
        yield
    finally:
        for source in sources:
            lab.revoke(group, source)


def eni_of(node, member):
    return eni_with(node, member.place.address)


def assert_groups_decide(lab, groups, here, far):
    strangers = (here.front, here.back, far)
    assert leaks([each for caller in strangers for each in tries(caller, here.payments)]) == []
    assert leaks(tries(here.payments, here.back)) == []
    for caller, callee in ((here.ledger, here.payments), (here.payments, here.front), (here.payments, far)):
        assert caller.seen_as(*callee.addresses) == caller.addresses
    assert all(here.node.seen_as(*here.payments.addresses))
    with admitting(lab, groups["payments"], lab.security_group_id, groups["back"]):
        for caller in strangers:
            assert caller.seen_as(*here.payments.addresses) == caller.addresses


def borrowings(here):
    """From each address of another pool, to where that one's groups and routes would lead."""
    return [
        *tries(here.front, here.payments, sources=here.ledger.addresses),
        *tries(here.back, here.payments, sources=here.ledger.addresses),
        *tries(here.front, here.back, sources=here.ledger.addresses),
        *tries(here.payments, here.front, sources=here.back.addresses),
        *tries(here.payments, here.back, sources=here.front.addresses),
    ]


def test_a_pool_is_unreachable_until_its_group_admits_the_caller(lab, groups, here, far):
    assert_groups_decide(lab, groups, here, far)


def test_that_holds_with_no_table_no_agent_and_a_strict_check_of_sources(lab, groups, node, here, far, stopped_agent):
    node.sh("nft flush ruleset; for each in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 1 >$each; done")
    assert_groups_decide(lab, groups, here, far)
    with admitting(lab, groups["back"], lab.security_group_id, groups["payments"]):
        assert leaks(borrowings(here)) == []
    node.sh(f"sysctl -qw net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.{here.payments.place.veth}.rp_filter=0")
    of_the_eni = eni_of(node, here.payments)["PrivateIpAddress"]
    own_services = tries(here.payments, here.node, [*here.node.addresses, "169.254.1.1", of_the_eni])
    with admitting(lab, groups["payments"], lab.security_group_id):
        assert leaks([*own_services, *tries(far, here.node, [of_the_eni])]) == []
    assert here.front.seen_as(*here.node.addresses) == here.front.addresses


def test_a_downed_eni_cuts_its_pool_off_and_opens_no_way_round(node, here, stopped_agent):
    node.sh(f"nft flush ruleset; ip link set {link_of(node, eni_of(node, here.payments))} down")
    assert leaks([*tries(here.payments, here.front), *tries(here.front, here.payments)]) == []
    assert here.ledger.seen_as(*here.payments.addresses) == here.ledger.addresses
    node.sh(START)
    wait_until(lambda: all(here.payments.place.ping(each, wait=1) for each in here.front.addresses))


def test_a_lost_store_changes_no_route_and_costs_no_packet(lab, groups, node, here, far):
    def routing():
        return sorted(node.sh("for v in 4 6; do ip -$v rule; ip -$v route show table all proto 86; done").splitlines())

    before = routing()
    with no_packet_lost(here.payments.place, far.place.address):
        node.sh(f"{STOP}; rm {STATE}/*; {START}; vpcnet wait-ready --timeout 60")
    assert routing() == before
    assert_groups_decide(lab, groups, here, far)


def test_the_nodes_services_are_closed_to_a_pool_and_to_whom_it_admits(lab, groups, node, here, far):
    of_the_eni = [eni_of(node, here.payments)["PrivateIpAddress"]]
    node.sh("ip address add 192.0.2.9 dev lo")
    assert here.front.seen_as("192.0.2.9", port=HIGH_PORT) == [here.front.place.address]
    with admitting(lab, groups["payments"], lab.security_group_id):
        attempts = tries(far, here.node, of_the_eni)
        for port in (PORT, HIGH_PORT):
            attempts += tries(here.payments, here.node, [*here.node.addresses, "169.254.1.1", "192.0.2.9"], port=port)
        assert leaks(attempts) == []
    node.sh("ip address del 192.0.2.9/32 dev lo")


def test_the_table_stands_in_for_a_filter_that_waits_for_a_chained_plugin(lab, groups, node, here):
    config = {"cniVersion": "1.0.0", "name": "payments", "type": "vpcnet", "pool": "payments"}
    with admitting(lab, groups["back"], lab.security_group_id), station("new", node.add(config=config)) as new:
        assert leaks([*tries(new, here.node), *tries(new, here.back, sources=here.front.addresses)]) == []
        assert new.seen_as(*here.front.addresses) == new.addresses


def test_a_published_port_is_refused_with_the_cause(node, here):
    ports = {"runtimeConfig": {"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]}}
    before = node.status()["leases"]
    with pytest.raises(AssertionError, match="would bypass that pool's security groups"):
        node.add(network="payments", extra=ports)
    assert [each["address"] for each in node.status()["leases"]] == [each["address"] for each in before]


@contextmanager
def services(node, here):
    """As kube-proxy makes them: a cluster address for each backend, and node ports with and without masquerade."""
    script, addresses = "", {}
    for family, ip in enumerate(("ip", "ip6")):
        rules, leaving = [], ["meta mark & 0x4000 != 0 masquerade fully-random"]
        for number, backend in enumerate((here.payments, here.front), 1):
            own = backend.addresses[family]
            address = (f"172.20.0.{number}", f"fd00:20::{number}")[family]
            addresses.setdefault(backend, []).append(address)
            rules.append(f"{ip} daddr {address} {ip} saddr {own} meta mark set meta mark | 0x4000")
            rules.append(f"{ip} daddr {address} dnat to {own}")
        target = (f"{here.payments.addresses[0]}:{PORT}", f"[{here.payments.addresses[1]}]:{PORT}")[family]
        for kind, (port, mark) in itertools.product(("tcp", "udp"), ((30001, 0x4000), (30002, 0))):
            rules.append(f"fib daddr type local {kind} dport {port} meta mark set meta mark | {mark} dnat to {target}")
        chains = {"prerouting": (-100, rules), "output": (-100, rules), "postrouting": (100, leaving)}
        script += f"table {ip} proxy {{\n"
        for hook, (priority, lines) in chains.items():
            script += f"chain {hook} {{ type nat hook {hook} priority {priority}; {'; '.join(lines)}; }}\n"
        script += "}\n"
    node.sh("nft --file -", input=script)
    try:
        yield addresses
    finally:
        node.sh("nft delete table ip proxy; nft delete table ip6 proxy")


def test_services_work_both_ways_and_only_as_the_groups_allow(lab, groups, node, here, far):
    with services(node, here) as cluster:
        by_node_port = [
            each for port in (30001, 30002) for each in tries(far, here.payments, here.node.addresses, port=port)
        ]
        assert leaks([*tries(here.front, here.payments, cluster[here.payments]), *by_node_port]) == []
        assert here.payments.seen_as(*cluster[here.front]) == here.payments.addresses
        assert here.ledger.seen_as(*cluster[here.payments]) == here.ledger.addresses
        for caller in (here.payments, here.node):
            assert all(caller.seen_as(*cluster[here.payments]))
        with admitting(lab, groups["payments"], lab.security_group_id):
            assert here.front.seen_as(*cluster[here.payments]) == here.front.addresses
            assert all(far.seen_as(*here.node.addresses, port=30001))
            assert leaks(tries(far, here.payments, here.node.addresses, port=30002)) == []


@contextmanager
def behind_a_link(node, name, addresses=()):
    """A host behind the node's link of this name, as a guest, a bridge's container or a tunnel's far end is."""
    node.sh(f"ip netns add {name} && ip link add {name} up type veth peer name eth0 netns {name}")
    try:
        node.sh(f"ip netns exec {name} sysctl -qw net.ipv6.conf.eth0.accept_dad=0 && ip -n {name} link set eth0 up")
        if callable(addresses):
            addresses = addresses()
        else:
            node.sh(f"ip address add 169.254.1.1/32 scope link dev {name}; ip address add fe80::1/64 nodad dev {name}")
            node.sh(" && ".join(f"ip route add {each} dev {name}" for each in addresses))
        for address, gateway in zip(addresses, ("169.254.1.1", "fe80::1")):
            node.sh(f"ip -n {name} address add {address} dev eth0")
            node.sh(f"ip -n {name} route add default via {gateway} dev eth0 onlink")
        place = Container(node, name, addresses[0], f"/run/netns/{name}", ipv6_address=addresses[1])
        with station(name, place) as found:
            yield found
    finally:
        node.sh(f"ip link delete {name}; ip netns delete {name}")


@pytest.mark.extended
def test_a_bridge_or_tunnel_reaches_a_pool_only_as_the_node_and_through_its_group(lab, groups, node, here):
    with behind_a_link(node, "side", ("172.30.0.9", "fd00:30::9")) as side:
        assert side.seen_as(*here.front.addresses) == side.addresses
        forged = tries(side, here.payments, sources=here.ledger.addresses)
        assert leaks([*tries(side, here.payments), *forged, *tries(here.payments, side)]) == []
        rules = "iifname side masquerade"
        node.sh(["nft", f"table inet side {{ chain out {{ type nat hook postrouting priority 100; {rules}; }}; }}"])
        assert leaks(tries(side, here.payments)) == []
        with admitting(lab, groups["payments"], lab.security_group_id):
            assert side.seen_as(*here.payments.addresses) == ["169.254.2.1", "100::1:1"]
        node.sh("nft delete table inet side")
    # IPVS, like this, sends another's packet as the node's own.
    assert leaks(tries(here.node, here.payments, sources=here.front.addresses)) == []


@pytest.mark.extended
def test_a_vpn_that_goes_before_all_rules_takes_nothing_of_a_pool(node, here, far):
    def first_rule():
        return int(node.sh("ip rule | grep 'proto 86'").partition(":")[0])

    with behind_a_link(node, "vpn", ("172.30.0.9", "fd00:30::9")):
        node.sh("ip route add default dev vpn table 51820; ip rule add priority 99 to 10.0.0.0/16 lookup 51820")
        wait_until(lambda: first_rule() < 98)
        with no_packet_lost(here.payments.place, far.place.address):
            node.sh("ip rule delete priority 99")
            wait_until(lambda: first_rule() == 400)


@pytest.mark.extended
def test_named_leases_are_their_pools_too(lab, groups, node, here, far):
    def lease(name, interface):
        return node.call("ip_lease", {"name": name, "interface": interface, "pool": "payments"})["addresses"]

    on_lo = lease("service", "lo")
    with behind_a_link(node, "guest", lambda: lease("vm", "guest")) as guest:
        attempts = [*tries(guest, here.back), *tries(guest, here.node)]
        for caller in (here.front, here.back, far):
            attempts += [*tries(caller, guest), *tries(caller, here.node, on_lo)]
        assert leaks(attempts) == []
        assert here.ledger.seen_as(*guest.addresses, *on_lo) == here.ledger.addresses * 2
        assert guest.seen_as(*here.ledger.addresses, *here.front.addresses) == guest.addresses * 2
        with admitting(lab, groups["payments"], lab.security_group_id):
            assert far.seen_as(*guest.addresses, *on_lo) == far.addresses * 2
            assert here.front.seen_as(*guest.addresses) == here.front.addresses
        for name in ("vm", "service"):
            node.call("ip_lease", {"name": name, "state": "absent"})


@pytest.mark.extended
def test_a_container_on_two_pools_networks_is_in_each_by_that_link(node, here):
    both = node.add()
    config = {"cniVersion": "1.0.0", "name": "payments", "type": "vpcnet", "pool": "payments", "guardAtOnce": True}
    (second,) = node.cni_many([CniCall("ADD", both.name, config, ifname="eth1")])
    with station("both", both) as found:
        assert here.ledger.seen_as(*second.addresses) == here.ledger.addresses
        assert here.front.seen_as(*found.addresses) == here.front.addresses
        assert leaks([*tries(here.front, found, second.addresses), *tries(found, here.payments)]) == []
        for source, target in zip(second.addresses, here.payments.addresses):
            assert found.seen_as(target, source=source) == [source]
    assert node.cni_many([CniCall("DEL", both.name, config, ifname="eth1")])[0].ok


@pytest.mark.extended
def test_a_resolver_on_the_node_is_closed_and_the_vpcs_own_services_are_not(lab, node, here):
    """NodeLocal DNSCache listens on a link of its own, and has its packets go untracked."""
    cache = "169.254.20.10"
    node.sh(f"ip link add nodelocaldns type veth && ip address add {cache}/32 dev nodelocaldns")
    untracked = f"chain in {{ type filter hook prerouting priority -300; ip daddr {cache} notrack; }}"
    node.sh(["nft", f"table ip cache {{ {untracked}; }}"])
    assert here.front.seen_as(cache) == [here.front.place.address]
    assert leaks(tries(here.payments, here.node, [cache])) == []
    node.sh("nft delete table ip cache; ip link delete nodelocaldns")
    assert here.payments.place.ping(layout.CONTROLLER_ADDRESS)


@pytest.mark.extended
def test_pools_come_grow_and_go_on_a_live_node_and_come_back_after_a_reboot(lab, groups, settings, boot, far):
    node = boot("m5.xlarge", **DUAL_STACK)
    first = node.add()
    pools = {"payments": {"security_groups": [groups["payments"]], "warm_ip_target": 1}}
    with no_packet_lost(first, far.place.address):
        configure(node, pools=pools, **DUAL_STACK)
        offer_pools(node, pools)
        oldest = node.add(network="payments")
    with no_packet_lost(oldest, first.address), no_packet_lost(oldest, far.place.ipv6_address):
        crowd = node.add_many(14, network="payments")
        devices = node.devices()
        on_the_next = next(each for each in crowd if devices[each.address] != devices[oldest.address])
        with station("oldest", oldest) as one, station("on the next ENI", on_the_next) as other:
            assert other.seen_as(*one.addresses, *far.addresses) == other.addresses * 2
            configure(node, **DUAL_STACK)
            node.stop(*(each for each in crowd if each is not on_the_next))
            settle(node)
            with station("first", first) as front:
                assert leaks([*tries(front, one), *tries(front, other)]) == []
    lab.set_link(eni_of(node, one)["NetworkInterfaceId"], False)
    wait_until(lambda: f"from {oldest.address} iif lo" not in node.sh("ip rule"))
    assert (oldest.ping(first.address, wait=1), oldest.ping(on_the_next.address)) == (False, True)
    lab.set_link(eni_of(node, one)["NetworkInterfaceId"], True)
    configure(node, **settings)
    node.reboot()
    node.sh("vpcnet wait-ready --timeout 120")
    offer_pools(node, settings["pools"])
    with stations_on(node) as after:
        assert_groups_decide(lab, groups, after, far)
    node.stop(*node.containers)
    configure(node, **DUAL_STACK)
    wait_until(lambda: "prohibit" not in node.sh("ip rule; ip -6 rule") and "fence" not in node.sh("nft list ruleset"))
