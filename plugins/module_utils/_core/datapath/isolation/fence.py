"""The nftables rules of a node with named pools. Routing keeps the pools apart, and these do what it cannot.

They know a pool's containers by their links' group, so they change with ENIs and named leases, and with no block.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...ip_addresses import IPV4, IPV6, family_of
from ..firewall import KEYWORDS, ChainAndRule, quoted
from ..model import LOOPBACK
from .layout import Entrance, Layout, Member

# Link-local, and of the prefix for discarded traffic. Neither leaves the node.
_STAND_INS = {IPV4: "169.254.2.{}", IPV6: "100::1:{}"}


@dataclass(frozen=True)
class Fence:
    """For one family. Each ENI adds rules of its own, so the rules for some ENIs are a part of those for all."""

    family: str
    layout: Layout
    own_addresses: Sequence[str]  # the node's on the primary ENI

    def rules(self) -> Iterator[ChainAndRule]:
        """They come before the steering's."""
        if not self.layout.pools:
            return
        for pool in self.layout.pools:
            yield from self._unsteered(pool)
            yield from self._forwarded(pool)
            yield from self._to_the_node(pool)
        yield from self._only_replies()
        for entrance in self.layout.entrances:
            # The first translation of a connection is its only one, so nobody's masquerade applies after this.
            yield "keep_source", f"oifname {quoted(entrance.link)} snat to {self._ip} saddr"
            yield from self._from_the_node(entrance)

    @property
    def _ip(self) -> str:
        return KEYWORDS[self.family]

    def _unsteered(self, pool: int) -> Iterator[ChainAndRule]:
        """A connection between two pools of the node passes twice, and only its default pool's side may mark it."""
        for origin in (*self._from_inside(pool), *self._by_enis("iifname", pool)):
            yield "steer", f"{origin} accept"

    def _forwarded(self, pool: int) -> Iterator[ChainAndRule]:
        """Routing goes by the source address, which a bridge's container or a tunnel's far end can choose freely."""
        guests = self._guests(pool)
        to_guests = [f"oifname {quoted(each.link)} {self._ip} daddr {each.address}" for each in guests]
        to_inside = [f"oifgroup {pool}", *to_guests]
        from_containers, *from_guests = self._from_inside(pool)
        from_enis, to_enis = self._by_enis("iifname", pool), self._by_enis("oifname", pool)
        for target in (*to_inside, *to_enis):
            yield "fence", f"{from_containers} {target} accept"
        for origin in from_enis:
            for target in to_inside:
                yield "fence", f"{origin} {target} accept"
        for origin in from_guests:
            yield "fence", f"{origin} accept"
        for crossing in (from_containers, *from_enis, *to_inside, *to_enis):
            yield "fence", f"{crossing} drop"
        # IPVS passes other people's packets on as if they were the node's.
        routable = " ip6 saddr != fe80::/10" if self.family == IPV6 else ""
        yield "guard_output", f"oifgroup {pool}{routable} ct direction original fib saddr type != local drop"

    def _to_the_node(self, pool: int) -> Iterator[ChainAndRule]:
        own = [each.address for each in self._members(pool) if each.link == LOOPBACK]
        for origin in (*self._from_inside(pool), *self._by_enis("iifname", pool)):
            for address in own:
                yield "guard_input", f"{origin} {self._ip} daddr {address} accept"
            yield "guard_input", f"{origin} goto only_replies"
        for address in own:  # the kernel delivers to the node before any routing rule can send a packet to the VPC
            yield "guard_input", f'iifname != "{LOOPBACK}" {self._ip} daddr {address} goto only_replies'

    def _only_replies(self) -> Iterator[ChainAndRule]:
        yield "only_replies", "ct direction reply accept"
        # After a flush, the kernel may first see a connection of the node's from its other end. This opens none.
        yield "only_replies", "tcp flags & ack == ack accept"
        if self.family == IPV6:
            yield "only_replies", "icmpv6 type nd-neighbor-solicit accept"
            yield "only_replies", "icmpv6 type nd-neighbor-advert accept"
        yield "only_replies", f"reject with {'icmp' if self.family == IPV4 else 'icmpv6'} type admin-prohibited"

    def _from_the_node(self, entrance: Entrance) -> Iterator[ChainAndRule]:
        """What the node masquerades, as for a NodePort, comes back from the VPC with the node's own address.

        The kernel would refuse it, or take its reply for the node's. So inside the node it has another source.
        """
        link = quoted(entrance.link)
        for number, address in enumerate(self.own_addresses, 1):
            stand_in = _STAND_INS[self.family].format(number)
            yield "guard_source", f"iifname {link} {self._ip} saddr {address} {self._ip} saddr set {stand_in}"
            is_reply = f"oifname {link} {self._ip} daddr {stand_in} ct direction reply"
            yield "back_to_node", f"{is_reply} {self._ip} daddr set {address}"

    def _from_inside(self, pool: int) -> list[str]:
        """From its containers, and then from each guest."""
        guests = [f"iifname {quoted(each.link)} {self._ip} saddr {each.address}" for each in self._guests(pool)]
        return [f"iifgroup {pool}", *guests]

    def _by_enis(self, key: str, pool: int) -> list[str]:
        return [f"{key} {quoted(each.link)}" for each in self.layout.entrances if each.pool == pool]

    def _members(self, pool: int) -> list[Member]:
        return [each for each in self.layout.members if each.pool == pool and family_of(each.address) == self.family]

    def _guests(self, pool: int) -> list[Member]:
        return [each for each in self._members(pool) if each.link != LOOPBACK]
