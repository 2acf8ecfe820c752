"""A pool ENI gets the primary ENI's connection-tracking timeouts and ENA Express, unless an option says otherwise."""

import pytest

TYPE = "c6in.32xlarge"
TIMEOUTS = {"TcpEstablishedTimeout": 3600, "UdpStreamTimeout": 120, "UdpTimeout": 45}


def express(enabled, udp):
    return {"EnaSrdEnabled": enabled, "EnaSrdUdpSpecification": {"EnaSrdUdpEnabled": udp}}


def pool_eni(cloud, node):
    assert node.settle()
    (found,) = cloud.ec2.describe_network_interfaces(NetworkInterfaceIds=[node.truth[1].id])["NetworkInterfaces"]
    return found.get("ConnectionTrackingConfiguration"), found["Attachment"].get("EnaSrdSpecification")


@pytest.fixture
def tuned(rig, timed_cloud):
    node = rig(TYPE, use_primary_eni=False, warm_ip_target=1)
    for attribute in ({"ConnectionTrackingSpecification": TIMEOUTS}, {"EnaSrdSpecification": express(True, True)}):
        timed_cloud.ec2.modify_network_interface_attribute(NetworkInterfaceId=node.instance.eni_id, **attribute)
    return node


def test_a_new_eni_inherits_from_the_primary(tuned, timed_cloud):
    assert pool_eni(timed_cloud, tuned) == (TIMEOUTS, express(True, True))


def test_options_override_the_primary_on_an_eni_that_exists(tuned, timed_cloud):
    tuned.settle()
    tuned.configure(use_primary_eni=False, warm_ip_target=1, tcp_established_timeout=900, ena_express=False)
    assert pool_eni(timed_cloud, tuned) == (TIMEOUTS | {"TcpEstablishedTimeout": 900}, express(False, False))
    writes = tuned.writes
    tuned.run(900, every=100)
    assert tuned.writes == writes


def test_a_later_change_to_the_primary_reaches_the_pools_enis(rig, timed_cloud):
    node = rig(use_primary_eni=False, warm_ip_target=1)
    assert not any(pool_eni(timed_cloud, node))
    timed_cloud.ec2.modify_network_interface_attribute(
        NetworkInterfaceId=node.instance.eni_id, ConnectionTrackingSpecification=TIMEOUTS
    )
    node.run(4300, every=100)
    assert pool_eni(timed_cloud, node)[0] == TIMEOUTS
