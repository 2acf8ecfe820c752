"""The nftables rules that choose a connection's way when it begins, and translate what has to be.

A container's packet goes where the node's own would. To learn where that is, a rule gives the packet a mark
that makes routing pass over the ENIs' rules, and asks the kernel. So any table of any neighbour counts, and none is
named here. A connection that began while these rules were away has no mark, and routing alone serves it.

There is no set and no map, since nft 1.0 crashes on some that nft 1.1 has written. A link goes by its name: nft would
print an index as a name too, and then refuse a saved rule set once that link has gone.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..ip_addresses import IPV4, IPV6, order
from ..pool import link_names
from ..pool.model import Eni, NodeState
from ..pool.settings import Settings
from . import marks
from .firewall import KEYWORDS, ChainAndRule, from_links, quoted
from .isolation.layout import Layout
from .marks import ASKING, NODES_WAY, OWN_ENI, PRIMARY_ENI


@dataclass(frozen=True)
class Steering:
    """For one family. Each ENI adds rules of its own, so the rules for some ENIs are a part of those for all."""

    family: str
    node: NodeState
    settings: Settings
    names: Mapping[str, str]  # the link of each ENI, also of other people's, but not of a named pool's
    mask: int  # our bits of the packet mark
    pools: Layout

    def rules(self) -> Iterator[ChainAndRule]:
        yield from self._entries()
        yield from self._arriving()
        yield from self._from_container()
        yield from self._leaving()
        # A container that is on a bridge too may call its own port, and would drop a packet from its own address.
        yield "egress", f'{_is_marked(NODES_WAY)} ct status dnat meta oifkind "bridge" masquerade'
        if self._translates:
            yield from self._translation()

    @property
    def _translates(self) -> bool:
        """Every IPv6 address is a public one."""
        return self.settings.snat and self.family == IPV4

    def _entries(self) -> Iterator[ChainAndRule]:
        """Containers are known by their links, and named leases by their addresses."""
        ip, prefixes, named = KEYWORDS[self.family], link_names.prefixes(self.node), self._named()
        for prefix in prefixes:
            yield "steer", f"{from_links(prefix)} goto from_container"
        for address in named:
            yield "steer", f"{ip} saddr {address} goto from_container"
        for prefix in prefixes:
            is_for_a_container = f'ct state new fib daddr oifname "{prefix}*"'
            if self.pools.pools:  # the node has a route to a named pool's container, but this packet takes the VPC
                is_passing = f'{self._mark_to_ask()} fib daddr . mark oifname != "{prefix}*"'
                yield "steer", f"{is_for_a_container} {is_passing} {self._mark_packet(0)} accept"
                is_for_a_container += f" {self._mark_packet(0)}"
            yield "steer", f"{is_for_a_container} goto arriving"
        for address in named:
            yield "steer", f"ct state new {ip} daddr {address} goto arriving"

    def _arriving(self) -> Iterator[ChainAndRule]:
        """A reply leaves by the link that its request came in on. It is routed before it gets its source back."""
        for eni, name in self._enis():
            if eni.role == "pool":
                yield "arriving", f"iifname {name} {_mark_connection(marks.of_eni(eni))} accept"
        for eni, name in self._enis():
            if eni.role == "primary":
                yield "arriving", f"iifname {name} {_mark_connection(PRIMARY_ENI)}"
        yield "arriving", self._mark_to_ask()
        yield "arriving", f"fib saddr . mark . iif oif exists {_mark_connection(NODES_WAY)}"
        yield "arriving", self._mark_packet(0)

    def _from_container(self) -> Iterator[ChainAndRule]:
        yield "from_container", "ct state new jump leaving"
        of_enis = [marks.of_eni(eni) for eni, _name in self._enis() if eni.is_ours]
        for number in dict.fromkeys((OWN_ENI, NODES_WAY, *of_enis)):
            yield "from_container", f"{_is_marked(number)} {self._mark_packet(number)} accept"

    def _leaving(self) -> Iterator[ChainAndRule]:
        yield "leaving", f"{self._mark_to_ask()} {_mark_connection(NODES_WAY)}"
        for eni, name in self._enis():
            # Of our ENIs, only the primary one has a way to the internet.
            fallback = f" {_mark_connection(PRIMARY_ENI)}" if eni.role == "pool" else ""
            yield "leaving", f"fib daddr . mark oifname {name}{fallback} goto by_eni"
        if self.family == IPV6:
            # The node itself may have no route. Some kernels also give no link where the search meets a throw route.
            not_forbidden = "fib daddr . mark type != blackhole fib daddr . mark type != prohibit"
            yield "leaving", f"fib daddr . mark oif missing {not_forbidden} goto by_eni"
        if not self._translates:
            yield "by_eni", _mark_connection(OWN_ENI)
            return
        # The kernel may first see a connection in mid-stream, after a flush. A new source would break it.
        yield "by_eni", f"tcp flags & syn == 0 {_mark_connection(OWN_ENI)}"
        for cidr in _untranslated(self.node, self.settings):
            yield "by_eni", f"ip daddr {cidr} {_mark_connection(OWN_ENI)}"
        for address in behind_elastic_ips(self.node, self.settings):
            yield "by_eni", f"ip saddr {address} {_mark_connection(OWN_ENI)}"

    def _translation(self) -> Iterator[ChainAndRule]:
        """The far end of a tunnel may know only the node. What is on the node or on a bridge routes through it."""
        for number in (NODES_WAY, PRIMARY_ENI):
            yield "egress", f"{_is_marked(number)} goto translate"
        for prefix in link_names.prefixes(self.node):
            yield "translate", f'oifname "{prefix}*" accept'
        for cidr in (*self._named(), *self.settings.snat_exclude_cidrs):
            yield "translate", f"ip daddr {cidr} accept"
        for eni, name in self._enis():
            if eni.role == "primary":
                yield "translate", f"oifname {name} snat to {eni.address} fully-random"
        yield "translate", 'meta oifkind "bridge" accept'
        yield "translate", "masquerade"

    def _enis(self) -> list[tuple[Eni, str]]:
        """Each with its link's name in quotes, the primary first."""
        enis = sorted((self.node.enis[eni_id] for eni_id in self.names), key=lambda eni: eni.place)
        return [(eni, quoted(self.names[eni.id])) for eni in enis]

    def _named(self) -> list[str]:
        """Those of the default pool."""
        apart = {member.address for member in self.pools.members}
        found = []
        for lease in self.node.leases.values():
            address = lease.address_in(self.family)
            if address and lease.link and not lease.is_container and address not in apart:
                found.append(address)
        return sorted(found)

    def _mark_to_ask(self) -> str:
        return self._mark_packet(ASKING if self.family == IPV6 else NODES_WAY)

    def _mark_packet(self, number: int) -> str:
        return _set_mark("meta", self.mask, number)


