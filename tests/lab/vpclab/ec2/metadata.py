"""A stand-in for the instance metadata service, version 2 only."""

import json
import secrets
import time
from datetime import UTC, datetime, timedelta

from . import descriptions, ipv6
from .faults import METADATA, Target
from .iam import ROLE
from .service import pause, refusal
from .wire import Reply

TTL_HEADER = "X-aws-ec2-metadata-token-ttl-seconds"
MAX_TOKEN_SECONDS = 21600
# cloud-init asks for the dated ones.
VERSIONS = ("latest", "2009-04-04", "2021-03-23")


def role_key(instance_id):
    return "LAB" + instance_id[2:].upper()


class Metadata:
    def __init__(self, service):
        self._service = service
        self._tokens = {}
        # Ids of the instances that have no instance profile at present.
        self.without_profile = set()

    def handle(self, instance, caller, method, path, headers):
        with self._service.lock:
            drawn = self._service.faults.draw(METADATA, caller, Target())
        pause(drawn, "before")
        if refused := refusal(drawn):
            return Reply(429 if "throttle" in drawn else refused.status, b"")
        if path == "/latest/api/token":
            return self._issue_token(instance, method, headers)
        owner, expiry = self._tokens.get(headers.get("X-aws-ec2-metadata-token"), (None, 0))
        if owner != instance.id or time.monotonic() >= expiry:
            return Reply(401, b"")
        if method != "GET":
            return Reply(405, b"")
        with self._service.lock:
            return _look_up(self._tree(instance, drawn.get("stale-metadata")), path)

    def _issue_token(self, instance, method, headers):
        seconds = headers.get(TTL_HEADER, "")
        if method != "PUT":
            return Reply(405, b"")
        if not seconds.isdigit() or not 1 <= int(seconds) <= MAX_TOKEN_SECONDS:
            return Reply(400, b"")
        token = secrets.token_urlsafe(32)
        self._tokens[token] = (instance.id, time.monotonic() + int(seconds))
        return Reply(200, token.encode(), headers=((TTL_HEADER, seconds),))

    def _tree(self, instance, stale):
        backend, primary = instance.ec2_backend, instance.nics[0]
        attached = descriptions.by_instance(self._service.interfaces(backend, stale))
        enis = attached.get(instance.id) or [descriptions.of_interface(primary)]
        data = {
            "ami-id": instance.image_id,
            "instance-id": instance.id,
            "instance-type": instance.instance_type,
            "hostname": descriptions.host_name(primary.private_ip_address),
            "local-hostname": descriptions.host_name(primary.private_ip_address),
            "local-ipv4": primary.private_ip_address,
            "mac": primary.mac_address,
            "placement": {
                "availability-zone": instance.availability_zone,
                "availability-zone-id": primary.subnet.availability_zone_id,
                "region": backend.region_name,
            },
            "network": {"interfaces": {"macs": {e["MacAddress"]: _interface(backend, e) for e in enis}}},
            "public-ipv4": descriptions.public_address(enis),
            "services": {"domain": "amazonaws.com", "partition": "aws"},
        }
        if instance.id not in self.without_profile:
            data["iam"] = {"security-credentials": {ROLE: _credentials(instance)}}
        dynamic = {"instance-identity": {"document": _identity(instance)}}
        return dict.fromkeys(VERSIONS, {"meta-data": data, "dynamic": dynamic})  # noqa: RUF024


def _look_up(tree, path):
    for part in filter(None, path.split("/")):
        tree = tree.get(part) if isinstance(tree, dict) else None
    if not tree:
        return Reply(404, b"")
    if isinstance(tree, dict):
        tree = "\n".join(name + "/" * isinstance(value, dict) for name, value in tree.items() if value)
    return Reply(200, tree.encode())


def _interface(backend, eni):
    card, device = descriptions.place(eni)
    vpc, subnet = backend.get_vpc(eni["VpcId"]), backend.get_subnet(eni["SubnetId"])
    public = {
        entry["Association"]["PublicIp"]: entry["PrivateIpAddress"]
        for entry in eni["PrivateIpAddresses"]
        if entry["Association"]
    }
    cidrs = [
        entry["cidr_block"]
        for entry in vpc.get_cidr_block_association_set()
        if entry["cidr_block_state"]["state"] == "associated"
    ]
    return {
        "device-number": str(device),
        "interface-id": eni["NetworkInterfaceId"],
        "ipv4-associations": public,
        "ipv4-prefix": "\n".join(entry["Ipv4Prefix"] for entry in eni["Ipv4Prefixes"] or ()),
        "ipv6-prefix": "\n".join(entry["Ipv6Prefix"] for entry in eni["Ipv6Prefixes"] or ()),
        "ipv6s": "\n".join(entry["Ipv6Address"] for entry in eni["Ipv6Addresses"]),
        "local-ipv4s": "\n".join(entry["PrivateIpAddress"] for entry in eni["PrivateIpAddresses"]),
        "mac": eni["MacAddress"],
        "network-card": str(card),
        "owner-id": eni["OwnerId"],
        "public-ipv4s": "\n".join(public),
        "security-group-ids": "\n".join(group["GroupId"] for group in eni["Groups"]),
        "subnet-id": eni["SubnetId"],
        "subnet-ipv4-cidr-block": subnet.cidr_block,
        "subnet-ipv6-cidr-blocks": ipv6.subnet_cidr(subnet),
        "vpc-id": vpc.id,
        "vpc-ipv4-cidr-block": vpc.cidr_block,
        "vpc-ipv4-cidr-blocks": "\n".join(cidrs),
        "vpc-ipv6-cidr-blocks": "\n".join(ipv6.vpc_cidrs(vpc)),
    }


def _identity(instance):
    return json.dumps(
        {
            "accountId": instance.owner_id,
            "architecture": instance.architecture,
            "availabilityZone": instance.availability_zone,
            "imageId": instance.image_id,
            "instanceId": instance.id,
            "instanceType": instance.instance_type,
            "pendingTime": _stamp(instance.launch_time),
            "privateIp": instance.private_ip_address,
            "region": instance.ec2_backend.region_name,
            "version": "2017-09-30",
        },
        indent=2,
    )


def _credentials(instance):
    now = datetime.now(UTC)
    return json.dumps(
        {
            "Code": "Success",
            "LastUpdated": _stamp(now),
            "Type": "AWS-HMAC",
            "AccessKeyId": role_key(instance.id),
            "SecretAccessKey": "lab-instance-secret",
            "Token": "lab-instance-token",
            "Expiration": _stamp(now + timedelta(hours=6)),
        }
    )


def _stamp(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
