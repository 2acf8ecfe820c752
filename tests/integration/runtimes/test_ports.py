"""Published ports, asked for as a CNI runtime does it."""

import json

import pytest
from integration.nodes import START, STATE, STOP, audit, fetch, kill_agent, peer_echo
from integration.runtimes.port_users import is_held, udp_answer, udp_server
from integration.runtimes.workloads import SERVER, peer_seen
from vpclab.testing import CniCall, wait_until
from vpclab.testing.node import IMAGE

GATEWAY = "169.254.1.1"
COULD_NOT_CONNECT = 7  # curl's exit status


@pytest.fixture(scope="module")
def shared(boot_shared):
    return boot_shared(warm_ip_target=6)


@pytest.fixture
def publish(shared):
    started = []

    def add(*mappings, name=None):
        started.append(shared.add(name, **asking(*mappings)))
        return started[-1]

    yield add
    shared.stop(*(each for each in started if each in shared.containers))
    assert "vpcnet_ports" not in shared.sh("nft list tables")


def asking(*mappings):
    return {"extra": {"runtimeConfig": {"portMappings": list(mappings)}}}


def found_by_the_audit(node, rule):
    return [each["subject"] for each in audit(node, warm_ip_target=6) if each["rule"] == rule]


def tcp(port, **more):
    return {"hostPort": port, "containerPort": 80, "protocol": "tcp", **more}


def test_a_port_answers_hosts_the_node_its_container_and_a_neighbour(lab, shared, publish):
    web, neighbour = publish(tcp(8080)), publish()
    with peer_echo(web, 80):
        seen = [fetch(place, f"{shared.address}:8080") for place in (lab, shared, web, neighbour)]
        assert seen == ["10.0.0.1", shared.address, GATEWAY, neighbour.address]
        assert fetch(shared, "127.0.0.1:8080") == GATEWAY
    listed = {"protocol": "tcp", "host_address": None, "host_port": 8080, "address": web.address, "container_port": 80}
    assert shared.status()["ports"] == [listed]
    assert shared.sh("vpcnet status").splitlines()[-1].split() == ["*:8080/tcp", f"{web.address}:80"]


def test_a_port_of_another_host_is_not_caught(lab, shared, publish):
    web = publish(tcp(80))
    with peer_echo(web, 80):
        assert [fetch(place, lab.outside_address) for place in (shared, web)] == [shared.address] * 2


def test_a_port_on_localhost_is_closed_to_everybody_else(lab, shared, publish):
    web, neighbour = publish(tcp(8080, hostIP="127.0.0.1")), publish()
    neighbour.sh("ip address flush dev lo && sysctl -qw net.ipv4.conf.all.route_localnet=1")
    with peer_echo(web, 80):
        assert fetch(shared, "127.0.0.1:8080") == GATEWAY
        assert fetch(lab, f"{shared.address}:8080", 1) == fetch(neighbour, "127.0.0.1:8080", 1) == ""


def test_a_container_with_a_port_cannot_reach_the_nodes_localhost(shared, publish):
    web = publish(tcp(8080))
    web.sh("ip address flush dev lo && sysctl -qw net.ipv4.conf.all.route_localnet=1")
    with peer_echo(shared, 9999):
        assert (fetch(web, f"{shared.address}:9999"), fetch(web, "127.0.0.1:9999", 1)) == (web.address, "")


def test_a_udp_sender_follows_the_port_from_nobody_to_a_container_to_the_next_and_to_the_node(lab, shared, publish):
    # containerd and Nomad write the keys as Go does.
    mapping = {"HostPort": 5353, "ContainerPort": 53, "Protocol": "UDP", "HostIP": ""}
    assert udp_answer(lab, shared.address, 5353) == "Connection refused"
    for name in ("first", "second"):
        dns = publish(mapping)
        with udp_server(dns, 53, name):
            assert udp_answer(lab, shared.address, 5353) == name
        dns.stop()
    with udp_server(shared, 5353, "node"):
        assert udp_answer(lab, shared.address, 5353) == "node"


