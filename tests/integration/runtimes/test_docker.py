"""Docker's driver: tuning, refusals, and restarts of Docker and of the agent."""

import json

import pytest
from integration.nodes import START, STATE, STOP, configure, fetch, kill_agent, peer_echo, running
from integration.runtimes.workloads import SERVER, peer_seen, serving
from integration.systems.recent import RECENT
from integration.tiers import first_of
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

LAB = {"system": RECENT}
SOCKET = "/run/docker/plugins/vpcnet.sock"
IFNAME = "com.docker.network.endpoint.ifname"
TUNING = {"sysctl": {"net.core.somaxconn": 777, "net.ipv4.conf.IFNAME.arp_ignore": 1}, "mtu": 1400, "txqlen": 50}
SETTINGS = {"vpcnet_warm_ip_target": 4, "vpcnet_cooldown": 0, "vpcnet_container_tuning": TUNING}
SEND = f"""
import socket, sys
with socket.socket(socket.AF_UNIX) as client:
    client.connect("{SOCKET}")
    if request := sys.stdin.buffer.read():
        client.sendall(request)
    print(client.recv(9999).decode())
"""
OTHER_DRIVER = """
import http.server, socketserver
class Driver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\n\\r\\n{"Implements": ["NetworkDriver"], "Scope": "local"}')
server = socketserver.UnixStreamServer("/run/docker/plugins/other.sock", Driver)
print("listening", flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def shared(lab):
    node = lab.launch()
    node.play("vpcnet.cni.site", vars=SETTINGS)
    return node


@pytest.fixture
def node(shared):
    """Every test ends with nothing left of its containers."""
    yield shared
    shared.containers.clear()
    shared.sh(f"{START}; docker ps --all --quiet | xargs --no-run-if-empty docker rm --force")
    wait_until(lambda: shared.status()["leases"] == [])
    assert "vpc" not in shared.sh("ip -brief link; nft list tables | grep ports || true")


def run(node, *options, network="vpcnet"):
    return node.run(["docker", "run", "--rm", "--network", network, *options, IMAGE, "true"])


def post(node, method, body, length=None):
    text = body if isinstance(body, str) else json.dumps(body)
    request = f"POST /{method} HTTP/1.1\r\nContent-Length: {length or len(text)}\r\n\r\n{text}"
    return node.sh(["python3", "-c", SEND], input=request)


def restart_docker(node, live_restore):
    settings = json.loads(node.read("/etc/docker/daemon.json")) | {"live-restore": live_restore}
    node.put("/etc/docker/daemon.json", settings)
    node.sh("systemctl reset-failed docker; systemctl restart docker")


@pytest.mark.parametrize("engine", first_of(["docker", "podman"]))
def test_a_container_is_tuned_guarded_named_and_audited_like_any_other(node, engine):
    container = getattr(node, f"{engine}_run")("tuned", options=["--mac-address", "02:00:00:00:00:07"])
    read = "sysctl -n net.core.somaxconn net.ipv4.conf.eth0.arp_ignore"
    wait_until(lambda: container.sh(read).split() == ["777", "1"])
    (link,) = json.loads(container.sh("ip -json link show eth0"))
    assert (link["mtu"], link["txqlen"], link["address"]) == (1400, 50, "02:00:00:00:00:07")
    assert container.run("curl -s -m 2 http://192.0.2.20/").returncode == 7
    wait_until(lambda: [each["pod"] for each in node.status()["leases"]] == ["tuned"])
    assert node.json("vpcnet doctor --json tuned")["passed"]
    container.sh("sysctl -qw net.core.somaxconn=5")
    assert "container_drift" in node.run("vpcnet doctor --json").stdout
    container.stop()


def is_before_28(node):
    return int(node.sh("docker version --format {{.Server.Version}}").partition(".")[0]) < 28


@pytest.mark.extended
@pytest.mark.parametrize("networks", [["vpcnet"], ["vpcnet", "zone"], ["area", "vpcnet"]], ids=" ".join)
def test_a_first_process_finds_its_tuning_from_docker_28_however_slow_the_agent_is(node, networks):
    """Before 28 it may have to wait for it."""
    read = "cat /proc/sys/net/core/somaxconn /proc/sys/net/ipv4/conf/eth*/arp_ignore"
    if is_before_28(node):
        read = f"until {read} | tail -n +2 | grep -q 1; do sleep 0.1; done; sleep 0.1; {read}"
    bridges = sorted(set(networks) - {"vpcnet"})
    joined = [f"--network={name}" for name in networks]
    # The agent runs for a millisecond in fifty.
    stutter = "while kill -STOP $1; do sleep 0.05; kill -CONT $1; sleep 0.001; [ ! -e /run/enough ] || exit; done"
    node.sh("".join(f"docker network create {name}; " for name in bridges) + "rm -f /run/enough")
    with node.popen(["sh", "-c", stutter, "-", node.sh("systemctl show --value -p MainPID vpcnet-agent")]):
        try:
            seen = [node.sh(["docker", "run", "--rm", *joined, IMAGE, "sh", "-c", read]).split() for _ in range(3)]
        finally:
            node.sh("".join(f"docker network rm {name}; " for name in bridges) + "touch /run/enough")
    assert [(first, sorted(others)) for first, *others in seen] == [("777", ["0"] * len(bridges) + ["1"])] * 3


@pytest.mark.extended
@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_containers_own_sysctl_wins_over_the_networks(node, engine):
    container = getattr(node, f"{engine}_run")(options=["--sysctl", "net.core.somaxconn=55"])
    wait_until(lambda: container.sh("sysctl -n net.ipv4.conf.eth0.arp_ignore") == "1")
    assert container.sh("sysctl -n net.core.somaxconn") == "55"
    container.stop()


@pytest.mark.extended
def test_what_a_later_docker_asks_for_an_endpoint_or_a_network_is_honoured_or_refused(node):
    """Where Docker is too old to ask, the call is replayed."""
    network = {"NetworkID": "own", "Options": {"com.docker.network.enable_ipv4": False}}
    assert "cannot have --ipv4=false" in post(node, "NetworkDriver.CreateNetwork", network)
    if is_before_28(node):
        return
    refused = node.run("docker network create --driver vpcnet --ipam-driver null --ipv4=false own")
    assert "cannot have --ipv4=false" in refused.stderr
    own = "name=vpcnet,driver-opt=com.docker.network.endpoint.sysctls=net.ipv4.conf.IFNAME.arp_ignore=2"
    read = "cat /proc/sys/net/ipv4/conf/eth0/arp_ignore /proc/sys/net/core/somaxconn"
    assert node.sh(f"docker run --rm --network {own} {IMAGE} {read}").split() == ["2", "777"]


def test_the_allowlist_binds_both_engines(node):
    node.put("/etc/cni/tuning/allowlist.conf", "^net.ipv4.tcp_rmem$\n")
    try:
        refused = [node.run([each, "run", "--rm", "--network=vpcnet", IMAGE, "true"]) for each in ("docker", "podman")]
    finally:
        node.sh("rm -r /etc/cni/tuning")
    assert all("allowlist" in each.stderr for each in refused)


@pytest.mark.extended
def test_containers_find_each_other_by_name(node):
    web = serving(node.docker_run("web", command=SERVER))
    client = node.docker_run("client")
    assert node.sh("docker exec client wget -qO- web/cgi-bin/peer") == client.address != web.address


@pytest.mark.extended
def test_a_container_that_is_on_dockers_bridge_too_has_its_vpc_traffic(lab, node):
    node.sh(["docker", "run", "-d", "--name", "both", IMAGE, *SERVER])
    node.sh("docker network connect vpcnet both")
    container = serving(node.inspect("docker", "both"))
    assert peer_seen(lab, container.address) == "10.0.0.1"
    wait_until(lambda: container.sh("sysctl -n net.ipv4.conf.eth1.arp_ignore") == "1")
    assert node.json(f"vpcnet doctor --json {container.address}")["passed"]
    node.sh("docker network disconnect vpcnet both")
    assert node.status()["leases"] == []


@pytest.mark.extended
def test_a_users_own_network_works_without_dockers_addresses(lab, node):
    node.sh("docker network create --driver vpcnet --ipam-driver null own")
    container = node.docker_run(network="own")
    assert list(node.devices()) == [container.address] and lab.ping(container)
    container.stop()
    refused = node.play("vpcnet.cni.remove", may_fail=True)
    assert "Docker's network own needs the driver vpcnet" in refused.failed[0].result["msg"]
    node.sh("docker network rm own")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("docker network create --driver vpcnet own", "--ipam-driver vpcnet --subnet 0.0.0.0/0"),
        ("docker network create --driver vpcnet --ipam-driver null --internal own", "cannot have --internal"),
        ("docker network create --driver vpcnet --ipam-driver null --opt mtu=9 own", "cannot have --opt"),
        ("docker network create --driver vpcnet --ipam-driver vpcnet --subnet 10.0.0.0/24 own", "takes no range"),
        (f"docker run --rm --network name=vpcnet,driver-opt=ip=10.0.0.9 {IMAGE} true", "has no option 'ip'"),
        (
            f"docker run --rm --network name=vpcnet,driver-opt={IFNAME}=lan0 {IMAGE} true",
            "name a container's interface",
        ),
        (f"docker run --rm --network vpcnet -p 80 {IMAGE} true", "name the node's port"),
        (f"docker run --rm --network vpcnet -p 10.9.9.9:80:80 {IMAGE} true", "the node has no such address"),
        ("podman network create --driver vpcnet --subnet 10.0.0.0/24 own", "cannot have --subnet"),
        ("podman network create --driver vpcnet --internal own", "cannot have --internal"),
        (f"podman run --rm --network vpcnet:colour=red {IMAGE} true", "'colour' is unknown"),
    ],
)
@pytest.mark.extended
def test_what_cannot_be_honoured_is_refused(node, command, cause):
    done = node.run(command)
    assert done.returncode and cause in done.stderr, done.stderr


@pytest.mark.extended
def test_a_users_own_podman_network_gets_addresses_and_a_range_of_ports(lab, node):
    node.sh("podman network create --driver vpcnet own")
    container = node.podman_run(network="own", options=["-p", "8080-8082:80-82"])
    with peer_echo(container, 82):
        assert fetch(lab, f"{node.address}:8082") == "10.0.0.1"
    node.sh("podman network rm --force own")


def test_a_port_that_a_program_or_another_runtime_has_is_not_taken(node):
    with peer_echo(node, 8080):
        assert "a program on the node has that port" in run(node, "-p", "8080:80").stderr
    pod = node.add(extra={"runtimeConfig": {"portMappings": [{"hostPort": 8080, "containerPort": 80}]}})
    assert f"leads to {pod.name}" in run(node, "-p", "8080:80").stderr
    pod.stop()


def test_the_agents_restarts_cut_nothing_off_and_lose_no_name(lab, node):
    web = serving(node.docker_run("web", options=["-p", "8080:80"], command=SERVER))
    for restart in (lambda: kill_agent(node), lambda: node.sh(f"{STOP}; rm -r {STATE}/pool.db*; {START}")):
        restart()
        assert peer_seen(lab, web.address) == peer_seen(lab, f"{node.address}:8080") == "10.0.0.1"
        wait_until(
            lambda: [(each["address"], each["pod"]) for each in node.status()["leases"]] == [(web.address, "web")]
        )
    assert run(node).returncode == 0
    web.stop()
    assert node.status()["leases"] == []


@pytest.mark.parametrize(
    "stop", first_of(["systemctl stop docker", "systemctl kill --signal KILL --kill-who main docker"])
)
@pytest.mark.parametrize("live_restore", [True, False])
def test_dockers_restart_leaks_nothing_and_cuts_no_live_container_off(lab, node, live_restore, stop):
    restart_docker(node, live_restore)
    options = ["--restart", "always", "--ip", "10.0.2.2", "-p", "8080:80"]
    web, other = serving(node.docker_run("web", options=options, command=SERVER)), node.docker_run("other")
    node.sh(stop)
    if live_restore:
        kill_agent(node)  # its first sweep ends at once every lease that it takes for dead
        assert peer_seen(lab, f"{node.address}:8080") == "10.0.0.1"
    node.sh("systemctl start docker")
    wait_until(lambda: peer_seen(lab, f"{node.address}:8080") == "10.0.0.1")
    assert node.inspect("docker", "web").address == web.address
    wait_until(lambda: set(node.devices()) == {web.address, *[other.address] * live_restore})
    assert lab.ping(other, wait=1) == live_restore


@pytest.mark.extended
def test_containers_that_end_while_the_agent_is_down_leak_nothing(lab, node):
    live = node.docker_run()
    node.docker_run("ended", options=["-p", "8080:80"])
    node.podman_run("ended", options=["-p", "8081:80"])
    node.sh(f"{STOP}; docker rm --force ended")
    assert "the vpcnet agent did not answer" in node.run("podman rm --force ended").stderr
    assert len(node.devices()) == 3 and "vpce-" in node.sh("ip -brief link")
    assert "its link is in no container" in " ".join(node.run("vpcnet doctor").stdout.split())
    node.sh(START)
    wait_until(lambda: list(node.devices()) == [live.address])
    assert lab.ping(live) and run(node, "-p", "8080:80").returncode == 0


@pytest.mark.extended
def test_after_a_reboot_a_container_comes_back_with_its_address_and_port(lab, node):
    node.docker_run("web", options=["--restart", "always", "--ip", "10.0.2.3", "-p", "8080:80"], command=SERVER)
    node.docker_run("gone")
    node.reboot()
    wait_until(lambda: peer_seen(lab, f"{node.address}:8080") == "10.0.0.1", 120)
    assert list(node.devices()) == ["10.0.2.3"]


def test_an_address_that_docker_never_brings_to_an_endpoint_comes_back(node):
    assert '"Address": "10.0.' in post(node, "IpamDriver.RequestAddress", {"PoolID": "vpcnet"})
    assert len(node.devices()) == 1


@pytest.mark.extended
def test_a_restart_keeps_its_address_where_docker_names_the_container(node):
    """Docker 29 does. Its calls are replayed, since it cannot be run."""

    def start_and_stop(*names):
        """All run at once. Returns their addresses."""
        given = {}
        for name in names:
            asked = {"PoolID": "vpcnet", "Options": {"com.docker.network.endpoint.name": name}}
            given[name] = json.loads(post(node, "IpamDriver.RequestAddress", asked).splitlines()[-1])["Address"]
            post(node, "NetworkDriver.CreateEndpoint", {"EndpointID": name, "Interface": {"Address": given[name]}})
        for name in names:
            post(node, "NetworkDriver.DeleteEndpoint", {"EndpointID": name})
            post(node, "IpamDriver.ReleaseAddress", {"PoolID": "vpcnet", "Address": given[name]})
        return given

    configure(node, warm_ip_target=4, cooldown=600)
    first = start_and_stop("web", "db", "cache")
    again = start_and_stop("stranger", "cache", "web", "db")
    assert again.pop("stranger") not in first.values() and again == first


def test_a_late_call_for_an_address_does_not_take_it_from_its_next_container(lab, node):
    container = node.docker_run()
    assert "200 OK" in post(node, "IpamDriver.ReleaseAddress", {"PoolID": "vpcnet", "Address": container.address})
    endpoint = {"EndpointID": "late", "Interface": {"Address": f"{container.address}/32"}}
    assert "no longer reserved" in post(node, "NetworkDriver.CreateEndpoint", endpoint)
    assert list(node.devices()) == [container.address] and lab.ping(container)


def test_a_late_release_ends_nothing_of_the_addresses_next_container(lab, node):
    def called(method, **body):
        answer = post(node, method, body)
        assert "200 OK" in answer and '"Err' not in answer, answer

    held = {"PoolID": "vpcnet", "Address": "10.0.2.4"}
    interface = {"Address": "10.0.2.4/0"}
    called("IpamDriver.RequestAddress", **held)
    called("NetworkDriver.CreateEndpoint", EndpointID="a" * 64, Interface=interface)
    called("NetworkDriver.DeleteEndpoint", EndpointID="a" * 64)
    called("IpamDriver.RequestAddress", **held)
    called("IpamDriver.ReleaseAddress", **held)
    called("NetworkDriver.CreateEndpoint", EndpointID="b" * 64, Interface=interface)
    assert list(node.devices()) == ["10.0.2.4"]
    called("NetworkDriver.DeleteEndpoint", EndpointID="b" * 64)
    called("IpamDriver.ReleaseAddress", **held)
    called("IpamDriver.RequestAddress", **held)
    called("IpamDriver.ReleaseAddress", **held)
    assert node.devices() == {}


@pytest.mark.extended
def test_our_addresses_go_to_no_other_network_driver(node):
    """Docker's own drivers refuse the subnet."""
    with running(node, ["python3", "-c", OTHER_DRIVER]):
        node.sh("docker network create --driver other --ipam-driver vpcnet --subnet 0.0.0.0/0 own")
        refused = run(node, network="own")
        node.sh("docker network rm own; rm /run/docker/plugins/other.sock")
    assert "works only with the network driver vpcnet" in refused.stderr


@pytest.mark.extended
def test_the_socket_has_the_limits_of_the_cni_one(node):
    assert node.sh(f"stat -c '%a %U' {SOCKET}") == "600 root"
    assert "over 1 MiB" in post(node, "NetworkDriver.Join", "{", length=1 << 30)
    assert "over 1 MiB" in post(node, "NetworkDriver.Join", "{}".ljust((1 << 20) + 1))
    assert "nested over 64 deep" in post(node, "NetworkDriver.Join", "[" * 100)
    assert "without its content" in post(node, "NetworkDriver.Join", "")
    assert "404" in post(node, "NetworkDriver.AllocateNetwork", {})
    node.sh(f"chmod 755 /run/docker /run/docker/plugins && chmod 666 {SOCKET}")
    unprivileged = ["setpriv", "--reuid=65534", "python3", "-c", SEND]
    assert "root only" in node.sh(unprivileged, input="")
    node.sh(f"chmod 600 {SOCKET}")
    with node.popen(["python3", "-c", SEND]) as silent:
        assert run(node).returncode == 0
        silent.communicate(timeout=60)  # the agent hangs up
