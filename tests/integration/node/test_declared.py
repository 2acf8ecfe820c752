"""What the settings declare, or leave to the primary ENI, is true of every new container on a node that runs."""

import pytest
from integration.nodes import audit, no_packet_lost
from integration.settling import settle
from vpclab.testing import wait_until

USUAL = {"warm_ip_target": 3, "cooldown": 0}


def new_group(lab, name):
    return lab.ec2.create_security_group(GroupName=name, Description=name, VpcId=lab.vpc_id)["GroupId"]


def groups_of(eni):
    return [group["GroupId"] for group in eni["Groups"]]


def enis_of(node, containers):
    by_address = {each["PrivateIpAddress"]: eni for eni in node.enis() for each in eni["PrivateIpAddresses"]}
    return [by_address[container.address] for container in containers]


def test_every_new_container_has_the_declared_groups_and_the_audit_lists_the_others(lab, boot):
    node, group = boot(), new_group(lab, "declared")
    earlier = node.add("earlier")
    options = {**USUAL, "security_groups": [group]}
    assert any("create an ENI" in step for step in node.call("warm_pool", options, check=True)["steps"])
    with no_packet_lost(lab, earlier.address):
        node.call("warm_pool", options)
        later = node.add_many(11)
    assert [groups_of(eni) for eni in enis_of(node, later)] == [[group]] * 11
    settle(node)
    (finding,) = (each for each in audit(node, **options) if each["rule"] == "security_group_drift")
    assert finding["subject"] == node.eni_id and "earlier" in finding["message"]
    earlier.stop()
    settle(node)
    writes = lab.writes()
    assert not node.call("warm_pool", options)["changed"] and lab.writes() == writes
    assert "security_group_drift" not in [each["rule"] for each in audit(node, **options)]


@pytest.mark.parametrize("refill", ["node", pytest.param("controller", marks=pytest.mark.extended)])
def test_the_pools_enis_and_no_others_follow_the_instances_groups(lab, boot, refill):
    options = {"warm_ip_target": 12, "cooldown": 0}
    node, group = boot(**options), new_group(lab, f"replacement-{refill}")
    own = lab.ec2.create_network_interface(SubnetId=lab.subnet_id, Groups=[lab.security_group_id])["NetworkInterface"]
    lab.ec2.attach_network_interface(
        NetworkInterfaceId=own["NetworkInterfaceId"], InstanceId=node.instance_id, DeviceIndex=2
    )
    node.call("warm_pool", options | {"refill": refill})
    lab.ec2.modify_network_interface_attribute(NetworkInterfaceId=node.eni_id, Groups=[group])
    if refill == "controller":
        assert node.call("warm_pool", options | {"refill": refill}, check=True)["changed"]
        node.call("warm_pool", options | {"refill": refill})
    wait_until(lambda: [groups_of(eni) for eni in node.enis()] == [[group], [group], [lab.security_group_id]], 90)
    assert [groups_of(eni) for eni in enis_of(node, node.add_many(12))] == [[group]] * 12


@pytest.mark.extended
def test_declared_subnets_and_timeouts_are_every_new_containers(lab, boot):
    node, subnet = boot(), lab.create_subnet("10.0.64.0/24")
    node.call("warm_pool", {**USUAL, "subnets": [subnet]})
    started = node.add_many(5)
    assert {eni["SubnetId"] for eni in enis_of(node, started)} == {subnet}
    node.stop(*started)
    node.call("warm_pool", {**USUAL, "udp_timeout": 40})
    found = [eni.get("ConnectionTrackingConfiguration") for eni in enis_of(node, node.add_many(5))]
    assert found == [{"UdpTimeout": 40}] * 5


@pytest.mark.extended
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda group: {"security_groups": ["sg-0123456789abcdef0"]}, "which EC2 does not know"),
        (lambda group: {"security_groups": [group], "max_eni": 1}, "no place for an ENI"),
        (lambda group: {"subnets": [{"Name": "nosuch"}]}, "no subnet beside this instance"),
    ],
)
def test_what_no_container_could_get_is_refused_before_any_change(lab, boot, options, cause):
    node = boot()
    settle(node)
    before = node.read("/etc/vpcnet/pool.json"), lab.writes()
    refused = node.call("warm_pool", USUAL | options(new_group(lab, node.name)), may_fail=True)
    assert refused["failed"] and cause in refused["msg"]
    assert (node.read("/etc/vpcnet/pool.json"), lab.writes()) == before and lab.ping(node.add())


@pytest.mark.extended
def test_a_metrics_file_goes_when_the_inventory_names_another_or_none(launch):
    node = launch()
    first, second = "/srv/metrics/vpcnet.prom", "/var/lib/node_exporter/vpcnet.prom"
    for path, others in ((first, []), (second, [first]), (None, [first, second])):
        node.play("vpcnet.cni.site", vars={"vpcnet_metrics_textfile": path} if path else {})
        wait_until(lambda path=path: path is None or node.exists(path))
        assert [each for each in others if node.exists(each)] == []
    assert not node.exists("/srv/metrics")


@pytest.mark.extended
def test_containers_follow_the_primary_enis_mtu_again_once_none_is_declared(boot):
    node = boot(use_primary_eni=False)

    def mtus():
        container = node.add()
        found = [node.sh(f"cat /sys/class/net/{name}/mtu") for name in ("eth0", "eth1", container.veth)]
        container.stop()
        return set(found)

    node.call("warm_pool", {**USUAL, "use_primary_eni": False, "mtu": 1400})
    assert mtus() == {"1400"}
    node.call("warm_pool", {**USUAL, "use_primary_eni": False})
    assert mtus() == {"9001"}
    wait_until(lambda: node.succeeds("ip link set eth0 mtu 1500") and mtus() == {"1500"}, 30)


@pytest.mark.extended
def test_a_lower_mtu_loses_no_answer_of_ec2(boot):
    node = boot()
    settle(node)
    node.call("warm_pool", {**USUAL, "use_primary_eni": False, "mtu": 1300})
    assert node.calls()["CreateNetworkInterface"] == 1


@pytest.mark.extended
def test_single_addresses_of_the_declared_subnet_come_before_the_primary_enis_prefixes(lab, boot):
    without_a_prefix = lab.create_subnet("10.0.200.0/27")
    node = boot(mode="prefix", subnets=[without_a_prefix])
    assert [eni["SubnetId"] for eni in node.enis()[1:]] == [without_a_prefix]
    assert [each.address.rpartition(".")[0] for each in node.add_many(4)] == ["10.0.200"] * 4
