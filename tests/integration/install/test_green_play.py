"""A play that passes leaves a node on which containers start. One that cannot is refused, and changes nothing."""

import json

import pytest
from integration.nodes import assigned, said
from integration.settling import settle
from integration.tiers import first_of
from vpclab.testing import wait_until

SITE = "vpcnet.cni.site"
CONFLIST = "/etc/cni/net.d/10-vpcnet.conflist"
USUAL = {"vpcnet_warm_ip_target": 2}
HOST_ONLY = {"sysctl": {"net.core.rmem_max": 4194304}}
ROLES = [f"vpcnet.cni.{role}" for role in ("runtime", "host", "agent", "pool", "tuning", "cni")]
# A chained plugin that passes the result on. It speaks the versions that it is formatted with.
PLUGIN = """#!/usr/bin/python3
import json, os, sys
versions, config, verb = {versions!r}, json.load(sys.stdin), os.environ["CNI_COMMAND"]
if verb == "VERSION":
    print(json.dumps({{"cniVersion": versions[-1], "supportedVersions": versions}}))
elif config["cniVersion"] not in versions or (verb == "ADD" and os.path.exists("/run/out-of-order")):
    sys.exit(print(json.dumps({{"code": 1, "msg": "this plugin is out of order"}})) or 1)
elif verb == "ADD":
    print(json.dumps(config["prevResult"]))
"""


def own_playbook(roles=ROLES, tasks=()):
    return [{"hosts": "vpcnet", "become": True, "gather_facts": False, "roles": roles, "tasks": list(tasks)}]


def state(node):
    return node.sh(
        "find /etc /opt /usr/local -printf '%p %C@\\n' | sort; ip -brief link; ip -4 route show table all;"
        "sysctl net.core.rmem_max net.core.somaxconn; ip netns"
    )


def failure(play):
    (failed,) = play.failed
    return failed.result["msg"]


def audit(node, variables=USUAL):
    folder = f"{node.lab.directory}/report"
    play = node.play("vpcnet.cni.audit", vars={**variables, "vpcnet_audit_dir": folder}, may_fail=True)
    return play, json.loads(node.lab.sh(["cat", f"{folder}/audit.json"]))["findings"]


def problems(findings):
    return {(each["rule"], each["subject"]) for each in findings if each["severity"] != "info"}


def diagnosed(node):
    return problems(json.loads(node.run("vpcnet doctor --json").stdout)["findings"])


@pytest.fixture(scope="module")
def shared(boot_shared):
    node = boot_shared(warm_ip_target=2, cooldown=None)
    node.put("/opt/cni/bin/old", PLUGIN.format(versions=["0.3.1", "0.4.0"]), 0o755)
    node.put("/opt/cni/bin/ancient", PLUGIN.format(versions=["0.1.0"]), 0o755)
    return node


@pytest.mark.parametrize("check", first_of([False, True]))
def test_site_refuses_a_sysctl_that_only_the_host_can_set_before_it_changes_anything(shared, check):
    before = state(shared)
    variables = {"vpcnet_container_tuning": HOST_ONLY, "vpcnet_warm_ip_target": 7}
    play = shared.play(SITE, vars=variables, check=check, may_fail=True)
    assert "net.core.rmem_max" in failure(play) and "vpcnet_host_tuning" in failure(play)
    assert (play.changed, state(shared)) == ([], before)


IMPOSSIBLE = {
    "does not exist": {"tuning": {"sysctl": {"net.ipv4.tcp_nonsense": 1}}},
    "netdev_max_backlog": {"tuning": {"sysctl": {"net.core.netdev_max_backlog": 5000}}},
    "Invalid argument": {"tuning": {"sysctl": {"net.ipv4.ip_default_ttl": 999}}},
    "tcp_congestion_control": {"tuning": {"sysctl": {"net.ipv4.tcp_congestion_control": "nonesuch"}}},
    "conf/eth1/": {"tuning": {"sysctl": {"net.ipv4.conf.eth1.rp_filter": 2}}},
    "accept_ra": {"tuning": {"mtu": 1200, "sysctl": {"net.ipv6.conf.eth0.accept_ra": 0}}},
    "rmem_max": {"chained_plugins": [{"type": "vpcnet-tuning", **HOST_ONLY}]},
    "wmem_max": {"chained_plugins": [{"type": "tuning", "sysctl": {"net.core.wmem_max": "1"}}]},
    "nonesuch is missing": {"chained_plugins": [{"type": "nonesuch"}]},
    "speaks CNI 0.1.0": {"chained_plugins": [{"type": "ancient"}]},
    "ADD failed in /opt/cni/bin/portmap": {
        "chained_plugins": [{"type": "portmap", "markMasqBit": 3, "externalSetMarkChain": "X"}]
    },
}


