"""Set a Docker container's sysctls, once Docker has moved its link and named it. No call says when that is.

From version 28, and for a container that runs already, the namespace is there at the Join. Docker then makes further
calls before it starts the first process, and the first of them that finds the link in place sets the sysctls. Before
28 the namespace appears only after the last call, so a thread waits for it.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from ... import retry
from ...datapath.linux import container_end, veth
from ...datapath.model import loose_end_of
from ...errors import VpcnetError
from ...interface_names import FIRST_INTERFACE
from ...kernel import netns
from ...kernel.netlink import Netlink
from ...pool.model import Lease
from ...tuning.apply import own_sysctls, tune
from ...tuning.settings import Tuning

log = logging.getLogger("vpcnet")

_PAUSE, _TRIES = 0.002, 60_000  # Docker needs some tens of milliseconds more before it starts the first process
# Docker gives these to each container that has not chosen its own.
_DOCKERS_OWN = {"net/ipv4/ip_unprivileged_port_start": ["0"], "net/ipv4/ping_group_range": ["0", "2147483647"]}


@dataclass(frozen=True)
class _Due:
    lease: Lease
    namespace: str
    tuning_for: Callable[[str], Tuning]  # takes the interface's name
    own_keys: Collection[str]


class Tuner:
    def __init__(self) -> None:
        self._due: dict[str, _Due] = {}  # by endpoint
        self._own_keys: dict[str, Collection[str]] = {}

    def spare(self, endpoint: str, keys: Collection[str]) -> None:
        """Docker sets these on the link at its user's request."""
        self._own_keys[endpoint] = keys

    def expect(self, lease: Lease, namespace: str, tuning_for: Callable[[str], Tuning]) -> None:
        """At the Join."""
        if not tuning_for(FIRST_INTERFACE).sysctls:
            return
        due = _Due(lease, namespace, tuning_for, self._own_keys.get(lease.owner.name, ()))
        if _is_there(namespace):
            self._due[lease.owner.name] = due
        else:
            threading.Thread(target=_follow, args=(due,), daemon=True).start()

    def catch_up(self, endpoint: str) -> None:
        """At each later call. A failure stays due, since Docker heeds it in only some of them."""
        if (due := self._due.get(endpoint)) and _tuned(due):
            self._due.pop(endpoint, None)

    def forget(self, lease: Lease) -> None:
        self._due.pop(lease.owner.name, None)
        self._own_keys.pop(lease.owner.name, None)


def _is_there(namespace: str) -> bool:
    with suppress(OSError), open(namespace, "rb") as file:
        return netns.is_network_namespace(file.fileno())
    return False


def _follow(due: _Due) -> None:
    try:
        for _attempt in retry.attempts(_PAUSE, _PAUSE, tries=_TRIES):
            if not veth.exists(due.lease.link) or _tuned(due):
                return
    except VpcnetError as error:
        if veth.exists(due.lease.link):
            log.error("%s runs without its sysctls: %s", due.lease.holder, error)


def _tuned(due: _Due) -> bool:
    """False until Docker has named and addressed the link."""
    if veth.exists(loose_end_of(due.lease.link)):
        return False
    with netns.entered_by_path(due.namespace) as is_host, Netlink() as inside:
        link = None if is_host else container_end.holder_of(inside, due.lease.address)
        if link is None:
            return False
        own = {key.lower().replace(".", "/").replace("/ifname/", f"/{link.name}/") for key in due.own_keys}
        sysctls = Tuning(sysctls=tuple(each for each in due.tuning_for(link.name).sysctls if each.path not in own))
        if link.name == FIRST_INTERFACE:
            sysctls = own_sysctls.spared(sysctls, _DOCKERS_OWN)
        tune.apply(sysctls, link.name)
    return True
