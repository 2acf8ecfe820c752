"""Records that are wrong, features that cannot be carried, and an aws-node that comes back."""

import hashlib
import json
from dataclasses import replace

import pytest
from integration.nodes import assigned, audit, fetch, leases, running
from integration.settling import settle
from integration.takeover.pods import HANDBACK, TAKEOVER, device_of, refusal, traces_of_aws_node
from integration.tiers import first_of
from vpclab import layout
from vpclab.testing import wait_until
from vpclab.testing.aws_node import CHECKPOINT, CONFLIST, NO_MANAGE, AwsNode, tags_of

FULL = {"vpcnet_cooldown": 0, "vpcnet_max_eni": 2, "vpcnet_minimum_ip_target": 18}


def write_checkpoint(node, entries):
    node.put(CHECKPOINT, {"version": "vpc-cni-ipam/1", "allocations": list(entries)})


@pytest.mark.parametrize("fault", first_of(["wrong", "missing"]))
def test_no_new_container_gets_the_address_of_a_pod_whatever_the_checkpoint_says(lab, node, fault):
    aws = AwsNode(node)
    pods = [aws.add(f"old-{number}") for number in range(5)]
    aws.stop()
    ended = pods.pop()
    ended.stop()
    entries = aws.allocations()
    first, second = (entries[pod.address] for pod in pods[:2])
    first["ipv4"], second["ipv4"] = second["ipv4"], first["ipv4"]
    del entries[pods[2].address]
    write_checkpoint(node, entries.values())
    if fault == "missing":
        node.sh(["truncate", "--size=50", CHECKPOINT])
        assert f"{CHECKPOINT} cannot be read" in node.play(TAKEOVER, vars=FULL, check=True).output
        node.sh(["rm", CHECKPOINT])
    # The host's own: one on each ENI, which aws-node had not handed out.
    own = [eni["PrivateIpAddresses"][-1]["PrivateIpAddress"] for eni in node.enis()]
    node.sh(f"ip address add {own[0]}/32 dev lo; ip link add vm0 up type veth; ip route add {own[1]} dev vm0")

    assert "no record says whose link" in node.play(TAKEOVER, vars=FULL).output
    new = [aws.add(f"new-{number}") for number in range(12)]
    assert {pod.address for pod in new} == assigned(node) - {*own, *(pod.address for pod in pods)}
    assert ended.address in {pod.address for pod in new}
    with pytest.raises(AssertionError, match="at_capacity"):
        aws.add("one-too-many")
    pods[0].stop()
    assert all(lab.ping(pod) for pod in pods[1:])
    node.stop(*pods[1:])
    wait_until(lambda: set(leases(node).values()) == {own[1], *(pod.address for pod in new)})
    assert not [pod.veth for pod in pods if pod.veth in node.sh("ip link")]


@pytest.mark.extended
def test_what_the_pool_cannot_carry_is_refused_before_any_change(lab, node):
    aws = AwsNode(node)
    pods = [aws.add("web"), aws.add("db")]
    assert "kubectl label node" in refusal(node)
    aws.stop()
    (entry, _other), conflist = aws.allocations().values(), json.loads(node.read(CONFLIST))
    conflist["plugins"][1]["enabled"] = "true"
    node.put("/tmp/conflist", conflist)
    node.sh(f"cp {CONFLIST} {CHECKPOINT} /root")
    before = node.enis(), traces_of_aws_node(node)

    write_checkpoint(node, [entry | {"ipv4": "", "ipv6": "2001:db8::1"}, entry | {"metadata": {"interfacesCount": 2}}])
    trunk = aws.attach(2, Description="aws-k8s-trunk-eni")
    node.sh("ip link add vlan.eth.1 type veth; ip rule add priority 1024 fwmark 0x40/0x40 lookup main")
    agent = ["python3", "-c", "print(flush=True); import time; time.sleep(99)", "--enable-network-policy=true"]
    with running(node, agent):
        message = refusal(node)
    for cause in (f"{trunk} is a trunk", "branch ENI", "IPv6", "several network cards", "NetworkPolicy", "0x40"):
        assert cause in message
    lab.ec2.detach_network_interface(AttachmentId=node.enis()[2]["Attachment"]["AttachmentId"])
    node.sh(f"ip link delete vlan.eth.1; ip rule delete fwmark 0x40/0x40; cp /root/ipam.json {CHECKPOINT}")

    for change, undoing, cause in (
        (f"cp /tmp/conflist {CONFLIST}", f"cp /root/10-aws.conflist {CONFLIST}", "IPv6 egress"),
        ('echo \'{"type": "multus"}\' >/etc/cni/net.d/00-multus.conf', "rm /etc/cni/net.d/00-*", "Multus"),
        (f"truncate --size=50 {CONFLIST}", f"cp /root/10-aws.conflist {CONFLIST}", "not a JSON object"),
        (
            "mv /opt/cni/bin/portmap /root; mv /usr/lib/cni /root",
            "mv /root/cni /usr/lib; mv /root/portmap /opt/cni/bin",
            "portmap",
        ),
    ):
        node.sh(change)
        assert cause in refusal(node)
        node.sh(undoing)
    # A record must not move a live pod's address to a link that has no route.
    ghost = entry | {"metadata": {"k8sPodNamespace": "shop", "k8sPodName": "ghost"}}
    link = "eni" + hashlib.sha1(b"shop.ghost").hexdigest()[:11]
    write_checkpoint(node, [ghost])
    node.sh(f"ip link add {link} type veth")
    assert f"{link} has no route" in refusal(node)
    node.sh(f"ip link delete {link}")
    assert "keeps aws-node's name" in refusal(node, vpcnet_network_name="pods")
    assert "can add once the node is taken over" in refusal(node, vpcnet_ip_families=["ipv4", "ipv6"])
    lab.fault("error", action="CreateTags", code="UnauthorizedOperation")
    assert "takeover.json" in refusal(node)
    lab.clear_faults()
    assert (node.enis(), traces_of_aws_node(node)) == before
    assert not node.exists("/var/lib/vpcnet")
    assert all(lab.ping(pod) for pod in pods)


