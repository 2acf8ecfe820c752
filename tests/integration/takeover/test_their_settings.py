"""New pods get what aws-node gave, unless the inventory says otherwise."""

import json
import re

import pytest
import yaml
from integration.nodes import fetch
from integration.settling import settle
from integration.takeover.pods import (
    HANDBACK,
    TAKEOVER,
    device_of,
    refusal,
    rules,
    traces_of_aws_node,
    undisturbed,
)
from vpclab.testing.aws_node import AwsNode, tags_of

MTUS = {"AWS_VPC_ENI_MTU": "1500", "POD_MTU": "1400"}
SERVICE = "172.20.0.10"


def printed(play):
    """What an operator would paste into the inventory."""
    block = re.search(r"^# These variables keep.*?\n\n", play.output, re.MULTILINE | re.DOTALL)
    assert block, play.output
    return yaml.safe_load(block[0])


def untouched(node):
    return node.enis(), node.sh("ip rule; ip link; ls /opt /etc/cni/net.d /var/lib")


def what_it_has(pod):
    """All that a pod can tell of its place."""
    node = pod.node
    enis = node.enis()
    eni = next(each for each in enis if each["Attachment"]["DeviceIndex"] == device_of(enis, pod.address))
    links = {link.get("address"): link for link in node.json("ip -json link")}
    return {
        "subnet": eni["SubnetId"],
        "groups": [group["GroupId"] for group in eni["Groups"]],
        "tags": {key: value for key, value in tags_of(eni).items() if not re.match("vpcnet:|node.k8s|eks:", key)},
        "ENI's MTU": links[eni["MacAddress"]]["mtu"],
        "MTU": json.loads(pod.sh("ip -json link show eth0"))[0]["mtu"],
    }


def problems_of_audit(node, variables):
    folder = f"{node.lab.directory}/audit-{node.name}"
    node.play("vpcnet.cni.audit", vars=variables | {"vpcnet_audit_dir": folder}, may_fail=True)
    findings = json.loads(node.lab.sh(["cat", f"{folder}/audit.json"]))["findings"]
    return [each["message"] for each in findings if each["severity"] != "info"]


def custom_networking(lab, cidr):
    group = lab.create_group(f"pods {cidr}")
    lab.admit(group, "10.0.0.0/16")
    return {"subnet": lab.create_subnet(cidr), "groups": [group]}


@pytest.mark.extended
def test_custom_networking_is_refused_until_it_is_stated_and_the_printed_variables_keep_it(lab, node, targets):
    config = custom_networking(lab, "10.0.64.0/24")
    env = MTUS | {"ADDITIONAL_ENI_TAGS": '{"team": "shop"}', "CLUSTER_NAME": "blue", "WARM_IP_TARGET": "4"}
    aws = AwsNode(node, eni_config=config, env=env | {"AWS_SECRET_ACCESS_KEY": "a-made-up-secret"})
    old = aws.add("old")
    theirs, before = what_it_has(old), untouched(node)
    while_running = node.play(TAKEOVER, check=True, may_fail=True)
    aws.stop()

    only_subnets = {"vpcnet_subnets": [config["subnet"]]}
    for check in (True, False):
        play = node.play(TAKEOVER, vars=only_subnets, check=check, may_fail=True)
        assert play.failed and not play.changed, play.output
        assert config["groups"][0] in play.failed[0].result["msg"]
    assert untouched(node) == before
    assert printed(while_running) == printed(play) | {"vpcnet_warm_ip_target": 4}
    for words in ("kubectl label", "`vpcnet_use_primary_eni: false`"):
        assert words in while_running.failed[0].result["msg"]
    assert "a-made-up-secret" not in repr(while_running.tasks)

    variables = printed(while_running) | {"vpcnet_cooldown": 0}
    with undisturbed([old], targets):
        node.play(TAKEOVER, vars=variables)
    new = [aws.add(f"new-{number}") for number in range(12)]
    assert {device_of(node.enis(), pod.address) for pod in new} == {1, 2}
    assert [what_it_has(pod) for pod in (old, *new)] == [theirs] * 13
    settle(node)
    assert problems_of_audit(node, variables) == []
    assert node.play("vpcnet.cni.site", vars=variables).changed == []

    node.reboot()
    node.sh("vpcnet wait-ready --timeout 120")
    assert what_it_has(aws.add("after-the-reboot")) == theirs


@pytest.mark.extended
def test_custom_networking_that_was_turned_on_late_keeps_new_pods_off_the_primary_eni(lab, node):
    aws = AwsNode(node, enis=1)
    early = aws.add("early")
    aws.stop()
    config = custom_networking(lab, "10.0.65.0/24")
    place = {"SubnetId": config["subnet"], "Groups": config["groups"]}
    aws.attach(1, Description=f"aws-K8S-{node.instance_id}", SecondaryPrivateIpAddressCount=3, **place)
    aws.start()
    late = aws.add("late")
    aws.stop()
    # An older aws-node has a chain for each of the VPC's CIDRs, and an upgrade may leave those.
    node.sh(
        "iptables -t nat -N AWS-SNAT-CHAIN-1; iptables -t nat -A AWS-SNAT-CHAIN-0 ! -d 10.0.0.0/16 -j AWS-SNAT-CHAIN-1"
    )
    node.play(TAKEOVER, vars=printed(node.play(TAKEOVER, check=True, may_fail=True)))
    assert [what_it_has(aws.add(f"new-{number}")) for number in range(3)] == [what_it_has(late)] * 3
    assert (lab.ping(early), traces_of_aws_node(node)) == (True, [])


