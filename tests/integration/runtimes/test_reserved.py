"""A reserved address and its Elastic IP under Docker, podman and Nomad, and under what restarts their containers."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from integration.nodes import configure
from integration.reserved_addresses import as_pod, elastic_ip, reserved, wait_until_given_back
from integration.runtimes.workloads import SERVER, nomad_job, serves_under
from integration.settling import settle
from integration.systems.recent import RECENT
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

pytestmark = pytest.mark.extended

LAB = {"system": RECENT}
GROUP = "default/shop/web"


@dataclass(frozen=True)
class Entry:
    address: str
    public: object

    def is_served_by(self, node):
        return serves_under(node, self.address, self.public)


@pytest.fixture(scope="module")
def nodes(lab, boot_shared, nomad):
    """Two with Docker, podman 5 and Nomad, and a third with podman 4."""
    found = [boot_shared(), boot_shared(mode="prefix"), boot_shared(on={"os": "debian12"})]
    for node in found:
        node.add_policies("elastic-ip")
    for node in found[:2]:
        node.sh(f"docker run --rm --network none {IMAGE} true")  # loads the image
        node.start_nomad()
    role = {"hosts": [node.name for node in found[:2]], "become": True, "roles": ["vpcnet.cni.cni"]}
    lab.play([role])
    return found


@pytest.fixture
def enter(lab, nodes):
    """enter(*owners, **keys): all nodes get an entry with an Elastic IP for each owner."""

    def enter_all(*owners, **keys):
        made = {owner: Entry(reserved(lab), elastic_ip(lab)) for owner in owners}
        entries = [
            {"address": each.address, "owner": owner, "elastic_ip": each.public.allocation_id, **keys}
            for owner, each in made.items()
        ]
        for node in nodes:
            configure(node, mode=node.status()["mode"], reserved_addresses=entries)
        for node in nodes:
            settle(node)
        return list(made.values())

    yield enter_all
    for node in nodes:
        node.containers.clear()
        node.sh("podman rm --all --force --time 0; docker ps -aq | xargs -r docker rm --force")


def start(node, engine, name, *options):
    return node.run([engine, "run", "-d", "--name", name, "--network", "vpcnet", *options, IMAGE, *SERVER])


def started(node, engine, name, *options):
    done = start(node, engine, name, *options)
    assert done.returncode == 0, done.stderr


def remove(node, engine, name):
    node.sh([engine, "rm", "--force", *["--time=0"] * (engine == "podman"), name])


def conflist(name):
    return {"cniVersion": "1.0.0", "name": name, "plugins": [{"type": "vpcnet"}]}


def run_job(node, name="shop", **options):
    node.put("/srv/job.json", nomad_job(name, driver="raw_exec", **options))
    node.sh("nomad job run -detach -json /srv/job.json")


def stop_job(node, name="shop"):
    node.sh(f"nomad job stop -detach -purge {name}")


def takes(lab):
    """The callers that have asked EC2 for a reassignment."""
    return [call["caller"] for call in lab.call_log() if str(call["params"].get("AllowReassignment")).lower() == "true"]


def events_of(node, job):
    listed = node.json(f"nomad job allocs -json {job}")
    tasks = [task for each in listed for task in (each["TaskStates"] or {}).values()]
    return " ".join(event["DisplayMessage"] for task in tasks for event in task["Events"])


def test_under_docker_it_moves_and_survives_a_restart_and_a_new_edition(lab, nodes, enter):
    (entry,), (first, second, _third) = enter("shop-db-1"), nodes
    chosen = ("--ip", entry.address)
    started(first, "docker", "shop-db-1", *chosen)
    assert entry.is_served_by(first)
    first.sh("docker restart -t 0 shop-db-1")
    assert entry.is_served_by(first)
    first.sh("docker kill shop-db-1")

    command = [word.replace("$", "$$") for word in SERVER]
    networks = {"vpcnet": {"ipv4_address": entry.address}}
    for edition in ("1", "2"):
        db = {"image": IMAGE, "command": command, "stop_grace_period": "0s", "labels": {"edition": edition}}
        project = {"services": {"db": db | {"networks": networks}}, "networks": {"vpcnet": {"external": True}}}
        second.put("/srv/shop/compose.yaml", project)
        second.sh("cd /srv/shop && docker compose up --detach")
        assert entry.is_served_by(second)
    second.sh("cd /srv/shop && docker compose down")

    first.sh("docker start shop-db-1")
    assert entry.is_served_by(first)
    remove(first, "docker", "shop-db-1")
    wait_until_given_back(lab, entry.address)


def test_docker_29_names_the_container_so_its_owner_need_not_choose(lab, nodes, enter):
    """No Docker of the lab's is so new, so the test makes its calls."""
    (entry,), node = enter("db"), nodes[0]

    def call(method, body):
        curl = ["curl", "--silent", "--unix-socket", "/run/docker/plugins/vpcnet.sock", "--header", "Expect:"]
        return node.json([*curl, "--data", json.dumps(body), f"http://plugin/{method}"])

    def ask(name, address=""):
        options = {"com.docker.network.endpoint.name": name}
        return call("IpamDriver.RequestAddress", {"PoolID": "vpcnet", "Address": address, "Options": options})

    assert "is reserved for db, and not for thief" in str(ask("thief", entry.address))
    endpoints = {}
    for endpoint in ("a" * 64, "b" * 64):  # one for each of its two networks
        endpoints[endpoint] = given = ask("db")["Address"]
        assert "Err" not in call(
            "NetworkDriver.CreateEndpoint", {"EndpointID": endpoint, "Interface": {"Address": given}}
        )
    addresses = [given.partition("/")[0] for given in endpoints.values()]
    assert addresses[0] == entry.address != addresses[1]
    assert lab.place_of(entry.public).instance_id == node.instance_id
    for endpoint, address in zip(endpoints, addresses, strict=True):
        call("NetworkDriver.DeleteEndpoint", {"EndpointID": endpoint})
        call("IpamDriver.ReleaseAddress", {"PoolID": "vpcnet", "Address": address})
    wait_until_given_back(lab, entry.address)


