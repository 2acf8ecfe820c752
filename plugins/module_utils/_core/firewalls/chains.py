"""Other people's forward chains, and whether they let a packet through.

A rule is followed here only as far as it tests links, addresses and the connection's state. One that tests anything
else is passed over, which errs towards opening a chain. doubts.py says whether such a rule may change the verdict.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..ip_addresses import FAMILIES, IPV4, IPV6, family_of

NFT = "nft"
FORWARD = "FORWARD"  # iptables' chain
# What marks a rule as ours: in iptables our chain, and in nftables a comment.
OUR_CHAIN = "VPCNET-FORWARD"
OUR_COMMENT = "vpcnet open_firewall"
DEPTH = 16  # the kernel's own limit on jumps


@dataclass(frozen=True)
class Packet:
    iif: str
    oif: str
    saddr: str
    daddr: str
    state: str = "new"

    @property
    def family(self) -> str:
        return family_of(self.saddr)


@dataclass(frozen=True)
class Match:
    field: str  # of a Packet
    values: tuple[str, ...]
    negated: bool = False


@dataclass(frozen=True)
class Rule:
    chain: str
    matches: tuple[Match, ...]
    verdict: str  # accept, drop, return, jump or goto; unknown if a program or a map decides; empty if it has none
    target: str = ""
    source: str = ""  # how its program knows it: iptables-save's line, or nft's handle
    is_partial: bool = False  # it also tests something that `matches` cannot say
    is_narrow: bool = False  # that is a port or the like, so the rule is about some traffic and not all
    is_ours: bool = False
    needs_mark: bool = False  # it holds only for a packet that somebody has marked
    key: tuple[Match, ...] = ()  # for an entry of a verdict map, the matches that tell it from the other entries


@dataclass(frozen=True)
class Table:
    name: str
    program: str  # that changes it: nft, or iptables or ip6tables with the name of its back end
    policies: Mapping[str, str]  # of the chains at the forward hook
    chains: Mapping[str, Sequence[Rule]]
    is_locked: bool = False  # only the process that made it can change it

    @property
    def rules(self) -> Iterator[Rule]:
        """Of all its chains."""
        for rules in self.chains.values():
            yield from rules

    @property
    def families(self) -> tuple[str, ...]:
        """Those whose packets it sees."""
        kind = self.name.split()[0]
        if kind == "inet":
            return FAMILIES
        return (IPV6,) if kind.startswith("ip6") else (IPV4,)


@dataclass(frozen=True)
class Drop:
    packet: Packet
    rule: Rule | None  # None for the policy
    position: int  # in the hooked chain, of the rule that is or leads to `rule`; the chain's length for the policy


def drop_of(table: Table, hooked: str, packet: Packet) -> Drop | None:
    """None if the chain lets the packet through."""
    position, rule = _decisive(table, hooked, packet, 0)
    verdict = rule.verdict if rule else table.policies[hooked]
    return Drop(packet, rule, position) if verdict == "drop" else None


def drops(table: Table, hooked: str, packets: Sequence[Packet]) -> list[Drop]:
    found = []
    for packet in packets:
        if packet.family not in table.families:
            continue
        drop = drop_of(table, hooked, packet)
        if drop:
            found.append(drop)
    return found


def in_words(table: Table, drop: Drop) -> str:
    cause = rule_in_words(table, drop.rule) if drop.rule else "its policy"
    return f"{cause} drops traffic from {drop.packet.saddr} to {drop.packet.daddr}"


def rule_in_words(table: Table, rule: Rule) -> str:
    return f"the rule with handle {rule.source} in chain {rule.chain}" if table.program == NFT else f"`{rule.source}`"


def _decisive(table: Table, chain: str, packet: Packet, depth: int) -> tuple[int, Rule | None]:
    """Where the packet leaves the chain, and the rule that accepts or drops it, if one does."""
    if depth >= DEPTH:
        return 0, None
    rules = table.chains.get(chain, ())
    for position, rule in enumerate(rules):
        if rule.is_partial or not rule.verdict or not all(holds(match, packet) for match in rule.matches):
            continue
        if rule.verdict in ("accept", "drop"):
            return position, rule
        if rule.verdict == "return":
            return position, None
        _, found = _decisive(table, rule.target, packet, depth + 1)
        if found or rule.verdict != "jump":  # only a jump comes back
            return position, found
    return len(rules), None


def holds(match: Match, packet: Packet) -> bool:
    actual: str = getattr(packet, match.field)
    if match.field in ("saddr", "daddr"):
        try:
            found = any(ipaddress.ip_address(actual) in ipaddress.ip_network(each, False) for each in match.values)
        except ValueError:
            return False
    else:
        found = any(_fits(actual, pattern) for pattern in match.values)
    return found != match.negated


def _fits(name: str, pattern: str) -> bool:
    """At the end of a pattern, nft's * and iptables' + stand for anything."""
    if not pattern or pattern.endswith(("*", "+")):
        return name.startswith(pattern[:-1])
    return name == pattern