def behind_elastic_ips(node: NodeState, settings: Settings) -> list[str]:
    """The containers' addresses that the internet gateway translates. An entry's has its rule before it comes."""
    found = {entry.address for entry in settings.reserved_addresses if entry.elastic_ip}
    found.update(address for eni in node.enis.values() for address in eni.elastic if node.block_of(address))
    return sorted(found, key=order)


def _untranslated(node: NodeState, settings: Settings) -> list[str]:
    """The IPv4 destinations behind an ENI that see a container's own address."""
    subnets = [subnet.cidr for subnet in node.subnets.values()]
    cidrs = [*node.identity.vpc_cidrs, *subnets, *settings.snat_exclude_cidrs]
    return [str(network) for network in ipaddress.collapse_addresses(map(ipaddress.IPv4Network, cidrs))]


def _is_marked(number: int) -> str:
    return f"ct mark & {marks.MASK:#x} == {marks.in_bits(number):#x}"


def _mark_connection(number: int) -> str:
    return _set_mark("ct", marks.MASK, number)


def _set_mark(kind: str, mask: int, number: int) -> str:
    """Of the connection ("ct") or the packet ("meta"). The bits outside `mask` stay."""
    return f"{kind} mark set {kind} mark & {0xFFFFFFFF & ~mask:#x} | {marks.in_bits(number, mask):#x}"
