"""Faults, and the emulated EC2 and metadata service on loopback."""

import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectionClosedError
from vpclab.ec2 import Cloud
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended

ONCE = Config(retries={"total_max_attempts": 1})


def outcome(call, **options):
    try:
        call(**options)
    except ClientError as error:
        return error.response["Error"]["Code"]
    return "ok"


def assign(client, instance):
    return outcome(
        client.assign_private_ip_addresses, NetworkInterfaceId=instance.eni_id, SecondaryPrivateIpAddressCount=1
    )


def secondaries(client):
    (eni,) = client.describe_network_interfaces()["NetworkInterfaces"]
    return [entry["PrivateIpAddress"] for entry in eni["PrivateIpAddresses"][1:]]


def fetch(url, method="GET", **headers):
    headers = {f"X-aws-ec2-metadata-{name.replace('_', '-')}": value for name, value in headers.items()}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, method=method, headers=headers)) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_a_fault_hits_only_its_action_caller_and_count(cloud):
    instance, client = cloud.launch(), cloud.client("node1", config=ONCE)
    cloud.fault("error", code="UnauthorizedOperation", action="Assign*", node="node1", skip=1, count=1)
    assert outcome(client.describe_subnets) == assign(cloud.client(), instance) == "ok"
    assert [assign(client, instance) for _call in range(3)] == ["ok", "UnauthorizedOperation", "ok"]
    assert len(secondaries(cloud.ec2)) == 3
    assert cloud.calls("node1") == {"DescribeSubnets": 1, "AssignPrivateIpAddresses": 3}


def test_a_seed_repeats_the_same_failures(cloud):
    client, runs = cloud.client(config=ONCE), []
    for seed in (1, 1, 2):
        cloud.clear_faults()
        cloud.fault("throttle", probability=0.5, seed=seed)
        runs.append([outcome(client.describe_subnets) for _call in range(20)])
    assert runs[0] == runs[1] != runs[2]
    assert set(runs[0]) == {"ok", "RequestLimitExceeded"}


def test_rates_durations_and_ages_follow_the_clock():
    now = [0.0]
    with Cloud(clock=lambda: now[0]) as cloud:
        instance, client = cloud.launch(), cloud.client(config=ONCE)
        cloud.fault("throttle", action="DescribeSubnets", rate=2, burst=3, duration=10)
        cloud.fault("stale", seconds=5)
        passed, seen = [], []
        for now[0] in (6, 7, 11.5):
            passed.append([outcome(client.describe_subnets) for _call in range(5)].count("ok"))
            assign(client, instance)
            seen.append(secondaries(client))
        assert passed == [3, 2, 5]
        assert seen == [[], [], ["10.0.0.5"]]


def test_a_lost_reply_follows_the_write(cloud):
    instance = cloud.launch()
    client = boto3.client("ec2", endpoint_url=cloud.serve(), config=ONCE)
    cloud.fault("lost-reply", count=1)
    cloud.fault("lost-reply", count=1, drop=True)
    assert assign(client, instance) == "InternalError"
    with pytest.raises(ConnectionClosedError):
        assign(client, instance)
    assert len(secondaries(client)) == 2
    assert [call["outcome"] for call in cloud.call_log()] == ["lost", "lost", "ok"]


@pytest.mark.parametrize(("when", "written"), [("before", 0), ("after", 1)])
def test_a_call_hangs_until_the_faults_are_cleared(cloud, when, written):
    instance = cloud.launch()
    cloud.fault("hang", when=when, seconds=120)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(assign, cloud.client(), instance)
        wait_until(lambda: [entry["applied"] for entry in cloud.call_log()] == [bool(written)])
        assert len(secondaries(cloud.ec2)) == written
        assert cloud.call_log()[0]["outcome"] == "pending"
        cloud.clear_faults()
        assert call.result(60) == "ok"


def test_stale_and_partial_reads_hide_what_is_there(cloud):
    instance, client = cloud.launch(addresses=2), cloud.client()
    cloud.fault("stale", count=1)
    assign(client, instance)
    assert secondaries(client) == ["10.0.0.5", "10.0.0.6"]
    cloud.fault("partial", omit=["10.0.0.6"], count=1)
    assert secondaries(client) == ["10.0.0.5", "10.0.0.7"]
    assert len(secondaries(client)) == 3


def test_a_slow_detach_keeps_the_eni_in_use(cloud):
    cloud.launch(enis=2)
    client = cloud.client()
    eni = client.describe_network_interfaces()["NetworkInterfaces"][1]
    cloud.fault("slow-detach", seconds=600)
    client.detach_network_interface(AttachmentId=eni["Attachment"]["AttachmentId"])

    def delete():
        return outcome(client.delete_network_interface, NetworkInterfaceId=eni["NetworkInterfaceId"])

    assert cloud.call_log()[-1]["eni"]["id"] == eni["NetworkInterfaceId"]
    assert delete() == "InvalidNetworkInterface.InUse"
    assert client.describe_network_interfaces()["NetworkInterfaces"][1]["Attachment"]["Status"] == "detaching"
    cloud.clear_faults()
    wait_until(lambda: delete() == "ok")


