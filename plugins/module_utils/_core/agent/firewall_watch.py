"""Keep other people's firewalls open for containers, as far as the settings allow, and know what still blocks them."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable

from ..firewalls import observe, openings
from ..firewalls.chains import Table
from ..node import host_firewall
from ..pool import link_names
from ..pool.model import NodeState
from ..pool.settings import Settings

log = logging.getLogger("vpcnet")

_LEGACY_POLL = 2.0  # the legacy back end of iptables announces no change
_ROUTINE = 60.0  # a new container may have an address that a rule names
_REST = 10  # times as long as the work, so a large rule set that keeps changing takes a tenth of one core at most
_LONGEST_REST = 30.0


class FirewallWatch:
    """For one thread. `changes` counts the changes of nftables."""

    def __init__(self, settings: Callable[[], Settings], changes: Callable[[], int]) -> None:
        self.blocking: set[str] = set()  # the chains that drop containers' traffic
        self._settings = settings
        self._changes = changes
        self._seen: object = None
        self._legacy: list[Table | None] | None = []
        self._lookalikes: list[str] = []
        self._rest_until = self._poll_at = self._routine_at = 0.0

    def is_due(self, node: NodeState) -> bool:
        started = time.monotonic()
        if started < self._rest_until:
            return False
        if started >= self._routine_at or self._state(node) != self._seen:
            return True
        if started < self._poll_at:
            return False
        self._poll_at = started + _LEGACY_POLL
        before = self._legacy, self._lookalikes
        self._legacy = observe.legacy_tables()
        # socket.if_nameindex() would stop every thread for as long as the kernel takes to describe each link.
        self._lookalikes = openings.lookalikes(sorted(os.listdir("/sys/class/net")))
        self._poll_at = max(self._poll_at, _rested(started))
        return (self._legacy, self._lookalikes) != before

    def mend(self, node: NodeState) -> None:
        started = time.monotonic()
        self._seen = self._state(node)
        self._routine_at = started + _ROUTINE
        tables = observe.tables()
        try:
            if host_firewall.rule_changes(tables, node, open_firewall=self._settings().open_firewall):
                host_firewall.mend_rules(node, lambda: self._settings().open_firewall)
                tables = observe.tables()
                # The next poll must look again even if somebody has undone the change by then.
                self._legacy = None
        finally:
            self._note(host_firewall.in_tables(tables, node, open_firewall=self._settings().open_firewall))
            self._rest_until = _rested(started)

    def _note(self, blockages: list[host_firewall.Blockage]) -> None:
        blockages = [each for each in blockages if each.is_certain]
        for each in blockages:
            if each.subject not in self.blocking:
                log.warning("%s %s", each.message, each.remedy)
        self.blocking = {each.subject for each in blockages}

    def _state(self, node: NodeState) -> object:
        enis = {eni.id for eni in node.enis.values() if eni.configured}
        links = link_names.prefixes(node), host_firewall.named_links(node)
        return self._changes(), self._settings().open_firewall, enis, links, node.families


def _rested(started: float) -> float:
    now = time.monotonic()
    return now + min(_REST * (now - started), _LONGEST_REST)
