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
from ..pool.model import Block, Pool
from ..pool.settings import Settings
from ..store.database import Store

log = logging.getLogger("vpcnet")

_PERIOD = 10.0


class MetadataWatch:
    def __init__(self, store: Store, current: Callable[[], Pool | None], settings: Callable[[], Settings]) -> None:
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
        pool = self._current()
        if pool is None or pool.primary is None:
            return
        cidrs = metadata.vpc_cidrs(pool.primary.mac)
        if cidrs and cidrs != pool.identity.vpc_cidrs:
            self._store.update(lambda pool: replace(pool, identity=replace(pool.identity, vpc_cidrs=cidrs)))
            log.info("the VPC now has %s", " ".join(cidrs))
        self._compare_blocks(pool)

    def _compare_blocks(self, pool: Pool) -> None:
        blocks = hints.watched(pool)
        listed = metadata.listed(pool, blocks)
        gone, overdue = self._hints.compare(blocks, listed, time.monotonic())
        # The pool may have returned or moved some of them while the service was asked.
        still = {block.cidr for block in hints.watched(self._current() or pool) if block == pool.blocks.get(block.cidr)}
        gone, overdue = gone & still, overdue & still
        by_play = self._settings().refill == "controller"
        elastic = set() if by_play else _new_elastic(pool, blocks)
        if not by_play and self._hints.wants_read(gone | elastic, overdue, time.monotonic()):
            self._store.update(lambda pool: replace(pool, read_wanted=True))
            if gone or overdue:
                log.info("the metadata service does not list %s, so read EC2", " ".join(sorted(gone | overdue)))
            if elastic:
                log.info("the metadata service shows an Elastic IP for %s, so read EC2", " ".join(sorted(elastic)))
        # A read that was wanted before this poll is one that EC2 is slow to answer, or refuses.
        self._withhold(pool, gone if by_play or pool.read_wanted else set(), listed)

    def _withhold(self, pool: Pool, gone: set[str], listed: set[str]) -> None:
        before = after = pool
        if self._hints.withhold(pool, gone, listed) is not pool:
            with self._store.edit() as draft:
                before, after = draft.pool, self._hints.withhold(draft.pool, gone, listed)
                draft.pool = after
        self._hints.note_withheld(before, after, listed)
        for cidr, block in after.blocks.items():
            if block.state != before.blocks[cidr].state:
                said = "lists %s again" if block.state == "held" else "does not list %s, so withhold it"
                log.warning("the metadata service %s", said % cidr)


def _new_elastic(pool: Pool, blocks: list[Block]) -> set[str]:
    """The pool's addresses that have got an Elastic IP since the last read of EC2, which may be an hour old."""
    enis = [pool.enis[eni_id] for eni_id in {block.eni for block in blocks}]
    found = metadata.behind_public_addresses(eni.mac for eni in enis)
    ours = {address for address in found if any(address in block for block in blocks)}
    return ours.difference(*(eni.elastic for eni in enis))
