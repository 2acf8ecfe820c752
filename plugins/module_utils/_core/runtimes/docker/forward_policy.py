"""Set the FORWARD policy that Docker would have set without us.

Docker makes it DROP only if it is the one that turns forwarding on, and that policy keeps a bridge's unpublished ports
closed. If we were first, we set it once, at Docker's first start since then. Afterwards it is the operator's.
"""

from __future__ import annotations

import json
import logging
import time
from contextlib import suppress
from pathlib import Path

from ... import paths
from ...datapath.linux import dependents
from ...datapath.model import FORWARDING
from ...firewalls import observe
from ...firewalls.chains import FORWARD, Table
from ...firewalls.owners import DOCKER_CHAIN
from ...ip_addresses import IPV4
from ...node import host_firewall
from ...pool.model import NodeState
from . import engine

log = logging.getLogger("vpcnet")

_CONFIG_FILE = "/etc/docker/daemon.json"
_FALSE = ("0", "f", "false")
_USUAL_START, _SLOW_POLL = 60.0, 5.0


class PolicyWatch:
    """For one thread."""

    def __init__(self) -> None:
        self._pid = 0
        self._seen_at = self._asked_at = 0.0

    def is_due(self) -> bool:
        pid = engine.running_pid() if paths.FORWARDING_IS_OURS.exists() else 0
        now = time.monotonic()
        if pid != self._pid:
            self._pid, self._seen_at = pid, now
        # A Docker that has no chains by now may never have any.
        if not pid or (now > self._seen_at + _USUAL_START and now < self._asked_at + _SLOW_POLL):
            return False
        self._asked_at = now
        return True


def settle(node: NodeState | None, *, open_firewall: bool) -> None:
    """It does nothing until Docker has made its chains, which tell its back end. No container has started by then."""
    if not paths.FORWARDING_IS_OURS.exists():
        return
    with host_firewall.locked():
        if not (paths.FORWARDING_IS_OURS.exists() and (pid := engine.running_pid())):
            return
        if _would_close(pid):
            tables = _dockers_tables()
            if not tables:
                return
            for table in filter(_is_open, tables):
                host_firewall.close(table, node, open_firewall=open_firewall)
                log.info("firewall: set the policy of %s FORWARD to DROP, as Docker would have", table.name)
        paths.FORWARDING_IS_OURS.unlink(missing_ok=True)


def is_overdue() -> bool:
    pid = engine.running_pid() if paths.FORWARDING_IS_OURS.exists() else 0
    return bool(pid) and _would_close(pid) and any(map(_is_open, _dockers_tables()))


def _dockers_tables() -> list[Table]:
    return [table for table in observe.tables() if table.families == (IPV4,) and DOCKER_CHAIN in table.chains]


def _is_open(table: Table) -> bool:
    return table.policies.get(FORWARD) == "accept"


def _would_close(pid: int) -> bool:
    if dependents.configured_value(FORWARDING) == "1":  # the operator has asked for forwarding since
        return False
    options = _options(pid)
    is_off = any(options.get(name, "true") in _FALSE for name in ("iptables", "ip-forward"))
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
