"""Write the CloudFormation template, whose policies are those of docs/iam in the stack's own partition."""

import json
from pathlib import Path

import yaml

FOLDER = Path(__file__).resolve().parents[2] / "docs/iam"
TEMPLATE = FOLDER / "cloudformation.yaml"
HEADER = "# `make docs` writes this file from node.json and elastic-ip.json. docs/how-to/iam.md explains it.\n---\n"
AMAZON_LINUX = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"

PARAMETERS = {
    "ElasticIps": {
        "Type": "String",
        "Default": "false",
        "AllowedValues": ["false", "true"],
        "Description": "Whether nodes may give containers the Elastic IPs that have the tag vpcnet:elastic-ip=true.",
    },
    "Fleet": {
        "Type": "String",
        "Default": "default",
        "Description": "The value of the instances' tag Fleet, by which an inventory can find them.",
    },
    "ImageId": {
        "Type": "AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>",
        "Default": AMAZON_LINUX,
        "Description": "The Systems Manager parameter that names the image.",
    },
    "InstanceType": {"Type": "String", "Default": "m5.large", "Description": "It must suit the image's CPU."},
    "KeyName": {"Type": "String", "Default": "", "Description": "The key pair for SSH, if any."},
    "SecurityGroupIds": {
        "Type": "List<AWS::EC2::SecurityGroup::Id>",
        "Description": "The primary ENI's security groups, which containers get too.",
    },
}


def in_any_partition(value):
    """In Fn::Sub, ${!name} stands for IAM's own ${name}."""
    if isinstance(value, dict):
        return {key: in_any_partition(each) for key, each in value.items()}
    if isinstance(value, list):
        return [in_any_partition(each) for each in value]
    if value.startswith("arn:aws:"):
        return {"Fn::Sub": value.replace("${", "${!").replace("arn:aws:", "arn:${AWS::Partition}:", 1)}
    return value


def inline_policy(name, file):
    return {"PolicyName": name, "PolicyDocument": in_any_partition(json.loads((FOLDER / file).read_text()))}


def resources():
    service = {"Fn::If": ["InChina", "ec2.amazonaws.com.cn", "ec2.amazonaws.com"]}
    trust = {"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"}
    elastic = inline_policy("vpcnet-elastic-ip", "elastic-ip.json")
    launch = {
        "ImageId": {"Ref": "ImageId"},
        "InstanceType": {"Ref": "InstanceType"},
        "KeyName": {"Fn::If": ["HasKey", {"Ref": "KeyName"}, {"Ref": "AWS::NoValue"}]},
        "SecurityGroupIds": {"Ref": "SecurityGroupIds"},
        "IamInstanceProfile": {"Arn": {"Fn::GetAtt": ["InstanceProfile", "Arn"]}},
        # With one hop, no container gets a token for the node's credentials.
        "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1},
        "TagSpecifications": [
            {"ResourceType": "instance", "Tags": [{"Key": "Fleet", "Value": {"Ref": "Fleet"}}]},
            {"ResourceType": "network-interface", "Tags": [{"Key": "vpcnet:primary", "Value": "true"}]},
        ],
    }
    role = {
        "AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [trust]},
        "Policies": [
            inline_policy("vpcnet", "node.json"),
            {"Fn::If": ["HasElasticIps", elastic, {"Ref": "AWS::NoValue"}]},
        ],
    }
    return {
        "Role": {"Type": "AWS::IAM::Role", "Properties": role},
        "InstanceProfile": {"Type": "AWS::IAM::InstanceProfile", "Properties": {"Roles": [{"Ref": "Role"}]}},
        "LaunchTemplate": {"Type": "AWS::EC2::LaunchTemplate", "Properties": {"LaunchTemplateData": launch}},
    }


def text():
    template = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": "The role, instance profile and launch template of vpcnet.cni nodes.",
        "Parameters": PARAMETERS,
        "Conditions": {
            "InChina": {"Fn::Equals": [{"Ref": "AWS::Partition"}, "aws-cn"]},
            "HasElasticIps": {"Fn::Equals": [{"Ref": "ElasticIps"}, "true"]},
            "HasKey": {"Fn::Not": [{"Fn::Equals": [{"Ref": "KeyName"}, ""]}]},
        },
        "Resources": resources(),
        "Outputs": {
            "LaunchTemplateId": {"Value": {"Ref": "LaunchTemplate"}},
            "InstanceProfileName": {"Value": {"Ref": "InstanceProfile"}},
            "RoleName": {"Value": {"Ref": "Role"}},
        },
    }
    return HEADER + yaml.safe_dump(template, sort_keys=False, width=120)


if __name__ == "__main__":
    TEMPLATE.write_text(text())