@pytest.mark.parametrize("check", first_of([False, True]))
def test_cni_config_refuses_whatever_would_stop_containers(shared, check):
    before = state(shared)
    results = {
        cause: shared.call("cni_config", given, check=check, may_fail=True) for cause, given in IMPOSSIBLE.items()
    }
    assert {cause: result for cause, result in results.items() if cause not in result.get("msg", "")} == {}
    assert ([result["failed"] for result in results.values()], state(shared)) == ([True] * len(IMPOSSIBLE), before)


@pytest.mark.extended
def test_a_chained_plugin_that_speaks_only_an_old_version_works_and_one_that_fails_is_caught(shared):
    chained = {**USUAL, "vpcnet_chained_plugins": [{"type": "old"}]}
    shared.sh("touch /run/out-of-order")
    before = state(shared)
    assert "out of order" in failure(shared.play(SITE, vars=chained, may_fail=True))
    assert state(shared) == before

    shared.sh("rm /run/out-of-order")
    shared.play(SITE, vars=chained, args=["--tags=cni"])
    assert shared.json(f"cat {CONFLIST}")["cniVersion"] == "0.4.0"
    container = shared.podman_run()
    assert container.ping("10.0.0.1")
    container.stop()

    # Nothing is left to change, and a role of one's own playbook ends with the proof too.
    shared.sh("touch /run/out-of-order")
    play = shared.play(own_playbook(["vpcnet.cni.cni"]), vars=chained, may_fail=True)
    assert "no container can start on this node" in failure(play) and "out of order" in failure(play)
    play = shared.play(own_playbook(["vpcnet.cni.pool"]), vars={**chained, "vpcnet_cooldown": 5}, may_fail=True)
    assert "no container can start on this node" in failure(play)
    shared.play(own_playbook(["vpcnet.cni.cni"]), vars={**chained, "vpcnet_prove_start": False})
    shared.sh("rm /run/out-of-order")
    shared.play(SITE, vars=USUAL)


@pytest.mark.extended
def test_a_conflist_with_impossible_tuning_that_is_installed_already_is_found(shared):
    sound = shared.read(CONFLIST)
    shared.put(
        CONFLIST,
        json.loads(sound) | {"plugins": [{"type": "vpcnet", "tuning": {"sysctl": {"net.core.rmem_max": "9"}}}]},
    )
    try:
        assert not shared.cni("ADD", "probe").ok
        assert (
            problems(audit(shared)[1]) == diagnosed(shared) == {("start_fails", CONFLIST), ("conflist_drift", CONFLIST)}
        )
    finally:
        shared.put(CONFLIST, sound)


@pytest.mark.extended
def test_further_networks_are_declared_audited_and_removed(shared):
    by_task, declared = "/etc/cni/net.d/60-jobs.conflist", "/etc/cni/net.d/50-builds.conflist"
    variables = {**USUAL, "vpcnet_networks": [{"name": "builds", "tuning": {"mtu": 1400}}]}
    assert "WARNING" not in shared.play(SITE, vars=variables, args=["--tags=cni"]).output
    jobs = {"name": "jobs", "filename": "60-jobs.conflist"}
    assert "WARNING" not in shared.play([{"vpcnet.cni.cni_config": jobs}]).output
    container = shared.podman_run(network="builds")
    assert "mtu 1400" in container.sh("ip link show eth0")
    container.stop()
    assert diagnosed(shared) == set()

    for path in (by_task, declared):  # the agent would put back a file that is deleted
        shared.sh(["mv", path, f"{path}.off"])
    findings = audit(shared, variables)[1]
    assert problems(findings) == diagnosed(shared) == {("conflist_drift", by_task), ("conflist_drift", declared)}
    assert "cni_config" in next(each["remedy"] for each in findings if each["subject"] == by_task)

    shared.play(
        own_playbook(["vpcnet.cni.cni"], [{"vpcnet.cni.cni_config": {**jobs, "state": "absent"}}]), vars=variables
    )
    assert (shared.exists(declared), diagnosed(shared)) == (True, set())
    shared.play(SITE, vars=USUAL, args=["--tags=cni"])
    assert (shared.exists(declared), diagnosed(shared)) == (False, set())
    shared.sh(["rm", f"{by_task}.off", f"{declared}.off"])


