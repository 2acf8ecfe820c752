"""Security groups in the router: a packet meets the egress rules of its sender, then the ingress rules of its receiver.

EC2 tracks a connection at each ENI by itself, but the router has one entry for both ends. So each half of the entry's
mark holds the number of the port that tracks that end, and an address that moves to another ENI is not tracked there.

The source check ties each address to its port, so a reference to a group is a list of its members' ports. A port that
is open to everything has no rules of its own. Hence nft runs neither for new addresses nor for such ports.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from . import layout, netconfig
from .ec2.groups import ANY_PROTOCOL, WORLD, Guard, Rule

SYSCTLS = {"netfilter/nf_conntrack_tcp_be_liberal": 1}

# In a mark, this stands for whichever port was open to everything when the flow began.
OPEN_PORT = 0xFFFF
CALLER, CALLED = 0, 16
ICMP = {"icmp": "icmp", "icmpv6": "icmpv6", "58": "icmpv6"}
WITH_PORTS = ("tcp", "udp")


@dataclass(frozen=True)
class Direction:
    name: str
    own_link: str
    peer_link: str
    peer_address: str
    # Where in the mark this port is, for a packet that goes the way of the flow's first, and for a reply.
    half: int
    half_in_reply: int


EGRESS = Direction("egress", "iifname", "oifname", "daddr", CALLER, CALLED)
INGRESS = Direction("ingress", "oifname", "iifname", "saddr", CALLED, CALLER)


@dataclass(frozen=True)
class Behaviour:
    """Other readings of what AWS's documentation leaves open. docs/testing.md explains the fields."""

    references: str = "members"
    unfiltered_on_one_instance: str | None = None

    def __post_init__(self) -> None:
        if self.references not in ("members", "primary-addresses"):
            raise ValueError("references must be members or primary-addresses")
        if self.unfiltered_on_one_instance not in (None, INGRESS.name, EGRESS.name):
            raise ValueError("unfiltered_on_one_instance must be ingress or egress")


class GroupFilter:
    def __init__(self) -> None:
        self.behaviour, self._loaded = Behaviour(), ""
        self.sync({})
        netconfig.sysctl(SYSCTLS)

    def sync(self, guards: Mapping[int, Guard]) -> None:
        """The keys are the numbers of ports."""
        script = "\n".join(_table(guards, self.behaviour))
        if script != self._loaded:
            netconfig.nft(script)
            self._loaded = script


def _table(guards: Mapping[int, Guard], behaviour: Behaviour) -> Iterator[str]:
    guarded = {port: guard for port, guard in guards.items() if not _is_open(guard)}
    yield "table inet groups\ndelete table inet groups\ntable inet groups {"
    for direction in (EGRESS, INGRESS):
        yield f"chain {direction.name} {{"
        yield from (f'{direction.own_link} "port{port}" goto {direction.name}{port}' for port in guarded)
        yield f"meta l4proto != {{ tcp, udp }} {_track(direction, OPEN_PORT)}\n}}"
        for port in guarded:
            yield f"chain {direction.name}{port} {{"
            yield from _chain(direction, port, guards, behaviour)
            yield "}"
    yield "chain forward {\ntype filter hook forward priority 10;"
    yield "ct state related accept\njump egress\njump ingress\n}"
    yield "chain input {\ntype filter hook input priority 10;"
    yield f"ip daddr {layout.EC2_ADDRESS} jump egress\n}}\n}}\n"


def _is_open(guard: Guard) -> bool:
    everything = {Rule(ANY_PROTOCOL, None, None, cidr) for cidr in WORLD}
    return everything <= set(guard.ingress) and everything <= set(guard.egress)


def _chain(direction: Direction, port: int, guards: Mapping[int, Guard], behaviour: Behaviour) -> Iterator[str]:
    guard = guards[port]
    rules, opposite = (guard.egress, guard.ingress) if direction is EGRESS else (guard.ingress, guard.egress)
    for way, half in (("original", direction.half), ("reply", direction.half_in_reply)):
        for number in (port, OPEN_PORT):
            yield f"ct direction {way} ct mark & {0xFFFF << half:#x} == {number << half:#x} return"
    if behaviour.unfiltered_on_one_instance == direction.name:
        siblings = (other for other in guards if guards[other].instance_id == guard.instance_id)
        yield from (f'{direction.peer_link} "port{other}" return' for other in siblings)
    peers = ((rule, _peer(direction, rule, guards, behaviour)) for rule in rules)
    allowed = [(rule, f"{peer} {_service(rule)}") for rule, peer in peers if peer]
    for rule, match in allowed:
        for protocol in _untracked(rule, opposite):
            yield f"meta l4proto {protocol} {match} return"
    for _rule, match in allowed:
        yield f"{match} {_track(direction, port)}"
        yield f"{match} return"
    yield "drop"


def _track(direction: Direction, port: int) -> str:
    kept = 0xFFFF << direction.half_in_reply
    return f"ct direction original ct mark set ct mark & {kept:#x} | {port << direction.half:#x}"


def _untracked(rule: Rule, opposite: tuple[Rule, ...]) -> list[str]:
    """TCP or UDP that is open to all addresses is not tracked if the replies are too, on every port."""
    return [
        protocol
        for protocol in WITH_PORTS
        if rule.peer in WORLD
        and rule.protocol in (protocol, ANY_PROTOCOL)
        and {Rule(ANY_PROTOCOL, None, None, rule.peer), Rule(protocol, 0, 65535, rule.peer)} & set(opposite)
    ]


def _peer(direction: Direction, rule: Rule, guards: Mapping[int, Guard], behaviour: Behaviour) -> str | None:
    """None if the rule can match nothing."""
    if rule.peer.startswith("sg-"):
        ports = [port for port in guards if rule.peer in guards[port].groups]
        key, members = direction.peer_link, [f'"port{port}"' for port in ports]
        if behaviour.references == "primary-addresses":
            key, members = f"ip {direction.peer_address}", [guards[port].primary_address for port in ports]
        return f"{key} {{ {', '.join(members)} }}" if members else None
    family, foreign_icmp = ("ip6", "icmp") if ":" in rule.peer else ("ip", "icmpv6")
    return None if ICMP.get(rule.protocol) == foreign_icmp else f"{family} {direction.peer_address} {rule.peer}"


def _service(rule: Rule) -> str:
    if rule.protocol == ANY_PROTOCOL:
        return ""
    if rule.protocol in WITH_PORTS:
        return f"{rule.protocol} dport >= {rule.first} {rule.protocol} dport <= {rule.last}"
    if icmp := ICMP.get(rule.protocol):
        fields = (("type", rule.first), ("code", rule.last))
        wanted = "".join(f" {icmp} {field} {value}" for field, value in fields if value != -1)
        return f"meta l4proto {1 if icmp == 'icmp' else 58}{wanted}"
    return f"meta l4proto {rule.protocol}"
