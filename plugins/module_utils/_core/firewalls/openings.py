"""Where our rules belong in somebody else's table, so that containers' traffic passes.

They go as late as they can: just before the rule that drops all of that traffic, or at the end of a chain whose policy
does. So the operator's narrower rules, about a port or an address, go on working.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ..pool import link_names
from . import owners, samples
from .chains import FORWARD, NFT, OUR_CHAIN, Match, Packet, Rule, Table, drops
from .listings import iptables_rule
from .owners import DOCKER_USER

_OPTION = {"iif": "-i", "oif": "-o"}
_USUAL_BRIDGES = ("docker+", "br-+")  # so that a new network of Docker's is isolated from its first moment
_UFW_LOG = "ufw-after-logging-forward"  # logs every packet that reaches it as blocked
# nft cannot show all of these tables' rules, and a rule of nft's in them can make iptables refuse to read them.
_OF_IPTABLES = ("ip mangle", "ip security", "ip6 mangle", "ip6 security")


def without_ours(table: Table) -> Table:
    theirs = {name: [rule for rule in rules if not rule.is_ours] for name, rules in table.chains.items()}
    if table.program != NFT:
        theirs.pop(OUR_CHAIN, None)
    return replace(table, chains=theirs)


def opened(table: Table, packets: Sequence[Packet], *, open_firewall: bool) -> Table:
    """The table as it should be. Without `open_firewall`, only Docker's policy is overruled."""
    bare = without_ours(table)
    if table.is_locked or table.name in _OF_IPTABLES or owners.is_firewalld(table):
        return table if table.is_locked else bare
    # ufw accepts everything for a moment while it reloads. A rule that left then would be missing afterwards.
    kept = {(rule.chain, match.field) for rule in ours(table) for match in rule.matches if open_firewall}
    packets = [*packets, *(replace(packet, state="established") for packet in packets)]
    chains = {name: list(rules) for name, rules in bare.chains.items()}
    for hooked in bare.policies:
        places = _places(bare, hooked, packets, kept, open_firewall=open_firewall)
        for chain, position, side in sorted(places, reverse=True):
            chains[chain][position:position] = [
                _rule(table, chain, side, each) for each in samples.prefixes_of(packets)
            ]
            if table.program != NFT:
                chains[OUR_CHAIN] = _our_chain(bare)
    return replace(table, chains=chains)


def ours(table: Table) -> list[Rule]:
    return [rule for rules in table.chains.values() for rule in rules if rule.is_ours]


def layout(table: Table) -> set[object]:
    """What we have in the table, and where. It is empty if we have nothing there."""
    rules = ((place, rule) for rules in table.chains.values() for place, rule in enumerate(rules) if rule.is_ours)
    found: set[object] = {(rule.chain, place, rule.matches, rule.verdict) for place, rule in rules}
    return found | ({OUR_CHAIN} if table.program != NFT and OUR_CHAIN in table.chains else set())


def _places(
    table: Table, hooked: str, packets: Sequence[Packet], kept: Collection[tuple[str, str]], *, open_firewall: bool
) -> Iterator[tuple[str, int, str]]:
    """The chain and position of the rule for each direction that needs one, or is among those `kept`."""
    for side in _OPTION:
        tried = replace(table, policies={hooked: "drop"}) if (hooked, side) in kept else table
        found = drops(tried, hooked, [packet for packet in packets if link_names.prefix_of(getattr(packet, side))])
        only_docker = all(owners.owner_of(table, drop) == owners.DOCKER for drop in found)
        if not found or not (only_docker or open_firewall):
            continue
        if only_docker and _can_use_docker_user(table):
            closing = (place for place, rule in enumerate(table.chains[DOCKER_USER]) if _is_closing_return(rule))
            yield DOCKER_USER, next(closing, len(table.chains[DOCKER_USER])), side
        else:
            yield hooked, _before_ufw_log(table.chains[hooked], min(drop.position for drop in found)), side


def _is_closing_return(rule: Rule) -> bool:
    return rule.verdict == "return" and not rule.matches and not rule.is_partial


def _before_ufw_log(rules: Sequence[Rule], position: int) -> int:
    """Unless that would skip a rule that is not ufw's."""
    for place in reversed(range(position)):
        if owners.as_in_ipv4(rules[place].target) == _UFW_LOG:
            return place
        if not owners.as_in_ipv4(rules[place].target).startswith("ufw-"):
            break
    return position


def _can_use_docker_user(table: Table) -> bool:
    """What DOCKER-USER accepts never meets the rest of FORWARD, where others may drop or inspect some of it.

    The chain is of no use either if it is not jumped to, or if some packets leave it before its end.
    """
    entries = [place for place, rule in enumerate(table.chains[FORWARD]) if rule.target == DOCKER_USER]
    exits = [rule for rule in table.chains[DOCKER_USER] if rule.verdict in ("return", "goto")]
    if not entries or not all(map(_is_closing_return, exits)):
        return False
    seen: set[str] = set()
    due = list(table.chains[FORWARD][entries[0] :])
    while due:
        rule = due.pop()
        if rule.target in table.chains:
            if rule.target not in seen and not rule.target.startswith("DOCKER"):
                seen.add(rule.target)
                due += table.chains[rule.target]
        elif rule.target not in ("", "ACCEPT", "RETURN"):
            return False
    return True


def _rule(table: Table, chain: str, side: str, prefix: str) -> Rule:
    if table.program == NFT:
        return Rule(chain, (Match(side, (f"{prefix}*",)),), "accept", is_ours=True)
    return iptables_rule(f"-A {chain} {_OPTION[side]} {prefix}+ -j {OUR_CHAIN}")


def _our_chain(table: Table) -> list[Rule]:
    """Traffic between our containers and Docker's bridges is left to Docker's own rules."""
    returns = [f"{option} {bridge} -j RETURN" for bridge in _docker_bridges(table) for option in _OPTION.values()]
    return [iptables_rule(f"-A {OUR_CHAIN} {rule}") for rule in (*returns, "-j ACCEPT")]


def _docker_bridges(table: Table) -> list[str]:
    if DOCKER_USER not in table.chains:
        return []
    named = {
        match.values[0]
        for chain, rules in table.chains.items()
        for rule in rules
        if chain != DOCKER_USER and (chain.startswith("DOCKER") or rule.target == "DOCKER")
        for match in rule.matches
        if match.field == "oif"
    }
    usual = tuple(bridge.rstrip("+") for bridge in _USUAL_BRIDGES)
    return [*_USUAL_BRIDGES, *sorted(name for name in named if not name.startswith(usual))]
