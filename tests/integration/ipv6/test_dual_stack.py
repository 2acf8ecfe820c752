"""Traffic, guards, ports and repair for containers that have IPv6."""

import pytest
from integration.nodes import START, STOP, STORE, audit, configure, on_both_enis
from integration.settling import settle
from integration.tiers import first_of
from vpclab import layout
from vpclab.testing import wait_until

BOTH = {"ip_families": ["ipv4", "ipv6"]}
ONLY = {"ip_families": ["ipv6"]}


@pytest.fixture(scope="module")
def near(boot_shared):
    return boot_shared(**BOTH)


@pytest.fixture(scope="module")
def pair(near):
    return on_both_enis(near)


@pytest.fixture(scope="module")
def lone(boot_shared):
    """Two containers with IPv6 alone: one on a primary ENI, and one on another node's second ENI."""
    return [boot_shared(**ONLY, use_primary_eni=on_primary).add() for on_primary in (True, False)]


@pytest.fixture
def reconfigure(near):
    def rules():
        return near.sh("nft list table ip6 vpcnet")

    def change(**settings):
        configure(near, **BOTH, **settings)
        wait_until(lambda: rules() != usual)

    settle(near)
    usual = rules()
    yield change
    configure(near, **BOTH)
    wait_until(lambda: rules() == usual)


def seen_outside(container):
    return container.fetch(layout.OUTSIDE_IPV6_ADDRESS, wait=2)


def test_containers_of_each_kind_and_eni_reach_each_other_and_the_outside_at_their_own_addresses(lab, pair, lone):
    assert [each.node.devices()[each.address] for each in (*pair, *lone)] == [0, 1, 0, 1]
    everyone = [*pair, *lone]
    for server in everyone:
        with server.serving_peer():
            callers = [each for each in everyone if each is not server]
            assert [each.fetch(server, ipv6=True) for each in callers] == [each.ipv6_address for each in callers]
            assert lab.outside.fetch(server, ipv6=True) == layout.OUTSIDE_IPV6_ADDRESS
            assert server.node.fetch(server, ipv6=True) == server.node.ipv6_address
    assert list(map(seen_outside, everyone)) == [each.ipv6_address for each in everyone]
    assert [each.fetch(lab.outside_address) for each in pair] == [pair[0].node.address] * 2


def test_a_container_without_ipv4_has_no_such_address_and_reaches_ipv4_through_nat64(lab, lone):
    assert [each.sh("ip -4 -oneline address show eth0") for each in lone] == ["", ""]
    assert [len(eni["PrivateIpAddresses"]) for each in lone for eni in each.node.enis()] == [1, 1, 1]
    lab.start_nat64()
    assert all(each.fetch(layout.OUTSIDE_NAT64_ADDRESS).startswith("203.0.113.") for each in lone)


def test_a_start_without_ipv4_needs_no_ec2(lone):
    node = lone[0].node
    node.fault("error", code="InternalError")
    before = node.calls()
    started = node.add_many(40)
    assert len({each.address for each in started}) == 40 and seen_outside(started[-1])
    assert not any(action.startswith(("Assign", "Create")) for action in node.calls() - before)
    node.stop(*started)


def test_no_address_of_a_new_link_looks_for_duplicates_and_check_knows_both(near, pair):
    container = near.add()
    assert container.sh("cat /proc/sys/net/ipv6/conf/eth0/accept_dad") == "0"
    assert "nodad" in container.sh("ip -6 address show eth0 scope global")
    assert "nodad" in near.sh(f"ip -6 address show {container.veth}")
    assert container.result.addresses == [container.address, container.ipv6_address]
    assert {"dst": "::/0", "gw": "fe80::1"} in container.result.json["routes"]
    assert near.cni("CHECK", container.name).ok
    container.sh("ip -6 route del default")
    assert "no IPv6 default route" in near.cni("CHECK", container.name).json["msg"]
    container.stop()


def test_a_container_on_two_networks_answers_on_both(lab, near, pair):
    first = near.add()
    config = {"cniVersion": "1.0.0", "name": "second", "plugins": [{"type": "vpcnet"}]}
    second = near.add("twice", config=config, ifname="net1", netns=first.netns)
    assert all(lab.outside.ping(each, ipv6=True) for each in (first, second))
    near.stop(second, first)


