"""What holds while somebody has flushed the rule set or loaded an old one, and what our table does to others'."""

import os

import pytest
from integration.nodes import START, STOP, configure, fetch, link_of, on_both_enis, peer_echo, running
from integration.settling import settle
from vpclab import layout
from vpclab.testing import wait_until

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.guards import filters

DUAL_STACK = {"ip_families": ["ipv4", "ipv6"]}
METADATA = (layout.METADATA_ADDRESS, "[fd00:ec2::254]")
# It goes on from one port until it is answered.
PINGER = """
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as client:
    client.settimeout(0.2)
    client.sendto(b"hello", (sys.argv[1], 7))
    print("sent", flush=True)
    while True:
        client.sendto(b"hello", (sys.argv[1], 7))
        try:
            sys.exit(print(client.recv(99).decode()))
        except TimeoutError:
            pass
"""
PEER_TELLER = """
import socket
with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("", 7))
    print("listening", flush=True)
    while True:
        peer = server.recvfrom(99)[1]
        server.sendto(peer[0].encode(), peer)
"""


@pytest.fixture(scope="module")
def shared(boot_shared):
    return boot_shared(**DUAL_STACK)


@pytest.fixture(scope="module")
def pair(shared):
    return on_both_enis(shared)


@pytest.fixture
def stopped_agent(shared, pair):
    """Call it to stop the agent. It is back, with our table, after the test."""
    yield lambda: shared.sh(STOP)
    shared.sh(START)
    wait_until(lambda: shared.succeeds("vpcnet doctor"))


def nft_of(system, node, *arguments, script=""):
    """Another system's nft in the node's network, as one in a container's image is."""
    image = os.open(layout.BUILD / "lab" / system, os.O_RDONLY)
    try:
        return node.run(["chroot", f"/proc/self/fd/{image}", "nft", *arguments], input=script, pass_fds=[image])
    finally:
        os.close(image)


def gets_token(place, address):
    request = ["curl", "-sfgm1", "-XPUT", "-HX-aws-ec2-metadata-token-ttl-seconds: 60"]
    return place.succeeds([*request, f"http://{address}/latest/api/token"])


def forges(sender, source):
    """Whether a ping from this address reaches the node."""
    counter, gateway = ("Icmp6InEchos", sender.node.ipv6_address) if ":" in source else ("IcmpInEchos", "169.254.1.1")

    def received():
        return int(sender.node.sh(f"nstat --ignore --zero --noupdate {counter}").split()[-2])

    before = received()
    is_own = source in (sender.address, sender.ipv6_address)
    if not is_own:
        sender.sh(f"ip address add {source} dev eth0 {'nodad' if ':' in source else ''}")
    sender.ping(gateway, source=source, wait=1)
    if not is_own:
        sender.sh(f"ip address del {source}/{128 if ':' in source else 32} dev eth0")
    return received() > before


