"""The manual's Compose recipe, in several projects on one node."""

import re

import pytest
import yaml
from integration.nodes import assigned
from integration.runtimes.workloads import SERVER
from integration.settling import settle
from integration.systems.recent import RECENT
from vpclab import layout
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

LAB = {"system": RECENT}


@pytest.fixture
def node(boot):
    booted = boot(warm_ip_target=8, cooldown=30)
    wait_until(lambda: booted.succeeds("docker network inspect vpcnet"), what="Docker's network")
    return booted


def service(**more):
    command = [word.replace("$", "$$") for word in SERVER]
    return {"image": IMAGE, "command": command, "restart": "always", "stop_grace_period": "0s", **more}


def recipe(address):
    page = (layout.CHECKOUT / "docs/how-to/runtimes.md").read_text()
    text = re.search(r"## Use Compose.*?```yaml\n(.*?)```", page, re.DOTALL)[1]
    project = yaml.safe_load(text.replace("10.0.0.200", address))
    return project | {"services": {name: each | service() for name, each in project["services"].items()}}


def up(node, name, project):
    node.put(f"/srv/{name}/compose.yaml", project)
    node.sh(f"cd /srv/{name} && docker compose up --detach")


def by_name(node):
    return {lease["pod"]: lease["address"] for lease in node.status()["leases"]}


@pytest.mark.extended
def test_each_project_has_its_own_names_and_chosen_addresses(lab, node):
    chosen = {"shop": "10.0.2.10", "yard": "10.0.2.11"}
    for name, address in chosen.items():
        up(node, name, recipe(address))
    for name, address in chosen.items():
        answer = node.sh(f"docker exec {name}-web-1 busybox nslookup -type=a db")
        assert re.findall(r"Address: (10\.\S+)", answer) == [address] and lab.ping(address)
    wait_until(lambda: None not in by_name(node) and len(by_name(node)) == 4)
    changed = recipe(chosen["shop"])
    changed["services"]["db"]["environment"] = ["EDITION=2"]
    up(node, "shop", changed)
    assert f"{chosen['shop']} is leased to" in node.run("cd /srv/shop && docker compose run -T --rm db true").stderr
    node.reboot()
    wait_until(lambda: None not in by_name(node) and len(by_name(node)) == 4, 120)
    before = by_name(node)
    assert {name: before[f"{name}-db-1"] for name in chosen} == chosen and all(map(lab.ping, before.values()))
    node.sh("docker network prune --force; cd /srv/shop && docker compose down")
    assert by_name(node) == {name: address for name, address in before.items() if name.startswith("yard")}
    assert lab.ping(before["yard-web-1"]) and node.json("vpcnet doctor --json")["passed"]


def test_a_chosen_address_is_its_services_alone_at_the_first_start_and_after_a_reboot(lab, node):
    """The address is one that the pool has ready, so that any of the others might get it."""
    address = min(assigned(node), key=lambda each: int(each.rpartition(".")[2]))
    workers = {f"worker{number}": service(networks=["vpcnet"]) for number in range(5)}
    database = service(networks={"vpcnet": {"ipv4_address": address}}, depends_on=sorted(workers))
    up(node, "shop", {"services": {**workers, "db": database}, "networks": {"vpcnet": {"external": True}}})

    def all_run():
        found = by_name(node)
        return len(found) == 6 and found.get("shop-db-1") == address

    wait_until(all_run)
    node.sh("docker update --restart no shop-db-1")  # so that it comes last
    node.reboot()
    wait_until(lambda: len(node.devices()) == 5, 120)
    settle(node)
    node.sh("docker start shop-db-1")
    wait_until(all_run)
    assert lab.ping(address)


@pytest.mark.extended
def test_the_doctor_and_who_know_a_container_by_dockers_name_and_id(node):
    container = node.docker_run("web")
    identifier = node.sh("docker inspect --format {{.Id}} web")
    for text in ("web", "/web", identifier, node.sh("docker ps --quiet"), f"docker://{identifier}"):
        assert container.address in wait_until(lambda text=text: node.run(["vpcnet", "doctor", text]).stdout)
    address = node.sh(f"docker run --rm --cidfile /run/job --name job --network vpcnet {IMAGE} hostname -i")
    answer = node.run(f"vpcnet who {address}").stdout
    assert "job" in answer and node.read("/run/job")[:12] in answer