@pytest.mark.extended
def test_a_stock_node_gets_no_warning_and_no_finding_and_the_proof_costs_nothing(lab, node):
    first = [node.play(SITE, check=True), node.play(SITE)]
    settle(node)
    before = (assigned(node), node.status(), node.sh("vpcnet history"), state(node))
    lab.reset_calls()
    # The conflist changes and changes back, so each run has a proof to give and no reason to call EC2.
    changed = node.play(own_playbook(["vpcnet.cni.cni"]), vars={"vpcnet_container_tuning": {"mtu": 1400}})
    back = node.play(own_playbook(["vpcnet.cni.cni"]))
    assert (len(changed.changed), changed.result("Prove that")["outcome"], node.calls()) == (1, "ready", {})
    second = node.play(SITE)
    audited, findings = audit(node, {})
    assert [
        line for play in (*first, back, second, audited) for line in play.output.splitlines() if "WARNING" in line
    ] == []
    assert (findings, second.changed, lab.writes(node)) == ([], [], {})
    assert (assigned(node), node.status(), node.sh("vpcnet history")) == before[:3]
    assert [text for _priority, text in said(node) if "lease" in text] == []
    assert "vpcn-" not in node.sh("ip link")
    assert "\nAudit passed: 0 errors" in audited.output


@pytest.mark.extended
def test_a_full_or_drained_node_is_told_apart_from_a_broken_one(boot):
    node = boot(warm_ip_target=2, max_addresses=2, cooldown=None)
    containers = node.add_many(2)

    def prove():
        return node.play(own_playbook(["vpcnet.cni.cni"]), may_fail=True)

    full = prove()
    assert (full.result("Prove that")["outcome"], "it is full: all 2 are leased" in full.output) == ("full", True)
    assert not [problem for problem in node.status()["problems"] if "refused" in problem]
    node.stop(*containers)
    node.sh("vpcnet drain")
    drained = prove()
    assert (drained.result("Prove that")["outcome"], "it is drained" in drained.output) == ("drained", True)
    node.sh("systemctl stop vpcnet-agent.socket vpcnet-agent")
    assert "the vpcnet agent did not answer" in failure(prove())


@pytest.mark.extended
def test_site_fails_on_a_node_whose_subnet_has_no_address_for_it(lab, launch):
    subnet = lab.create_subnet("10.0.200.0/28")
    node = launch(subnet_id=subnet)
    lab.ec2.create_network_interface(SubnetId=subnet, SecondaryPrivateIpAddressCount=9)
    assert "subnet_exhausted" in failure(node.play(SITE, vars=USUAL, may_fail=True))


@pytest.mark.extended
def test_pods_start_on_a_kubelet_node_that_had_no_loopback_plugin(node, kubelet):
    node.sh("echo 'maxPods: 29' >>/etc/kubernetes/kubelet.conf")
    node.start_kubelet()
    assert "WARNING" not in node.play(SITE, vars=USUAL).output
    command = ["sh", "-c", "ping -c1 127.0.0.1 && exec nc -ll -p 80 -e echo lo works"]
    container = {"name": "web", "image": "localhost/bb:1", "imagePullPolicy": "Never", "command": command}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [container]}}
    node.put("/etc/kubernetes/manifests/web.json", pod)
    (lease,) = wait_until(lambda: node.status()["leases"], 120)
    wait_until(lambda: node.run(["busybox", "nc", lease["address"], "80"]).stdout == "lo works\n", 120)
    assert node.sh(["vpcnet", "who", lease["address"]]).count(f"default/web-{node.sh('hostname')}") == 1

    node.sh("mv /opt/cni/bin/loopback /root/ours")
    assert diagnosed(node) == {("plugin_missing", "loopback")}
    node.sh("cp /usr/lib/cni/loopback /opt/cni/bin/loopback")
    assert node.play(SITE, vars=USUAL).changed == []
    node.sh("systemctl stop kubelet")
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    node.sh("cmp /usr/lib/cni/loopback /opt/cni/bin/loopback")


