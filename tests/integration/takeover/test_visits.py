"""aws-node runs for a while on a node that the pool serves, and goes again."""

import json

import pytest
from integration.nodes import START, STOP, assigned, configure, leases
from integration.settling import settle
from integration.takeover.pods import TAKEOVER, refusal, traces_of_aws_node
from integration.tiers import first_of
from vpclab.testing.aws_node import CONFLIST, AwsNode

OURS = "/etc/cni/net.d/10-vpcnet.conflist"
VARIABLES = {"vpcnet_cooldown": 0, "vpcnet_warm_ip_target": 3}
HISTORIES = ["installed", "taken-over"]


@pytest.fixture
def node(history, launch, boot):
    """It has a container, and three addresses ready on its primary ENI."""
    if history == "taken-over":
        node = launch()
        aws = AwsNode(node, enis=1)
        aws.add("old")
        aws.stop()
        node.play(TAKEOVER, vars=VARIABLES)
    else:
        node = boot()
        node.add("old", env={"CNI_ARGS": "IgnoreUnknown=1;IP=10.0.15.200"})  # aws-node will take the lowest address
    settle(node, ready=3)
    return node


def visit(node):
    """aws-node starts a pod on one of the pool's addresses, and returns all others that are idle to EC2."""
    idle = assigned(node) - set(leases(node).values())
    aws = AwsNode(node, enis=0)
    pod = aws.add("stray")
    assert pod.address in idle
    returned = sorted(idle - {pod.address})
    node.lab.ec2.unassign_private_ip_addresses(NetworkInterfaceId=node.eni_id, PrivateIpAddresses=returned)
    aws.stop()
    return pod


def advice(node):
    """What the status and the doctor say to do."""
    findings = json.loads(node.run("vpcnet doctor --json").stdout)["findings"]
    about_it = ("conflist_shadowed", "takeover_unfinished")
    return node.status()["problems"][:1], [each["remedy"] for each in findings if each["rule"] in about_it]


@pytest.mark.parametrize("history", first_of(HISTORIES))
@pytest.mark.parametrize("agent", first_of(["running", "stopped"]))
def test_nothing_is_leased_until_ec2_is_read_and_the_address_of_its_pod_cools(lab, node, agent):
    network = json.loads(node.read(OURS))["name"]

    def come_and_go():
        if agent == "stopped":
            node.sh(STOP)
        pod = visit(node)
        node.sh(f"ip link delete {pod.veth}; ip netns delete {pod.name}; rm {CONFLIST}; {START}")
        return pod.address

    node.fault("error", action="Describe*,Assign*,Create*", code="UnauthorizedOperation")
    come_and_go()
    unread = node.cni("ADD", "early", network=network)
    assert not unread.ok, unread.stdout
    lab.clear_faults()
    node.call("warm_pool", {"warm_ip_target": 3, "cooldown": 0})
    new = node.add_many(3, network=network)
    assert {each.address for each in new} <= assigned(node) and all(lab.ping(each) for each in new)

    node.stop(*new)
    settle(node, ready=3)
    configure(node, cooldown=600)
    used = come_and_go()
    node.sh("vpcnet reconcile")
    assert used not in {each.address for each in node.add_many(4, network=network)}


@pytest.mark.extended
@pytest.mark.parametrize("history", HISTORIES)
def test_the_status_the_doctor_and_site_say_to_run_takeover_until_that_is_done(lab, node):
    ours = json.loads(node.read(OURS))
    pod = visit(node)

    def assert_says_takeover():
        problems, remedies = advice(node)
        assert problems and remedies
        assert all("vpcnet.cni.takeover" in each and "Remove" not in each for each in (*problems, *remedies))

    assert_says_takeover()
    assert "vpcnet.cni.takeover" in node.cni("ADD", "beside-its-pod", config=ours).json["msg"]
    node.sh(f"ip link delete {pod.veth}")
    assert_says_takeover()
    assert "vpcnet.cni.takeover" in refusal(node, "vpcnet.cni.site", **VARIABLES)
    node.sh(f"mv {CONFLIST} /root")
    assert_says_takeover()
    node.sh(f"mv /root/10-aws.conflist {CONFLIST}")

    node.play(TAKEOVER, vars=VARIABLES)
    settle(node)
    assert (advice(node)[1], traces_of_aws_node(node)) == ([], [])
    assert not [each for each in node.status()["problems"] if "aws-node" in each]
    node.add(network="aws-cni")
    assert [lab.ping(address) for address in leases(node).values()] == [True, True]


@pytest.mark.extended
def test_a_pod_with_the_address_of_a_container_is_not_adopted(boot):
    node = boot()
    containers = {each.address for each in node.add_many(3)}
    aws = AwsNode(node, enis=0)
    pod = aws.add("stray")
    aws.stop()
    assert pod.address in containers
    assert f"the pod shop/stray the address {pod.address} of" in refusal(node)
