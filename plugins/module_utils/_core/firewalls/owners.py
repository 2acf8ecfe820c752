"""Tell from its chains whose firewall it is that drops a packet."""

from __future__ import annotations

from collections.abc import Iterable

from ..pool.model import LINK_PREFIX
from .chains import NFT, Drop, Table

DOCKER = "Docker"
UFW = "ufw"
FIREWALLD = "firewalld"
IPTABLES = "iptables"
NFTABLES = "nftables"
DOCKER_USER = "DOCKER-USER"
DOCKER_CHAIN = "DOCKER"  # a daemon that starts makes this one first
# Our zone in firewalld, and the policies for traffic from and to it.
ZONE = "vpcnet"
POLICY_OUT = "vpcnet-out"
POLICY_IN = "vpcnet-in"
UFW_USER = "ufw-user-forward"
# It holds ufw's default for forwarded packets, and exists only while ufw is enabled.
_UFW_DEFAULT = "ufw-skip-to-policy-forward"
_UFW_DROPPING = (UFW_USER, _UFW_DEFAULT, "ufw-reject-forward")


def owner_of(table: Table, drop: Drop) -> str:
    if is_firewalld(table):
        return FIREWALLD
    if table.program == NFT:
        return NFTABLES
    if drop.rule:
        return UFW if as_in_ipv4(drop.rule.chain) in _UFW_DROPPING else IPTABLES
    if any(rule.verdict == "drop" and as_in_ipv4(rule.chain) == _UFW_DEFAULT for rule in table.rules):
        return UFW
    # Docker sets the policy and adds no rule that drops all forwarded packets.
    return DOCKER if has_docker(table) else IPTABLES


def has_docker(table: Table) -> bool:
    return DOCKER_USER in table.chains or DOCKER_CHAIN in table.chains


def as_in_ipv4(chain: str) -> str:
    """ufw has a twin of each chain for IPv6."""
    return chain.replace("ufw6-", "ufw-", 1)


def is_firewalld(table: Table) -> bool:
    """With either of its back ends. While it reloads, it has a second table."""
    return " firewalld" in table.name or (table.program != NFT and "FORWARD_ZONES" in table.chains)


def firewalld_zone(table: Table, prefix: str = LINK_PREFIX) -> str:
    """The zone that the containers' links with this prefix are bound to, if there is one."""
    for rule in table.rules:
        zone = rule.target.partition("FWD_")[2]
        if rule.verdict != "goto" or not zone:
            continue
        for match in rule.matches:
            if match.field == "iif" and any(pattern[:-1] == prefix for pattern in match.values):
                return zone
    return ""


def has_our_policies(table: Table, prefixes: Iterable[str]) -> bool:
    """firewalld names a chain after each policy that is in force."""
    for policy in (POLICY_OUT, POLICY_IN):
        if not any(chain.endswith(policy) for chain in table.chains):
            return False
    zone = firewalld_zone(table)
    if zone == ZONE:
        return all(firewalld_zone(table, prefix) for prefix in prefixes)
    return bool(zone)
