"""What site, staged, remove and the agent do to the runtimes' networks."""

import json

import pytest
from integration.nodes import START, STOP
from integration.systems.recent import RECENT
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

pytestmark = pytest.mark.extended

LAB = {"system": RECENT}
ROLE = [{"ansible.builtin.import_role": {"name": "vpcnet.cni.cni"}}]
CONFLIST = "/etc/cni/net.d/10-vpcnet.conflist"
OF_PODMAN, OF_NOMAD = "/etc/containers/networks/vpcnet.json", "/opt/cni/config/vpcnet.nomad.conflist"


def networks(node):
    listed = (
        node.sh([engine, "network", "ls", "--format", "{{.Name}} {{.Driver}}"]) for engine in ("docker", "podman")
    )
    return [sorted(line.split()[0] for line in text.splitlines() if line.endswith(" vpcnet")) for text in listed]


def starts(node, engine, network="vpcnet"):
    return node.run([engine, "run", "--rm", "--network", network, IMAGE, "true"]).returncode == 0


def findings(node, **options):
    found = node.call("node_audit", {"warm_ip_target": 3, "cooldown": 0, "ec2": False, **options})["findings"]
    return [each["message"] for each in found if each["rule"] == "runtime_drift"]


def wait_for_the_agent_to_put_back(node, path):
    """Whatever else was missing for as long, and is to come back, has come back by then."""
    node.sh(["rm", path])
    wait_until(lambda: node.exists(path))


def test_an_instance_from_an_image_gets_its_networks_and_a_prune_does_not_last(boot):
    node = boot()
    wait_until(lambda: networks(node) == [["vpcnet"], ["vpcnet"]])
    pruned = [node.sh(f"{engine} system prune --force") for engine in ("docker", "podman")]
    assert all("vpcnet" in each for each in pruned)
    wait_until(lambda: starts(node, "docker") and starts(node, "podman"))
    assert findings(node) == [] and node.json("vpcnet doctor --json")["passed"]

    node.sh(f"{STOP}; rm {OF_PODMAN}")
    assert findings(node) == [f"The file {OF_PODMAN} is missing or empty."]
    assert "runtime_drift" in node.run("vpcnet doctor --json").stdout
    node.sh(f"{START}; rm /run/docker/plugins/vpcnet.sock")
    assert "has been deleted" in node.run("vpcnet doctor").stdout
    node.play("vpcnet.cni.site")
    assert starts(node, "docker")


def test_a_damaged_registry_refuses_starts_and_is_found_and_mended(boot):
    node, registry = boot(), "/etc/vpcnet/registry.json"
    wait_until(lambda: starts(node, "docker"))
    node.sh(["truncate", "--size=20", registry])
    for engine in ("docker", "podman"):
        refused = node.run([engine, "run", "--rm", "--network", "vpcnet", IMAGE, "true"])
        assert f"{registry} is not valid" in refused.stderr
    assert [registry in each for each in findings(node)] == [True]
    assert registry in node.run("vpcnet doctor --json").stdout
    node.play(ROLE)
    assert starts(node, "docker") and starts(node, "podman") and findings(node) == []


def test_podman_4s_prune_does_not_last_but_staged_and_a_renamed_file_do(boot):
    node = boot(on={"os": "debian12"})
    further = {"vpcnet_networks": [{"name": "second"}]}
    node.play(ROLE, vars=further)
    before = node.read(CONFLIST)
    assert "vpcnet" in node.sh("podman system prune --force")
    wait_until(lambda: starts(node, "podman"))
    assert node.read(CONFLIST) == before

    node.sh(f"mv {CONFLIST} {CONFLIST}.off")
    wait_for_the_agent_to_put_back(node, "/etc/cni/net.d/50-second.conflist")
    assert not node.exists(CONFLIST)
    node.sh(f"mv {CONFLIST}.off {CONFLIST}")
    node.play(ROLE, vars={"vpcnet_cni_state": "staged", **further})
    wait_for_the_agent_to_put_back(node, "/etc/cni/net.d/zz-vpcnet.conflist")
    assert node.sh("ls /etc/cni/net.d/*.conflist").split() == [
        f"/etc/cni/net.d/zz-{name}.conflist" for name in ("second", "vpcnet")
    ]


