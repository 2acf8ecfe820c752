"""Who has each address of this node, and who had it before."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..datapath import steering
from ..errors import InvalidInput
from ..ip_addresses import IPV6, family_of, order, within
from ..kernel import links, routes
from ..kernel.netlink import Netlink
from ..pool.health import reserved, status_report
from ..pool.model import Lease, NodeState
from ..pool.tags import timestamp
from .session import Session


@dataclass(frozen=True)
class Tenure:
    started: float
    ended: float | None  # None while the lease lasts
    lease: Lease | None  # None where the history has only the times
    pool: str
    by_boot: bool = False


def tenures(session: Session, pool: str | None = None) -> tuple[NodeState, list[Tenure]]:
    """The node, and the current and latest leases of one pool or of all, in the order of their starts."""
    declared = session.settings().pools  # refuses a node that has no pool
    node = session.preview()
    found = [Tenure(each.started, each.ended, each.lease, each.pool, each.by_boot) for each in session.history()]
    # A lease that ends between the two reads is in both.
    ended = {each.lease for each in found}
    running = (lease for lease in node.leases.values() if lease not in ended)
    found += [Tenure(lease.since, None, lease, node.pool_of(lease.address)) for lease in running]
    if pool is not None:
        known = dict.fromkeys([*declared, *(each.pool for each in found)])
        if pool not in known:
            raise InvalidInput(f"this node has no pool {pool[:80]!r}, and remembers none: it knows {', '.join(known)}")
        found = [each for each in found if each.pool == pool]
    return node, sorted(found, key=lambda each: each.started)


def who(address: str, at: float | None) -> dict[str, Any]:
    """What `vpcnet who --json` prints. Every key is public. `at` stands for its whole second, as in a flow log."""
    session = Session()
    node, every = tenures(session)
    settings = session.settings()
    own = [each for each in every if each.lease and address in each.lease.addresses]
    if at is None:
        earlier = [each for each in own if each.ended]
        later = []
        held = [each for each in own if each.ended is None]
    else:
        second = at // 1
        earlier = [each for each in own if each.ended is not None and each.ended < second]
        later = [each for each in own if each.started >= second + 1]
        held = [each for each in own if each not in earlier and each not in later]
    place = _place(node, address)
    eni = node.enis.get(place["eni"] or "")
    return {
        "address": address,
        "at": None if at is None else timestamp(at),
        "instance_id": node.identity.instance_id,
        **place,
        "pool": eni.pool if eni and eni.is_ours and place["state"] != "foreign" else None,
        "reserved": next((each for each in reserved.listing(node, settings) if each["address"] == address), None),
        "untranslated": sorted(node.holders.keys() & steering.behind_elastic_ips(node, settings), key=order)
        if place["state"] == "node"
        else [],
        "holders": [_entry(each) for each in held],
        "previous": _entry(earlier[-1]) if earlier else None,
        "next": _entry(later[0]) if later else None,
        "records_since": _records_since(every),
    }


def _records_since(every: list[Tenure]) -> str | None:
    known = [each for each in every if each.lease]
    if not known:
        return None
    # A lease that began early and lasted proves nothing of the short ones that have been forgotten since.
    ends = [each.ended for each in known if each.ended]
    if ends:
        return timestamp(min(ends))
    return timestamp(min(each.started for each in known))


def _place(node: NodeState, address: str) -> dict[str, str | None]:
    """What the address is to this node now."""
    block = node.block_of(address)
    if address in node.holders:
        return {"state": "leased", "eni": block.eni if block and not node.has_lost(address) else None}
    if block and block.exists:
        return {"state": "cooling" if address in node.cooling else "unused", "eni": block.eni}
    for eni in node.enis.values():
        if not eni.exists:
            continue
        if eni.address == address:
            return {"state": "node" if eni.role == "primary" else "eni", "eni": eni.id}
        if within(address, tuple(eni.foreign_blocks)):
            return {"state": "foreign", "eni": eni.id}
    if node.primary and family_of(address) == IPV6 and _is_on_link(node.primary.mac, address):
        return {"state": "node", "eni": node.primary.id}
    return {"state": "absent", "eni": None}


def _is_on_link(mac: str, address: str) -> bool:
    """The pool keeps no record of the node's own IPv6 addresses."""
    with Netlink() as channel:
        indexes = {link.index for link in links.every(channel) if link.mac == mac}
        return any(each.local == address and each.link in indexes for each in routes.addresses(channel, IPV6))


def _entry(tenure: Tenure) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    if tenure.lease:
        entry["name"] = tenure.lease.name
        entry.update(status_report.owner_of(tenure.lease))
    entry["pool"] = tenure.pool
    entry["since"] = timestamp(tenure.started)
    entry["until"] = None if tenure.ended is None else timestamp(tenure.ended)
    entry["ended_by_boot"] = tenure.by_boot
    return entry
