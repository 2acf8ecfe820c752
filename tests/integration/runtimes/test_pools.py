"""Each pool is a network under Docker, podman and Nomad, and its security groups keep the other pools out."""

import json
import uuid

import pytest
from integration.nodes import START, STATE, STOP, configure, kill_agent
from integration.pool_networks import offer_pools, pool_by_ec2
from integration.runtimes.isolation import (
    Isolation,
    assert_closed_through_faults,
    clients_on,
    container_at,
    flushed_with_no_agent,
)
from integration.runtimes.workloads import SERVER, nomad_job, serving
from integration.settling import settle
from integration.systems.recent import RECENT
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

LAB = {"system": RECENT}
OWN_NETWORK = "docker network create --driver vpcnet --ipam-driver vpcnet --subnet 0.0.0.0/0"
WITHOUT_IPAM = "docker network create --driver vpcnet --ipam-driver null"
SOMAXCONN = "cat /proc/sys/net/core/somaxconn"


def refusal(node, command):
    done = node.run(command)
    assert done.returncode
    return done.stderr


def refused_start(node, engine, network, *options):
    return refusal(node, [engine, "run", "--rm", "--network", network, *options, IMAGE, "true"])


def as_docker(node, method, **body):
    socket = "/run/docker/plugins/vpcnet.sock"
    return node.json(["curl", "--silent", "--unix-socket", socket, "--data", json.dumps(body), f"http://x/{method}"])


def with_dockers_networks(node):
    wait_until(lambda: node.succeeds("docker network inspect payments"), what="Docker's networks")
    return node


def test_only_a_group_opens_payments_under_docker_and_podman(lab, boot):
    scene = Isolation(lab, "engines")
    new, old = nodes = with_dockers_networks(boot(pools=scene.pools)), boot(on={"os": "debian12"}, pools=scene.pools)
    always = {"network": "payments", "command": SERVER, "options": ["--restart=always"]}
    servers = [serving(start("till", **always)) for start in (new.docker_run, new.podman_run, old.podman_run)]
    assert [pool_by_ec2(each.node, each.address) for each in servers] == ["payments"] * 3
    assert [each.sh(SOMAXCONN) for each in servers] == ["777"] * 3
    addresses, clients = [each.address for each in servers], clients_on(nodes)
    scene.check(addresses, *clients)
    with flushed_with_no_agent(nodes):
        scene.check(addresses, *clients)

    new.reboot()
    new.sh("systemctl start docker && podman start till")
    wait_until(lambda: new.sh("docker inspect --format {{.State.Running}} till") == "true")
    back = [serving(new.inspect(engine, "till", "payments")).address for engine in ("docker", "podman")]
    assert [pool_by_ec2(new, address) for address in back] == ["payments"] * 2
    scene.check([*back, addresses[2]], *clients_on(nodes))


@pytest.mark.extended
@pytest.mark.parametrize(("engine", "system"), [("docker", RECENT), ("podman", RECENT), ("podman", "debian12")])
def test_payments_stays_closed_through_faults_and_a_reboot(lab, boot, engine, system):
    scene = Isolation(lab, f"{engine}-{system}")
    node, far = boot(on={"os": system}, pools=scene.pools), boot(pools=scene.pools)
    if engine == "docker":
        with_dockers_networks(node)
    start = getattr(node, f"{engine}_run")
    networks = {"till": "payments", "ledger": "payments", "shop": "vpcnet", "web": "front"}
    for name, network in networks.items():
        start(name, network, command=SERVER)
    strangers = [far.podman_run(), far.podman_run(network="front")]

    def check():
        till, ledger, shop, web = (serving(node.inspect(engine, *each)) for each in networks.items())
        assert [pool_by_ec2(node, each.address) for each in (till, ledger)] == ["payments"] * 2
        assert_closed_through_faults(lab, scene.groups["payments"], [till, ledger], [shop, web, *strangers])
        scene.check([till.address], [web, strangers[1]], [shop, strangers[0]])
        newcomer = start(network="payments")
        assert pool_by_ec2(node, newcomer.address) == "payments"
        assert newcomer.address not in (till.address, ledger.address)

    check()
    node.reboot()
    node.sh([engine, "start", *networks])
    check()


