"""Poll the metadata service, in a thread of its own, for what changed in EC2 behind the pool's back."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from ..ec2 import metadata
from ..errors import VpcnetError
from ..pool.events import hints
from ..pool.model import NodeState
from ..pool.settings import Settings
from ..store.database import Store

log = logging.getLogger("vpcnet")

_PERIOD = 10.0


class MetadataWatch:
    def __init__(self, store: Store, current: Callable[[], NodeState | None], settings: Callable[[], Settings]) -> None:
        self._store = store
        self._current = current
        self._settings = settings
        self._hints = hints.Hints()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        last_error = ""
        while True:
            try:
                self._poll()
                last_error = ""
            except Exception as error:
                if str(error) != last_error:
                    log.warning(
                        "cannot watch for changes in EC2: %s", error, exc_info=not isinstance(error, VpcnetError)
                    )
                last_error = str(error)
            time.sleep(_PERIOD)

    def _poll(self) -> None:
        node = self._current()
        if node is None or node.primary is None:
            return
        cidrs = metadata.vpc_cidrs(node.primary.mac)
        if cidrs and cidrs != node.identity.vpc_cidrs:
            self._store.update(lambda node: replace(node, identity=replace(node.identity, vpc_cidrs=cidrs)))
            log.info("the VPC now has %s", " ".join(cidrs))
        self._compare_blocks(node)

    def _compare_blocks(self, node: NodeState) -> None:
        blocks = hints.watched(node)
        listed = metadata.listed(node, blocks)
        gone, overdue = self._hints.compare(blocks, listed, time.monotonic())
        # The pool may have returned or moved some of them while the service was asked.
        still = {block.cidr for block in hints.watched(self._current() or node) if block == node.blocks.get(block.cidr)}
        gone, overdue = gone & still, overdue & still
        by_play = self._settings().refill == "controller"
        elastic = set() if by_play else _changed_elastic(node)
        regrouped = set() if by_play else _regrouped(node)
        if not by_play and self._hints.wants_read(gone | elastic | regrouped, overdue, time.monotonic()):
            self._store.update(lambda node: replace(node, read_wanted=True))
            if gone or overdue:
                log.info("the metadata service does not list %s, so read EC2", " ".join(sorted(gone | overdue)))
            if elastic:
                log.info("an Elastic IP of %s seems to have come or gone, so read EC2", " ".join(sorted(elastic)))
            if regrouped:
                log.info("the metadata service shows other security groups, so read EC2")
        # A read that was wanted before this poll is one that EC2 is slow to answer, or refuses.
        no_read_will_tell = by_play or node.read_wanted
        self._withhold(node, gone if no_read_will_tell else set(), listed)

    def _withhold(self, node: NodeState, gone: set[str], listed: set[str]) -> None:
        before = after = node
        if self._hints.withhold(node, gone, listed) is not node:
            with self._store.edit() as draft:
                before, after = draft.node, self._hints.withhold(draft.node, gone, listed)
                draft.node = after
        self._hints.note_withheld(before, after, listed)
        for cidr, block in after.blocks.items():
            if block.state != before.blocks[cidr].state:
                if block.state == "held":
                    log.warning("the metadata service lists %s again", cidr)
                else:
                    log.warning("the metadata service does not list %s, so withhold it", cidr)


def _regrouped(node: NodeState) -> set[str]:
    """Each ENI of ours whose groups are not those of the last read of EC2, with the groups that it seems to have."""
    enis = [eni for eni in node.enis.values() if eni.is_ours and eni.configured]
    found = metadata.groups_of(eni.mac for eni in enis)
    return {f"{eni.id} {found[eni.mac]}" for eni in enis if found[eni.mac] not in ((), eni.groups)}


def _changed_elastic(node: NodeState) -> set[str]:
    """The pool's addresses that have got or lost an Elastic IP since the last read of EC2, which may be an hour old."""
    blocks = [block for block in node.blocks.values() if block.exists and node.enis[block.eni].state == "attached"]
    enis = [node.enis[eni_id] for eni_id in {block.eni for block in blocks}]
    found = metadata.behind_public_addresses(eni.mac for eni in enis)
    changed = found.symmetric_difference(address for eni in enis for address in eni.elastic)
    return {address for address in changed if any(address in block for block in blocks)}
