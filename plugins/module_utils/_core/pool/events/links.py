"""ENIs that EC2 calls attached, but whose link is not on the node."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ... import retry
from ..calls.backoff import LINK
from ..model import Backoff, Eni, NodeState, without

# A hot-plug takes a second or two. After this long, the pool does without the ENI.
OVERDUE = 10.0
# After this long the ENI goes back. It doubles with each ENI that misses, so a host that is merely slow gets its links.
_PATIENCE, _LONGEST_PATIENCE = 30.0, 300.0


def tick(node: NodeState, now: float) -> NodeState:
    """Until the primary ENI's link is known, nobody has looked at the kernel in this boot."""
    primary = node.primary
    for eni in node.enis.values():
        awaited = eni.role == "pool" and eni.state == "attached" and not (eni.configured or eni.awaits_udev)
        if not (awaited and primary and primary.configured):
            if eni.unlinked_at:
                node = node.with_eni(eni.id, unlinked_at=0.0, link_overdue=False)
        elif not eni.unlinked_at:
            node = node.with_eni(eni.id, unlinked_at=now)
        elif not (eni.link_overdue or eni.leaving) and now >= eni.unlinked_at + OVERDUE:
            node = _note_miss(node.with_eni(eni.id, link_overdue=True), eni, now)
    return node


def left_to_udev(node: NodeState, eni_ids: Collection[str]) -> NodeState:
    """Such a link is never overdue: another ENI would only give udev more to do."""
    for eni in node.enis.values():
        awaits_udev = eni.id in eni_ids and not eni.configured
        if eni.awaits_udev != awaits_udev:
            node = node.with_eni(eni.id, awaits_udev=awaits_udev)
    return node


def appeared(node: NodeState, eni: Eni) -> NodeState:
    node = node.with_eni(eni.id, configured=True, unlinked_at=0.0, link_overdue=False)
    return replace(node, backoffs=without(node.backoffs, LINK)) if eni.link_overdue else node


def vanished(node: NodeState, eni: Eni) -> NodeState:
    node = node.with_eni(eni.id, configured=False)
    if eni.state == "attached" and not eni.leaving:
        # Somebody else detached it, so reads now count for more than our own last write.
        node = replace(node.with_eni(eni.id, since=0.0), read_wanted=True)
    return node


def give_up_at(node: NodeState, eni: Eni) -> float:
    if node.drained:
        return eni.unlinked_at + OVERDUE
    misses = node.backoffs[LINK].count if LINK in node.backoffs else 1
    patience = _PATIENCE * 2.0 ** min(misses - 1, 8)
    return eni.unlinked_at + min(patience, _LONGEST_PATIENCE)


def missing(eni: Eni) -> str:
    if eni.awaits_udev:
        return f"udev has not finished with the link of {eni.id} ({eni.mac})"
    return f"the link of {eni.id} ({eni.mac}) has not appeared on the node"


def overdue(eni: Eni) -> str:
    return (
        f"{missing(eni)} within {OVERDUE:.0f} s, so the pool does without that ENI and returns it once no lease uses "
        "it: look in `dmesg` for the ENA driver, and for a program that moves links into other namespaces"
    )


def _note_miss(node: NodeState, eni: Eni, now: float) -> NodeState:
    """The first miss holds up no new ENI. From the second on, the node is the likelier cause."""
    count = node.backoffs[LINK].count + 1 if LINK in node.backoffs else 1
    pause = retry.delay(count - 1, 15, 300, seed=eni.id) if count > 1 else 0
    return replace(node, backoffs={**node.backoffs, LINK: Backoff("NoLink", overdue(eni), count, now + pause, at=now)})
