"""kubelet's limit on pods, and Multus in front of our network. Multus itself is not run: its files are."""

import json

import pytest
from integration.nodes import audit

pytestmark = pytest.mark.extended

CONFLIST, MULTUS = "/etc/cni/net.d/10-vpcnet.conflist", "/etc/cni/net.d/00-multus.conf"
NAMED = {"cniVersion": "0.3.1", "name": "multus-cni-network"}
FRONTS = {
    "thin": {**NAMED, "type": "multus", "delegates": [{"name": "vpcnet", "plugins": [{"type": "vpcnet"}]}]},
    "thick": {**NAMED, "type": "multus-shim", "clusterNetwork": f"/host{CONFLIST}"},
    "by name": {**NAMED, "plugins": [{"type": "multus", "clusterNetwork": "vpcnet"}]},
}
ROLE = [{"ansible.builtin.import_role": {"name": "vpcnet.cni.cni"}}]


@pytest.fixture(scope="module")
def installed(boot_shared):
    return boot_shared()


@pytest.fixture
def shared(installed):
    yield installed
    installed.sh(["rm", MULTUS])


def too_high(node):
    found = json.loads(node.run("vpcnet doctor --json").stdout)["findings"]
    return [(each["found"], each["remedy"].partition(",")[0]) for each in found if each["rule"] == "max_pods_too_high"]


def test_max_pods_above_the_nodes_addresses_is_a_finding_with_the_value_to_set(kubelet, boot):
    node, settings = boot(), "/etc/kubernetes/kubelet.conf"
    assert too_high(node) == []
    node.start_kubelet()
    (finding,) = (each for each in audit(node) if each["rule"] == "max_pods_too_high")
    assert "is 110, but the node has addresses for 27" in finding["message"] and finding["severity"] == "warning"
    assert too_high(node) == [("110", f"Set maxPods to {node.sh('vpcnet max-pods')} in {settings}")]

    node.sh(f"printf 'maxPods: 29 # was maxPods: 50\\r\\n' >>{settings}")
    assert too_high(node) == []
    node.put(
        "/etc/kubernetes/more/20-pods.conf",
        {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "maxPods": 30},
    )
    for options, found in (
        ("--config-dir=/etc/kubernetes/more", ("30", "Set maxPods to 29 in /etc/kubernetes/more/20-pods.conf")),
        ("--max-pods 58", ("58", "Set maxPods to 29 in kubelet's option --max-pods")),
    ):
        node.put("/etc/default/kubernetes", f'KUBELET_OPTIONS="{options}"\n')
        for verb in ("stop", "start"):
            node.sh(["systemctl", verb, "kubelet"])
            assert too_high(node) == [found]


@pytest.mark.parametrize("front", FRONTS)
def test_multus_in_front_of_our_network_is_no_conflict(shared, front):
    shared.put(MULTUS, FRONTS[front])
    play = shared.play(ROLE, vars={"vpcnet_take_over": front == "thin"})
    assert play.changed == [] and "[WARNING]" not in play.output
    assert shared.call("cni_config")["rivals"] == []
    assert shared.json("vpcnet doctor --json")["passed"]


def test_multus_in_front_of_another_network_is_a_conflict(shared):
    delegates = [{"name": "aws-cni", "plugins": [{"type": "aws-cni"}]}, *FRONTS["thin"]["delegates"]]
    shared.put(MULTUS, FRONTS["thin"] | {"delegates": delegates})
    assert "another cluster network" in shared.play(ROLE, may_fail=True).failed[0].result["msg"]


def test_staging_is_refused_while_multus_needs_the_file(shared):
    shared.put(MULTUS, FRONTS["thick"])
    refused = shared.play(ROLE, vars={"vpcnet_cni_state": "staged"}, may_fail=True)
    assert "give Multus another network first" in refused.failed[0].result["msg"] and shared.exists(CONFLIST)


def test_cni_config_installs_multus_in_front_and_a_first_site_finds_no_conflict(node):
    node.put("/opt/cni/bin/multus", "#!/bin/sh\n", 0o755)
    node.put(MULTUS, FRONTS["thick"])
    for unused in ("05-old.conf", "20-macvlan.conf"):
        node.put(f"/etc/cni/net.d/{unused}", {"name": unused, "type": "macvlan"})
    node.play("vpcnet.cni.site")
    node.sh(["rm", MULTUS])
    result = node.call("cni_config", {"filename": "00-multus.conflist", "config": FRONTS["by name"]})
    assert result["changed"] and not result.get("warnings")
    assert node.play("vpcnet.cni.site").changed == []