@pytest.mark.extended
def test_mtus_that_the_inventory_does_not_state_are_refused(node):
    aws = AwsNode(node, env=MTUS)
    aws.add("old")
    aws.stop()
    node.sh("ip link set eth0 mtu 9001")  # as a renewal of its DHCP lease may
    message = refusal(node)
    assert "`vpcnet_mtu: 1500`" in message and '`vpcnet_container_tuning: {"mtu": 1400}`' in message


@pytest.mark.extended
def test_adopted_pods_with_the_declared_mtu_pass_the_audit_and_others_do_not(node):
    aws = AwsNode(node, env=MTUS)
    pods = [aws.add("web"), aws.add("db")]
    aws.stop()
    variables = {"vpcnet_mtu": 1500, "vpcnet_container_tuning": {"mtu": 1400}, "vpcnet_cooldown": 0}
    node.play(TAKEOVER, vars=variables)
    settle(node)
    assert problems_of_audit(node, variables) == []
    node.sh(f"ip link set {pods[1].veth} mtu 1500")
    findings = json.loads(node.run("vpcnet doctor --json").stdout)["findings"]
    (finding,) = [each for each in findings if each["severity"] != "info"]
    assert (finding["rule"], pods[1].address in finding["found"]) == ("container_mtu_drift", True)


@pytest.mark.extended
def test_service_cidrs_are_reached_without_aws_nodes_rule_which_comes_back_with_it(lab, node):
    aws = AwsNode(node, env={"AWS_EXTERNAL_SERVICE_CIDRS": f"{lab.outside_address}/32"})
    old = [aws.add("web"), aws.add("db")][1]
    # As kube-proxy does for a service whose endpoint is outside the VPC.
    node.sh(f"iptables -t nat -I PREROUTING -d {SERVICE} -j DNAT --to-destination {lab.outside_address}")
    assert (device_of(node.enis(), old.address), fetch(old, SERVICE)) == (1, node.address)
    before = [rule for rule in rules(node, ours=False) if rule["priority"] == 1535]
    aws.stop()
    node.play(TAKEOVER)
    assert traces_of_aws_node(node) == []
    assert fetch(old, SERVICE) == node.address
    node.play(HANDBACK)
    assert [rule for rule in rules(node, ours=False) if rule["priority"] == 1535] == before != []


@pytest.mark.extended
def test_each_way_of_translating_is_read_from_the_firewall(node):
    aws = AwsNode(node, enis=1)
    aws.stop()
    for env, words in (
        ({"AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS": "10.0.0.0/8"}, '`vpcnet_snat_exclude_cidrs: ["10.0.0.0/8"]`'),
        ({"AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS": "0.0.0.0/0"}, "`vpcnet_snat: false`"),
        ({"AWS_VPC_K8S_CNI_RANDOMIZESNAT": "none"}, "RANDOMIZESNAT=none"),
        ({"AWS_VPC_K8S_CNI_EXTERNALSNAT": "true"}, "`vpcnet_snat: false`"),
        ({"AWS_VPC_K8S_CNI_EXTERNALSNAT": "true", "AWS_EXTERNAL_SERVICE_CIDRS": "192.168.0.0/24"}, "192.168.0.0/24"),
    ):
        node.sh("nft flush ruleset")
        aws.env = env
        aws.start()
        aws.stop()
        assert words in refusal(node), env


@pytest.mark.extended
def test_an_eni_that_aws_node_did_not_make_is_not_given_to_the_pool_to_delete(node):
    aws = AwsNode(node, enis=1)
    aws.stop()
    own = aws.attach(1, Description="storage", SecondaryPrivateIpAddressCount=1)
    aws.start()
    assert device_of(node.enis(), [aws.add("web"), aws.add("db")][1].address) == 1
    aws.stop()
    assert f"{own}, which aws-node did not make" in refusal(node)


@pytest.mark.extended
def test_pods_keep_the_metadata_service_until_the_inventory_closes_it(node):
    aws = AwsNode(node)
    old = aws.add("old")
    aws.stop()
    ask = "curl -sf -m 3 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 9' http://192.0.2.20/latest/api/token"
    assert old.succeeds(ask)
    node.play(TAKEOVER, vars={"vpcnet_cooldown": 0})
    pods = [old, aws.add("new")]
    assert all(pod.succeeds(ask) for pod in pods) and "metadata_open" in node.sh("vpcnet doctor --json")
    node.play("vpcnet.cni.site", vars={"vpcnet_cooldown": 0, "vpcnet_metadata_guard": True})
    assert not any(pod.succeeds(ask) for pod in pods) and "metadata_open" not in node.sh("vpcnet doctor --json")