@pytest.mark.extended
def test_the_roles_guard_themselves_and_check_mode_predicts_a_lease_on_a_fresh_node(node):
    tasks = [
        {"name": "lease", "vpcnet.cni.ip_lease": {"name": "resolver", "interface": "lo"}},
        {"vpcnet.cni.pool_info": None},
    ]
    assert node.play(own_playbook(tasks=tasks), check=True).result("lease")["changed"]
    assert not node.exists("/etc/vpcnet")

    node.put(
        "/etc/cni/net.d/10-calico.conflist", {"cniVersion": "0.3.1", "name": "k8s", "plugins": [{"type": "calico"}]}
    )
    for check in (True, False):
        message = failure(node.play(own_playbook(), check=check, may_fail=True))
        assert "10-calico.conflist" in message and "vpcnet_take_over" in message
    assert node.sh("ls /etc/cni/net.d") == "10-calico.conflist"


@pytest.mark.extended
def test_site_points_a_node_of_aws_node_to_the_takeover_and_installs_once_it_is_drained_and_rebooted(node):
    node.put(
        "/etc/cni/net.d/10-aws.conflist", {"cniVersion": "0.4.0", "name": "aws-cni", "plugins": [{"type": "aws-cni"}]}
    )
    node.sh("cp /bin/sleep /usr/local/bin/aws-k8s-agent && systemd-run /usr/local/bin/aws-k8s-agent infinity")
    message = failure(node.play(SITE, may_fail=True))
    assert "DaemonSet" in message and "run vpcnet.cni.takeover" in message
    node.reboot()
    variables = {"vpcnet_take_over": True, "vpcnet_networks": [{"name": "builds"}]}
    node.play(SITE, vars={**variables, "vpcnet_cooldown": 0})
    container = node.add()
    assert container.ping("10.0.0.1")
    container.stop()
    node.play("vpcnet.cni.remove")
    assert (node.sh("ls /etc/cni/net.d"), node.exists("/etc/vpcnet")) == ("10-aws.conflist", False)


@pytest.mark.extended
def test_nomads_usual_chain_with_loopback_first_is_installed_audited_and_removed(boot):
    node = boot(warm_ip_target=None, cooldown=None)
    plugins = [{"type": kind} for kind in ("loopback", "vpcnet", "firewall", "portmap")]
    plugins[1]["tuning"], plugins[3]["capabilities"] = {"mtu": 1400}, {"portMappings": True}
    config = {"cniVersion": "1.0.0", "name": "jobs", "plugins": plugins}
    task = {"config": config, "filename": "50-jobs.conflist"}
    assert [node.call("cni_config", task)["changed"] for _run in range(2)] == [True, False]
    container = node.add(network="jobs")
    assert container.ping("10.0.0.1")
    assert "mtu 1400" in container.sh("ip link show eth0")
    assert audit(node, {})[1] == []
    node.stop(container)
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    assert not node.exists("/etc/cni/net.d/50-jobs.conflist")


@pytest.mark.extended
def test_any_file_that_would_take_the_kubelets_pods_is_refused(node):
    node.sh("for name in kubelet containerd; do command -v $name || cp /bin/true /usr/local/bin/$name; done")
    node.put("/etc/cni/net.d/00-lo.conf", {"cniVersion": "0.4.0", "name": "lo", "type": "loopback"})
    play = node.play(SITE, may_fail=True)
    assert (play.changed, "no pod would get a VPC address" in failure(play)) == ([], True)
