"""Published ports under Docker and podman 5, beside their bridges, on a dual-stack node."""

import pytest
from integration.nodes import START, STOP, agent_pid, peer_echo
from integration.runtimes.port_users import host_ports, is_held, udp_answer, udp_server
from integration.runtimes.workloads import SERVER, peer_seen
from integration.systems.recent import RECENT
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

LAB = {"system": RECENT}
BRIDGES = {"docker": "bridge", "podman": "podman"}


@pytest.fixture(scope="module")
def node(boot_shared):
    return boot_shared(warm_ip_target=6, ip_families=["ipv4", "ipv6"])


def run(node, *options, engine="docker", network="vpcnet"):
    return node.run([engine, "run", "--rm", "--network", network, *options, IMAGE, "true"])


def with_the_machines_nft(lab, node, *arguments):
    """On Debian 12 that is 1.0.6, as in kube-proxy's image, while the node has 1.1.3."""
    pid = lab.sh(f"cat /run/lab/nodes/{node.name}").split()[0]
    return lab.run(["nsenter", "--target", pid, "--net", "nft", *arguments])


@pytest.mark.parametrize("engine", BRIDGES)
def test_of_our_container_and_one_on_a_bridge_the_second_is_refused(lab, node, engine):
    start = getattr(node, f"{engine}_run")
    ours = start(options=["-p", "8080:80"], command=SERVER)
    start(network=BRIDGES[engine], options=["-p", "8081:80"])
    for other, bridge in BRIDGES.items():
        assert "address already in use" in run(node, "-p", "8080:80", engine=other, network=bridge).stderr
    assert "a container of another network" in run(node, "-p", "8081:80").stderr
    assert is_held(node, 8080, address="::")
    node.sh([engine, "restart", "--time=0", ours.name])
    wait_until(lambda: peer_seen(lab, f"{node.address}:8080") == "10.0.0.1")
    assert peer_seen(lab, f"[{node.ipv6_address}]:8080") == "2001:db8:1:a00::1"
    ours.stop()
    assert not is_held(node, 8080) and not is_held(node, 8080, address="::")


@pytest.mark.extended
@pytest.mark.parametrize("engine", BRIDGES)
@pytest.mark.parametrize("first", ["", "0.0.0.0:"])
def test_a_port_may_be_published_once_for_each_family(lab, node, engine, first):
    getattr(node, f"{engine}_run")(options=["-p", f"{first}8090:80", "-p", "[::]:8090:80"], command=SERVER)
    for address in (node.address, f"[{node.ipv6_address}]"):
        assert wait_until(lambda address=address: peer_seen(lab, f"{address}:8090"))


@pytest.mark.extended
def test_each_copy_of_a_scaled_service_gets_a_free_port_of_its_range(lab, node):
    escaped = [word.replace("$", "$$") for word in SERVER]
    web = {"image": IMAGE, "command": escaped, "ports": ["8100-8103:80"], "networks": ["vpcnet"]}
    node.put("/srv/shop/compose.yaml", {"services": {"web": web}, "networks": {"vpcnet": {"external": True}}})
    with peer_echo(node, 8101):
        try:
            node.sh("cd /srv/shop && docker compose up --detach --scale web=3")
            assert host_ports(node) == [8100, 8102, 8103]
            wait_until(lambda: all(peer_seen(lab, f"{node.address}:{port}") for port in (8100, 8102, 8103)))
            assert "8100-8103:80/tcp, since each of those ports is taken" in run(node, "-p", "8100-8103:80").stderr
        finally:
            node.sh("cd /srv/shop && docker compose down --timeout 0")


@pytest.mark.extended
def test_too_many_ports_name_the_limit_and_exposing_any_number_is_no_fault(node):
    assert "at most 4096 ports" in run(node, "-p", "49152-65535:49152-65535/udp").stderr
    assert run(node, "--expose", "10000-60000", "-p", "8080:80").returncode == 0


