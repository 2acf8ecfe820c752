"""Choose the route tables and the bits of the packet mark that nobody else on the host uses."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

from ..ip_addresses import IPV6, single
from ..kernel.links import Link
from ..kernel.routes import DEFAULTS, LOCAL_TABLE, Rule
from ..pool.model import Eni, NodeState
from . import marks
from .model import MAIN, Claims, KernelState

_RESERVED = frozenset({253, MAIN, LOCAL_TABLE})
_FIRST_SPARE_TABLE = 8601
# The later ones avoid the bits of portmap, kube-proxy and Tailscale.
_MASKS = (marks.MASK, 0x7C, 0xF8000000, 0x1F000000)


def choose(node: NodeState, links: Mapping[str, Link], kernel: KernelState, mask: int | None) -> Claims:
    """What was recorded stays, until somebody else uses it. `mask` is the operator's choice, and wins."""
    enis = sorted((node.enis[eni_id] for eni_id in links), key=lambda eni: eni.place)
    tables = dict(kernel.claims.tables)
    for eni in enis:
        tables.pop(eni.place, None)
        tables[eni.place] = _table(eni, links[eni.id], kernel, set(tables.values()), node.families)
    return Claims(tables, mask or _mask(enis, Claims(tables), kernel, node.families))


def _mask(enis: Sequence[Eni], claims: Claims, kernel: KernelState, families: Container[str]) -> int:
    """The first that is free. If none is, the recorded one stays."""
    others = [rule for rule in kernel.others.rules if rule.mark and rule.family in families]
    tables = {marks.NODES_WAY: MAIN, marks.OWN_ENI: 0}
    if IPV6 in families:
        tables[marks.ASKING] = MAIN
    for eni in enis:
        tables.setdefault(marks.of_eni(eni), claims.tables[eni.place])
    in_use = sorted({rule.mask for rule in kernel.rules if rule.mark})
    for mask in (kernel.claims.mask, *in_use, *_MASKS):
        if not any(_mark_is_taken(number, mask, table, others) for number, table in tables.items()):
            return mask
    return kernel.claims.mask


def _table(eni: Eni, link: Link, kernel: KernelState, of_other_enis: set[int], families: Container[str]) -> int:
    """An ENI's table has the same number in both families."""
    defaults = [route for route in kernel.routes if route.destination in DEFAULTS.values()]
    present = {route.table for route in defaults if route.link == link.name}
    present |= {rule.table for rule in kernel.rules if rule.table and rule.source == single(eni.address)}
    taken = of_other_enis | _RESERVED
    taken |= {route.table for route in defaults if route.link != link.name}
    taken |= {table for family, table in kernel.others.tables if family in families}
    taken |= {rule.table for rule in kernel.others.rules if rule.family in families}
    # A name may be the operator's label for our own table, so it only keeps us out of one that we are not in.
    taken |= kernel.others.named_tables - present
    # The usual numbers are aws-node's, which operators know.
    usual = eni.device + 1 if eni.card == 0 else 10000 + 100 * eni.card + eni.device
    if eni.role == "primary":  # aws-node has none, and people like to use table 1
        usual = _FIRST_SPARE_TABLE - 1
    recorded = kernel.claims.tables.get(eni.place)
    for table in (recorded, *sorted(present), usual):
        if table is not None and table not in taken:
            return table
    spare = _FIRST_SPARE_TABLE
    while spare in taken:
        spare += 1
    return spare


def _mark_is_taken(number: int, mask: int, table: int, others: Iterable[Rule]) -> bool:
    """Whether our rule would catch packets that are marked for another's rule, or theirs would catch ours."""
    mark = marks.in_bits(number, mask)
    for rule in others:
        overlaps = rule.mark & mask == mark or mark & rule.mask == rule.mark
        if overlaps and rule.table != table:
            return True
    return False
