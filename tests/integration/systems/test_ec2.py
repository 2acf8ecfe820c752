"""Newer parts of EC2's API, also through a botocore that is too old to know them."""

import gzip
import json
from pathlib import Path

import botocore
import pytest
from botocore.exceptions import ClientError
from integration.reservation.tasks import eni_at, run

from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity import subnet_map
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls, subnet_reads
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.client import Client, Connection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import placement

WITH_EFA_ONLY_CARDS = "p7-rubin.48xlarge"
MODEL = "ec2/2016-11-15/service-2.json"


@pytest.fixture(scope="module")
def older_model(tmp_path_factory):
    model = json.loads(gzip.decompress(Path(botocore.__file__).with_name("data").joinpath(f"{MODEL}.gz").read_bytes()))
    del model["shapes"]["DescribeNetworkInterfacesRequest"]["members"]["IncludeManagedResources"]
    del model["shapes"]["NetworkCardInfo"]["members"]["InterfaceTypes"]
    folder = tmp_path_factory.mktemp("botocore")
    (folder / MODEL).parent.mkdir(parents=True)
    (folder / MODEL).write_text(json.dumps(model))
    return folder


@pytest.fixture(params=["today's botocore", "an older one"])
def client(request, cloud, monkeypatch, older_model):
    cloud.ec2.describe_vpcs()  # so that the test's own client has today's
    for name, value in cloud.environment().items():
        monkeypatch.setenv(name, value)
    if request.param == "an older one":
        monkeypatch.setenv("AWS_DATA_PATH", str(older_model))
    return Client(Connection())


def details_of(client, subnet):
    return subnet_reads.with_contents(client, subnet_reads.summarise(client, {"subnet-id": [subnet]}))[0]


def test_enis_that_the_account_hides_count_in_a_map_and_in_the_search_for_a_free_address(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/26")
    free = "10.0.32.41"
    taken = [f"10.0.32.{number}" for number in range(4, 63) if number != 41]
    cloud.hide(eni_at(cloud, subnet, taken[0], PrivateIpAddresses=taken[1:]))
    assert cloud.ec2.describe_network_interfaces()["NetworkInterfaces"] == []
    assert subnet_map.draw(details_of(client, subnet)).free_prefixes == 0
    assert run(client, subnet, name="db")["address"] == free


def test_a_region_that_does_not_know_the_parameter_is_asked_without_it_from_then_on(cloud, client):
    eni = eni_at(cloud, cloud.subnet_id, "10.0.0.9")
    cloud.fault("error", action="DescribeNetworkInterfaces", code="UnknownParameter", count=1)
    for _read in range(2):
        assert [each.eni.id for each in details_of(client, cloud.subnet_id).enis] == [eni]
    reads = [call["params"] for call in cloud.call_log() if call["action"] == "DescribeNetworkInterfaces"]
    assert ["IncludeManagedResources" in each for each in reads] == [True, False, False]


def test_the_places_that_we_count_are_those_where_ec2_attaches_an_eni(cloud, client):
    instance = cloud.launch(WITH_EFA_ONLY_CARDS)
    limits = calls.find_limits(client, [WITH_EFA_ONLY_CARDS])[WITH_EFA_ONLY_CARDS]

    def attach(card, device):
        eni = cloud.ec2.create_network_interface(SubnetId=cloud.subnet_id)["NetworkInterface"]["NetworkInterfaceId"]
        place = {"NetworkCardIndex": card, "DeviceIndex": device}
        cloud.ec2.attach_network_interface(NetworkInterfaceId=eni, InstanceId=instance.instance_id, **place)

    used = {(0, 0)}
    while len(used) < limits.enis:
        place = placement.free_place(limits.cards, used, spread=True)
        attach(*place)
        used.add(place)
    assert 0 in limits.cards
    for card in range(len(limits.cards)):
        with pytest.raises(ClientError):
            attach(card, 99)
