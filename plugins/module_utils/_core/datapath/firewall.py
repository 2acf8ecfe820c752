"""Our nftables table for each family: the rules of steering.py and isolation/fence.py, and a second line of guards."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..errors import KernelError
from ..ip_addresses import IPV4, IPV6
from ..pool import link_names
from ..pool.model import NodeState
from ..pool.settings import Settings

NAME = "vpcnet"
PORTS_NAME = "vpcnet_ports"  # ports/table.py fills it
KEYWORDS = {IPV4: "ip", IPV6: "ip6"}  # nft's word for each family
GUARDED = 860087  # the group of a link whose filter checks sources
IPV6_METADATA = "fd00:ec2::254", 80
_DIGEST = re.compile("[0-9a-f]{12}")
_UNQUOTABLE = re.compile(r'["*\\]')

ChainAndRule = tuple[str, str]

CHAINS = {
    "guard_source": "type filter hook prerouting priority -300",
    "guard_input": "type filter hook input priority -10",
    # After destination NAT, so that a service's address has become its backend's.
    "steer": "type filter hook prerouting priority -90",
    "arriving": "",
    "from_container": "",
    "leaving": "",
    "by_eni": "",
    "egress": "type nat hook postrouting priority 110",
    "translate": "",
    # Only a node with a named pool has these.
    "only_replies": "",
    "fence": "type filter hook forward priority -10",
    "guard_output": "type filter hook output priority -10",
    "keep_source": "type nat hook postrouting priority 0",
    "back_to_node": "type filter hook postrouting priority 300",
}


@dataclass(frozen=True)
class Table:
    rules: tuple[tuple[str, str], ...]  # chain and rule
    family: str = IPV4

    def __str__(self) -> str:
        return f"nftables table {self.full_name}"

    @property
    def full_name(self) -> str:
        return f"{KEYWORDS[self.family]} {NAME}"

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
            hook = f" {{ {CHAINS[chain]}; }}" if CHAINS[chain] else ""
            lines.append(f"add chain {self.full_name} {chain}{hook}")
        for (chain, rule), digest in zip(self.rules, self.digests):
            lines.append(f'add rule {self.full_name} {chain} {rule} comment "{digest}"')
        return "\n".join(lines) + "\n"


def table(
    family: str,
    node: NodeState,
    settings: Settings,
    metadata: tuple[str, int] | None,
    steering: Iterable[tuple[str, str]],
) -> Table:
    rules: list[tuple[str, str]] = []
    listener = IPV6_METADATA if family == IPV6 else metadata
    listener = listener if guards_metadata(settings, node) else None
    for prefix in link_names.prefixes(node):
        if settings.source_guard:
            rules.append(_source_guard(family, from_links(prefix)))
        if listener:
            rules += _metadata_guard(family, from_links(prefix), listener)
    guests = (lease.address_in(family) for lease in node.leases.values() if lease.is_guest)
    if listener:
        for address in sorted(filter(None, guests)):
            rules += _metadata_guard(family, f"{KEYWORDS[family]} saddr {address}", listener)
    rules += steering
    # nft lists rules chain by chain, and they are compared in that order.
    rules.sort(key=lambda rule: list(CHAINS).index(rule[0]))
    return Table(tuple(rules), family=family)


def guards_metadata(settings: Settings, node: NodeState | None) -> bool:
    """A takeover changes nothing for pods unless the settings say so."""
    if settings.metadata_guard is None:
        return not (node and node.has_open_metadata)
    return settings.metadata_guard


def from_links(prefix: str) -> str:
    return f'iifname "{prefix}*"'


def quoted(link: str) -> str:
    if _UNQUOTABLE.search(link) or not link.isprintable():
        raise KernelError(f"nftables cannot name the link {link!r}: rename it without quotes, * or backslashes")
    return f'"{link}"'


def _source_guard(family: str, source: str) -> tuple[str, str]:
    """It stands in until a link has its filter."""
    # A container finds its gateway from a link-local address, which the kernel never forwards.
    routable = "" if family == IPV4 else " ip6 saddr != fe80::/10"
    return "guard_source", f"{source} iifgroup != {GUARDED}{routable} fib saddr . iif oif missing drop"


def _metadata_guard(family: str, source: str, listener: tuple[str, int]) -> Iterator[tuple[str, str]]:
    """It refuses at once, where a link's filter can only drop."""
    ip, (address, port) = KEYWORDS[family], listener
    icmp = "icmp" if family == IPV4 else "icmpv6"
    is_forwarded = f"{ip} daddr {address} {source} fib daddr type != local"
    yield "steer", f"{is_forwarded} reject with {icmp} type admin-prohibited"
    yield "guard_input", f"{source} {ip} daddr {address} tcp dport {port} reject with tcp reset"
