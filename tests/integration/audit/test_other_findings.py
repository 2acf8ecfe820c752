"""The rules that the nodes of test_findings.py do not provoke: each is caused here, and reported as just that."""

import functools
import json

import pytest
from integration import nodes
from integration.nodes import STATE, assigned, configure
from integration.pool_networks import offer_pools
from integration.settling import settle
from vpclab.testing.aws_node import AwsNode

pytestmark = pytest.mark.extended

INVENTORY = "/run/lab/inventory/hosts.yml"
PROVOKED = set()


def provokes(*rules):
    """The test returns the findings of an audit, and fails unless they are of just these rules."""

    def decorate(cause):
        assert cause.__name__.startswith("test_"), "pytest would not run it"
        PROVOKED.update(rules)

        @functools.wraps(cause)
        def test(**fixtures):
            findings = cause(**fixtures)
            assert {each["rule"] for each in findings} == set(rules), findings

        return test

    return decorate


@provokes(
    *("not_installed", "takeover_unfinished", "node_not_audited", "node_in_transition"),
    *("aws_node_idle", "public_address_at_risk", "subnet_low"),
)
def test_a_fleet_without_a_pool_is_reported_for_what_each_node_is(lab, launch, audit, tmp_path):
    bare, halfway, ended = launch(), launch(), launch()
    theirs = launch(subnet_id=lab.create_subnet("10.0.80.0/27", public=True))
    AwsNode(theirs)
    record = {"network": "aws-cni", "link_prefix": "eni", "chained_plugins": [], "firewall": {}, "addresses": []}
    halfway.put(f"{STATE}/takeover.json", {"format": 1, "phase": "adopted", **record})
    listed = json.loads(lab.sh(["cat", INVENTORY]))["vpcnet"]["hosts"]
    hosts = {node.name: listed[node.name] for node in (bare, halfway, ended, theirs)}
    hosts["absent"] = {"ansible_connection": "lab"}
    (tmp_path / "hosts.yml").write_text(json.dumps({"vpcnet": {"hosts": hosts}}))
    ended.terminate()
    return audit(args=[f"-i{tmp_path}/hosts.yml"], vars={"vpcnet_audit_subnet_threshold": 50}).report["findings"]


@provokes("eni_misplaced", "pool_hindered", "cooldown_short")
def test_a_move_to_another_subnet_reports_what_stays_behind_and_what_ec2_refuses(lab, boot):
    old, new = lab.create_subnet("10.0.64.0/24"), lab.create_subnet("10.0.65.0/24")
    node = boot(use_primary_eni=False, subnets=[old])
    container = node.add()
    settle(node)
    node.fault("error", action="ModifyNetworkInterfaceAttribute", code="UnauthorizedOperation")
    settings = {"use_primary_eni": False, "subnets": [new]}
    configure(node, **settings)
    settle(node, ready=3)
    assert {each for each in assigned(node) if each.startswith("10.0.64.")} == {container.address}
    return nodes.audit(node, ec2=False, **settings)


@provokes("eni_pinned", "prefix_pinned", "ip_family_drift", "cooldown_short")
def test_containers_that_are_scattered_and_lack_a_new_family_are_reported(boot):
    """An m5.large holds nine prefixes on an ENI, so the tenth is on the second."""
    settings = {"mode": "prefix", "minimum_ip_target": 160}
    node = boot(**settings)
    settle(node, ready=160)
    first, second = ([each["Ipv4Prefix"].removesuffix("/28") for each in eni["Ipv4Prefixes"]] for eni in node.enis())
    for address in (*first[:2], second[0]):
        node.add(extra={"runtimeConfig": {"ips": [address]}})
    settings["ip_families"] = ["ipv4", "ipv6"]
    configure(node, **settings)
    settle(node)
    return nodes.audit(node, **settings)


@provokes(
    *("starts_refused", "node_drained", "max_pods_too_high", "runtime_drift", "start_fails"),
    *("check_failed", "cooldown_short"),
)
def test_each_reason_why_a_node_takes_no_more_containers_is_reported(lab, boot):
    node = boot(max_addresses=1)
    node.add()
    assert node.cni("ADD", "second").returncode
    node.sh("vpcnet drain")
    node.sh("cp /usr/bin/sleep /root/kubelet; systemd-run --service-type=exec /root/kubelet 3600")
    node.sh(f"mount --bind {STATE} {STATE}; mount -o remount,bind,ro {STATE}")
    lab.fault("error", node="controller", code="UnauthorizedOperation")
    return nodes.audit(node, max_addresses=1, runtimes=["nomad"])


@provokes("metadata_open")
def test_a_node_whose_pods_keep_the_metadata_service_after_a_takeover_is_reported(launch, audit):
    node = launch()
    AwsNode(node, enis=1).stop()
    node.play("vpcnet.cni.takeover")
    settle(node)
    return audit(limit=node).report["findings"]


@provokes("port_not_held", "cooldown_short")
def test_a_port_that_a_program_took_while_nobody_held_it_is_reported(boot):
    node = boot()
    node.add(extra={"runtimeConfig": {"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]}})
    node.sh(f"{nodes.STOP}; systemctl stop vpcnet-ports.service")
    with node.serving_peer(8080):
        node.sh(nodes.START)
        settle(node)
        return nodes.audit(node, ec2=False)


@provokes("services_closed", "cooldown_short")
def test_kube_proxy_in_ipvs_mode_is_named_only_where_a_pool_would_meet_it(boot):
    """The lab's kernel may lack IPVS, so the link is only named as kube-proxy's."""
    node = boot()
    node.sh("ip link add kube-ipvs0 type veth && ip address add 172.20.0.10/32 dev kube-ipvs0")
    assert "services_closed" not in {each["rule"] for each in nodes.audit(node)}
    pools = {"payments": {}}
    configure(node, pools=pools)
    offer_pools(node, pools)
    assert "in IPVS mode" in str(node.module("_start_proof", vars={"vpcnet_pools": pools})["warnings"])
    assert [node.add(network=each).ping("172.20.0.10", wait=1) for each in ("vpcnet", "payments")] == [True, False]
    return nodes.audit(node, pools=pools)


@provokes("wrong_pool", "pool_removed", "pool_crowded_out", "tag_drift", "isolation_broken", "cooldown_short")
def test_what_changed_pools_leave_behind_and_what_breaks_their_isolation_is_reported(lab, boot):
    """An m5.large has two places beside its primary ENI."""
    node = boot(pools={"old": {}, "payments": {}})
    node.add(network="old")
    api = node.add(network="payments", env={"CNI_ARGS": "K8S_POD_NAMESPACE=shop;K8S_POD_NAME=api"})
    pools = {"payments": {"namespaces": ["pay"]}, "third": {}}
    configure(node, pools=pools)
    offer_pools(node, pools)
    settle(node)
    (eni,) = node.status()["pools"]["payments"]["enis"]
    node.fault("error", action="CreateTags", code="RequestLimitExceeded")
    lab.ec2.delete_tags(Resources=[eni], Tags=[{"Key": "vpcnet:pool"}])
    node.sh(f"ip rule add priority 2 from {api.address} lookup main")
    found = nodes.audit(node, pools=pools)
    assert {(each["rule"], each["pool"], each["severity"]) for each in found} >= {
        ("wrong_pool", "payments", "error"),
        ("pool_removed", "old", "warning"),
        ("pool_crowded_out", "third", "info"),
        ("tag_drift", "payments", "error"),
        ("isolation_broken", "payments", "error"),
    }
    return found