def test_of_a_container_and_a_program_of_the_node_the_second_is_refused(shared, publish):
    with peer_echo(shared, 8080), udp_server(shared, 53, "node"):
        assert fetch(shared, "127.0.0.1:8080")
        for mappings in ([tcp(8079), tcp(8080)], [tcp(8079), tcp(53, protocol="udp", hostIP=shared.address)]):
            assert "a program on the node has that port" in shared.cni("ADD", "late", **asking(*mappings)).json["msg"]
            assert not is_held(shared, 8079) and not shared.devices()
    web = publish(tcp(8080), tcp(53, protocol="udp"))
    assert is_held(shared, 8080) and is_held(shared, 53, "udp", "127.0.0.1")
    web.stop()
    assert not is_held(shared, 8080) and not is_held(shared, 53, "udp")


def test_a_port_stays_held_without_the_agent_until_its_container_has_gone(lab, shared, publish):
    _web, dead = publish(tcp(8080)), publish(tcp(8081))
    kill_agent(shared)
    assert is_held(shared, 8080)
    shared.sh(f"{STOP}; ip link delete {dead.veth}; nft delete table ip vpcnet_ports")
    try:
        wait_until(lambda: not is_held(shared, 8081))
        assert is_held(shared, 8080)
        assert lab.run(["curl", "--max-time", "10", f"{shared.address}:8080"]).returncode == COULD_NOT_CONNECT
    finally:
        shared.sh(START)


def test_podman_which_binds_after_its_call_publishes_restarts_and_is_refused_like_any_other(lab, shared, publish):
    web = shared.podman_run(options=["-p", "8081:80", "-p", "8081:80/udp"], command=SERVER)
    shared.sh(f"podman restart --time=0 {web.name}")
    wait_until(lambda: peer_seen(lab, f"{shared.address}:8081") == "10.0.0.1")
    assert is_held(shared, 8081) and is_held(shared, 8081, "udp")
    publish(tcp(8080))
    on_its_bridge = shared.run(["podman", "run", "--rm", "--network=podman", "-p", "8080:80", IMAGE, "true"])
    assert "address already in use" in on_its_bridge.stderr
    web.stop()


@pytest.mark.extended
def test_a_port_that_portmap_has_is_refused_and_one_that_it_takes_later_is_reported(shared, publish):
    ipam = {"type": "host-local", "subnet": "172.30.0.0/24"}
    plugins = [{"type": "ptp", "ipam": ipam}, {"type": "portmap"}]
    other = {"cniVersion": "1.0.0", "name": "other", "plugins": plugins}
    publish(tcp(8080), name="ours")
    theirs = shared.add("theirs", config=other, **asking(tcp(8080), tcp(8081, hostIP="127.0.0.1")))
    assert "8081/tcp leads to theirs at 172.30.0." in shared.cni("ADD", "late", **asking(tcp(8081))).json["msg"]
    publish(tcp(8081, hostIP=shared.address))
    assert found_by_the_audit(shared, "port_not_held") == ["ours"]
    theirs.stop()


def test_a_container_on_two_networks_keeps_its_port_while_it_has_either(lab, shared):
    first = shared.add("both", **asking(tcp(8080)))
    other = {"cniVersion": "1.0.0", "name": "other", "plugins": [{"type": "vpcnet"}]}
    second = {"config": other, "ifname": "eth1", **asking(tcp(8080))}
    address = shared.cni("ADD", "both", **second).address
    assert f"8080 : {first.address} ." in shared.sh("nft list table ip vpcnet_ports")
    assert shared.cni("DEL", "both").ok
    assert f"8080 : {address} ." in shared.sh("nft list table ip vpcnet_ports")
    assert is_held(shared, 8080)
    assert shared.cni("DEL", "both", **second).ok
    assert not is_held(shared, 8080)


def test_a_start_and_a_stop_change_only_their_own_elements(shared, publish):
    publish(tcp(8080))
    listing = "nft --handle list table ip vpcnet_ports; find /run/vpcnet -path '*/ports*' -type f -printf '%i %T@\\n'"
    before = shared.sh(listing)
    publish(tcp(8081)).stop()
    assert shared.sh(listing) == before


