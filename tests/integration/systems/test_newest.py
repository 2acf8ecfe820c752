"""containerd 2 calls STATUS whenever kubelet asks after it, and one failure or a long wait makes the node NotReady."""

import time

import pytest
from integration.nodes import SETTINGS, START, STOP, agent_pid, fetch, kill_agent
from integration.optional import require
from integration.runtimes.workloads import pod
from tools.release_node import RELEASES
from vpclab.testing import wait_until
from vpclab.testing.cluster import Cluster

pytestmark = pytest.mark.extended

LAB = {"system": "debian-testing"}
SITE = "vpcnet.cni.site"
# kubelet asks every 5 seconds, and takes the runtime for dead after 30 with no answer.
TWO_QUESTIONS, ITS_PATIENCE = 11, 42


def test_a_node_with_a_pod_stays_ready_through_an_upgrade_a_drain_and_whatever_its_agent_does(
    lab, node, kubelet, tmp_path
):
    release = RELEASES[-1]
    require(release.is_unpacked(), release.remedy)
    assert " 2." in node.sh("containerd --version").replace(" v", " ")
    node.sh("systemctl disable --now docker.socket docker.service && iptables --policy FORWARD ACCEPT")
    node.play(SITE, env=release.environment)
    with Cluster.started(lab, tmp_path) as cluster:

        def readiness():
            listed = (each for found in cluster.get("nodes")["items"] for each in found["status"]["conditions"])
            return [(each["status"], each["lastTransitionTime"]) for each in listed if each["type"] == "Ready"]

        def assert_ready_after(seconds, what):
            time.sleep(seconds)
            assert "network not ready" not in node.journal("kubelet").removeprefix(said), what
            assert (readiness(), fetch(lab, address)) == (ready, "web"), what

        cluster.join(node, "nftables", 20)
        cluster.apply(pod("web"))
        cluster.kubectl("wait", "--for=condition=Ready", "pod/web", "--timeout=300s")
        address = cluster.get("pod", "web")["status"]["podIP"]
        ready, said = readiness(), node.journal("kubelet")
        assert ready[0][0] == "True"

        node.play(SITE)
        assert_ready_after(TWO_QUESTIONS, "an upgrade")
        node.play("vpcnet.cni.drain")
        assert_ready_after(TWO_QUESTIONS, "a drain")
        for _restart in range(3):
            node.sh("systemctl restart vpcnet-agent")
            kill_agent(node)
            assert_ready_after(2, "a restart")
        node.sh(STOP)
        assert_ready_after(TWO_QUESTIONS, "a stopped socket")
        node.sh(f"mv {SETTINGS} /root/settings; echo broken >{SETTINGS}; {START}")
        assert_ready_after(TWO_QUESTIONS, "unreadable settings")
        node.sh(f"mv /root/settings {SETTINGS}; kill -STOP {agent_pid(node)}")
        assert_ready_after(ITS_PATIENCE, "an agent that hangs")
        kill_agent(node)

        cluster.kubectl("delete", "pod", "web")
        wait_until(lambda: readiness()[0][0] == "False", 120, 1, "a drained node without pods to be NotReady")
        node.play("vpcnet.cni.undrain")
        wait_until(lambda: readiness()[0][0] == "True", 120, 1)
