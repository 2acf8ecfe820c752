"""What every runtime's containers get after a plain site: traffic from a secondary ENI, egress, a port, and an end."""

from functools import partial

import pytest
from integration.nodes import peer_echo
from integration.runtimes import workloads
from integration.runtimes.workloads import fetched_by, peer_seen
from integration.systems.recent import RECENT
from vpclab import layout
from vpclab.testing import wait_until

SETTINGS = {"vpcnet_use_primary_eni": False, "vpcnet_warm_ip_target": 3, "vpcnet_cooldown": 0}
PORT = 8088
RUNTIMES = {
    "podman of debian12": ("debian12", workloads.under_podman),
    "containerd of debian12": ("debian12", workloads.under_containerd),
    "Docker of debian12": ("debian12", workloads.under_docker),
    "podman": (RECENT, workloads.under_podman),
    "Docker": (RECENT, workloads.under_docker),
    "Docker Compose": (RECENT, workloads.under_compose),
    "containerd": (RECENT, workloads.under_containerd),
    "Nomad with docker": (RECENT, workloads.under_nomad),
    "Nomad with raw_exec": (RECENT, partial(workloads.under_nomad, driver="raw_exec")),
}


def daemons(node):
    return node.sh("systemctl show --property MainPID --value docker containerd nomad").split()


@pytest.fixture(scope="module")
def nodes(lab, kubelet, nomad):
    """Docker and Nomad are running before site is, and must neither be restarted nor need to be."""
    found = {system: lab.launch(os=system) for system in ("debian12", RECENT)}
    found["debian12"].install_docker()
    for node in found.values():
        node.sh("systemctl start docker && /usr/local/libexec/lab/image-archive | docker load")
    found[RECENT].start_nomad()
    before = daemons(found[RECENT])
    assert "[WARNING]" not in lab.play("vpcnet.cni.site", vars=SETTINGS).output
    assert '"cni/vpcnet"' in found[RECENT].sh("nomad node status -self -json"), "a job would stay blocked"
    assert daemons(found[RECENT]) == before
    assert "0" not in before
    return found


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_container_has_traffic_and_a_port_and_gives_its_address_back(lab, nodes, runtime):
    system, workload = RUNTIMES[runtime]
    node, (other,) = nodes[system], (each for each in nodes.values() if each.os != system)
    far = other.add()
    try:
        with peer_echo(far, 80), workload(node, PORT) as address:
            assert node.devices() == {address: 1}
            assert peer_seen(far, address) == far.address
            assert fetched_by(node, address, far.address) == address
            assert fetched_by(node, address, lab.outside_address) == node.address

            assert peer_seen(far, f"{node.address}:{PORT}") == far.address
            assert fetched_by(node, address, f"{node.address}:{PORT}/cgi-bin/peer") == "169.254.1.1"
            assert fetched_by(node, address, "127.0.0.1/cgi-bin/peer") == "127.0.0.1"
            if "Nomad" not in runtime:  # which publishes on one address of the node
                assert peer_seen(far, f"{node.enis()[1]['PrivateIpAddress']}:{PORT}") == far.address
                assert peer_seen(node, f"localhost:{PORT}") == "169.254.1.1"
    finally:
        far.stop()
    wait_until(lambda: node.status()["leases"] == [])
    assert "vpcnet_ports" not in node.sh("nft list tables")
    assert "vpc" not in node.sh("ip -brief link")


@pytest.mark.extended
def test_a_nomad_job_can_choose_its_address(nodes):
    node = nodes[RECENT]
    with workloads.under_nomad(node, PORT, arguments={"IP": "10.0.3.3"}) as address:
        assert (address, node.status()["leases"][0]["pod"]) == ("10.0.3.3", "default/shop/web")
    wait_until(lambda: node.status()["leases"] == [])


def test_runtimes_that_start_containers_at_once_share_the_pool(nodes):
    node = nodes[RECENT]
    starts = [f"{engine} run -d --network vpcnet --name {engine}-$n localhost/bb:1" for engine in ("docker", "podman")]
    node.sh(f"for n in 1 2 3 4 5 6; do {' & '.join(starts)} & done; wait")
    containers = [node.inspect(engine, f"{engine}-{n}") for engine in ("docker", "podman") for n in range(1, 7)]
    containers += node.add_many(3)
    try:
        addresses = [each.address for each in containers]
        assert sorted(addresses) == sorted(node.devices())
        assert len(set(addresses)) == 15
        assert all(each.address in each.sh("ip -4 address") and containers[0].ping(each) for each in containers)
    finally:
        node.stop(*containers)
    assert node.status()["leases"] == []


@pytest.fixture(scope="module", params=[["ipv4", "ipv6"], ["ipv6"]], ids=["dual stack", "IPv6 only"])
def families(request, lab, nodes):
    def set_families(families):
        options = {name.removeprefix("vpcnet_"): value for name, value in SETTINGS.items()}
        for node in nodes.values():
            node.call("warm_pool", {**options, "ip_families": families})

    set_families(request.param)
    yield request.param
    set_families(["ipv4"])


@pytest.mark.parametrize(
    "runtime", [name for name in RUNTIMES if name not in ("Docker Compose", "Nomad with raw_exec")]
)
@pytest.mark.extended
def test_a_container_has_ipv6_traffic_and_a_port(lab, nodes, families, runtime):
    system, workload = RUNTIMES[runtime]
    node, outside = nodes[system], f"[{layout.OUTSIDE_IPV6_ADDRESS}]"
    # Nomad publishes on the node's IPv4 address alone, unless its client prefers IPv6.
    has_port = "Nomad" not in runtime
    with workload(node, PORT if has_port else None):
        (lease,) = node.status()["leases"]
        assert (len(lease["addresses"]), lease["device"]) == (len(families), 1)
        server = f"[{lease['addresses'][-1]}]"
        assert peer_seen(lab.outside, server) == layout.OUTSIDE_IPV6_ADDRESS
        assert fetched_by(node, server, outside) == lease["addresses"][-1]
        assert fetched_by(node, server, lab.outside_address) == (node.address if "ipv4" in families else "")
        if has_port:
            assert peer_seen(lab.outside, f"[{node.ipv6_address}]:{PORT}") == layout.OUTSIDE_IPV6_ADDRESS
        assert node.json(f"vpcnet doctor {lease['addresses'][-1]} --json")["passed"]
    wait_until(lambda: node.status()["leases"] == [])


@pytest.mark.extended
def test_a_second_site_changes_nothing_and_remove_takes_every_runtimes_network_away(lab, nodes):
    node = nodes[RECENT]
    variables = SETTINGS | {"vpcnet_ip_families": node.status()["ip_families"]}
    assert node.play("vpcnet.cni.site", vars=variables).changed == []
    before = daemons(node)
    node.play("vpcnet.cni.remove")
    assert "vpcnet" not in node.sh("docker network ls; podman network ls; ls /run/docker/plugins")
    assert not any(map(node.exists, ("/opt/cni/config", "/usr/local/libexec/netavark", "/etc/vpcnet")))
    assert daemons(node) == before
    node.play("vpcnet.cni.site", vars=variables)