def test_metadata_wants_a_token_and_can_lag(cloud):
    instance = cloud.launch()
    url = cloud.serve_metadata(instance.name) + "/latest"
    addresses = f"{url}/meta-data/network/interfaces/macs/{instance.mac}/local-ipv4s"
    assert (fetch(addresses), fetch(f"{url}/api/token", "PUT")) == (401, 400)
    token = fetch(f"{url}/api/token", "PUT", token_ttl_seconds="600")
    assert fetch(f"{url}/meta-data/network/interfaces/macs/", token=token) == f"{instance.mac}/"
    assert fetch(addresses.replace("local-ipv4s", "ipv4-prefix"), token=token) == 404
    cloud.fault("stale-metadata", count=1)
    assign(cloud.ec2, instance)
    assert fetch(addresses, token=token) == "10.0.0.4"
    assert fetch(addresses, token=token) == "10.0.0.4\n10.0.0.5"


def test_boto3_finds_the_instance_profile_through_standard_settings(cloud, monkeypatch):
    cloud.launch()
    for name, value in cloud.environment("node1").items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_METADATA_SERVICE_TIMEOUT", "30")
    session = boto3.Session()
    session.client("ec2").describe_subnets()
    assert session.get_credentials().method == "iam-role"
    assert cloud.calls("node1") == {"DescribeSubnets": 1}


def test_an_assumed_role_sees_its_own_account(cloud):
    cloud.launch()
    role = cloud.client(service="sts").assume_role(RoleArn="arn:aws:iam::210987654321:role/a", RoleSessionName="audit")
    keys = role["Credentials"]
    session = cloud.intercept(boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]))
    assert session.client("sts").get_caller_identity()["Account"] == "210987654321"
    assert session.client("ec2").describe_instances()["Reservations"] == []
    assert cloud.calls() == {"DescribeInstances": 1}


def test_metadata_follows_the_vpc_and_the_public_address(cloud):
    private, public = cloud.launch(), cloud.launch(subnet_id=cloud.create_subnet("10.0.16.0/24", public=True))

    def read(instance, path):
        url = cloud.serve_metadata(instance.name) + "/latest"
        ttl = "X-aws-ec2-metadata-token-ttl-seconds"
        with urllib.request.urlopen(
            urllib.request.Request(f"{url}/api/token", method="PUT", headers={ttl: "60"})
        ) as reply:
            assert reply.headers[ttl] == "60"
            return fetch(f"{url}/meta-data/{path}", token=reply.read().decode())

    address = cloud.ec2.describe_instances(InstanceIds=[public.instance_id])["Reservations"][0]["Instances"][0]
    link = f"network/interfaces/macs/{public.mac}"
    assert read(private, "public-ipv4") == 404
    assert read(public, "public-ipv4") == read(public, f"{link}/public-ipv4s") == address["PublicIpAddress"]
    added = cloud.ec2.associate_vpc_cidr_block(VpcId=cloud.vpc_id, CidrBlock="100.64.0.0/16")["CidrBlockAssociation"]
    assert read(public, f"{link}/vpc-ipv4-cidr-blocks") == "10.0.0.0/16\n100.64.0.0/16"
    cloud.ec2.disassociate_vpc_cidr_block(AssociationId=added["AssociationId"])
    assert read(public, f"{link}/vpc-ipv4-cidr-blocks") == "10.0.0.0/16"


@pytest.mark.parametrize("selector", ["eni", "subnet"])
def test_a_fault_can_hit_one_eni_or_one_subnet(cloud, selector):
    spared, hit = cloud.launch(), cloud.launch(subnet_id=cloud.create_subnet("10.0.16.0/24"))
    client = cloud.client(config=ONCE)
    cloud.fault("error", code="Blocked", **{selector: getattr(hit, f"{selector}_id")})
    assert (assign(client, spared), assign(client, hit), outcome(client.describe_subnets)) == ("ok", "Blocked", "ok")
    created = outcome(client.create_network_interface, SubnetId=hit.subnet_id)
    assert created == ("Blocked" if selector == "subnet" else "ok")


def test_a_tag_scoped_policy_refuses_what_is_untagged_or_gone_in_the_words_of_iam(cloud):
    instance, client = cloud.launch(), cloud.client("node1", config=ONCE)
    cloud.fault("error", code="UnauthorizedOperation", untagged="vpcnet:owner,vpcnet:primary")
    words = (
        f"assumed-role/node/{instance.instance_id} is not authorized to perform: ec2:AssignPrivateIpAddresses on "
        f"resource: .*/{instance.eni_id} because no identity-based policy .* Encoded authorization failure message: ."
    )
    with pytest.raises(ClientError, match=words):
        client.assign_private_ip_addresses(NetworkInterfaceId=instance.eni_id, SecondaryPrivateIpAddressCount=1)
    cloud.ec2.create_tags(Resources=[instance.eni_id], Tags=[{"Key": "vpcnet:primary", "Value": "true"}])
    assert assign(client, instance) == outcome(client.create_network_interface, SubnetId=cloud.subnet_id) == "ok"
    assert outcome(client.detach_network_interface, AttachmentId="eni-attach-0") == "UnauthorizedOperation"
    assert outcome(client.delete_network_interface, NetworkInterfaceId="eni-0") == "UnauthorizedOperation"


@pytest.mark.parametrize(("minutes", "answer"), [(-16, "RequestExpired"), (14, "ok"), (16, "RequestExpired")])
def test_a_request_from_a_wrong_clock_has_expired(cloud, minutes, answer):
    headers = {
        "Authorization": "AWS4-HMAC-SHA256 Credential=key/20260101/us-east-1/ec2/aws4_request",
        "Content-Type": "application/x-www-form-urlencoded",
        "X-Amz-Date": f"{datetime.now(UTC) + timedelta(minutes=minutes):%Y%m%dT%H%M%SZ}",
    }
    cloud.send("controller", headers, "Action=DescribeSubnets&Version=2016-11-15")
    assert cloud.call_log()[-1]["outcome"] == answer