@pytest.mark.extended
def test_a_users_own_network_has_the_pool_that_it_names_or_starts_nothing(boot):
    pools = {"payments": {"tuning": {"sysctl": {"net.core.somaxconn": 777}}}, "front": {}}
    node = with_dockers_networks(boot(pools=pools))
    made = {
        "opt": f"{OWN_NETWORK} --opt pool=payments",
        "ipam": f"{OWN_NETWORK} --ipam-opt pool=payments",
        "null-opt": f"{WITHOUT_IPAM} --opt pool=payments",
        "null-ipam": f"{WITHOUT_IPAM} --ipam-opt pool=payments",
        "plain": OWN_NETWORK,
        "own": "podman network create --driver vpcnet --opt pool=payments",
    }
    node.sh(" ".join(f"{command} {name} &" for name, command in made.items()) + " wait")
    kill_agent(node)
    for name, command in made.items():
        started = getattr(node, f"{command.split()[0]}_run")(network=name)
        assert pool_by_ec2(node, started.address) == ("default" if name == "plain" else "payments"), name
        wait_until(lambda: (started.sh(SOMAXCONN) == "777") == (name != "plain"))  # noqa: B023
        if name == "plain":
            taken = started.address
        started.stop()
    reserved = as_docker(node, "IpamDriver.RequestAddress", PoolID="payments")["Address"]
    kill_agent(node)
    assert "Err" not in as_docker(
        node, "NetworkDriver.CreateEndpoint", EndpointID="e1", Interface={"Address": reserved}
    )
    assert [(each["pool"], f"{each['address']}/32") for each in node.status()["leases"]] == [("payments", reserved)]
    as_docker(node, "NetworkDriver.DeleteEndpoint", EndpointID="e1")
    assert "belongs to the pool default" in refused_start(node, "docker", "opt", "--ip", taken)

    service = {"image": IMAGE, "stop_grace_period": "0s", "container_name": "composed"}
    network = {"driver": "vpcnet", "driver_opts": {"pool": "front"}}
    network["ipam"] = {"driver": "vpcnet", "config": [{"subnet": "0.0.0.0/0"}]}
    node.put("/srv/shop/compose.yaml", {"services": {"web": service}, "networks": {"default": network}})
    node.sh("cd /srv/shop && docker compose up --detach")
    assert pool_by_ec2(node, node.inspect("docker", "composed", "shop_default").address) == "front"
    node.sh("cd /srv/shop && docker compose down")

    for command, cause in {
        f"{OWN_NETWORK} --opt pool=gone": "no pool 'gone'",
        f"{OWN_NETWORK} --ipam-opt pool=gone": "no pool 'gone'",
        f"{OWN_NETWORK} --opt pol=front": "Did you mean pool",
        f"{OWN_NETWORK} --opt pool=": "no name for a pool",
        f"{OWN_NETWORK} --opt pool=front --ipam-opt pool=payments": "keep one",
        "podman network create --driver vpcnet --opt pool=gone": "no pool 'gone'",
        "podman network create --driver vpcnet --opt pools=front": "Did you mean pool",
    }.items():
        assert cause in refusal(node, f"{command} wrong"), command

    node.sh(f"{STOP}; rm -r {STATE}/docker-pools {STATE}/docker-network-ids {STATE}/pool.db*; {START}")
    assert "no longer noted" in refused_start(node, "docker", "opt")
    node.sh("docker network rm plain")
    running = [node.docker_run(network="opt"), node.docker_run(network="payments"), node.podman_run(network="payments")]
    assert [pool_by_ec2(node, each.address) for each in running] == ["payments"] * 3

    configure(node)
    offer_pools(node, {})
    for name, command in {**made, "payments": "docker"}.items():
        if name != "plain":
            assert "no pool 'payments'" in refused_start(node, command.split()[0], name), name
    assert all(node.ping(each) for each in running)
    node.stop(*running)
    assert node.status()["leases"] == []
    offer_pools(node, {})
    assert not any(node.succeeds([engine, "network", "inspect", "payments"]) for engine in ("docker", "podman"))
    settle(node)


