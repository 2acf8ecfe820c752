"""The CloudFormation template gives a node what the lab's nodes have."""

import json
import re

import pytest
import yaml
from tools import cloudformation

TEMPLATE = yaml.safe_load(cloudformation.TEMPLATE.read_text())


def resolved(value, partition):
    """Fn::Sub, as CloudFormation's manual describes it."""
    if isinstance(value, list):
        return [resolved(each, partition) for each in value]
    if not isinstance(value, dict):
        return value
    if "Fn::Sub" not in value:
        return {key: resolved(each, partition) for key, each in value.items()}
    known = {"AWS::Partition": partition}
    return re.sub(
        r"\$\{(!?)(.*?)}", lambda found: f"${{{found[2]}}}" if found[1] else known[found[2]], value["Fn::Sub"]
    )


def test_the_template_is_current():
    assert cloudformation.TEMPLATE.read_text() == cloudformation.text(), "run `make docs`"


@pytest.mark.parametrize("partition", ["aws", "aws-cn", "aws-us-gov"])
def test_the_role_has_the_node_policy_and_on_request_that_for_elastic_ips_in_the_stacks_partition(partition):
    always, optional = TEMPLATE["Resources"]["Role"]["Properties"]["Policies"]
    condition, elastic, otherwise = optional["Fn::If"]
    assert TEMPLATE["Conditions"][condition] == {"Fn::Equals": [{"Ref": "ElasticIps"}, "true"]}
    assert (TEMPLATE["Parameters"]["ElasticIps"]["Default"], otherwise) == ("false", {"Ref": "AWS::NoValue"})
    for policy, file in ((always, "node.json"), (elastic, "elastic-ip.json")):
        wanted = (cloudformation.FOLDER / file).read_text().replace("arn:aws:", f"arn:{partition}:")
        assert resolved(policy["PolicyDocument"], partition) == json.loads(wanted)


def test_the_launch_template_demands_imdsv2_and_sets_the_tag_that_the_policy_asks_for():
    data = TEMPLATE["Resources"]["LaunchTemplate"]["Properties"]["LaunchTemplateData"]
    assert data["MetadataOptions"]["HttpTokens"] == "required"
    ((tag,),) = (each["Tags"] for each in data["TagSpecifications"] if each["ResourceType"] == "network-interface")
    assert f'"aws:ResourceTag/{tag["Key"]}": "{tag["Value"]}"' in (cloudformation.FOLDER / "node.json").read_text()
