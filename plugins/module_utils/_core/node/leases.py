"""Get a lease from the store. A caller that finds no address ready may wait for one, and counts as demand meanwhile."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass

from ..errors import InvalidInput, NoAddress, StoreError
from ..interface_names import FIRST_INTERFACE
from ..pool.leases import chosen, leasing
from ..pool.leases.outlook import WAIT_SECONDS
from ..pool.model import Lease, LeaseRequest, NodeState, Owner
from ..pool.reserved import requests
from ..pool.settings import Settings
from ..pool.snapshot import PoolSnapshot
from ..store.database import Store


@dataclass(frozen=True)
class Reservation:
    lease: Lease
    is_new: bool  # the owner had no lease before
    was_cooling: bool = False


def reserve(
    store: Store, settings: Settings, wanted: LeaseRequest, until: float, *, synced: bool = True, last_try: bool = True
) -> Reservation | None:
    """Never waits. None means that an address can come before `until`: ask again, or call stop_waiting().

    A refusal is stored as a problem of the node, if this was the caller's `last_try`. A container's choice is
    remembered even then, so that whoever has the address now is the last to get it unasked.
    """
    answer: Lease | NoAddress | InvalidInput | None
    with store.edit(synced=synced) as draft:
        now = time.time()
        wanted = requests.with_own_address(draft.node, settings, wanted, now)
        is_choice = bool(wanted.chosen) and wanted.kind == "container"
        is_new = draft.node.lease_of(wanted.owner) is None
        cooling = draft.node.cooling
        if is_choice and not (wanted.is_reload or _is_of_another_pool(draft.node, wanted)):
            draft.node = chosen.remember(draft.node, wanted.chosen, now)
        try:
            draft.node, answer = leasing.serve(draft.node, settings, wanted, now, until)
        except InvalidInput as refusal:
            if not is_choice:
                raise
            answer = refusal
        if isinstance(answer, (NoAddress, InvalidInput)) and last_try:
            draft.node = leasing.note_refusal(draft.node, wanted, answer, now)
    if isinstance(answer, (NoAddress, InvalidInput)):
        raise answer
    return Reservation(answer, is_new, any(address in cooling for address in answer.addresses)) if answer else None


def is_servable(snapshot: PoolSnapshot) -> bool:
    """Whether a start would get an address of this pool in time. Nothing is stored, so no ENI is asked for."""
    node, settings, now = snapshot.node, snapshot.settings, snapshot.now
    wanted = LeaseRequest("container", Owner("anybody", "any", FIRST_INTERFACE), pool=snapshot.name)
    _after, answer = leasing.serve(node, settings, wanted, now, now + WAIT_SECONDS)
    return not isinstance(answer, NoAddress)


def stop_waiting(store: Store, owner: Owner) -> None:
    with suppress(StoreError):  # the entry also expires by itself
        store.update(lambda node: leasing.give_up(node, owner))


def _is_of_another_pool(node: NodeState, wanted: LeaseRequest) -> bool:
    """Such a choice is refused, and must not keep the address from that pool's containers either."""
    return any(node.is_in_other_pool(address, wanted.pool) for address in wanted.chosen)