@pytest.mark.extended
def test_a_nomad_job_gets_its_namespaces_pool_and_cannot_talk_its_way_into_another(lab, boot, nomad):
    scene = Isolation(lab, "nomad")
    node, _other = nodes = boot(pools=scene.pools), boot(pools=scene.pools)
    offer_pools(node, scene.pools, runtimes=["nomad"])
    node.start_nomad()
    node.sh("nomad namespace apply pay")
    forged = {"K8S_POD_NAMESPACE": "pay", "NOMAD_NAMESPACE": "pay", "K8S_POD_NAME": "till"}
    for job in (
        nomad_job("sent", namespace="pay", driver="raw_exec"),
        nomad_job("named", "payments", namespace="pay", driver="raw_exec"),
        nomad_job("forged", arguments=forged, driver="raw_exec"),
        nomad_job("intruder", "payments", arguments=forged, driver="raw_exec"),
        nomad_job("deserter", "front", namespace="pay", driver="raw_exec"),
        nomad_job("exposed", namespace="pay", port=8080, driver="raw_exec"),
    ):
        node.sh("nomad job run -detach -json -", input=json.dumps(job))

    def in_payments():
        leased = {each["pod"]: each["address"] for each in node.status()["leases"] if each["pod"]}
        found = {name: pool_by_ec2(node, address) for name, address in leased.items()}
        assert found == {"pay/sent/web": "payments", "pay/named/web": "payments", "default/forged/web": "default"}
        servers = [address for name, address in leased.items() if found[name] == "payments"]
        return all(map(node.fetch, servers)) and servers

    servers = wait_until(in_payments, 120, interval=1)
    for cause in ("is not for the namespace 'default'", "cannot have the pool front", "would bypass"):
        wait_until(lambda cause=cause: cause in node.journal("vpcnet-agent"))
    node.sh("nomad job stop -detach -purge intruder && nomad job stop -detach -purge -namespace pay deserter exposed")
    clients = clients_on(nodes)
    scene.check(servers, *clients)
    with flushed_with_no_agent(nodes):
        scene.check(servers, *clients)
    (forger,) = (each["address"] for each in node.status()["leases"] if each["pod"] == "default/forged/web")
    members, strangers = [container_at(node, each) for each in servers], [container_at(node, forger)]
    assert_closed_through_faults(lab, scene.groups["payments"], members, [*strangers, *clients[0], *clients[1]])
    scene.check(servers, *clients)
    node.reboot()
    node.sh("systemctl start nomad")
    scene.check(wait_until(in_payments, 120, interval=1), *clients_on(nodes))


@pytest.mark.extended
def test_a_nomad_task_cannot_take_a_pool_through_dockers_own_network(boot, nomad):
    node = boot(pools={"payments": {"namespaces": ["pay"]}})
    node.docker_run(network="payments")
    node.start_nomad()
    job = nomad_job("intruder")
    (group,) = job["Job"]["TaskGroups"]
    del group["Networks"]
    group["Tasks"][0]["Config"]["network_mode"] = "payments"
    node.sh("nomad job run -detach -json -", input=json.dumps(job))
    wait_until(lambda: "take network_mode out of that task" in node.journal("vpcnet-agent"), 120, interval=1)
    assert len(node.sh("docker ps --quiet").split()) == 1
    node.sh("nomad job stop -detach -purge intruder")

    node.sh(f"docker create --label com.hashicorp.nomad.alloc_id=left-behind --network payments {IMAGE}")
    wait_until(lambda: len(node.sh("docker ps --all --quiet").split()) == 2, 120)
    assert pool_by_ec2(node, node.docker_run(network="payments").address) == "payments"


@pytest.mark.extended
@pytest.mark.parametrize("system", ["debian12", RECENT])
def test_nor_through_podmans(boot, system):
    """The lab lacks Nomad's driver `podman`, so the container is only named as that names it."""
    node = boot(on={"os": system}, pools={"payments": {"namespaces": ["pay"]}})
    of_a_task = f"main-{uuid.uuid4()}"
    for network in ("payments", "vpcnet"):
        assert "take network_mode out of that task" in refused_start(node, "podman", network, "--name", of_a_task)
    assert node.status()["leases"] == []
    assert pool_by_ec2(node, node.podman_run(f"{of_a_task}-mine", "payments").address) == "payments"

    configure(node, pools={"payments": {}})
    assert pool_by_ec2(node, node.podman_run(of_a_task, "payments").address) == "payments"
