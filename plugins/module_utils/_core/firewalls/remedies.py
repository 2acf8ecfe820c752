"""What an operator can do about a firewall that drops containers' traffic. Every command stands in backticks."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from ..pool.model import LINK_PREFIX
from . import owners, samples
from .chains import Drop, Table


def remedy(table: Table, hooked: str, drop: Drop, *, we_open: bool, could_open: bool) -> str:
    """`drop` is the earliest in the chain. `could_open` says whether the option open_firewall would help."""
    owner = owners.owner_of(table, drop)
    prefix = samples.prefixes_of([drop.packet])[0]
    if we_open:
        first = "Run vpcnet.cni.site, which lets containers' traffic through. To do that yourself, run"
    elif could_open:
        first = "Set vpcnet_open_firewall to true and run vpcnet.cni.site, or open the firewall yourself: run"
    else:
        first = "vpcnet_open_firewall does not overrule this. If it is not meant to drop that traffic, run"
    if owner == owners.FIREWALLD:
        return f"{first} {_listed(_firewalld(table, prefix))}. The reload discards settings that are not permanent."
    if owner == owners.UFW:
        return f"{first} {_listed(_ufw(drop, prefix))}."
    if table.is_locked:
        return (
            "Only the program that made this table can change it, so vpcnet_open_firewall cannot. "
            f"Make that program accept forwarded traffic from and to the links {prefix}*."
        )
    commands_for = _nft if owner == owners.NFTABLES else _iptables
    commands = commands_for(table, hooked, drop, prefix)
    return f"{first} {_listed(commands)}. Add the same rules to whatever loads your firewall at boot."


def _listed(commands: Sequence[str]) -> str:
    return ", ".join(f"`{command}`" for command in commands[:-1]) + f" and `{commands[-1]}`"


def _ufw(drop: Drop, prefix: str) -> list[str]:
    allow = "allow"
    if drop.rule and owners.as_in_ipv4(drop.rule.chain) == owners.UFW_USER:
        allow = "prepend allow"
    return [f"ufw route {allow} {way} on {prefix}+" for way in ("in", "out")]


def _iptables(table: Table, hooked: str, drop: Drop, prefix: str) -> list[str]:
    place = f"-A {hooked}"
    if drop.position < len(table.chains[hooked]):
        place = f"-I {hooked} {drop.position + 1}"
    return [f"{table.program} {place} {option} {prefix}+ -j ACCEPT" for option in ("-i", "-o")]


def _nft(table: Table, hooked: str, drop: Drop, prefix: str) -> list[str]:
    rules = table.chains[hooked]
    place = f"add rule {table.name} {hooked}"
    if drop.position < len(rules):
        place = f"insert rule {table.name} {hooked} position {rules[drop.position].source}"
    return ["nft " + shlex.quote(f'{place} {side} "{prefix}*" accept') for side in ("iifname", "oifname")]


def _firewalld(table: Table, prefix: str) -> list[str]:
    """A link can be in one zone only, so a zone that has ours already is used."""
    zone = owners.firewalld_zone(table, prefix)
    name = "containers" if prefix == LINK_PREFIX else f"{prefix}-pods"
    changes = []
    if not zone:
        zone = name
        changes += [f"--new-zone={zone}", f"--zone={zone} --add-interface={prefix}+"]
    for policy, ingress, egress in ((f"{name}-out", zone, "ANY"), (f"{name}-in", "ANY", zone)):
        changes += [
            f"--new-policy={policy}",
            f"--policy={policy} --add-ingress-zone={ingress}",
            f"--policy={policy} --add-egress-zone={egress}",
            f"--policy={policy} --set-target=ACCEPT",
        ]
    commands = [f"firewall-cmd --permanent {change}" for change in changes]
    return [*commands, "firewall-cmd --reload"]
