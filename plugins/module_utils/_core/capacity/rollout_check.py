"""Before a rollout: can the subnets give the nodes what their targets ask beyond what they hold?

It reads no more than the answer needs. Nodes that hold enough cost one call for each 190, and subnets with ample room
one more. Only a close case reads the instance types and maps the subnets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..ec2 import calls
from ..ec2.client import Client
from ..errors import VpcnetError
from ..pool.addresses import PREFIX_SIZE
from ..pool.settings import Settings
from ..pool.steps import SeenEni
from . import projection, subnet_reads
from .projection import Ledger, Node, Stock, Take

_NAMED = 5


@dataclass(frozen=True)
class Member:
    host: str
    instance_id: str
    instance_type: str
    settings: Settings


@dataclass(frozen=True)
class _Want:
    member: Member
    node: Node
    take: Take


def shortfalls(client: Client, members: Sequence[Member]) -> list[str]:
    """A warning for each group of subnets that cannot serve its nodes."""
    enis = calls.find_enis(client, {"attachment.instance-id": [member.instance_id for member in members]})
    wants = [_Want(member, node, projection.upper_bound(node)) for member, node in _nodes(members, enis)]
    if not any(want.take.size for want in wants):
        return []
    outlines = subnet_reads.outline(client, {"vpc-id": sorted({eni.vpc_id for eni in enis})})
    rough = Ledger(Stock(each, each.available) for each in outlines)
    wants = [want for want in wants if want.take.size and want.node.enis[0].subnet in rough.stocks]
    if projection.surely_fit(rough, ((want.node, want.take) for want in wants)):
        return []
    wants = _exactly(client, wants)
    if projection.surely_fit(rough, ((want.node, want.take) for want in wants)):
        return []
    reached = {each for want in wants for each in (want.node.enis[0].subnet, *rough.reach(want.node))}
    return _warnings(
        Ledger(map(Stock.of, subnet_reads.fill(client, [each for each in outlines if each.id in reached]))), wants
    )


def _exactly(client: Client, wants: Sequence[_Want]) -> list[_Want]:
    limits, planner = calls.find_limits(client, (want.member.instance_type for want in wants)), Ledger()
    typed = ((want.member, replace(want.node, limits=limits[want.member.instance_type])) for want in wants)
    return [_Want(member, node, take) for member, node in typed if (take := planner.appetite(node)).size]


def _nodes(members: Sequence[Member], enis: Sequence[SeenEni]) -> list[tuple[Member, Node]]:
    by_instance: dict[str, list[SeenEni]] = {}
    for eni in enis:
        by_instance.setdefault(eni.instance_id, []).append(eni)
    held = [
        (member, projection.holdings(by_instance.get(member.instance_id, ()), member.instance_id)) for member in members
    ]
    if not any(holdings for member, holdings in held):
        raise VpcnetError(f"its AWS account does not have the instance {members[0].instance_id}")
    return [(member, Node(member.settings, projection.WIDEST, holdings)) for member, holdings in held if holdings]


def _warnings(ledger: Ledger, wants: Sequence[_Want]) -> list[str]:
    before = {
        key: f"{key} ({stock.survey.cidr}) has {stock.addresses} free addresses and {stock.prefixes} free /28s"
        for key, stock in ledger.stocks.items()
    }
    short: dict[tuple[tuple[str, ...], bool], dict[str, int]] = {}
    for want in wants:
        if lacking := ledger.fill(want.node):
            short.setdefault((tuple(ledger.reach(want.node)), want.node.settings.prefixes), {})[want.member.host] = (
                lacking
            )
    return [
        f"the fleet's targets cannot fit: {_amount(sum(hosts.values()), prefixes)} short, on {_some(list(hosts))}; "
        f"{', '.join(before[each] for each in subnets) or 'no subnet in their zone matches vpcnet_subnets'}. "
        "Lower the targets, or add a subnet to vpcnet_subnets."
        for (subnets, prefixes), hosts in short.items()
    ]


def _amount(addresses: int, prefixes: bool) -> str:
    count = -(-addresses // PREFIX_SIZE) if prefixes else addresses
    return f"{count} {'prefix' if prefixes else 'address'}{'' if count == 1 else 'es'}"


def _some(hosts: list[str]) -> str:
    return ", ".join(hosts[:_NAMED]) + (f" and {len(hosts) - _NAMED} more" if len(hosts) > _NAMED else "")
