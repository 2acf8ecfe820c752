"""Set the FORWARD policy that Docker would have set without us.

Docker makes it DROP only if it is the one that turns forwarding on, and that policy keeps a bridge's unpublished ports
closed. If we were first, we set it once, at Docker's first start since then. Afterwards it is the operator's.
From version 28 the same goes for IPv6, at its first bridge that has IPv6.
"""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ... import paths
from ...datapath.linux import dependents
from ...datapath.model import FORWARDING, IPV6_FORWARDING
from ...firewalls import observe
from ...firewalls.chains import FORWARD, Table
from ...firewalls.owners import DOCKER_CHAIN
from ...ip_addresses import IPV4, IPV6
from ...node import host_firewall
from ...pool.model import NodeState
from . import engine

log = logging.getLogger("vpcnet")

_CONFIG_FILE = "/etc/docker/daemon.json"
_FALSE = ("0", "f", "false")
_USUAL_START, _SLOW_POLL = 60.0, 5.0
_AFTER_A_CHANGE, _WITHOUT_A_CHANGE = 1.0, 60.0  # the legacy back end of iptables tells of none
_FOR_EACH_BRIDGE = "DOCKER-CT"  # a chain from version 28


@dataclass(frozen=True)
class _Forwarding:
    family: str
    sysctl: str
    mark: Path  # it is there while we are the one who turned it on
    option: str  # of the daemon's, without which it sets no policy


_OF_IPV4 = _Forwarding(IPV4, FORWARDING, paths.FORWARDING_IS_OURS, "iptables")
_OF_IPV6 = _Forwarding(IPV6, IPV6_FORWARDING, paths.IPV6_FORWARDING_IS_OURS, "ip6tables")


class PolicyWatch:
    """For one thread. `changes` counts those of other people's firewalls."""

    def __init__(self, changes: Callable[[], int]) -> None:
        self._changes = changes
        self._pid = self._changes_seen = 0
        self._seen_at = self._asked_at = 0.0

    def is_due(self) -> bool:
        ours = _ours()
        pid = engine.running_pid() if ours else 0
        now, changes = time.monotonic(), self._changes()
        if pid != self._pid:
            self._pid, self._seen_at = pid, now
        if _OF_IPV4 not in ours:
            pause = _WITHOUT_A_CHANGE if changes == self._changes_seen else _AFTER_A_CHANGE
        else:  # a Docker that has no chains after its start may never have any
            pause = _SLOW_POLL if now > self._seen_at + _USUAL_START else 0.0
        if not pid or now < self._asked_at + pause:
            return False
        self._asked_at, self._changes_seen = now, changes
        return True


def settle(node: NodeState | None, *, open_firewall: bool) -> None:
    """It does nothing until Docker has made its chains, which tell its back end. No container has started by then."""
    if not _ours():
        return
    with host_firewall.locked():
        pid = engine.running_pid()
        for forwarding in _ours() if pid else ():
            if _would_close(pid, forwarding):
                tables = _dockers_tables(forwarding.family)
                if not tables:
                    continue
                for table in filter(_is_open, tables):
                    host_firewall.close(table, node, open_firewall=open_firewall)
                    log.info("firewall: set the policy of %s FORWARD to DROP, as Docker would have", table.name)
            forwarding.mark.unlink(missing_ok=True)


def is_overdue() -> bool:
    """In IPv4 alone, since from version 28 a bridge has rules that keep it closed under any policy."""
    pid = engine.running_pid() if _OF_IPV4 in _ours() else 0
    return bool(pid) and _would_close(pid, _OF_IPV4) and any(map(_is_open, _dockers_tables(IPV4)))


def _ours() -> list[_Forwarding]:
    return [each for each in (_OF_IPV4, _OF_IPV6) if each.mark.exists()]


def _dockers_tables(family: str) -> list[Table]:
    """Those in which it has come as far as to set the policy."""
    tables = [table for table in observe.tables() if table.families == (family,) and DOCKER_CHAIN in table.chains]
    return [table for table in tables if family == IPV4 or table.chains.get(_FOR_EACH_BRIDGE)]


def _is_open(table: Table) -> bool:
    return table.policies.get(FORWARD) == "accept"


def _would_close(pid: int, forwarding: _Forwarding) -> bool:
    if dependents.configured_value(forwarding.sysctl) == "1":  # the operator has asked for forwarding since
        return False
    options = _options(pid)
    is_off = any(options.get(name, "true") in _FALSE for name in (forwarding.option, "ip-forward"))
    return not is_off and options.get("ip-forward-no-drop", "false") in _FALSE


def _options(pid: int) -> dict[str, str]:
    """The daemon's, from its arguments and its file. It refuses to start with one that is in both."""
    words = []
    with suppress(OSError):
        words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    options, file = {}, _CONFIG_FILE
    for word, following in zip(words, [*words[1:], ""]):
        name, _equals, value = word.partition("=")
        if name == "--config-file":
            file = value or following
        elif name.startswith("--"):
            options[name[2:]] = value.lower() or "true"
    with suppress(OSError, ValueError, AttributeError):
        options.update((name, str(value).lower()) for name, value in json.loads(Path(file).read_bytes()).items())
    return options