def test_the_guards_hold_with_no_table_and_no_agent(shared, pair, stopped_agent):
    port = {"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}
    web = shared.add(extra={"runtimeConfig": {"portMappings": [port]}})
    web.sh("ip address flush dev lo && sysctl -qw net.ipv4.conf.all.route_localnet=1")
    stopped_agent()
    shared.sh("nft flush ruleset; sysctl -qw net.ipv4.conf.all.rp_filter=2")
    assert [gets_token(shared, address) for address in METADATA] == [True, True]
    for container, victim in (pair, pair[::-1]):
        assert [gets_token(container, address) for address in METADATA] == [False, False]
        assert [forges(container, each) for each in (container.address, container.ipv6_address)] == [True, True]
        assert [forges(container, each) for each in (victim.address, victim.ipv6_address)] == [False, False]
    with peer_echo(shared, 9999):
        assert (fetch(web, f"{shared.address}:9999"), fetch(web, "127.0.0.1:9999", 1)) == (web.address, "")
    shared.sh(START)
    web.stop()


def test_the_metadata_guard_refuses_at_once_while_the_table_is_there(pair):
    could_not_connect = 7
    assert [pair[1].run(["curl", "-gm30", f"http://{each}/"]).returncode for each in METADATA] == [
        could_not_connect
    ] * 2


def test_a_filter_that_is_taken_off_fails_the_doctor_and_is_put_back(shared, pair, stopped_agent):
    def filtered():
        return "bpf" in shared.sh(f"tc filter show dev {pair[0].veth} ingress")

    shared.sh(f"tc qdisc del dev {pair[0].veth} clsact")
    wait_until(filtered)
    stopped_agent()
    shared.sh(f"tc filter replace dev {pair[0].veth} ingress priority 1 handle 86 bpf da bytecode '1,6 0 0 0'")
    assert gets_token(pair[0], METADATA[0]) is False  # the table is the second line
    assert "its guards may not hold" in shared.run(["vpcnet", "doctor", pair[0].address]).stdout


def test_a_container_behind_the_plugin_bandwidth_gets_its_guards_too(shared, pair, stopped_agent):
    limits = {"egressRate": 4_000_000, "egressBurst": 800_000}
    plugins = [{"type": "vpcnet"}, {"type": "bandwidth", **limits}]
    shaped = shared.add(config={"cniVersion": "1.0.0", "name": "vpcnet", "plugins": plugins})
    stopped_agent()
    shared.sh("nft flush ruleset")
    assert filters.SHAPER_PREFIX in shared.sh(f"tc filter show dev {shaped.veth} ingress")
    assert [forges(shaped, each.address) for each in (shaped, pair[0])] == [True, False]
    assert not gets_token(shaped, METADATA[0])
    shared.sh(START)
    shaped.stop()


def test_a_flow_that_began_while_our_table_was_away_is_translated_afterwards(lab, shared, pair, stopped_agent):
    stopped_agent()
    shared.sh("nft 'add table ip theirs; add chain ip theirs out { type nat hook postrouting priority 100; }'")
    shared.sh("nft 'add rule ip theirs out ip saddr 172.17.0.0/16 masquerade; delete table ip vpcnet'")
    pinger = ["python3", "-IS", "-c", PINGER, lab.outside_address]
    with running(lab.outside, ["python3", "-IS", "-c", PEER_TELLER]), running(pair[1], pinger) as client:
        shared.sh(START)
        assert client.communicate(timeout=60)[0].strip() == shared.address
    shared.sh("nft delete table ip theirs")


def test_we_work_beside_a_set_that_crashes_the_hosts_nft(lab, shared, pair):
    theirs = "table ip kube-proxy { set cluster-ips { type ipv4_addr; }; }"
    assert nft_of("debian13", shared, "--file", "-", script=theirs).returncode == 0
    try:
        assert shared.run("nft list sets").returncode not in (0, 1), "this nft does not crash"
        assert nft_of("debian13", shared, "delete table ip vpcnet").returncode == 0
        wait_until(lambda: fetch(pair[1], lab.outside_address, 1) == shared.address)
        assert shared.succeeds("vpcnet doctor")
        forward = "add chain ip kube-proxy forward { type filter hook forward priority 0; }"
        assert nft_of("debian13", shared, forward).returncode == 0
        assert "upgrade the host's nftables" in " ".join(shared.run("vpcnet doctor").stdout.split())
    finally:
        nft_of("debian13", shared, "delete table ip kube-proxy")


@pytest.mark.extended
def test_an_older_nft_lists_all_that_we_have_made(boot):
    node = boot(on={"os": "debian13"}, **DUAL_STACK)
    node.call("ip_lease", {"name": "dns", "interface": "lo"})
    node.docker_run(options=["-p", "8080:80", "-p", "127.0.0.1:53:53/udp"])
    settle(node)
    for what in ("sets", "maps", "ruleset"):
        for form in ([], ["--json"]):
            assert nft_of("debian12", node, *form, "list", what).returncode == 0, what
    assert "vpcnet_ports" in nft_of("debian12", node, "list", "ruleset").stdout


def test_a_saved_rule_set_loads_after_an_eni_has_gone_and_our_part_is_replaced(lab, boot):
    node = boot(use_primary_eni=False)
    node.add(extra={"runtimeConfig": {"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]}})
    settle(node)
    gone = link_of(node, node.enis()[1])
    node.sh("nft 'add table inet own; add chain inet own input { type filter hook input priority 0; }'")
    node.sh("nft add rule inet own input tcp dport 9 drop")
    node.sh("(echo flush ruleset; nft list ruleset) >/etc/nftables.conf; systemctl enable nftables")
    assert gone in node.read("/etc/nftables.conf")
    node.stop(*node.containers)
    configure(node)
    node.sh("vpcnet drain")
    wait_until(lambda: len(node.enis()) == 1)
    node.reboot()
    node.sh("vpcnet undrain")
    assert "tcp dport 9 drop" in node.sh("nft list table inet own")
    newcomer = node.add()
    wait_until(lambda: gone not in node.sh("nft list ruleset"))
    with peer_echo(newcomer, 80):
        assert (fetch(lab, newcomer.address), fetch(lab, f"{node.address}:8080", 1)) == ("10.0.0.1", "")
    assert fetch(newcomer, lab.outside_address) == node.address


@pytest.mark.extended
def test_a_bridges_container_reaches_ours_on_a_pool_eni_by_address_and_by_port(boot):
    node = boot(on={"os": "debian13"}, use_primary_eni=False)
    web, bridged = node.docker_run(options=["-p", "8080:80"]), node.docker_run(network="bridge")
    assert node.devices() == {web.address: 1}
    with peer_echo(web, 80):
        for target in (web.address, f"{node.address}:8080"):
            assert wait_until(lambda target=target: fetch(bridged, target))
