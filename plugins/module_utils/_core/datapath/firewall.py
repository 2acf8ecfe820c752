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
PORTS_NAME = "vpcnet_ports"  # ports/table.py fills it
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
        all_are_ours = all(_DIGEST.fullmatch(comment) for comment in comments)
        return all_are_ours and set(self.digests) <= set(comments)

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
    if eni.card == 0 and 0 <= eni.device < MASK // _PRIMARY:
        return (eni.device + 1) * _lowest_bit(mask)
    return 0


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
        settings = replace(settings, snat=False)
        metadata = IPV6_METADATA
    rules: list[tuple[str, str]] = []
    for prefix in link_names.prefixes(node):
        rules += _guards(family, from_links(prefix), settings, metadata)
    rules += _steering(family, node, settings, indexes, mask)
    rules += _egress(node, settings, indexes, mask)
    # nft lists rules chain by chain, and they are compared in that order.
    rules.sort(key=lambda rule: list(CHAINS).index(rule[0]))
    return Table(tuple(rules), family=family)


def from_links(prefix: str) -> str:
    return f'iifname "{prefix}*"'


def _lowest_bit(mask: int) -> int:
    return mask & -mask


def _guards(
    family: str, source: str, settings: Settings, metadata: tuple[str, int] | None
) -> Iterator[tuple[str, str]]:
    ip = KEYWORDS[family]
    icmp = "icmp" if family == IPV4 else "icmpv6"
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
    sources = _sources(family, node)
    if settings.snat:
        leaves_vpc = f"ct state new ip daddr != {{ {_untranslated(node, settings)} }}"
        for source in sources:
            yield "steer", f"{source} {leaves_vpc} {_set_mark('ct', MASK, _PRIMARY)}"
    marked_links = [(mark_of(node.enis[eni_id]), index) for eni_id, index in indexes.items()]
    for mark, index in sorted(marked_links):
        if not mark:
            continue
        # The reply to a NodePort or hostPort connection is routed before it gets the node's address back.
        yield "steer", f"iif {index} ct state new ct status dnat {_set_mark('ct', MASK, mark)}"
        packet_mark = mark // _PRIMARY * _lowest_bit(mask)
        for source in sources:
            yield "steer", f"{source} ct mark & {MASK:#x} == {mark:#x} {_set_mark('meta', mask, packet_mark)}"


def _sources(family: str, node: NodeState) -> list[str]:
    """The tests for a packet of ours: containers are known by their links, and named leases by their addresses."""
    sources = [from_links(prefix) for prefix in link_names.prefixes(node)]
    named = []
    for lease in node.leases.values():
        address = lease.address_in(family)
        if address and lease.link and not lease.is_container:
            named.append(address)
    if named:
        sources.append(f"{KEYWORDS[family]} saddr {{ {', '.join(sorted(named))} }}")
    return sources


def _untranslated(node: NodeState, settings: Settings) -> str:
    """The destinations that see a container's own address, as the elements of a set."""
    subnets = [subnet.cidr for subnet in node.subnets.values()]
    cidrs = [*node.identity.vpc_cidrs, *subnets, *settings.snat_exclude_cidrs]
    networks = ipaddress.collapse_addresses(ipaddress.IPv4Network(cidr) for cidr in cidrs)
    return ", ".join(str(network) for network in networks)


def _set_mark(kind: str, mask: int, value: int) -> str:
    """Of the connection ("ct") or the packet ("meta"). The bits outside `mask` stay."""
    return f"{kind} mark set {kind} mark & {0xFFFFFFFF & ~mask:#x} | {value:#x}"


def _egress(node: NodeState, settings: Settings, indexes: Mapping[str, int], mask: int) -> Iterator[tuple[str, str]]:
    if settings.snat and node.primary:
        marked = f"oif {indexes[node.primary.id]} meta mark & {mask:#x} == {_lowest_bit(mask):#x}"
        yield "egress", f"{marked} snat to {node.primary.address} fully-random"