def test_under_podman_it_moves_by_name_and_survives_a_restart_and_a_reload(lab, nodes, enter):
    (entry,) = enter("db")
    for node in (nodes[2], nodes[1], nodes[2], nodes[1]):
        started(node, "podman", "db")
        assert entry.is_served_by(node)
        for command in ("podman restart -t 0 db", "podman network reload db"):
            node.sh(command)
            assert entry.is_served_by(node), command
        remove(node, "podman", "db")
    wait_until_given_back(lab, entry.address)


def test_under_nomad_it_moves_by_the_groups_name(lab, nodes, enter):
    (entry,) = enter(GROUP)
    for node in (nodes[0], nodes[1], nodes[0]):
        run_job(node)
        assert entry.is_served_by(node)
        stop_job(node)
    wait_until_given_back(lab, entry.address)


def test_each_runtime_names_the_instance_that_has_it(lab, nodes, enter):
    entries, (holder, other, old) = enter("proxy", "db", "cache", GROUP), nodes
    proxy, _db, _cache, _group = entries
    started(holder, "docker", "proxy", "--ip", proxy.address)
    started(holder, "podman", "db")
    started(holder, "podman", "cache")
    run_job(holder)
    assert all(each.is_served_by(holder) for each in entries)

    run_job(other)
    rivals = [(other, "docker", "proxy", "--ip", proxy.address), (other, "podman", "db"), (old, "podman", "cache")]
    with ThreadPoolExecutor() as threads:
        for done in threads.map(lambda rival: start(*rival), rivals):
            assert done.returncode and f"the instance {holder.instance_id}" in done.stderr, done.stderr
    wait_until(lambda: f"the instance {holder.instance_id}" in events_of(other, "shop"))
    stop_job(other)
    assert all(each.is_served_by(holder) for each in entries)
    stop_job(holder)
    wait_until_given_back(lab, entries[3].address)


def test_no_runtime_lets_another_than_the_owner_take_it(lab, nodes, enter):
    (entry,), (holder, other, old) = enter("db", allow_reassignment=True), nodes
    chosen, refusal = ("--ip", entry.address), f"{entry.address} is reserved for db, and not for "
    started(holder, "docker", "db", *chosen)
    assert entry.is_served_by(holder)
    lab.reset_calls()

    run_job(other, "thief", arguments={"IP": entry.address})
    for node, engine in ((other, "docker"), (other, "podman"), (old, "podman")):
        assert refusal + "thief" in start(node, engine, "thief", *chosen).stderr
    wait_until(lambda: refusal + "default/thief/web" in events_of(other, "thief"))
    stop_job(other, "thief")

    other.sh(["docker", "create", "--name", "db", "--network", "vpcnet", *chosen, IMAGE, *SERVER])
    assert refusal + "thief" in other.run("docker start thief").stderr
    other.sh(f"docker run -d --name late {IMAGE}")
    assert refusal in other.run(["docker", "network", "connect", *chosen, "vpcnet", "late"]).stderr
    assert takes(lab) == []
    assert entry.is_served_by(holder)

    other.sh("docker start db")
    assert entry.is_served_by(other) and takes(lab) == [other.name]


