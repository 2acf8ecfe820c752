"""On real nodes: one that cannot serve says why in its status, its metrics and the audit, and one that can, does."""

import re

import pytest
from integration.nodes import START, STATE, STOP, STORE, assigned, audit, configure, fetch
from integration.settling import settle
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended


def causes(node):
    found = re.findall(
        r'^vpcnet_problems_by_cause\{cause="(\w+)",remedy=".+"\} [1-9]', fetch(node, "127.0.0.1:9477"), re.M
    )
    return set(found)


def findings(node, rule, **settings):
    return [each for each in audit(node, **settings) if each["rule"] == rule]


def test_a_full_nodes_refusals_are_in_its_status_its_metrics_and_the_audit(boot):
    settings = {"max_addresses": 2, "metrics_listen": "9477"}
    node = boot(**settings)
    node.add_many(2)
    assert node.status()["problems"] == []
    assert all(node.cni("ADD", name).returncode for name in ("third", "fourth"))
    assert re.match(r"2 starts were refused.*\(at_capacity\)", " ".join(node.status()["problems"]))
    assert causes(node) == {"starts_refused"}
    (finding,) = findings(node, "starts_refused", **settings)
    assert "max_addresses" in finding["found"]


def test_a_start_gets_another_eni_when_a_link_never_appears(lab, boot):
    node = boot(warm_ip_target=0, minimum_ip_target=9, metrics_listen="9477")
    node.add_many(9)
    node.fault("slow-hotplug", count=1)
    container = node.add()
    assert node.devices()[container.address] == 2
    assert lab.ping(container)
    assert "has not appeared" in " ".join(node.status()["problems"])
    assert causes(node) == {"link_missing"}
    wait_until(lambda: [eni["Attachment"]["DeviceIndex"] for eni in node.enis()] == [0, 2], 120)


def test_a_refusal_that_leaves_the_pool_on_its_target_is_still_a_finding(boot):
    node = boot()
    node.fault("error", action="ModifyNetworkInterfaceAttribute", code="UnauthorizedOperation")
    node.add_many(10)
    settle(node, ready=3)
    (finding,) = findings(node, "pool_hindered")
    assert (finding["subject"], finding["severity"]) == ("ec2_refused", "warning")
    assert "ModifyNetworkInterfaceAttribute" in finding["found"]


def test_the_audit_lists_the_containers_that_pin_an_eni_to_an_old_subnet(lab, boot):
    old, new = lab.create_subnet("10.0.64.0/24"), lab.create_subnet("10.0.65.0/24")
    node = boot(use_primary_eni=False, subnets=[old])
    container = node.add("pinning")
    settings = {"use_primary_eni": False, "subnets": [new]}
    configure(node, **settings)
    settle(node)
    assert {each for each in assigned(node) if each.startswith("10.0.64.")} == {container.address}
    (finding,) = findings(node, "eni_misplaced", **settings)
    assert f"pinning ({container.address})" in finding["found"]
    assert lab.ping(container)
    container.stop()
    settle(node, enis=2)
    assert [eni["SubnetId"] for eni in node.enis()[1:]] == [new]
    assert findings(node, "eni_misplaced", **settings) == []


def test_a_newer_rescue_copy_is_refused_and_kept_when_the_store_is_missing(boot):
    node = boot()
    node.call("ip_lease", {"name": "dns"})
    node.sh(f"{STOP}; rm {STORE}*; sed -i 's/^\\[3,/[99,/' {STATE}/rescue.json")
    newer = node.read(f"{STATE}/rescue.json")
    node.sh(START)
    result = node.call("warm_pool", {"warm_ip_target": 3}, may_fail=True)
    assert "format version 99" in result.get("msg", "")
    wait_until(lambda: "format version 99" in node.journal("vpcnet-agent"))
    assert node.read(f"{STATE}/rescue.json") == newer
    assert not node.exists(STORE)


def test_the_controller_fills_a_pool_around_exclusions_and_sets_its_timeouts(lab, launch):
    node = launch(subnet_id=lab.create_subnet("10.0.66.0/24"), credentials=False)
    options = {
        "vpcnet_refill": "controller",
        "vpcnet_minimum_ip_target": 12,
        "vpcnet_exclude_addresses": ["10.0.66.5", "10.0.66.6", "10.0.66.20"],
    }
    node.play("vpcnet.cni.site", vars=options)
    assert len(assigned(node) - set(options["vpcnet_exclude_addresses"])) == len(assigned(node)) == 12
    options["vpcnet_tcp_established_timeout"] = 900
    node.play("vpcnet.cni.site", vars=options)
    assert node.enis()[1]["ConnectionTrackingConfiguration"]["TcpEstablishedTimeout"] == 900
    assert not node.play("vpcnet.cni.site", vars=options).changed


def test_ena_express_is_refused_on_a_type_without_it(boot):
    node = boot()
    before = node.read("/etc/vpcnet/pool.json")
    assert "m5.large has no ENA Express" in node.call("warm_pool", {"ena_express": True}, may_fail=True)["msg"]
    assert node.read("/etc/vpcnet/pool.json") == before
