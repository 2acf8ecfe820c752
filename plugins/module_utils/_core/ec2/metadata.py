"""Who this instance is, and what it seems to hold. The metadata service lags, so its addresses are only a hint.

botocore has no public reader for these paths, and a node needs its identity before it has any library.
"""

from __future__ import annotations

import http.client
import ipaddress
import json
import os
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

from .. import retry
from ..errors import VpcnetError
from ..pool.model import Block, Identity, NodeState

_DEFAULT_ENDPOINT = "http://169.254.169.254"
_TIMEOUT = 2.0
_TRIES = 3


def endpoint() -> str:
    return (os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or _DEFAULT_ENDPOINT).rstrip("/")


def identify() -> Identity:
    token = _token()
    try:
        document = json.loads(_get(token, "dynamic/instance-identity/document") or "")
        primary = f"meta-data/network/interfaces/macs/{_get(token, 'meta-data/mac')}"
        vpc_id, cidrs = _get(token, f"{primary}/vpc-id"), _get(token, f"{primary}/vpc-ipv4-cidr-blocks")
        if not (vpc_id and cidrs):
            raise _not_on_ec2("it names no VPC")
        return Identity(
            instance_id=document["instanceId"],
            instance_type=document["instanceType"],
            account=document["accountId"],
            region=document["region"],
            zone=document["availabilityZone"],
            vpc_id=vpc_id,
            vpc_cidrs=tuple(sorted(cidrs.split())),
        )
    except (ValueError, KeyError, TypeError):
        raise _not_on_ec2("it has no identity document") from None


def has_instance_profile() -> bool:
    return bool(_get(_token(), "meta-data/iam/security-credentials/"))


def public_address() -> str | None:
    return _get(_token(), "meta-data/public-ipv4")


def macs() -> list[str]:
    """Of the attached ENIs, as far as the service has caught up."""
    return [entry.rstrip("/") for entry in (_get(_token(), "meta-data/network/interfaces/macs/") or "").split()]


def primary_mac() -> str:
    return _get(_token(), "meta-data/mac") or ""


def groups_of(macs: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The security groups of each ENI. It has none if the service does not know it yet."""
    token = _token()
    listed = {mac: _get(token, f"meta-data/network/interfaces/macs/{mac}/security-group-ids") for mac in macs}
    return {mac: tuple(sorted((text or "").split())) for mac, text in listed.items()}


def addresses_of(mac: str) -> list[str]:
    """An ENI's single IPv4 addresses, its own first."""
    return (_get(_token(), f"meta-data/network/interfaces/macs/{mac}/local-ipv4s") or "").split()


def subnet_of(mac: str) -> tuple[str, bool]:
    """The id of an ENI's subnet, and whether that has IPv6."""
    token = _token()
    subnet_id = _get(token, f"meta-data/network/interfaces/macs/{mac}/subnet-id") or ""
    return subnet_id, bool(_cidrs(token, mac, "subnet-ipv6-cidr-blocks"))


def vpc_cidrs(primary_mac: str) -> tuple[str, ...]:
    return tuple(sorted(_cidrs(_token(), primary_mac, "vpc-ipv4-cidr-blocks")))


def blocks_of(mac: str) -> set[str]:
    """The CIDRs of an ENI's addresses and prefixes."""
    token = _token()
    return {cidr for item in ("local-ipv4s", "ipv4-prefix", "ipv6-prefix") for cidr in _cidrs(token, mac, item)}


def listed(node: NodeState, blocks: Iterable[Block]) -> set[str]:
    """The CIDRs of those blocks that the service lists on their ENI."""
    token = _token()
    wanted: dict[tuple[str, str], set[str]] = {}
    for block in blocks:
        item = f"{block.family}-prefix" if block.is_prefix else "local-ipv4s"
        wanted.setdefault((node.enis[block.eni].mac, item), set()).add(block.cidr)
    return {cidr for (mac, item), cidrs in wanted.items() for cidr in cidrs & _cidrs(token, mac, item)}


def behind_public_addresses(macs: Iterable[str]) -> set[str]:
    """The private addresses of those ENIs that have a public one."""
    token = _token()
    return {
        cidr.removesuffix("/32")
        for mac in macs
        for public in _cidrs(token, mac, "public-ipv4s")
        for cidr in _cidrs(token, mac, f"ipv4-associations/{public.removesuffix('/32')}")
    }


def _cidrs(token: str, mac: str, item: str) -> set[str]:
    words = (_get(token, f"meta-data/network/interfaces/macs/{mac}/{item}") or "").split()
    try:
        return {str(ipaddress.ip_network(word)) for word in words}
    except ValueError as error:
        raise VpcnetError(f"the metadata service at {endpoint()} gave a wrong {item}: {error}") from None


def _token() -> str:
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise _not_on_ec2("AWS_EC2_METADATA_DISABLED is true")
    token = _request("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    if not token:
        raise _not_on_ec2("it gave no IMDSv2 token")
    return token


def _get(token: str, path: str) -> str | None:
    return _request("GET", path, {"X-aws-ec2-metadata-token": token})


def _request(method: str, path: str, headers: dict[str, str]) -> str | None:
    """None for an item that is not set. http.client, unlike urllib, never goes through a proxy."""
    cause = ""
    for _attempt in retry.attempts(0.3, 1, tries=_TRIES):
        try:
            connection = http.client.HTTPConnection(urlsplit(endpoint()).netloc, timeout=_TIMEOUT)
            try:
                connection.request(method, f"/latest/{path}", headers=headers)
                response = connection.getresponse()
                body = response.read(1 << 16).decode(errors="replace").strip()
            finally:
                connection.close()
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = str(error)
            continue
        if response.status in (200, 404):
            return body if response.status == 200 else None
        cause = f"HTTP {response.status}"
    raise _not_on_ec2(cause)


def _not_on_ec2(cause: str) -> VpcnetError:
    return VpcnetError(
        f"this host is not an EC2 instance, or its metadata service at {endpoint()} is off ({cause}): "
        "run the pool on EC2 instances with IMDSv2 enabled"
    )


def listener() -> tuple[str, int] | None:
    """The IPv4 address and port of the endpoint, if it has one that a container could reach."""
    try:
        parts = urlsplit(endpoint())
        address = socket.gethostbyname(parts.hostname or "")
        return None if address.startswith(("127.", "0.")) else (address, parts.port or 80)
    except (OSError, ValueError):
        return None