@pytest.mark.extended
def test_exposing_every_port_does_not_grow_the_agent(node):
    def resident_kib():
        return int(node.sh(f"awk '/^VmRSS/ {{ print $2 }}' /proc/{agent_pid(node)}/status"))

    assert run(node, "-p", "8080:80").returncode == 0
    before = resident_kib()
    assert run(node, "--expose", "1-65535/tcp", "--expose", "1-65535/udp", "-p", "8080:80").returncode == 0
    assert resident_kib() - before < 1024  # each of Docker's three requests has 3 MiB


@pytest.mark.extended
def test_an_older_nft_lists_our_table_also_once_a_newer_has_saved_and_loaded_it(lab, node):
    node.docker_run(options=["-p", "8080:80", "-p", "127.0.0.1:53:53/udp"])
    node.sh(STOP)
    try:
        for _writer in ("the agent", "nft"):
            for family in ("ip", "ip6"):
                listed = with_the_machines_nft(lab, node, "list", "table", family, "vpcnet_ports")
                assert (listed.returncode, "tcp . 8080 : " in listed.stdout) == (0, True), listed.stderr
                assert with_the_machines_nft(lab, node, "--json", "list", "sets", family).returncode == 0
                saved = node.sh(f"nft list table {family} vpcnet_ports")
                node.sh("nft --file -", input=f"delete table {family} vpcnet_ports\n{saved}")
    finally:
        node.sh(START)


def test_ports_come_go_and_are_mended_while_the_nodes_nft_crashes(lab, node):
    node.put("/srv/crashing", "#!/bin/sh\nkill -SEGV $$\n", 0o755)
    node.sh("mv /usr/sbin/nft /srv/nft; cp /srv/crashing /usr/sbin/nft")
    try:
        web = node.docker_run(options=["-p", "8080:80"], command=SERVER)
        node.sh("/srv/nft delete table ip vpcnet_ports")
        wait_until(lambda: peer_seen(lab, f"{node.address}:8080") == "10.0.0.1")
        web.stop()
    finally:
        node.sh("mv /srv/nft /usr/sbin/nft")
    assert "vpcnet_ports" not in node.sh("nft list tables")


@pytest.mark.extended
def test_a_port_and_its_udp_flow_follow_a_container_between_a_bridge_and_us(lab, node):
    node.sh("docker network create other")
    dns = node.docker_run(options=["-p", "53:53/udp"])
    try:
        with udp_server(dns, 53, "dns"):
            assert udp_answer(lab, node.address, 53) == "dns"
            node.sh(f"docker network connect other {dns.name}; docker network disconnect vpcnet {dns.name}")
            assert (host_ports(node), udp_answer(lab, node.address, 53)) == ([], "dns")
            node.sh(f"docker network connect vpcnet {dns.name}; docker network disconnect other {dns.name}")
            assert (host_ports(node), udp_answer(lab, node.address, 53)) == ([53], "dns")
            assert is_held(node, 53, "udp")
    finally:
        dns.stop()
        node.sh("docker network rm other")


@pytest.mark.extended
@pytest.mark.parametrize("engine", BRIDGES)
def test_a_container_on_two_of_our_networks_keeps_its_port_when_it_leaves_either(lab, node, engine):
    node.sh([engine, "network", "create", "--driver=vpcnet", *["--ipam-driver=null"] * (engine == "docker"), "back"])
    web = getattr(node, f"{engine}_run")(options=["-p", "8080:80"], command=SERVER)
    try:
        for joined, left in (("back", "vpcnet"), ("vpcnet", "back")):
            node.sh(f"{engine} network connect {joined} {web.name}; {engine} network disconnect {left} {web.name}")
            wait_until(lambda: peer_seen(lab, f"{node.address}:8080") == "10.0.0.1", 20)
            assert is_held(node, 8080) and is_held(node, 8080, address="::")
    finally:
        web.stop()
        node.sh(f"{engine} network rm back")
