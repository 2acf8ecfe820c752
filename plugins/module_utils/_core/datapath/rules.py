"""The routing rules of one family. docs/architecture.md shows them on one page, and says what each is for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..ip_addresses import IPV4, IPV6, first, single
from ..kernel.routes import DEFAULTS, LOCAL_TABLE, Rule
from ..pool.model import Eni, NodeState
from . import marks, rule_index
from .model import BY_MARK, FROM_POOL, MAIN, TO_POOL, Claims, Others

_SKIPS, _TO_NEIGHBOURS, _ENIS_START, _ENIS_END = FROM_POOL - 3, FROM_POOL - 2, FROM_POOL - 1, FROM_POOL + 1
_INTO_VPC, LAST = 1998, 1999
# A rule that is added without a priority gets one less than the first, and several at 0 would be in the wrong order.
_EARLIEST = 3
# 0 would do, but wg-quick deletes every rule with that.
_NO_DEFAULT_ROUTE = 1


@dataclass(frozen=True)
class Rules:
    family: str
    node: NodeState
    enis: tuple[Eni, ...]  # those that have a link and a table in this family
    routed: Mapping[str, Eni]  # by CIDR
    claims: Claims
    others: Others

    def wanted(self) -> Iterator[Rule]:
        """In the order to add them. A block's are set before any of it is leased, so that a start adds none."""
        to_pool = [self._rule(TO_POOL, MAIN, destination=cidr) for cidr in self.routed]
        from_pool = [self._rule(FROM_POOL, table, source=cidr) for cidr, table in self._sources(self.routed).items()]
        if rule_index.is_due(self.family, self.routed, self.others):
            subnets = self._subnets()
            to_pool = rule_index.of_destinations(to_pool, subnets)
            from_pool = rule_index.of_sources(from_pool, subnets, self.claims.mask)
        from_enis = [self._rule(FROM_POOL, table, source=cidr) for cidr, table in self._of_enis().items()]
        sources = [*self._of_enis(), *self._sources(self.routed)]
        yield from to_pool
        yield from self._skips()
        for cidr in sources:
            yield Rule(MAIN, _TO_NEIGHBOURS, cidr, family=self.family, suppress=_NO_DEFAULT_ROUTE)
        yield from from_enis
        yield from from_pool
        yield from self._by_mark()

    def _sources(self, enis: Mapping[str, Eni]) -> dict[str, int]:
        """The table of each CIDR that the main table would send out of the wrong ENI."""
        tables = {cidr: self.claims.table_of(eni, self.family) for cidr, eni in enis.items()}
        return {cidr: table for cidr, table in tables.items() if table and table != MAIN}

    def _of_enis(self) -> dict[str, int]:
        return self._sources({single(eni.address): eni for eni in self.enis}) if self.family == IPV4 else {}

    def _skips(self) -> Iterator[Rule]:
        """The node's way passes over the ENIs' rules. The main table's way into the VPC is no way to a neighbour."""
        yield self._rule(_ENIS_START, 0)
        yield self._rule(_ENIS_END, 0)
        yield self._marked(_SKIPS, marks.NODES_WAY, goto=_ENIS_END)
        by_enis = [cidr for cidr in self.others.by_enis.get(self.family, ()) if cidr != DEFAULTS[self.family]]
        for cidr in dict.fromkeys((*self._subnets(), *by_enis)):
            yield Rule(0, _SKIPS, destination=cidr, family=self.family, goto=_ENIS_START)

    def _by_mark(self) -> Iterator[Rule]:
        priority = self._before_others()
        for eni in self.enis:
            table = self.claims.tables[eni.place]
            if marks.of_eni(eni) != marks.OWN_ENI:
                yield self._marked(priority, marks.of_eni(eni), table)
            if eni.role == "primary" and self.family == IPV4:
                # Its containers have no rule of their own. The main table may lead into the VPC by another's ENI.
                for cidr in self.node.identity.vpc_cidrs:
                    yield self._marked(_INTO_VPC, marks.OWN_ENI, table, destination=cidr)
                yield self._marked(LAST, marks.OWN_ENI, MAIN)
        yield self._marked(priority, marks.OWN_ENI, goto=_ENIS_START)

    def _before_others(self) -> int:
        """Somebody else's rule may lead to the main table, and so to the primary ENI, as wg-quick's does.

        A packet has one of these marks only if it came by an ENI or the node's would leave by one. So no policy is
        overruled by going first.
        """
        priority = BY_MARK
        for rule in self.others.rules:
            needs_mark = bool(rule.mark) and not rule.inverted
            is_aws_nodes = bool(rule.destination) and self.node.block_of(first(rule.destination)) is not None
            if rule.family != self.family or rule.table == LOCAL_TABLE or needs_mark or is_aws_nodes:
                continue
            if rule.priority is not None and _EARLIEST < rule.priority <= priority:
                priority = rule.priority - 1
        return priority

    def _subnets(self) -> list[str]:
        subnets = [self.node.subnets[eni.subnet] for eni in self.enis]
        cidrs = {subnet.ipv6_cidr if self.family == IPV6 else subnet.cidr for subnet in subnets}
        return sorted(cidr for cidr in cidrs if cidr)

    def _rule(self, priority: int, table: int, source: str = "", destination: str = "") -> Rule:
        return Rule(table, priority, source, destination, family=self.family)

    def _marked(self, priority: int, number: int, table: int = 0, goto: int = 0, destination: str = "") -> Rule:
        mask = self.claims.mask
        return Rule(table, priority, "", destination, marks.in_bits(number, mask), mask, family=self.family, goto=goto)