def arrives_with_forged_source(sender, victim, receiver):
    def received():
        return int(receiver.sh("nstat --ignore --zero --noupdate Icmp6InEchos").split()[-2])

    before = received()
    sender.sh(f"ip address add {victim.ipv6_address} dev eth0 nodad")
    sender.ping(receiver, source=victim.ipv6_address, wait=1, ipv6=True)
    sender.sh(f"ip address del {victim.ipv6_address} dev eth0")
    return received() > before


def test_a_container_cannot_send_from_anothers_address_unless_the_guard_is_off(near, pair, lone, reconfigure):
    receivers = (lone[0], near)
    assert not any(arrives_with_forged_source(*pair, each) for each in receivers)
    reconfigure(source_guard=False)
    assert all(arrives_with_forged_source(*pair, each) for each in receivers)


def test_a_container_cannot_reach_the_ipv6_metadata_address_unless_the_guard_is_off(near, pair, reconfigure):
    def code(place):
        url = f"http://[{layout.METADATA_IPV6_ADDRESS}]/latest/meta-data/"
        return place.run(f"curl -gsm5 -o /dev/null -w '%{{http_code}}' '{url}'").stdout

    assert [code(each) for each in (near, *pair)] == ["401", "000", "000"]
    reconfigure(metadata_guard=False)
    assert [code(each) for each in pair] == ["401", "401"]


def publish(node, port, **host):
    return node.add(extra={"runtimeConfig": {"portMappings": [{"hostPort": port, "containerPort": 80, **host}]}})


def test_a_published_port_answers_in_each_family_that_it_names(lab, near, pair):
    every, ipv4, ipv6 = publish(near, 81), publish(near, 82, hostIP="0.0.0.0"), publish(near, 82, hostIP="::")
    assert near.devices()[every.address] == 1
    with every.serving_peer(), ipv4.serving_peer():
        assert lab.outside.fetch(near, 81, ipv6=True) == layout.OUTSIDE_IPV6_ADDRESS
        assert lab.fetch(near, 81) == lab.fetch(near, 82) == layout.CONTROLLER_ADDRESS
        assert [each.fetch(near, 81, ipv6=True) for each in (every, pair[0])] == [
            near.ipv6_address,
            pair[0].ipv6_address,
        ]
        assert near.fetch(near, 81, ipv6=True) == near.ipv6_address
        assert near.sh("curl -sm5 localhost:81") == "169.254.1.1"
        assert lab.outside.fetch(near, 82, wait=2, ipv6=True) == ""
        with ipv6.serving_peer():
            assert lab.outside.fetch(near, 82, ipv6=True) == layout.OUTSIDE_IPV6_ADDRESS
        near.sh("nft delete table ip6 vpcnet_ports")
        wait_until(lambda: lab.outside.fetch(near, 81, wait=1, ipv6=True))
    assert f"[{every.ipv6_address}]:80" in near.sh("vpcnet status")
    near.stop(every, ipv4, ipv6)
    assert "vpcnet_ports" not in near.sh("nft list tables")


DAMAGE = {
    "rules": "while ip -6 rule del priority 1536; do :; done; while ip -6 rule del priority 512; do :; done",
    "routes": "ip -6 route flush table all proto 86",
    "table": "nft delete table ip6 vpcnet",
    "forwarding": "sysctl -w net.ipv6.conf.all.forwarding=0",
    "ENI's link": "ip link set eth1 down",
    "container's link": "ip link set {veth} down",
    "gateway": "ip -6 address flush dev {veth}",
}


@pytest.mark.parametrize("what", first_of(DAMAGE, 3))
def test_the_agent_mends(near, pair, what):
    def state():
        listings = "ip -6 rule | sort; ip -6 route show table all proto 86 | sort; nft list table ip6 vpcnet"
        return near.sh(f"{listings}; ip -6 -brief address show {pair[1].veth}; sysctl net.ipv6.conf.all.forwarding")

    settle(near)
    before = state()
    near.sh(DAMAGE[what].format(veth=pair[1].veth))
    wait_until(lambda: state() == before, 20)
    wait_until(lambda: all(map(seen_outside, pair)), 20)