def test_the_variable_chooses_the_runtimes_and_further_networks_reach_them_all(boot):
    node = boot()
    second = {"name": "second", "tuning": {"mtu": 1300}, "chained_plugins": [{"type": "bandwidth"}]}
    play = node.play(ROLE, vars={"vpcnet_networks": [second], "vpcnet_runtimes": ["docker", "podman", "nomad"]})
    assert "Docker runs no CNI plugin" in play.output and "podman with netavark runs no CNI" in play.output
    assert networks(node) == [["second", "vpcnet"]] * 2
    assert json.loads(node.read(OF_NOMAD)) == json.loads(node.read(CONFLIST))
    containers = [node.docker_run("busy", network="second"), node.podman_run(network="second")]
    assert all("mtu 1300" in each.sh("ip link show eth0") for each in containers)
    assert {each["network"] for each in node.status()["leases"]} == {"second"}

    refused = node.play(ROLE, may_fail=True)
    assert "but busy is on it" in refused.failed[0].result["msg"] and networks(node) == [["second", "vpcnet"]] * 2
    node.stop(*containers)
    node.play(ROLE, vars={"vpcnet_runtimes": ["podman"]})
    wait_for_the_agent_to_put_back(node, OF_PODMAN)
    assert networks(node) == [[], ["vpcnet"]] and not node.exists(OF_NOMAD)
    assert findings(node, runtimes=["podman"]) == [] and "create Docker's network" in " ".join(findings(node))


def test_other_peoples_networks_of_our_name_stay_and_staged_is_the_way_back(node):
    node.sh("docker network create vpcnet && podman network create vpcnet")
    node.put("/opt/cni/config/theirs.conflist", {"name": "vpcnet", "plugins": [{"type": "bridge"}]})
    theirs = node.read(OF_PODMAN)
    for runtime in ("docker", "podman", "nomad"):
        refused = node.play("vpcnet.cni.site", vars={"vpcnet_runtimes": [runtime]}, may_fail=True)
        assert f"{runtime} has a" in refused.failed[0].result["msg"].lower() and not node.exists("/opt/vpcnet")
    assert "Docker has another network called vpcnet" in node.play("vpcnet.cni.site").output
    assert networks(node) == [[], []] and len(findings(node)) == 2

    node.sh("docker network rm vpcnet")
    node.play(ROLE, vars={"vpcnet_take_over": True})
    assert networks(node) == [["vpcnet"]] * 2
    node.play(ROLE, vars={"vpcnet_cni_state": "staged"})
    assert node.read(OF_PODMAN) == theirs and starts(node, "docker")


def test_a_netavark_without_plugins_is_a_warning_unless_podman_uses_cni_or_was_asked_for(boot):
    node = boot()
    node.put("/usr/local/libexec/podman/netavark", "#!/bin/sh\necho netavark 1.4.0\n", 0o755)
    assert "too old for plugins" in node.play(ROLE).output and not node.exists(OF_PODMAN)
    assert "too old" in node.play(ROLE, vars={"vpcnet_runtimes": ["podman"]}, may_fail=True).failed[0].result["msg"]
    node.put("/var/lib/containers/storage/defaultNetworkBackend", "cni")
    assert findings(node) == []


@pytest.mark.parametrize("force", [False, True])
def test_a_stopped_docker_is_left_stopped_and_gets_the_network_when_it_starts(node, force):
    node.sh("systemctl stop docker.service")
    node.play("vpcnet.cni.site", vars={"vpcnet_cooldown": 0})
    assert node.run("systemctl is-active docker.service").stdout.strip() == "inactive"
    wait_until(lambda: starts(node, "docker"))
    if force:
        node.docker_run("cut-off")
        node.podman_run("cut-off")
    else:
        node.sh("systemctl stop docker.service")
        assert "start Docker" in node.play("vpcnet.cni.remove", may_fail=True).failed[0].result["msg"]
        node.sh("systemctl start docker.service")
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": force})
    assert networks(node) == [[], []]
    assert node.sh("docker ps --format '{{.Names}}'") == "cut-off" * force
