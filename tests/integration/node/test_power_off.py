"""EC2 gives a new public address only to an instance that starts with one ENI."""

import pytest
from integration.nodes import shut_down
from integration.settling import settle

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def public_subnet(lab):
    return lab.create_subnet("10.0.32.0/24", public=True)


def eni_ids(node):
    return [eni["NetworkInterfaceId"] for eni in node.enis()]


def test_a_node_with_an_auto_assigned_address_powers_off_with_one_eni_and_comes_back_whole(lab, boot, public_subnet):
    node = boot(on={"subnet_id": public_subnet}, warm_ip_target=22)
    settle(node, enis=3)
    chosen = {"env": {"CNI_ARGS": "IP=10.0.32.200"}}
    node.add("db", **chosen)
    node.podman_run()
    _primary, *of_the_pool = eni_ids(node)
    shut_down(node, "poweroff")
    assert eni_ids(node) == [node.eni_id]
    left = {eni["NetworkInterfaceId"] for eni in lab.ec2.describe_network_interfaces()["NetworkInterfaces"]}
    assert left.isdisjoint(of_the_pool)
    node.reboot()
    settle(node, enis=3)
    assert node.status()["problems"] == []
    assert all(map(lab.ping, [*node.add_many(12), node.add("db", **chosen)]))


@pytest.mark.parametrize("case", ["reboot", "private", "elastic", "named lease"])
def test_no_other_node_gives_an_eni_back(lab, boot, public_subnet, case):
    node = boot(on={} if case == "private" else {"subnet_id": public_subnet}, use_primary_eni=False)
    if case == "elastic":
        lab.ec2.associate_address(
            AllocationId=lab.ec2.allocate_address()["AllocationId"], NetworkInterfaceId=node.eni_id
        )
    if case == "named lease":
        node.call("ip_lease", {"name": "proxy"})
    settle(node, enis=2)
    before = eni_ids(node)
    shut_down(node, "reboot" if case == "reboot" else "poweroff")
    assert eni_ids(node) == before
