"""What security groups let through between a container and each of the node's pools."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...ip_addresses import IPV4

Described = Mapping[str, Mapping[str, Any]]  # groups by id, as EC2 lists them

_ANY = "-1"
_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6"}
_WITH_PORTS = ("tcp", "udp")
_LAST_PORT = 65535


@dataclass(frozen=True)
class Party:
    name: str
    groups: tuple[str, ...]
    cidrs: tuple[str, ...]  # where its addresses may be, all of one family


@dataclass(frozen=True, order=True)
class _Opening:
    protocol: str
    first: int = 0
    last: int = _LAST_PORT
    is_sure: bool = True  # it is for all of the peer's addresses

    def __str__(self) -> str:
        words = "everything" if self.protocol == _ANY else self.protocol
        if (self.first, self.last) != (0, _LAST_PORT):
            words += f" {self.first}" if self.first == self.last else f" {self.first}-{self.last}"
        return words if self.is_sure else f"{words} (perhaps only for some addresses)"


def in_words(container: Party, pools: Sequence[Party], described: Described, family: str) -> str:
    """Of new connections. Replies always pass."""
    sentences = []
    for pool in pools:
        sentences.append(f"From {pool.name}: {passing(pool, container, described, family)}.")
        sentences.append(f"To {pool.name}: {passing(container, pool, described, family)}.")
    return " ".join(sentences)


def passing(sender: Party, receiver: Party, described: Described, family: str) -> str:
    """What both ends allow, or the groups that stand in the way."""
    leaving = set(_openings(sender, "IpPermissionsEgress", receiver, described, family))
    entering = set(_openings(receiver, "IpPermissions", sender, described, family))
    outbound, inbound = " or ".join(sender.groups), " or ".join(receiver.groups)
    if not leaving:
        return f"nothing, as no outbound rule of {outbound} allows it"
    if not entering:
        return f"nothing, as no inbound rule of {inbound} admits it"
    both = {common for out in leaving for into in entering if (common := _common(out, into))}
    if not both:
        return f"nothing, as no outbound rule of {outbound} allows what {inbound} admits"
    return str(_Opening(_ANY)) if _Opening(_ANY) in both else ", ".join(map(str, sorted(both)))


def _openings(party: Party, direction: str, peer: Party, described: Described, family: str) -> Iterator[_Opening]:
    ranges, key = ("IpRanges", "CidrIp") if family == IPV4 else ("Ipv6Ranges", "CidrIpv6")
    places = [ipaddress.ip_network(cidr) for cidr in peer.cidrs]
    for rule in (rule for group in party.groups for rule in described.get(group, {}).get(direction, ())):
        named = [ipaddress.ip_network(each[key], strict=False) for each in rule.get(ranges, ())]
        is_member = any(each.get("GroupId") in peer.groups for each in rule.get("UserIdGroupPairs", ()))
        is_covered = bool(places) and all(
            any(each[0] in cidr and each[-1] in cidr for cidr in named) for each in places
        )
        if is_member or is_covered:
            yield _opening(rule, is_sure=True)
        elif rule.get("PrefixListIds") or any(each.overlaps(cidr) for each in places for cidr in named):
            yield _opening(rule, is_sure=False)


def _opening(rule: Mapping[str, Any], *, is_sure: bool) -> _Opening:
    protocol = _PROTOCOLS.get(rule["IpProtocol"], rule["IpProtocol"])
    if protocol in _WITH_PORTS:
        return _Opening(protocol, rule.get("FromPort", 0), rule.get("ToPort", _LAST_PORT), is_sure)
    return _Opening(protocol, is_sure=is_sure)


def _common(one: _Opening, other: _Opening) -> _Opening | None:
    protocols = {one.protocol, other.protocol} - {_ANY}
    first, last = max(one.first, other.first), min(one.last, other.last)
    if len(protocols) > 1 or first > last:
        return None
    return _Opening(next(iter(protocols), _ANY), first, last, one.is_sure and other.is_sure)
