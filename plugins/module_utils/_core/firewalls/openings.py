"""Where our rules belong in somebody else's table, so that containers' traffic passes.

They go as late as they can: just before the rule that drops all of that traffic, or at the end of a chain whose policy
does. So the operator's narrower rules, about a port or an address, go on working.

Nothing can go between the entries of a verdict map in nftables. Our rule goes before the whole map, and accepts only
what has the key of the entry that drops. So the other entries go on working too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..pool import link_names
from . import owners, samples
from .chains import FORWARD, NFT, OUR_CHAIN, Drop, Match, Packet, Rule, Table, drops
from .listings import iptables_rule
from .owners import DOCKER_USER

_OPTION = {"iif": "-i", "oif": "-o"}
_USUAL_PREFIXES = ("docker", "br-")  # so that a new network of Docker's is isolated from its first moment
_DOCKERS_NAME = re.compile("docker0|docker_gwbridge|br-[0-9a-f]{12}")
_USUAL_NEIGHBOURS = ("eth", "en", "podman", "cni")  # so that a new ENI or bridge is admitted from its first moment
_INVITED = "--ctstate RELATED,ESTABLISHED,DNAT"
_ANYTHING = ("",)
_UFW_LOG = "ufw-after-logging-forward"  # logs every packet that reaches it as blocked
# nft cannot show all of these tables' rules, and a rule of nft's in them can make iptables refuse to read them.
_OF_IPTABLES = ("ip mangle", "ip security", "ip6 mangle", "ip6 security")


def without_ours(table: Table) -> Table:
    theirs = {}
    for name, rules in table.chains.items():
        theirs[name] = [rule for rule in rules if not rule.is_ours]
    if table.program != NFT:
        theirs.pop(OUR_CHAIN, None)
    return replace(table, chains=theirs)


def lookalikes(names: Iterable[str]) -> list[str]:
    """Of the node's links, those whose names only begin as Docker's usual ones do."""
    return sorted(name for name in names if name.startswith(_USUAL_PREFIXES) and not _DOCKERS_NAME.fullmatch(name))


def opened(
    table: Table,
    packets: Sequence[Packet],
    named_links: Sequence[str] = (),
    alike: Sequence[str] = (),
    *,
    open_firewall: bool,
) -> Table:
    """The table as it should be. Without `open_firewall`, only Docker's policy is overruled.

    `named_links` are those of the named leases, and `alike` the node's lookalikes().
    """
    if table.is_locked:
        return table
    bare = without_ours(table)
    if table.name in _OF_IPTABLES or owners.is_firewalld(table):
        return bare
    established = [replace(packet, state="established") for packet in packets]
    packets = [*packets, *established]
    places: list[tuple[int, Rule]] = []
    stays_blocked = False
    for hooked in bare.policies:
        for side in _OPTION:
            one_way = [packet for packet in packets if link_names.prefix_of(getattr(packet, side))]
            found = drops(bare, hooked, one_way)
            if found:
                needed = _needed(bare, hooked, side, found, samples.prefixes_of(packets), open_firewall=open_firewall)
                places += needed
                stays_blocked |= side == "iif" and not needed
            elif open_firewall:
                places += _kept(table, hooked, side, one_way)
    is_in_docker_user = any(rule.chain == DOCKER_USER and rule.matches[0].field == "iif" for _position, rule in places)
    if not stays_blocked and not is_in_docker_user:
        places += _isolation(bare, samples.prefixes_of(packets), _isolated(bare, alike))
    chains = {name: list(rules) for name, rules in bare.chains.items()}
    places.sort(key=lambda place: place[0])
    for position, rule in reversed(places):  # so rules at one place keep their order
        chains[rule.chain].insert(position, rule)
    if places and table.program != NFT:
        admitted = _from_vpc_and_node(packets, named_links) if owners.has_docker(bare) else _ANYTHING
        chains[OUR_CHAIN] = _our_chain(bare, admitted, _isolated(bare, alike))
        if is_in_docker_user:  # only Docker's rules follow then, and they accept these packets too
            chains[OUR_CHAIN].insert(0, iptables_rule(f"-A {OUR_CHAIN} -m conntrack --ctstate ESTABLISHED -j ACCEPT"))
    return replace(table, chains=chains)


def ours(table: Table) -> list[Rule]:
    return [rule for rule in table.rules if rule.is_ours]


def only_isolates(rule: Rule) -> bool:
    """Of one of ours."""
    return rule.chain == DOCKER_USER and len(rule.matches) > 1


def layout(table: Table) -> set[object]:
    """What we have in the table, and where. It is empty if we have nothing there."""
    found: set[object] = set()
    for rules in table.chains.values():
        for place, rule in enumerate(rules):
            if rule.is_ours:
                found.add((rule.chain, place, rule.matches, rule.verdict))
    if table.program != NFT and OUR_CHAIN in table.chains:
        found.add(OUR_CHAIN)
    return found


def _needed(
    table: Table, hooked: str, side: str, found: Sequence[Drop], prefixes: Sequence[str], *, open_firewall: bool
) -> list[tuple[int, Rule]]:
    """The rules that overrule one direction's drops, each with its position among the operator's rules."""
    only_docker = all(owners.owner_of(table, drop) == owners.DOCKER for drop in found)
    if not (only_docker or open_firewall):
        return []
    if only_docker and _can_use_docker_user(table):
        # Docker takes its jump to DOCKER-USER away for a moment when it starts and when it makes a network.
        ends = {DOCKER_USER: _end_of(table.chains[DOCKER_USER]), hooked: len(table.chains[hooked])}
        return [(end, _rule(table, chain, side, prefix)) for chain, end in ends.items() for prefix in prefixes]
    rules = table.chains[hooked]
    places: list[tuple[int, Rule]] = []
    for drop in sorted(found, key=lambda drop: drop.position):
        position = _place_before(table, hooked, drop.position)
        key = rules[drop.position].key if drop.position < len(rules) else ()
        if key:
            prefix = link_names.prefix_of(getattr(drop.packet, side))
            places.append((position, _rule(table, hooked, side, prefix, key)))
        else:
            places += [(position, _rule(table, hooked, side, prefix)) for prefix in prefixes]
            break  # these accept the whole direction, so no later drop is reached
    return list(dict.fromkeys(places))


def _kept(table: Table, hooked: str, side: str, packets: Sequence[Packet]) -> Iterator[tuple[int, Rule]]:
    """Our rules for a direction that nothing blocks now, if a policy that drops would block it.

    ufw accepts everything for a moment while it reloads. A rule that left then would be missing afterwards. Such a rule
    makes way for the operator's new ones, but never moves ahead, since there is no drop for it to get ahead of.
    """
    closed = replace(without_ours(table), policies={hooked: "drop"})
    found = drops(closed, hooked, packets)
    if not found:
        return
    earliest = _place_before(closed, hooked, min(drop.position for drop in found))
    position = 0
    for rule in table.chains[hooked]:
        if not rule.is_ours:
            position += 1
        elif rule.matches and rule.matches[0].field == side:
            yield max(position, earliest), rule


def _place_before(table: Table, hooked: str, position: int) -> int:
    """For a rule that packets must meet before the one at `position`. A verdict map's entries share one handle."""
    rules = table.chains[hooked]
    if table.program == NFT and position < len(rules):
        position = [rule.source for rule in rules].index(rules[position].source)
    return _before_ufw_log(rules, position)


