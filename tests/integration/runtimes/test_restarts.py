"""Containers that start again: after a prune, and in a crash loop."""

import time

import pytest
from integration.nodes import START, STOP, configure, kill_agent
from integration.systems.recent import RECENT
from integration.tiers import first_of
from vpclab import layout
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

LAB = {"system": RECENT}
SETTINGS = {"warm_ip_target": 6, "cooldown": 600, "ip_families": ["ipv4", "ipv6"]}
SYSTEMS = first_of([RECENT, "debian12"])


@pytest.fixture(scope="module")
def nodes(boot_shared):
    booted = {}

    def node_of(system):
        if system not in booted:
            booted[system] = node = boot_shared("m5.4xlarge", on={"os": system}, **SETTINGS)
            if system == "debian12":
                node.install_docker()
                node.sh("systemctl start docker && /usr/local/libexec/lab/image-archive | docker load")
                node.play([{"ansible.builtin.import_role": {"name": "vpcnet.cni.cni"}}])
            wait_until(lambda: node.succeeds("docker network inspect vpcnet"))
        return booted[system]

    return node_of


@pytest.fixture
def node(nodes, system):
    node = nodes(system)
    yield node
    node.containers.clear()
    node.sh(f"{START}; docker ps -aq | xargs -r docker rm --force")
    # podman 4 fails to remove a container that ends by itself just as it is about to be killed.
    wait_until(lambda: node.succeeds("podman rm --all --force --time 0"))


def used(node):
    counts = node.status()["counts"]
    return counts["leased"] + counts["cooling"]


def restarts(node, engine, names):
    return [int(each) for each in node.sh([engine, "inspect", "--format", "{{.RestartCount}}", *names]).split()]


@pytest.mark.parametrize("system", SYSTEMS)
def test_stopped_containers_start_right_after_a_prune_with_all_that_was_chosen(node):
    address = f"10.0.2.{10 + layout.SYSTEMS.index(node.os)}"
    chosen = ["--ip", address, "--network-alias", "store", "--mac-address", "02:00:00:00:00:09"]
    node.docker_run("db", options=chosen)
    node.docker_run("app")
    for _prune in range(2):
        node.sh("docker kill db app && docker network prune --force && docker start db app")
        assert address in node.sh("docker exec app ping -4 -c1 store")
    assert "02:00:00:00:00:09" in node.inspect("docker", "db").sh("ip link")
    assert node.sh("docker network ls --quiet --filter driver=vpcnet | wc -l") == "1"
    node.sh(f"docker kill db app && docker system prune --force && docker run --rm --network vpcnet {IMAGE} true")


@pytest.mark.extended
@pytest.mark.parametrize("system", [RECENT])
def test_a_compose_project_starts_after_a_prune_that_the_agent_missed_and_a_reboot(node):
    services = {"web": {"image": IMAGE, "networks": ["default", "vpcnet"]}}
    node.put("/srv/shop/compose.yaml", {"services": services, "networks": {"vpcnet": {"external": True}}})
    node.sh("cd /srv/shop && docker compose up --detach && docker compose kill")
    node.sh(f"{STOP}; docker network prune --force --filter label!=com.docker.compose.project")
    assert "Docker lacks our network" in node.run("vpcnet doctor --json").stdout
    node.reboot()
    wait_until(lambda: node.succeeds("cd /srv/shop && docker compose start"))
    node.sh("cd /srv/shop && docker compose kill")
    node.sh("docker network prune --force --filter label!=com.docker.compose.project")
    node.sh("cd /srv/shop && docker compose up --detach")
    assert len(node.status()["leases"]) == 1
    node.sh("cd /srv/shop && docker compose down --timeout 0")


@pytest.mark.extended
@pytest.mark.parametrize("system", [RECENT, "debian12"])
def test_podmans_prune_spares_a_stopped_containers_network(node):
    node.podman_run("web")
    node.sh("podman kill web && podman network prune --force && podman start web")


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_restart_keeps_its_addresses_and_nobody_else_gets_them(node, engine):
    run = getattr(node, f"{engine}_run")
    first = run(f"kept-by-{engine}")
    node.sh([engine, "kill", first.name])
    kill_agent(node)
    other = run()
    node.sh([engine, "start", first.name])
    again = node.inspect(engine, first.name)
    assert (again.address, again.ipv6_address) == (first.address, first.ipv6_address)
    assert other.address != first.address


@pytest.mark.extended
@pytest.mark.parametrize("system", [RECENT])
def test_podmans_reload_forgets_no_connection(lab, node):
    web = node.podman_run("reloaded")
    assert web.fetch(lab.outside_address)
    node.sh("podman network reload reloaded")
    ended = node.add()
    assert ended.fetch(lab.outside_address)
    ended.stop()
    wait_until(lambda: f"src={ended.address} " not in node.read("/proc/net/nf_conntrack"))
    assert f"src={web.address} " in node.read("/proc/net/nf_conntrack")


@pytest.mark.extended
@pytest.mark.parametrize("system", [RECENT])
def test_a_reload_that_takes_seconds_forgets_no_connection(lab, node):
    web = node.add("slow")
    assert web.fetch(lab.outside_address)
    assert node.cni("DEL", "slow").ok
    time.sleep(5)
    assert node.cni("ADD", "slow").address == web.address
    assert f"src={web.address} " in node.read("/proc/net/nf_conntrack")
    web.stop()


@pytest.mark.parametrize("system", [RECENT])
def test_a_pod_that_is_made_anew_keeps_its_address_unless_that_is_excluded(node):
    def pod(name):
        added = node.add(env={"CNI_ARGS": f"K8S_POD_NAMESPACE=shop;K8S_POD_NAME={name}"})
        added.stop()
        return added.address

    first = pod("web")
    assert pod("db") != first == pod("web")
    configure(node, **SETTINGS, exclude_addresses=[first])
    wait_until(lambda: pod("web") != first)
    configure(node, **SETTINGS)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("system", "engine", "network"),
    [
        (RECENT, "docker", "vpcnet"),
        (RECENT, "docker", "own"),
        (RECENT, "podman", "vpcnet"),
        ("debian12", "docker", "vpcnet"),
        ("debian12", "podman", "vpcnet"),
    ],
)
def test_a_crash_loop_starves_nobody(node, engine, network):
    if network == "own":
        node.sh("docker network create --driver vpcnet --ipam-driver null own")
    before, names = used(node), [f"{engine}-{network}-{number}" for number in range(4)]
    for name in names:
        node.sh([engine, "create", "--name", name, "--restart", "always", "--network", network, IMAGE, "ip", "-o", "a"])
    node.sh([engine, "start", *names])
    healthy = getattr(node, f"{engine}_run")(network=network)
    wait_until(lambda: min(restarts(node, engine, names)) >= 6, 120, 1)
    assert f" {healthy.address}/" not in "".join(node.sh([engine, "logs", name]) for name in names)
    # Under Docker, a restart at the very moment of another container's start gets a new address.
    assert used(node) - before <= 1 + len(names) * (3 if engine == "docker" else 1)
    if network == "own":
        node.sh(["docker", "rm", "--force", healthy.name, *names])
        node.sh("docker network rm own")
