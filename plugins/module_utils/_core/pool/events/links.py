"""ENIs that EC2 calls attached, but whose link is not on the node."""

from __future__ import annotations

from dataclasses import replace

from ... import retry
from ..calls.backoff import LINK
from ..model import Backoff, Eni, Pool, without

# A hot-plug takes a second or two. After this long, the pool does without the ENI.
OVERDUE = 10.0
# After this long the ENI goes back. It doubles with each ENI that misses, so a host that is merely slow gets its links.
_PATIENCE, _LONGEST_PATIENCE = 30.0, 300.0


def tick(pool: Pool, now: float) -> Pool:
    """Until the primary ENI's link is known, nobody has looked at the kernel in this boot."""
    primary = pool.primary
    for eni in pool.enis.values():
        awaited = eni.role == "pool" and eni.state == "attached" and not eni.configured
        if not (awaited and primary and primary.configured):
            if eni.unlinked_at:
                pool = pool.with_eni(eni.id, unlinked_at=0.0, link_overdue=False)
        elif not eni.unlinked_at:
            pool = pool.with_eni(eni.id, unlinked_at=now)
        elif not (eni.link_overdue or eni.leaving) and now >= eni.unlinked_at + OVERDUE:
            pool = _note_miss(pool.with_eni(eni.id, link_overdue=True), eni, now)
    return pool


def appeared(pool: Pool, eni: Eni) -> Pool:
    pool = pool.with_eni(eni.id, configured=True, unlinked_at=0.0, link_overdue=False)
    return replace(pool, backoffs=without(pool.backoffs, LINK)) if eni.link_overdue else pool


def give_up_at(pool: Pool, eni: Eni) -> float:
    misses = pool.backoffs[LINK].count if LINK in pool.backoffs else 1
    return eni.unlinked_at + (
        OVERDUE if pool.drained else min(_PATIENCE * 2.0 ** min(misses - 1, 8), _LONGEST_PATIENCE)
    )


def missing(eni: Eni) -> str:
    return f"the link of {eni.id} ({eni.mac}) has not appeared on the node"


def overdue(eni: Eni) -> str:
    return (
        f"{missing(eni)} within {OVERDUE:.0f} s, so the pool does without that ENI and returns it once no lease uses "
        "it: look in `dmesg` for the ENA driver, and for a program that moves links into other namespaces"
    )


def _note_miss(pool: Pool, eni: Eni, now: float) -> Pool:
    """The first miss holds up no new ENI. From the second on, the node is the likelier cause."""
    count = pool.backoffs[LINK].count + 1 if LINK in pool.backoffs else 1
    pause = retry.delay(count - 1, 15, 300, seed=eni.id) if count > 1 else 0
    return replace(pool, backoffs={**pool.backoffs, LINK: Backoff("NoLink", overdue(eni), count, now + pause, at=now)})