def _end_of(rules: Sequence[Rule]) -> int:
    """The last position in a chain that packets reach."""
    for position, rule in enumerate(rules):
        if _is_closing_return(rule):
            return position
    return len(rules)


def _is_closing_return(rule: Rule) -> bool:
    return rule.verdict == "return" and not rule.matches and not rule.is_partial


def _before_ufw_log(rules: Sequence[Rule], position: int) -> int:
    """Unless that would skip a rule that is not ufw's."""
    for place in reversed(range(position)):
        target = owners.as_in_ipv4(rules[place].target)
        if target == _UFW_LOG:
            return place
        if not target.startswith("ufw-"):
            break
    return position


def _can_use_docker_user(table: Table) -> bool:
    """What DOCKER-USER accepts never meets the rest of FORWARD, where others may drop or inspect some of it.

    The chain is of no use either if it is not jumped to, or if some packets leave it before its end.
    """
    entries = [place for place, rule in enumerate(table.chains[FORWARD]) if rule.target == DOCKER_USER]
    exits = [rule for rule in table.chains.get(DOCKER_USER, ()) if rule.verdict in ("return", "goto")]
    if not entries or not all(_is_closing_return(rule) for rule in exits):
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


def _rule(table: Table, chain: str, side: str, prefix: str, key: Sequence[Match] = ()) -> Rule:
    if table.program == NFT:
        link = Match(side, (f"{prefix}*",))
        others = [match for match in key if match != link]
        return Rule(chain, (link, *others), "accept", is_ours=True)
    return iptables_rule(f"-A {chain} {_OPTION[side]} {prefix}+ -j {OUR_CHAIN}")


