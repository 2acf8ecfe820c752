"""A container that asks for its address, in each runtime's way."""

import itertools

import pytest
from integration.nodes import START, STATE, STOP, assigned
from integration.systems.recent import RECENT
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

pytestmark = pytest.mark.extended

_FREE = (f"10.0.2.{number}" for number in itertools.count(1))
ENGINES = {"podman 4": ("debian12", "podman"), "podman 5": (RECENT, "podman"), "Docker": (RECENT, "docker")}
WAYS = {
    "CNI_ARGS": lambda address: {"env": {"CNI_ARGS": f"IP={address}"}},
    "capability": lambda address: {"extra": {"runtimeConfig": {"ips": [f"{address}/20"]}}},
    "args": lambda address: {"extra": {"args": {"cni": {"ips": [address]}}}},
}


@pytest.fixture(scope="module")
def nodes(boot_shared):
    systems = ("debian12", RECENT)
    found = {system: boot_shared("m5.4xlarge", on={"os": system}, warm_ip_target=2, cooldown=600) for system in systems}
    for node in found.values():  # with tuning, an unknown key in CNI_ARGS is an error
        node.call("cni_config", {"tuning": {"sysctl": {"net.core.somaxconn": 500}}})
    wait_until(lambda: found[RECENT].succeeds("docker network inspect vpcnet"), what="Docker's network")
    return found


@pytest.fixture
def node(nodes):
    return nodes["debian12"]


@pytest.fixture(params=ENGINES)
def engine(request, nodes):
    system, name = ENGINES[request.param]
    return nodes[system], name


def pod(name, address):
    return {"env": {"CNI_ARGS": f"IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME={name};IP={address}"}}


@pytest.mark.parametrize("way", WAYS)
def test_a_free_address_of_the_subnet_is_assigned_on_demand(lab, node, way):
    address = next(_FREE)
    container = node.add(**WAYS[way](address))
    assert (container.address, address in assigned(node), lab.ping(address)) == (address, True, True)


def test_ip_gives_that_address_and_a_restart_keeps_it(lab, engine):
    (node, name), address = engine, next(_FREE)
    container = getattr(node, f"{name}_run")(options=["--ip", address])
    assert (container.address, lab.ping(address)) == (address, True)
    node.sh([name, "restart", "-t", "0", container.name])
    assert (node.inspect(name, container.name).address, lab.ping(address)) == (address, True)


def test_ip_of_another_container_or_instance_is_refused_and_never_taken(lab, nodes, engine):
    node, name = engine
    (other,) = (each for each in nodes.values() if each is not node)
    neighbour, elsewhere = node.add(), other.add()
    before = node.devices()
    for address, cause in ((neighbour.address, "is leased to"), (elsewhere.address, "cannot be leased")):
        done = node.run([name, "run", "--rm", "--network", "vpcnet", "--ip", address, IMAGE, "true"])
        assert done.returncode and f"{address} {cause}" in done.stderr, done.stderr
    assert node.devices() == before
    assert elsewhere.address in assigned(other) and lab.ping(elsewhere) and lab.ping(neighbour)


@pytest.mark.parametrize("system", ["debian12", RECENT])
def test_podman_network_reload_keeps_the_address_and_the_port(lab, nodes, system):
    node = nodes[system]
    container = node.podman_run(options=["-p", "8088:80"])
    node.sh(["podman", "network", "reload", container.name])
    assert node.inspect("podman", container.name).address == container.address
    assert container.address in container.sh("ip -4 address") and lab.ping(container)
    assert [(each["host_port"], each["address"]) for each in node.status()["ports"]] == [(8088, container.address)]


def test_a_cooling_address_goes_back_only_to_its_owner_or_a_pod_of_its_name(node):
    address = next(_FREE)
    node.add("one", **pod("web", address)).stop()
    refused = node.cni("ADD", "two", **pod("db", address)).json
    assert (refused["code"], "was just released" in refused["msg"]) == (11, True)
    assert "was just released" in node.cni("ADD", "two", **WAYS["args"](address)).json["msg"]
    node.add("three", **pod("web", address)).stop()
    assert node.add("three", **WAYS["args"](address)).address == address


def test_an_address_cools_on_after_its_owner_has_failed_to_start_with_it(node):
    address = next(_FREE)
    node.add("again", **WAYS["CNI_ARGS"](address)).stop()
    failing = {"args": {"cni": {"sysctl": {"net.core.nothing": "1"}}}}
    assert "does not exist" in node.cni("ADD", "again", extra=failing, **WAYS["CNI_ARGS"](address)).json["msg"]
    assert address in [each["address"] for each in node.status()["cooling"]]


def test_docker_does_not_get_an_address_that_cools_after_another_runtimes_container(nodes):
    node = nodes[RECENT]
    container = node.add()
    container.stop()
    done = node.run(["docker", "run", "--rm", "--network", "vpcnet", "--ip", container.address, IMAGE, "true"])
    assert "was just released" in done.stderr


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (["192.168.1.1"], "in no subnet"),
        (["10.0.0.1"], "cannot be leased"),
        (["10.0.0.300"], "write an IPv4 address"),
        (["fd00::5/64"], "this node gives no IPv6 addresses"),
        (["10.0.2.250", "10.0.2.251"], "has one of a family on each network"),
        ("10.0.2.250", "must be a list"),
    ],
)
def test_an_address_that_cannot_be_had_is_a_clear_error(node, chosen, cause):
    before = node.devices()
    answer = node.cni("ADD", "refused", extra={"runtimeConfig": {"ips": chosen}}).json
    assert (answer["code"], cause in answer["msg"]) == (7, True), answer
    assert node.devices() == before


def test_the_nodes_own_address_is_refused(node):
    assert "not the pool's" in node.cni("ADD", "refused", **WAYS["args"](node.address)).json["msg"]


@pytest.mark.parametrize("system", ["debian12", RECENT])
def test_a_chosen_address_waits_for_its_chooser_through_a_stop_a_lost_store_and_a_reboot(lab, boot, system):
    node = boot(on={"os": system}, warm_ip_target=4, max_eni=1)
    address = min(assigned(node))
    node.podman_run("db", options=["--ip", address])
    node.sh("podman stop --time 0 db")
    for event in (lambda: None, lambda: node.sh(f"{STOP}; rm {STATE}/pool.db*; {START}"), node.reboot):
        event()
        node.sh("vpcnet wait-ready --timeout 120")
        others = node.add_many(8)
        assert address not in [each.address for each in others]
        node.stop(*others)
    assert [each["address"] for each in node.status()["kept"]] == [address] and address in node.sh("vpcnet status")
    node.sh("podman start db")
    assert lab.ping(address) and node.status()["kept"] == []


def test_a_refused_choice_is_a_problem_and_the_address_waits_for_it_from_then_on(boot):
    node = boot(max_eni=1)
    first = node.add()
    assert not node.cni("ADD", "db", **WAYS["args"](first.address)).ok
    assert any(f"{first.address} is leased to" in problem for problem in node.status()["problems"])
    first.stop()
    assert first.address not in [each.address for each in node.add_many(8)]
    assert node.add("db", **WAYS["args"](first.address)).address == first.address
