"""The steps that finish what an earlier one began, and that give the pool's ENIs their attributes."""

from __future__ import annotations

from collections.abc import Iterator

from ...ip_addresses import IPV4, IPV6
from .. import tags
from ..model import Eni, NodeState
from ..snapshot import PoolSnapshot
from ..steps import (
    Attach,
    Delete,
    DeleteOnTermination,
    Detach,
    RemoveTags,
    SetEnaExpress,
    SetGroups,
    SetTags,
    SetTimeouts,
    Step,
    UnassignIpv4,
    UnassignIpv6,
)
from . import concurrency, eni_options, placement


def steps(snapshot: PoolSnapshot) -> Iterator[Step]:
    node = snapshot.node
    for creation in snapshot.creations:
        if creation not in node.running:
            yield creation
    busy = concurrency.busy_enis(node)
    for eni in snapshot.enis:
        if not eni.is_ours or eni.missed_at or eni.id in busy:
            continue
        if not eni.leaving:
            yield from _returns(node, eni)
        if eni.role == "primary":
            continue
        if eni.state == "attached" and eni.leaving:
            yield Detach(eni.id, eni.attachment)
        elif eni.state == "attached":
            yield from _attributes(snapshot, eni)
        elif eni.state == "unattached":
            yield from _attach_or_delete(snapshot, eni)


def _returns(node: NodeState, eni: Eni) -> Iterator[Step]:
    leaving = [block for block in node.blocks_on(eni.id) if block.leaving and block.state == "held"]
    if cidrs := tuple(block.cidr for block in leaving if block.family == IPV4):
        yield UnassignIpv4(eni.id, cidrs)
    if cidrs := tuple(block.cidr for block in leaving if block.family == IPV6):
        yield UnassignIpv6(eni.id, cidrs)


def _attach_or_delete(snapshot: PoolSnapshot, eni: Eni) -> Iterator[Step]:
    node = snapshot.node
    place = placement.place_for(snapshot, eni)
    is_wanted = place is not None and eni.id in snapshot.allowed and not node.drained
    if eni.leaving or not (is_wanted or node.is_pinned(eni)):
        yield Delete(eni.id)
    elif place:
        yield Attach(eni.id, node.identity.instance_id, *place)


def _attributes(snapshot: PoolSnapshot, eni: Eni) -> Iterator[Step]:
    node = snapshot.node
    primary = node.primary or eni
    if not eni.delete_on_termination:
        yield DeleteOnTermination(eni.id, eni.attachment)
    if node.drained and not node.is_pinned(eni):
        return
    if eni.groups != snapshot.groups and snapshot.may_regroup(eni):
        yield SetGroups(eni.id, snapshot.groups)
    timeouts = eni_options.timeouts(snapshot.settings, primary.timeouts)
    if eni_options.with_timeouts(eni.timeouts, timeouts) != eni.timeouts:
        yield SetTimeouts(eni.id, timeouts)
    ena_express = eni_options.ena_express(snapshot.settings, primary.ena_express)
    if ena_express != eni.ena_express:
        yield SetEnaExpress(eni.id, ena_express)
    if tags.of_pool(eni.tags, node.identity.instance_id):  # a handback takes those tags away
        yield from _retagging(snapshot, eni)


def _retagging(snapshot: PoolSnapshot, eni: Eni) -> Iterator[Step]:
    """A tag that the settings never had is somebody else's."""
    declared = eni_options.declared_tags(snapshot.settings, snapshot.name)
    ours = (tags.POOL,) if snapshot.is_removed else (*snapshot.pool_state.tag_keys, tags.POOL)
    if keys := tuple(key for key in ours if key in eni.tags and key not in declared):
        yield RemoveTags(eni.id, keys)
    if differing := {key: value for key, value in declared.items() if eni.tags.get(key) != value}:
        yield SetTags(eni.id, differing)
