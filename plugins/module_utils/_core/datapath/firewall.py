"""Our nftables table for each family: the guards, the way back for replies, and translation of IPv4 that leaves."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..ip_addresses import IPV4, IPV6
from ..pool import link_names
from ..pool.model import Eni, NodeState
from ..pool.settings import Settings

NAME = "vpcnet"
PORTS_NAME = "vpcnet_ports"  # ports.py fills it
KEYWORDS = {IPV4: "ip", IPV6: "ip6"}  # nft's word for each family
IPV6_METADATA = "fd00:ec2::254", 80
# Five bits of a connection's mark name an ENI. 0x80, the primary, is aws-node's; portmap and kube-proxy use higher
# bits. Its packets carry the same number, in other bits if somebody else routes by these.
MASK = 0xF80
_PRIMARY = 0x80
_DIGEST = re.compile("[0-9a-f]{12}")

CHAINS = {
    "guard_source": "type filter hook prerouting priority -300",
    "guard_forward": "type filter hook forward priority -10",
    "guard_input": "type filter hook input priority -10",
    # After destination NAT, so that a service's address has become its backend's.
    "steer": "type filter hook prerouting priority -90",
    "egress": "type nat hook postrouting priority 110",
    # These are for published ports. Each comes just after the usual priority, so kube-proxy's rules go first.
    "guard_loopback": "type filter hook prerouting priority -300",
    "from_network": "type nat hook prerouting priority -99",
    "from_node": "type nat hook output priority -99",
    "way_back": "type nat hook postrouting priority 105",
}


@dataclass(frozen=True)
class Table:
    rules: tuple[tuple[str, str], ...]  # chain and rule
    name: str = NAME
    family: str = IPV4

    def __str__(self) -> str:
        return f"nftables table {self.full_name}"

    @property
    def full_name(self) -> str:
        return f"{KEYWORDS[self.family]} {self.name}"

    @property
    def digests(self) -> tuple[str, ...]:
        """Each rule carries one as its comment, because nft prints rules in other words than it was given."""
        return tuple(hashlib.sha256(f"{chain} {rule}".encode()).hexdigest()[:12] for chain, rule in self.rules)

    def is_part_of(self, comments: Sequence[str]) -> bool:
        """Whether a table whose rules have these comments has all of this one's, and none that somebody else added."""
        return set(self.digests) <= set(comments) and all(map(_DIGEST.fullmatch, comments))

    def script(self) -> str:
        """One transaction that replaces the table, or with no rules removes it."""
        lines = [f"add table {self.full_name}", f"delete table {self.full_name}"]
        if self.rules:
            lines.append(f"add table {self.full_name}")
        for chain in dict.fromkeys(chain for chain, rule in self.rules):
            lines.append(f"add chain {self.full_name} {chain} {{ {CHAINS[chain]}; }}")
        for (chain, rule), digest in zip(self.rules, self.digests):
            lines.append(f'add rule {self.full_name} {chain} {rule} comment "{digest}"')
        return "\n".join(lines) + "\n"


def mark_of(eni: Eni, mask: int = MASK) -> int:
    """0 for an ENI that the five bits cannot name; replies to its own address then take their container's ENI."""
    return (eni.device + 1) * _lowest_bit(mask) if eni.card == 0 and 0 <= eni.device < MASK // _PRIMARY else 0


def table(
    family: str,
    node: NodeState,
    settings: Settings,
    indexes: Mapping[str, int],
    metadata: tuple[str, int] | None,
    mask: int,
) -> Table:
    """`indexes` has the link of each ENI, and `mask` our bits of the packet mark.

    Nothing but numbers and addresses goes into a rule.
    """
    if family == IPV6:  # every such address is a public one, so nothing is translated
        settings, metadata = replace(settings, snat=False), IPV6_METADATA
    sources = map(from_links, link_names.prefixes(node))
    rules = (
        *(rule for source in sources for rule in _guards(family, source, settings, metadata)),
        *_steering(family, node, settings, indexes, mask),
        *_egress(node, settings, indexes, mask),
    )
    # nft lists rules chain by chain, and they are compared in that order.
    return Table(tuple(sorted(rules, key=lambda rule: list(CHAINS).index(rule[0]))), family=family)


def from_links(prefix: str) -> str:
    return f'iifname "{prefix}*"'


def _lowest_bit(mask: int) -> int:
    return mask & -mask


def _guards(
    family: str, source: str, settings: Settings, metadata: tuple[str, int] | None
) -> Iterator[tuple[str, str]]:
    ip, icmp = KEYWORDS[family], "icmp" if family == IPV4 else "icmpv6"
    if settings.source_guard:
        # A container finds its gateway from a link-local address, which the kernel never forwards.
        routable = "" if family == IPV4 else " ip6 saddr != fe80::/10"
        yield "guard_source", f"{source}{routable} fib saddr . iif oif missing drop"
    if settings.metadata_guard and metadata:
        address, port = metadata
        yield "guard_forward", f"{source} {ip} daddr {address} reject with {icmp} type admin-prohibited"
        yield "guard_input", f"{source} {ip} daddr {address} tcp dport {port} reject with tcp reset"


def _steering(
    family: str, node: NodeState, settings: Settings, indexes: Mapping[str, int], mask: int
) -> Iterator[tuple[str, str]]:
    keep = f"{0xFFFFFFFF & ~MASK:#x}"
    routed = (lease for lease in node.leases.values() if lease.link and not lease.is_container)
    named = ", ".join(sorted(filter(None, (lease.address_in(family) for lease in routed))))
    sources = [
        *map(from_links, link_names.prefixes(node)),
        *([f"{KEYWORDS[family]} saddr {{ {named} }}"] * bool(named)),
    ]
    if settings.snat:
        cidrs = [
            *node.identity.vpc_cidrs,
            *(subnet.cidr for subnet in node.subnets.values()),
            *settings.snat_exclude_cidrs,
        ]
        inside = ", ".join(map(str, ipaddress.collapse_addresses(map(ipaddress.IPv4Network, cidrs))))
        for source in sources:
            yield (
                "steer",
                f"{source} ct state new ip daddr != {{ {inside} }} ct mark set ct mark & {keep} | {_PRIMARY:#x}",
            )
    for mark, index in sorted((mark_of(node.enis[eni_id]), index) for eni_id, index in indexes.items()):
        if mark:
            # The reply to a NodePort or hostPort connection is routed before it gets the node's address back.
            yield "steer", f"iif {index} ct state new ct status dnat ct mark set ct mark & {keep} | {mark:#x}"
            marking = f"meta mark set meta mark & {0xFFFFFFFF & ~mask:#x} | {mark // _PRIMARY * _lowest_bit(mask):#x}"
            for source in sources:
                yield "steer", f"{source} ct mark & {MASK:#x} == {mark:#x} {marking}"


def _egress(node: NodeState, settings: Settings, indexes: Mapping[str, int], mask: int) -> Iterator[tuple[str, str]]:
    if settings.snat and node.primary:
        marked = f"oif {indexes[node.primary.id]} meta mark & {mask:#x} == {_lowest_bit(mask):#x}"
        yield "egress", f"{marked} snat to {node.primary.address} fully-random"
