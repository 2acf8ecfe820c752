"""Each folder of examples, run over SSH by the command that its README gives."""

import itertools
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
import yaml
from integration.reserved_addresses import elastic_ip
from integration.runtimes.workloads import pod
from vpclab import controller, layout
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

pytestmark = pytest.mark.extended

EXAMPLES = layout.CHECKOUT / "examples"


@pytest.fixture
def run(lab, tmp_path):
    """run(example, command): in a copy, with the lab's own inventory added to say where the hosts are."""

    def run_one(example, command=None, **variables):
        shutil.copytree(EXAMPLES / example, tmp_path, dirs_exist_ok=True)
        hosts = json.loads(lab.sh(["cat", controller.INVENTORY]))["vpcnet"]["hosts"]
        known = {name: facts | variables for name, facts in hosts.items()}
        (tmp_path / "inventory/lab.json").write_text(json.dumps({"all": {"hosts": known}}))
        return lab.run(f"cd {tmp_path} && {command or documented_command(example)}")

    return run_one


def documented_command(example):
    return re.search(rf"\]\({example}\).*?```sh\n(.*?)\n```", (EXAMPLES / "README.md").read_text(), re.DOTALL)[1]


def test_a_docker_fleet_and_its_nightly_audit(lab, launch, run, tmp_path):
    web, builder = (launch(name=name, os="debian13", ssh=True) for name in ("web1", "builder1"))
    web.sh(f"docker run --rm {IMAGE} true")  # loads the image
    done = run("docker-fleet", web_image=IMAGE)
    assert done.returncode == 0, done.stdout
    container = web.inspect("docker", "shop-web-1", "shop_default")
    assert builder.ping(container)
    wait_until(lambda: web.sh("docker exec shop-web-1 cat /proc/sys/net/ipv4/tcp_keepalive_time") == "300")
    assert builder.status()["counts"]["ready"] == 48

    job = yaml.safe_load((EXAMPLES / "nightly-audit/gitlab-ci.yml").read_text())["audit"]
    script, junit = " && ".join(job["script"]), tmp_path / job["artifacts"]["reports"]["junit"]
    done = run("nightly-audit", script)
    assert done.returncode == 0, done.stdout
    assert ElementTree.parse(junit).findall(".//failure") == []
    builder.sh("rm /opt/cni/bin/vpcnet")
    assert run("nightly-audit", script).returncode
    assert "plugin_missing" in junit.read_text() and ElementTree.parse(junit).findall(".//failure")


def test_three_pools_on_one_fleet(lab, launch, run, tmp_path):
    nodes = [launch("m5.xlarge", name=name, os="debian13", ssh=True) for name in ("shop1", "shop2")]
    groups = {name: lab.create_group(name) for name in ("front", "back", "payments")}
    for name, source in (("front", "0.0.0.0/0"), ("back", groups["front"]), ("payments", groups["back"])):
        lab.admit(groups[name], source, "tcp", 80)
    lab.create_subnet("10.0.48.0/24", tags={"role": "payments"})
    for node in nodes:
        node.sh(f"docker run --rm {IMAGE} true")  # loads the image
    done = run("three-pools", shop_image=IMAGE, **{f"{name}_group": group for name, group in groups.items()})
    assert done.returncode == 0, done.stdout

    services = [(pool, node.inspect("docker", f"shop-{pool}-1", pool)) for node in nodes for pool in groups]
    assert [each.address.startswith("10.0.48.") for _pool, each in services] == [False, False, True] * 2
    with ExitStack() as servers, ThreadPoolExecutor(32) as threads:
        for _pool, each in services:
            servers.enter_context(each.serving_peer())
        pairs = list(itertools.permutations(services, 2))
        answers = threads.map(lambda pair: pair[0][1].fetch(pair[1][1]), pairs)
        for ((source, caller), (target, _server)), answer in zip(pairs, answers, strict=True):
            is_admitted = target == "front" or (source, target) in (("front", "back"), ("back", "payments"))
            assert answer == (caller.address if is_admitted else ""), f"{source} to {target}"
    for playbook in ("verify", "audit"):
        done = lab.run(f"cd {tmp_path} && ansible-playbook -i inventory vpcnet.cni.{playbook}")
        assert done.returncode == 0, done.stdout


def test_addresses_that_follow_their_containers(lab, launch, run):
    nodes = {name: launch(name=name, ssh=True) for name in ("app1", "app2")}
    for node in nodes.values():
        node.add_policies("elastic-ip")
    folder, public = EXAMPLES / "reserved-addresses/inventory/group_vars", elastic_ip(lab)
    placed = yaml.safe_load((folder / "all.yml").read_text())["app_containers"]
    entries = yaml.safe_load((folder / "vpcnet.yml").read_text())["vpcnet_reserved_addresses"]
    for moved in ({}, {"db": "app2", "proxy": "app2"}):
        wanted = {name: {"host": moved.get(name, each["host"]), "image": IMAGE} for name, each in placed.items()}
        ids = {"app_subnet": lab.subnet_id, "proxy_elastic_ip": public.allocation_id}
        done = run("reserved-addresses", app_containers=wanted, **ids)
        assert done.returncode == 0, done.stdout
        running = {name: nodes[each["host"]].inspect("podman", name) for name, each in wanted.items()}
        assert {name: each.address for name, each in running.items()} == {e["owner"]: e["address"] for e in entries}
        assert all(map(lab.ping, running.values())) and running["proxy"].fetch(lab.outside) == public.address
    reservations = lab.ec2.get_subnet_cidr_reservations(SubnetId=lab.subnet_id)["SubnetIpv4CidrReservations"]
    assert {each["Cidr"] for each in reservations} == {f"{each['address']}/32" for each in entries}


def test_a_kubernetes_fleet(kubelet, launch, run):
    control, worker = (launch(name=name, ssh=True) for name in ("control1", "worker1"))
    settings = "/etc/kubernetes/kubelet.conf"
    for node in (control, worker):
        node.install_program(layout.KUBELET)
    worker.put("/etc/kubernetes/manifests/web.json", pod("web"))
    done = run("kubernetes-fleet", kubelet_config=settings)
    assert done.returncode == 0, done.stdout
    assert [yaml.safe_load(node.read(settings))["maxPods"] for node in (control, worker)] == [29, 110]
    (lease,) = wait_until(lambda: worker.status()["leases"], 180)
    wait_until(lambda: control.fetch(lease["address"], path="/cgi-bin/peer") == control.address, 120)
    assert "vpcnet_addresses" in control.fetch(worker, 9477, "/metrics")


def test_tuning_alone(launch, run):
    proxy = launch(name="proxy1", ssh=True, credentials=False)
    done = run("tuning-alone")
    assert done.returncode == 0, done.stdout
    proxy.reboot()
    read = "cat /proc/sys/net/core/somaxconn /proc/sys/net/ipv4/ip_local_port_range /sys/class/net/eth0/tx_queue_len"
    wait_until(lambda: proxy.sh(read).split() == ["16384", "20000", "61000", "10000"])
    assert not proxy.calls() and not proxy.exists("/etc/systemd/system/vpcnet-agent.service")
