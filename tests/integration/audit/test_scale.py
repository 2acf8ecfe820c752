"""Large fleets: the calls to EC2, and the page in a browser."""

import time

import boto3
import pytest
from bench import reports
from moto.ec2.models.instances import Instance as MotoInstance
from tools import browser

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import confirm
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.collect.fleet import Fleet
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import (
    Access,
    Node,
    NodeObservation,
    StoredAddresses,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json

pytestmark = pytest.mark.extended


@pytest.fixture
def served(cloud, monkeypatch):
    for name, value in cloud.environment().items():
        monkeypatch.setenv(name, value)
    return cloud


def node_with(name, instance_id, region, leased=(), **access):
    stored_addresses = StoredAddresses(dict.fromkeys(leased, ("cart", 1.0)), {}, (), (), (), False)
    return NodeObservation(
        Node(name, instance_id=instance_id, region=region), stored_addresses=stored_addresses, access=Access(**access)
    )


def audited(observations):
    fleet = Fleet(lambda name: (None, None, None))
    first_pass = fleet.compare(observations, maps=True)
    again = {
        observation.node.name: observation
        for observation in observations
        if observation.node.name in first_pass.mismatches
    }
    return audit_json.build(fleet.conclude(first_pass, again), first_pass.subnets, fleet.calls, "warning", time.time())


def test_a_thousand_instances_of_three_enis_take_at_most_fifty_calls(served):
    subnets = [served.create_subnet(f"10.0.{16 + number}.0/24") for number in range(40)]
    instances = [served.launch(enis=3, subnet_id=subnets[number % 40]) for number in range(1000)]
    # A fifth have lost an address, so the second read is in the count.
    observations = [
        node_with(each.name, each.instance_id, each.region, ["10.0.99.9"] * (number % 5 == 0))
        for number, each in enumerate(instances)
    ]
    document = audited(observations)
    print(f"{sum(served.calls().values())} calls: {dict(served.calls())}")
    assert [each["rule"] for each in document["findings"]] == ["lease_address_lost"] * 200
    assert sum(consumer["enis"] for subnet in document["subnets"] for consumer in subnet["consumers"]) == 3000
    assert served.calls() == document["ec2_calls"]
    assert sum(served.calls().values()) <= 50


def test_each_account_and_region_is_read_with_its_own_credentials(served, tmp_path, monkeypatch):
    role = "arn:aws:iam::444455556666:role/audit"
    (tmp_path / "config").write_text("[profile other]\naws_access_key_id = other\naws_secret_access_key = other\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    keys = boto3.client("sts", served.region).assume_role(RoleArn=role, RoleSessionName="setup")["Credentials"]
    assumed = boto3.Session(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])

    def launched(session, region):
        ec2 = session.client("ec2", region)
        vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.0.0/24")["Subnet"]["SubnetId"]
        options = {"ImageId": "ami-00000000000000001", "InstanceType": "m5.large", "MinCount": 2, "MaxCount": 2}
        return [each["InstanceId"] for each in ec2.run_instances(SubnetId=subnet, **options)["Instances"]]

    home = served.launch()
    observations = [
        node_with("home", home.instance_id, home.region),
        node_with("lost", home.instance_id, home.region, profile="missing"),
        *(
            node_with(f"west-{each}", each, "us-west-2", profile="other")
            for each in launched(boto3.Session(), "us-west-2")
        ),
        *(node_with(f"role-{each}", each, home.region, role_arn=role) for each in launched(assumed, home.region)),
    ]
    served.reset_calls()
    document = audited(observations)
    assert [(each["node"], each["rule"]) for each in document["findings"]] == [("lost", "check_failed")]
    assert "missing" in document["findings"][0]["found"]
    reads = [(call["account"], call["region"]) for call in served.call_log() if call["action"] == "DescribeSubnets"]
    assert sorted(reads) == [
        (served.account, home.region),
        (served.account, "us-west-2"),
        ("444455556666", home.region),
    ]
    assert len(document["subnets"]) == 3


@pytest.mark.parametrize(
    ("state", "code", "checks", "status"),
    [
        ("pending", 0, None, "in_transition"),
        ("running", 16, "initializing", "in_transition"),
        ("running", 16, None, "not_audited"),
        ("stopped", 80, None, "not_audited"),
    ],
)
def test_only_an_instance_that_is_starting_or_ending_may_be_unreachable(
    served, monkeypatch, state, code, checks, status
):
    if checks:  # moto's instances pass their status checks at once
        monkeypatch.setattr(MotoInstance, "instance_status", {"Status": checks})
    instance = served.launch()
    model = served.model(instance.name)._state
    model.name, model.code = state, code
    observation = confirm.not_audited(
        Node("web", instance_id=instance.instance_id, region=instance.region), "timed out"
    )
    document = audited([observation])
    assert (document["nodes"][0]["status"], document["passed"]) == (status, status == "in_transition")


def test_the_page_of_ten_thousand_nodes_filters_sorts_and_turns(tmp_path):
    reports.build(reports.packed(10000), tmp_path)
    with browser.started() as chromium:
        chromium.open(tmp_path / "audit.html")
        assert chromium.texts("#totals strong")[0] == "9,800 of 10,000"
        assert chromium.evaluate("document.querySelectorAll('*').length") < 5000
        assert len(chromium.texts("#subnets .cells i")) == 6 * 128

        def nodes(section):
            return chromium.texts(f"#{section} td.of-node > :first-child")

        chromium.click("#findings th.of-node button")
        assert nodes("findings")[:3] == ["web-01", "web-02", "web-04"]
        chromium.click("#findings .more a")
        assert chromium.texts("#findings .pager span") == ["1\N{EN DASH}20 of 9,800"]
        chromium.enter("#findings select[name=rule]", "")
        chromium.enter("#findings select[name=severity]", "error")
        chromium.click("#findings th.of-node button")
        assert nodes("findings")[:2] == ["web-9952", "web-9902"]
        chromium.click("#findings .pager button:last-child")
        assert chromium.texts("#findings .pager span") == ["21\N{EN DASH}40 of 200"]
        chromium.enter("#findings input", "WEB-9952 cart")
        chromium.click("#findings tbody a")
        assert nodes("nodes") == ["web-9952"]
        assert len(chromium.texts("#nodes .eni .leased")) >= 2
        chromium.enter("#nodes input", "")
        chromium.click("#nodes th.of-leased button")
        assert chromium.texts("#nodes td.of-leased")[0] == "23"
        chromium.enter("#leases input", "10.0.17.84")
        assert nodes("leases") == ["web-02"]
        assert not chromium.complaints()