def test_a_stale_ruleset_leads_to_no_other_container_and_its_flows_are_forgotten(lab, shared, publish):
    mappings = [tcp(8080), tcp(53, protocol="udp")]
    gone = publish(*mappings)
    saved = shared.sh("nft list table ip vpcnet_ports")
    gone.stop()
    heir = shared.add(env={"CNI_ARGS": f"IP={gone.address}"})
    dns = publish(mappings[1], tcp(54, protocol="udp"))
    with peer_echo(heir, 80), udp_server(heir, 80, "heir"), udp_server(dns, 80, "dns"):
        shared.sh(STOP)
        try:
            shared.sh("nft --file -", input=f"delete table ip vpcnet_ports\n{saved}")
            assert fetch(lab, f"{shared.address}:8080", 1) == ""
            assert udp_answer(lab, shared.address, 54) == "Connection refused"
        finally:
            shared.sh(START)
        assert [udp_answer(lab, shared.address, port) for port in (53, 54)] == ["dns", "dns"]
        assert "8080" not in shared.sh("nft list table ip vpcnet_ports")
        element = "element ip vpcnet_ports on_all_addresses"
        shared.sh(f"nft 'delete {element} {{ udp . 53 }}; add {element} {{ udp . 53 : {heir.address} . 80 }}'")
        wait_until(lambda: f"udp . 53 : {dns.address} " in shared.sh("nft list table ip vpcnet_ports"))