def test_calls_leave_under_the_elastic_ip_whichever_network_comes_first(lab, nodes, enter):
    (entry,), node = enter("shop/db-0"), nodes[2]
    yard = {"config": conflist("yard"), "ifname": "eth1"}
    container = node.add("both")
    assert node.cni("ADD", "both", env=as_pod("shop/db-0", "one"), **yard).address == entry.address
    assert container.fetch(lab.outside) == entry.public.address and lab.ping(container)
    assert node.cni("DEL", "both", **yard).ok
    assert container.fetch(lab.outside) == node.address
    container.stop()


@pytest.mark.parametrize(("index", "engine"), [(0, "docker"), (0, "podman"), (2, "podman")])
def test_an_owner_with_two_networks_has_it_on_one(lab, nodes, enter, index, engine):
    (entry,), node = enter("db"), nodes[index]
    if engine == "docker":
        node.sh("docker network create --driver vpcnet --ipam-driver vpcnet --subnet 0.0.0.0/0 yard")
        node.sh(["docker", "create", "--name", "db", "--network", "yard", IMAGE, *SERVER])
        node.sh(f"docker network connect --ip {entry.address} vpcnet db && docker start db")
    else:
        if node.os == "debian12":
            node.put("/etc/cni/net.d/yard.conflist", conflist("yard"))
        else:
            node.sh("podman network create --driver vpcnet yard")
        started(node, engine, "db", "--network", "yard")
    try:
        assert len(node.devices()) == 2 and entry.is_served_by(node)
        for command in ["restart -t 0", *["network reload"] * (engine == "podman")]:
            node.sh(f"{engine} {command} db")
            assert len(node.devices()) == 2 and entry.is_served_by(node), command
    finally:
        remove(node, engine, "db")
        node.sh([engine, "network", "rm", "yard"])


def test_a_dead_node_that_comes_back_does_not_take_it_back(lab, nodes, enter):
    entries, (old, new, _third) = enter("proxy", "db", GROUP, allow_reassignment=True), nodes
    proxy, db, group = entries

    def start_all(node):
        run_job(node)
        started(node, "docker", "proxy", "--restart", "always", "--ip", proxy.address)
        started(node, "podman", "db", "--restart", "always")
        assert all(each.is_served_by(node) for each in entries)

    old.sh("systemctl enable docker podman-restart")
    start_all(old)
    old.sh("sync")
    old.power_off()
    start_all(new)
    lab.reset_calls()

    old.power_on()
    old.sh("systemctl start --no-block nomad")
    refusal = "a restart here must not take it back"
    wait_until(lambda: all(refusal in old.journal(unit) for unit in ("docker", "podman-restart")), 120)
    old.sh(f"vpcnet reclaim {proxy.address} && systemctl restart docker")
    assert old.journal("docker").count(refusal) >= 2
    wait_until(lambda: old.succeeds("nomad job allocs shop") and refusal in events_of(old, "shop"), 60)
    stop_job(old)
    assert takes(lab) == []
    assert all(each.is_served_by(new) for each in entries)

    new.power_off()
    run_job(old)
    assert group.is_served_by(old)
    old.sh(f"vpcnet reclaim {db.address} && podman start db")
    assert db.is_served_by(old)
    stop_job(old)
    wait_until_given_back(lab, group.address)
    new.power_on()
    new.sh("vpcnet wait-ready --timeout 120")


def test_a_chosen_address_keeps_an_elastic_ip_that_was_given_by_hand(lab, nodes, enter):
    node, entry = nodes[0], Entry("10.0.2.77", lab.allocate_elastic_ip())
    started(node, "docker", "mail", "--restart", "always", "--ip", entry.address)
    place = {"NetworkInterfaceId": lab.place_of(entry.address).eni_id, "PrivateIpAddress": entry.address}
    lab.ec2.associate_address(AllocationId=entry.public.allocation_id, **place)
    node.sh("systemctl enable docker && vpcnet reconcile")
    assert entry.is_served_by(node)
    node.sh("docker restart -t 0 mail")
    assert entry.is_served_by(node)
    node.sh("sync")
    node.reboot()
    assert entry.is_served_by(node)
