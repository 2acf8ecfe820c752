"""A takeover and a handback under pods of a real kubelet and containerd, with host ports."""

import pytest
from integration.nodes import no_packet_lost
from integration.runtimes.workloads import fetched_by, peer_seen, pod
from integration.takeover.pods import HANDBACK, TAKEOVER, assert_handed_back, undisturbed
from vpclab.testing import Container, wait_until
from vpclab.testing.aws_node import AwsNode

pytestmark = pytest.mark.extended

MANIFESTS = "/etc/kubernetes/manifests"


def start(aws, name, port):
    """The checkpoint lists it under either allocator."""
    node = aws.node
    node.put(f"{MANIFESTS}/{name}.json", pod(name, host_port=port))
    wait_until(lambda: peer_seen(node.lab, f"{node.address}:{port}"), 180)
    (entry,) = (
        each for each in aws.allocations().values() if each["metadata"].get("k8sPodName") == f"{name}-{node.name}"
    )
    cached = node.json(f"cat /var/lib/cni/results/aws-cni-{entry['containerID']}-eth0")
    return Container(node, entry["containerID"], entry["ipv4"], cached["result"]["interfaces"][1]["sandbox"])


def end(node, name, sandbox):
    """Its link, its rules, its port and the runtime's record of it all go."""
    node.sh(f"rm {MANIFESTS}/{name}.json")
    listing = "ip route; iptables-save; ls /var/lib/cni/results"
    wait_until(lambda: sandbox.name not in node.sh(listing) and f"{sandbox.address} dev" not in node.sh(listing), 120)


def test_pods_keep_running_with_their_ports_and_end_cleanly_on_either_side(kubelet, lab, node, targets):
    aws = AwsNode(node)
    node.start_kubelet()
    first, second, passing = (start(aws, name, 8080 + n) for n, name in enumerate(("first", "second", "passing")))
    aws.stop()
    with undisturbed([first, second], targets), no_packet_lost(lab, second.address):
        node.play(TAKEOVER)
        assert {lease["pod"] for lease in node.status()["leases"]} == {
            f"default/{name}-{node.name}" for name in ("first", "second", "passing")
        }
        new = start(aws, "new", 8083)
        end(node, "passing", passing)
        assert passing.address not in node.devices()
        assert fetched_by(lab, f"{node.address}:8081", lab.outside_address) == node.address
        node.play(HANDBACK)
    assert_handed_back(aws, [first, second, new])
    aws.start()
    assert all(peer_seen(lab, f"{node.address}:{port}") for port in (8080, 8081, 8083))
    end(node, "new", new)
    assert aws.allocations().keys() == {first.address, second.address}
    node.sh("systemctl stop kubelet")