@pytest.mark.parametrize(
    ("mappings", "cause"),
    [
        ([tcp(8080)], "8080/tcp leads to first"),
        ([tcp(8080, hostIP="127.0.0.1")], "8080/tcp leads to first"),
        ([tcp(81), tcp(81, containerPort=81)], "twice"),
        ([tcp(0)], "from 1 to 65535"),
        ([tcp("81")], "whole number"),
        ([tcp(81, protocol="tcp } flush ruleset")], "tcp, udp or sctp"),
        ([tcp(81, hostIP="::1")], "use 127.0.0.1"),
        ([tcp(port) for port in range(10000, 14097)], "at most 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_port_that_cannot_be_published_fails_the_start_and_leaves_nothing(lab, shared, publish, mappings, cause):
    first = publish(tcp(8080), name="first")
    answer = shared.cni("ADD", "second", **asking(*mappings))
    assert (answer.json["code"], cause in answer.json["msg"]) == (7, True), answer.json
    assert list(shared.devices()) == [first.address]
    with peer_echo(first, 80):
        assert fetch(lab, f"{shared.address}:8080") == "10.0.0.1"


def test_the_most_ports_and_one_port_for_two_protocols_or_addresses(lab, shared, publish):
    many = publish(*(tcp(port) for port in range(10000, 14096)))
    publish(tcp(10000, protocol="udp"), tcp(10000, protocol="sctp"), tcp(81, hostIP="127.0.0.1"))
    publish(tcp(81, hostIP="127.0.0.2"))
    with peer_echo(many, 80):
        assert fetch(lab, f"{shared.address}:14095") == "10.0.0.1"


def test_of_starts_at_once_each_gets_its_own_port_and_only_one_a_port_that_all_want(shared):
    own = [CniCall("ADD", f"own{number}", **asking(tcp(9000 + number))) for number in range(8)]
    rivals = [CniCall("ADD", f"rival{number}", **asking(tcp(8080))) for number in range(4)]
    results = shared.cni_many(own + rivals)
    published = sorted(each["host_port"] for each in shared.status()["ports"])
    rules = shared.sh("nft list table ip vpcnet_ports")
    shared.cni_many([CniCall("DEL", call.id) for call in own + rivals])
    assert published == [8080, *range(9000, 9008)]
    assert sum(each.ok for each in results) == 9
    assert all(f"tcp . {9000 + number} : {each.address} . 80" in rules for number, each in enumerate(results[:8]))


def test_the_port_of_a_container_that_ended_without_a_del_is_free_at_once(lab, shared, publish):
    dead = publish(tcp(8080))
    shared.sh(f"ip link delete {dead.veth}")
    assert "firewall_drift" not in shared.run("vpcnet doctor --json").stdout
    with peer_echo(publish(tcp(8080)), 80):
        assert fetch(lab, f"{shared.address}:8080") == "10.0.0.1"


@pytest.mark.extended
def test_ports_outlast_a_flush_a_killed_agent_and_a_lost_store(lab, boot):
    node = boot()
    web = node.add(**asking(tcp(8080)))

    def answers():
        return (fetch(lab, f"{node.address}:8080", 1), fetch(node, "localhost:8080", 1)) == ("10.0.0.1", GATEWAY)

    with peer_echo(web, 80):
        node.sh(f"nft flush ruleset; sysctl -w net.ipv4.conf.{web.veth}.route_localnet=0")
        wait_until(answers)
        kill_agent(node)
        assert answers()
        node.sh(f"{STOP}; rm -r {STATE}/*; {START}; vpcnet wait-ready")
        assert answers()
        node.sh(f"{STOP}; nft flush map ip vpcnet_ports on_all_addresses")
        assert ("firewall_drift", "published ports") in [(each["rule"], each["subject"]) for each in audit(node)]
        node.sh(START)
        wait_until(answers)
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    assert "vpcnet" not in node.sh("nft list tables")


def test_a_request_that_ports_make_too_long_names_their_limit(shared):
    mappings = [tcp(port, hostIP="127.0.0.1") for port in range(49152, 65536)]
    assert "at most 4096 ports" in shared.cni("ADD", "many", **asking(*mappings)).json["msg"]
    assert shared.cni("DEL", "many", **asking(*mappings)).ok


@pytest.mark.extended
def test_ports_are_held_again_after_their_holder_and_its_socket_and_a_thief_is_reported(boot):
    node = boot(warm_ip_target=6)
    assert not node.succeeds("systemctl is-active vpcnet-ports.service")
    web = node.add("web", **asking(tcp(8080), tcp(8081)))
    node.sh("systemctl kill --signal KILL vpcnet-ports.service")
    wait_until(lambda: node.succeeds("systemctl is-active vpcnet-ports.service") and is_held(node, 8080))
    node.sh("systemctl stop vpcnet-ports.socket vpcnet-ports.service")
    assert "cannot hold published ports" in node.cni("ADD", "late", **asking(tcp(8082))).json["msg"]
    assert found_by_the_audit(node, "agent_down") == ["vpcnet-ports.socket"]
    with peer_echo(node, 8080):
        node.play("vpcnet.cni.site", vars={"vpcnet_warm_ip_target": 6, "vpcnet_cooldown": 0})
        wait_until(lambda: is_held(node, 8081))
        assert found_by_the_audit(node, "port_not_held") == ["web"]
    wait_until(lambda: node.succeeds("vpcnet doctor"))
    assert is_held(node, 8080)
    web.stop()
    wait_until(lambda: not node.succeeds("systemctl is-active vpcnet-ports.service"))


@pytest.mark.extended
def test_a_podman_that_is_told_to_bind_no_port_has_them_held(boot):
    node = boot()
    node.put("/etc/containers/containers.conf.d/ports.conf", "[engine]\nenable_port_reservation = false\n")
    node.podman_run(options=["-p", "8080:80"])
    assert is_held(node, 8080)


@pytest.mark.extended
def test_a_ruleset_that_is_loaded_at_boot_loses_its_ports_before_the_first_start(boot):
    node = boot()
    node.add(**asking(tcp(8080)))
    node.sh("(echo flush ruleset; nft list ruleset) >/etc/nftables.conf; systemctl enable nftables")
    node.reboot()
    node.sh("vpcnet wait-ready; systemctl is-active nftables")
    node.add()
    assert "vpcnet_ports" not in node.sh("nft list tables")


@pytest.mark.extended
def test_a_user_who_chains_portmap_keeps_it(lab, boot):
    node = boot()
    node.call("cni_config", {"chained_plugins": [{"type": "portmap", "capabilities": {"portMappings": True}}]})
    assert json.loads(node.read("/etc/cni/net.d/10-vpcnet.conflist"))["plugins"][0]["capabilities"] == {"ips": True}
    with peer_echo(node.podman_run(options=["-p", "8080:80"]), 80):
        assert fetch(lab, f"{node.address}:8080") == "10.0.0.1"
    assert "CNI-HOSTPORT-DNAT" in node.sh("iptables-save")
    assert "vpcnet_ports" not in node.sh("nft list tables")