def test_a_release_forgets_the_connections_of_both_addresses(near, pair):
    def flows(container):
        return near.sh(f"conntrack -L -f ipv6 -s {container.ipv6_address}")

    container = near.add()
    assert seen_outside(container) and seen_outside(pair[0]) and flows(container)
    container.stop()
    wait_until(lambda: not flows(container))
    assert flows(pair[0])


def test_a_lost_store_is_built_again_with_every_address(near, pair, lone):
    def held(node):
        status = node.status()
        return sorted(each["addresses"] for each in status["leases"]), [e["cidr"] for e in status["ipv6_prefixes"]]

    for node in (near, lone[0].node):
        before = held(node)
        node.sh(f"{STOP}; rm {STORE}*; {START}")
        wait_until(lambda node=node, before=before: held(node) == before)
    assert all(map(seen_outside, (*pair, lone[0])))


@pytest.mark.extended
def test_status_who_doctor_and_the_audit_know_both_addresses(near, pair):
    container = pair[1]
    spelt_out = container.ipv6_address.upper() + "/128"
    assert container.ipv6_address in near.sh("vpcnet status")
    assert near.json(f"vpcnet who {spelt_out} --json")["holders"][0]["container_id"] == container.name
    assert near.json(f"vpcnet who {near.ipv6_address} --json")["state"] == "node"
    paths = near.json(f"vpcnet doctor {container.name} --json")["paths"]
    assert [(each["address"], each["breaks_at"]) for each in paths] == [
        (container.address, None),
        (container.ipv6_address, None),
    ]
    assert [each["rule"] for each in audit(near, **BOTH) if each["severity"] != "info"] == []

    settle(near)
    near.sh(f"{STOP}; ip -6 route del {container.ipv6_address}")
    try:
        broken = near.run(f"vpcnet doctor {container.name}").stdout
    finally:
        near.sh(START)
    assert broken.count("It breaks at: routes.") == broken.count("Nothing breaks") == 1


@pytest.mark.extended
def test_the_metrics_count_each_family_and_the_prefixes(near, pair):
    status = near.status()
    configure(near, **BOTH, metrics_listen="9477")
    lines = wait_until(lambda: near.run("curl -sf localhost:9477/metrics").stdout).splitlines()
    wanted = [f'vpcnet_leased_addresses{{family="{family}"}} {len(status["leases"])}' for family in ("ipv4", "ipv6")]
    assert {*wanted, f"vpcnet_ipv6_prefixes {len(near.enis())}"} <= set(lines)


@pytest.mark.extended
def test_a_named_lease_gets_both_addresses_on_the_node_or_on_a_link(lab, near, pair):
    near.sh("ip netns add vm && ip link add tap0 up type veth peer name eth0 netns vm")
    wanted = [{"name": name, "interface": name} for name in ("lo", "tap0")]
    (_, on_node), (_, in_vm) = (near.call("ip_lease", each)["addresses"] for each in wanted)
    near.sh(f"ip -n vm link set eth0 up && ip -n vm address add {in_vm} dev eth0 nodad")
    near.sh("ip -n vm route add ::/0 via fe80::1 dev eth0")
    assert lab.outside.ping(on_node) and lab.outside.ping(in_vm, wait=5)
    assert [near.call("ip_lease", each)["changed"] for each in wanted] == [False, False]
    for each in wanted:
        near.call("ip_lease", {"name": each["name"], "state": "absent"})
    left = near.sh("ip -6 address show lo; ip -6 address show tap0; ip -6 route")
    assert not any(each in left for each in (on_node, in_vm, "fe80::1/64"))


def test_a_prefix_that_ec2_takes_away_is_reported_and_replaced(lab, boot):
    node = boot(**BOTH)
    old = node.add()
    (prefix,) = (each["Ipv6Prefix"] for each in node.enis()[0]["Ipv6Prefixes"])
    lab.ec2.unassign_ipv6_addresses(NetworkInterfaceId=node.eni_id, Ipv6Prefixes=[prefix])
    lab.ec2.create_network_interface(SubnetId=lab.subnet_id, Ipv6Prefixes=[{"Ipv6Prefix": prefix}])
    settle(node)
    assert node.status()["leases"][0]["lost"]
    lost = [each["subject"] for each in audit(node, **BOTH) if each["rule"] == "lease_address_lost"]
    assert lost == [old.ipv6_address]
    assert seen_outside(node.add()) and old.fetch(lab.outside_address)