def _isolation(table: Table, prefixes: Sequence[str], bridges: Sequence[str]) -> list[tuple[int, Rule]]:
    """Where nothing has to be opened in DOCKER-USER, only what goes to a bridge meets our chain there."""
    if table.program == NFT or not any(rule.target == DOCKER_USER for rule in table.chains.get(FORWARD, ())):
        return []
    position = _end_of(table.chains[DOCKER_USER])
    return [
        (position, iptables_rule(f"-A {DOCKER_USER} -i {prefix}+ -o {bridge} -j {OUR_CHAIN}"))
        for prefix in prefixes
        for bridge in bridges
    ]


def _from_vpc_and_node(packets: Sequence[Packet], named_links: Sequence[str]) -> list[str]:
    """A tunnel's far end is left to Docker's policy, as it is when it calls a bridge's container by address."""
    patterns = [f"{prefix}+" for prefix in (*samples.prefixes_of(packets), *_USUAL_NEIGHBOURS)]
    others = {packet.iif for packet in packets if not link_names.prefix_of(packet.iif)}.union(named_links)
    names = sorted(name for name in others if not name.startswith(_USUAL_NEIGHBOURS))
    return [f"-m conntrack {_INVITED} ", *(f"-i {link} " for link in (*patterns, *names))]


def _our_chain(table: Table, admitted: Sequence[str], bridges: Sequence[str]) -> list[Rule]:
    """Ours reach a bridge's containers by published ports alone, as another bridge's do. The rest is left to Docker."""
    rules = [iptables_rule(f"-A {OUR_CHAIN} -o {bridge} -m conntrack ! {_INVITED} -j DROP") for bridge in bridges]
    for bridge in _isolated(table, ()):
        rules += [iptables_rule(f"-A {OUR_CHAIN} {option} {bridge} -j RETURN") for option in _OPTION.values()]
    return rules + [iptables_rule(f"-A {OUR_CHAIN} {test}-j ACCEPT") for test in admitted]


def _isolated(table: Table, alike: Sequence[str]) -> list[str]:
    """Docker's bridges, by a prefix unless somebody else's link has that too."""
    if not owners.has_docker(table):
        return []
    named = _docker_bridges(table)
    others = [name for name in alike if name not in named]
    prefixes = tuple(prefix for prefix in _USUAL_PREFIXES if not any(name.startswith(prefix) for name in others))
    return [*(f"{prefix}+" for prefix in prefixes), *(name for name in named if not name.startswith(prefixes))]


def _docker_bridges(table: Table) -> list[str]:
    named: set[str] = set()
    for rule in table.rules:
        is_dockers = rule.chain.startswith("DOCKER") or rule.target == "DOCKER"
        if is_dockers and rule.chain != DOCKER_USER:
            named.update(match.values[0] for match in rule.matches if match.field == "oif")
    return sorted(named)
