"""The routing rules of one family. docs/architecture.md shows them on one page, and says what each is for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..ip_addresses import IPV4, IPV6, first, overlaps, single, size
from ..kernel.routes import DEFAULTS, LOCAL_TABLE, Rule
from ..pool.model import Eni, NodeState
from . import ipv6_lookup, marks, rule_index
from .model import BY_MARK, FROM_POOL, INTO_VPC, LOOPBACK, MAIN, OF_MAIN, TO_POOL, Claims, Others

_PAST_ENIS, _SKIPS, _TO_NEIGHBOURS, _NOT_BY_VPNS, _BY_VPNS, _ENIS_START = range(FROM_POOL - 6, FROM_POOL)
_ENIS_END = FROM_POOL + 1
_AS_THE_NODE = INTO_VPC + 1
_AFTER_VPNS = OF_MAIN - 1
# A rule that is added without a priority gets one less than the first, and several at 0 would be in the wrong order.
EARLIEST = 3
# 0 would do, but wg-quick deletes every rule with that.
_NO_DEFAULT_ROUTE = 1


def leads_to_neighbours(rule: Rule) -> bool:
    return rule.priority == _TO_NEIGHBOURS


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
        to_priority = self._before_other_tables()
        to_pool = [self._rule(to_priority, MAIN, destination=cidr) for cidr in self.routed]
        from_pool = [self._rule(FROM_POOL, table, source=cidr) for cidr, table in self._sources(self.routed).items()]
        is_indexed = rule_index.is_due(self.family, self.routed, self.others)
        if is_indexed:
            if self._is_ours_alone(1, BY_MARK):
                to_pool = [*rule_index.of_destinations(to_pool, self._subnets(), self._by_enis())]
            from_pool = rule_index.of_sources(from_pool, self._subnets(), self.claims.mask)
        from_enis = [self._rule(FROM_POOL, table, source=cidr) for cidr, table in self._of_enis().items()]
        sources = [*self._of_enis(), *self._sources(self.routed)]
        yield from to_pool
        yield from self._skips()
        if is_indexed:
            yield from self._shortcuts()
        for cidr in sources:
            yield Rule(MAIN, _TO_NEIGHBOURS, cidr, family=self.family, suppress=_NO_DEFAULT_ROUTE)
        yield from from_enis
        yield from from_pool
        if self.family == IPV6:
            yield self._marked(_PAST_ENIS, marks.ASKING, goto=_ENIS_END)
            yield from ipv6_lookup.detours(self._of_others(), self.others, self._by_enis(), self.claims.mask)
        yield from self._by_mark()
        yield from self._past_later_vpns(INTO_VPC if is_indexed else _ENIS_END)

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
        yield self._marked(_PAST_ENIS, marks.NODES_WAY, goto=_ENIS_END)
        for cidr in dict.fromkeys((*self._subnets(), *self._by_enis())):
            yield Rule(0, _SKIPS, destination=cidr, family=self.family, goto=_ENIS_START)

    def _shortcuts(self) -> Iterator[Rule]:
        """For a packet with no mark, as when the kernel checks a source. They pass over nothing of other people's."""
        for cidr in self.node.identity.vpc_cidrs:
            yield Rule(0, _SKIPS, destination=cidr, goto=_ENIS_START)
        if self._is_ours_alone(BY_MARK - 1, _SKIPS):
            yield self._marked(BY_MARK - 1, 0, goto=_SKIPS)
            yield self._marked(BY_MARK - 1, marks.OWN_ENI, goto=_ENIS_START)

    def _is_ours_alone(self, lowest: int, highest: int) -> bool:
        theirs = [rule.priority or 0 for rule in self.others.rules if rule.family == self.family]
        return not any(lowest <= priority <= highest for priority in theirs)

    def _past_later_vpns(self, after_ours: int) -> Iterator[Rule]:
        """While our table is away, a packet has no mark. It must not bypass a VPN whose rule comes after ours."""
        later = [rule for rule in self._of_others() if FROM_POOL < (rule.priority or 0) < OF_MAIN]
        sources = [rule.source or DEFAULTS[self.family] for rule in later if rule.table != MAIN]
        tables = {cidr: table for cidr, table in self._sources(self.routed).items() if overlaps(cidr, tuple(sources))}
        if not tables:
            return
        bit = marks.in_bits(marks.NODES_WAY, self.claims.mask)
        for cidr, table in tables.items():
            yield Rule(table, _AFTER_VPNS, cidr, mask=bit, family=self.family)
        if self.family == IPV4:
            for cidr in self.node.identity.vpc_cidrs:
                yield Rule(0, _NOT_BY_VPNS, destination=cidr, goto=_ENIS_START)
        for lease in self.node.leases.values():
            address = lease.address_in(self.family)
            if address and lease.link == LOOPBACK:  # its replies never have a mark
                yield Rule(0, _NOT_BY_VPNS, single(address), family=self.family, goto=_ENIS_START)
        for cidr in tables:
            yield Rule(0, _BY_VPNS, cidr, family=self.family, goto=after_ours)

    def _by_mark(self) -> Iterator[Rule]:
        priority = self._before_others()
        for eni in self.enis:
            table = self.claims.tables[eni.place]
            if marks.of_eni(eni) != marks.OWN_ENI:
                yield self._marked(priority, marks.of_eni(eni), table)
            if eni.role == "primary" and self.family == IPV4:
                # Its containers have no rule of their own. The main table may lead into the VPC by another's ENI.
                for cidr in self.node.identity.vpc_cidrs:
                    yield self._marked(INTO_VPC, marks.OWN_ENI, table, destination=cidr)
                yield self._marked(_AS_THE_NODE, marks.OWN_ENI, MAIN)
                if any(rule.priority in rule_index.PARTS for rule in self._of_others()):
                    yield self._marked(_ENIS_END, marks.OWN_ENI, goto=INTO_VPC)
        yield self._marked(priority, marks.OWN_ENI, goto=_ENIS_START)

    def _before_others(self) -> int:
        """Somebody else's rule may lead to the main table, and so to the primary ENI, as wg-quick's does.

        A packet has one of these marks only if it came by an ENI or the node's would leave by one. So no policy is
        overruled by going first.
        """
        priority = BY_MARK
        for rule in self._of_others():
            if rule.priority is not None and EARLIEST < rule.priority <= priority and not self._is_for_a_block(rule):
                priority = rule.priority - 1
        return priority

    def _before_other_tables(self) -> int:
        """A VPN's route may cover the VPC, but the containers' addresses are on this node."""
        for rule in sorted(self._of_others(), key=lambda rule: rule.priority or 0):
            priority = rule.priority or 0
            if priority > TO_POOL or (rule.table == MAIN and not rule.source and not rule.destination):
                break
            is_near = not rule.destination or overlaps(rule.destination, tuple(self._subnets()))
            if rule.table not in (0, MAIN) and is_near and not self._is_for_a_block(rule) and priority > EARLIEST:
                return priority - 1
        return TO_POOL

    def _is_for_a_block(self, rule: Rule) -> bool:
        """It is aws-node's, or the operator means just these containers."""
        if not rule.destination:
            return False
        block = self.node.block_of(first(rule.destination))
        return block is not None and size(rule.destination) <= block.size

    def _of_others(self) -> list[Rule]:
        """Those that a container's packet can meet."""
        found = []
        for rule in self.others.rules:
            needs_mark = bool(rule.mark) and not rule.inverted
            if rule.family == self.family and rule.table != LOCAL_TABLE and not needs_mark:
                found.append(rule)
        return found

    def _by_enis(self) -> list[str]:
        return [cidr for cidr in self.others.by_enis.get(self.family, ()) if cidr != DEFAULTS[self.family]]

    def _subnets(self) -> list[str]:
        subnets = [self.node.subnets[eni.subnet] for eni in self.enis]
        cidrs = {subnet.ipv6_cidr if self.family == IPV6 else subnet.cidr for subnet in subnets}
        return sorted(cidr for cidr in cidrs if cidr)

    def _rule(self, priority: int, table: int, source: str = "", destination: str = "") -> Rule:
        return Rule(table, priority, source, destination, family=self.family)

    def _marked(self, priority: int, number: int, table: int = 0, goto: int = 0, destination: str = "") -> Rule:
        mask = self.claims.mask
        return Rule(table, priority, "", destination, marks.in_bits(number, mask), mask, family=self.family, goto=goto)