@pytest.mark.extended
def test_a_node_that_aws_node_never_served_is_refused_by_both_playbooks(boot):
    node = boot()
    assert "comes from aws-node" in refusal(node)
    assert "was not taken over" in refusal(node, HANDBACK)


@pytest.mark.extended
def test_an_eni_of_the_operators_is_left_alone_and_an_aws_node_that_comes_back_finds_every_pod(lab, node):
    aws = AwsNode(node)
    old = [aws.add("web"), aws.add("db")]
    aws.stop()
    aws.attach(2, Description="storage", SecondaryPrivateIpAddressCount=1)
    own = node.enis()[2]
    variables = {"vpcnet_cooldown": 0, "vpcnet_warm_ip_target": 9}
    node.play(TAKEOVER, vars=variables)
    assert (node.enis()[2], tags_of(node.enis()[1])[NO_MANAGE]) == (own, "true")

    # The pod is made anew. A late DEL of its old sandbox leaves the new one's link alone.
    with pytest.raises(AssertionError, match="another container of the name shop/web"):
        aws.add("web")
    old[0].stop()
    web = aws.add("web")
    assert node.cni_many([replace(old[0].call, verb="DEL")])[0].ok
    assert (web.veth, device_of(node.enis(), web.address), lab.ping(web)) == (old[0].veth, 0, True)

    node.call("ip_lease", {"name": "dns"})
    wait_until(lambda: "dns" in [entry["containerID"] for entry in aws.allocations().values()])
    assert "release that lease first" in refusal(node, HANDBACK)
    node.call("ip_lease", {"name": "dns", "state": "absent"})

    ours = json.loads(node.read("/etc/cni/net.d/10-vpcnet.conflist"))
    lab.ec2.create_tags(Resources=[own["NetworkInterfaceId"]], Tags=[{"Key": NO_MANAGE, "Value": "true"}])
    aws.start()
    assert "aws-node" in node.cni("ADD", "late", config=ours).json["msg"]
    stray = aws.add("stray")
    assert stray.address not in (web.address, old[1].address)
    assert "DaemonSet" in refusal(node, HANDBACK)
    aws.stop()
    wait_until(lambda: f"on the link {stray.veth}" in node.journal("vpcnet-agent"))
    assert "takeover again" in node.cni("ADD", "late", config=ours).json["msg"]
    node.play(TAKEOVER, vars=variables)
    assert leases(node) == {pod.name: pod.address for pod in (old[1], web, stray)}
    assert traces_of_aws_node(node) == []
    assert [fetch(pod, lab.outside_address) for pod in (old[1], web, stray)] == [node.address] * 3

    node.play("vpcnet.cni.site", vars=variables | {"vpcnet_ip_families": ["ipv4", "ipv6"]}, args=["--tags=pool"])
    assert aws.add("dual").ping(layout.OUTSIDE_IPV6_ADDRESS) and lab.ping(old[1])
    assert "could not carry this node's IPv6" in refusal(node, HANDBACK)


@pytest.mark.extended
def test_a_pod_of_an_aws_node_that_came_and_went_keeps_its_address_until_it_is_adopted(lab, node):
    aws = AwsNode(node, enis=1)
    ended = aws.add("ended")
    aws.stop()
    node.play(TAKEOVER, vars={"vpcnet_cooldown": 0, "vpcnet_warm_ip_target": 8})
    ours = json.loads(node.read("/etc/cni/net.d/10-vpcnet.conflist"))
    settle(node)

    # The leases change while aws-node runs, so the agent has a checkpoint to write as soon as aws-node has stopped.
    aws.start()
    stray = aws.add("stray")
    assert node.cni("DEL", ended.name, config=ours).ok
    aws.stop()
    assert "aws-node" in node.cni("ADD", "early", config=ours).json["msg"]  # it may still be thought to run
    wait_until(lambda: f"on the link {stray.veth}" in node.journal("vpcnet-agent"))
    assert "takeover again" in node.cni("ADD", "late", config=ours).json["msg"]
    assert aws.allocations()[stray.address]["containerID"] == stray.name

    for module, arguments in (("warm_pool", {"warm_ip_target": 1}), ("ip_lease", {"name": "dns"})):
        assert stray.veth in node.call(module, arguments, may_fail=True).get("msg", ""), module
    for command in ("drain", "wait-ready"):
        assert stray.veth in node.run(["vpcnet", command, "--timeout", "1"]).stderr, command
    assert stray.veth in refusal(node, "vpcnet.cni.remove", vpcnet_force=True)
    assert stray.veth in node.status()["problems"][0]
    findings = {finding["rule"]: finding for finding in audit(node)}
    assert findings["takeover_unfinished"]["severity"] == "error"
    assert stray.address in assigned(node) and lab.ping(stray)

    node.play(TAKEOVER, vars={"vpcnet_cooldown": 0})
    assert leases(node) == {stray.name: stray.address}
    assert lab.ping(aws.add("new")) and lab.ping(stray)

    # An adopted link that has lost the gateway's address is still ours, and is mended.
    node.sh(f"systemctl stop vpcnet-agent && ip address flush dev {stray.veth} && systemctl start vpcnet-agent")
    wait_until(lambda: lab.ping(stray))
    assert node.status()["problems"] == []

    node.call("warm_pool", {"cooldown": 0, "pools": {"payments": {"warm_ip_target": 1}}})
    assert "of the pool payments" in refusal(node, HANDBACK)
