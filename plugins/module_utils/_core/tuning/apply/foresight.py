"""Refuse a host's tuning before the roles that come ahead of it have changed anything."""

from __future__ import annotations

import errno
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...errors import InvalidInput, KernelError
from ...kernel import netns, sysctl
from ..host import HostTuning
from ..settings import Sysctl
from . import eni_guard, host_tuning, pieces, tune
from .eni_guard import NodePool
from .pieces import Piece

_OF_CONNTRACK = re.compile("net/(netfilter/|nf_conntrack_max)")
_WITH_CONNTRACK = "net/netfilter/nf_conntrack_max"
_ENI_NAME = re.compile(r"eth\d+|en[aops][a-z\d]+|enX\d+")
_LOWEST_PORT = "net/ipv4/ip_unprivileged_port_start"  # it bounds ip_local_port_range


@dataclass(frozen=True)
class ComingPool:
    """The node's pool as the play will leave it."""

    now: NodePool
    has_ipv6: bool
    has_pool: bool = True

    def manages_eni(self, mac: str) -> bool:
        return self.now.manages_eni(mac)


def refuse(wanted: HostTuning, pool: NodePool, *, enis_may_come: bool) -> None:
    """Changes nothing. A setting that the pool may yet bring into being is left to the role."""
    targets = host_tuning.targets_of(wanted)
    eni_guard.guard(targets, pool)
    due: list[Sysctl] = []
    for piece in pieces.split(targets):
        if not piece.exists() and _may_come(piece, wanted, enis_may_come=enis_may_come):
            continue
        tune.check(piece.tuning, piece.ifname)
        if tune.differences(piece.tuning, piece.ifname):
            due += piece.tuning.sysctls
    if due:
        _try_values(due)


def _may_come(piece: Piece, wanted: HostTuning, *, enis_may_come: bool) -> bool:
    if not piece.link:
        return bool(_OF_CONNTRACK.match(piece.tuning.sysctls[0].path)) and not sysctl.mode(_WITH_CONNTRACK)
    if tune.find_link(piece.link):  # a larger MTU gives it IPv6
        return "mtu" in wanted.interfaces.get(piece.link, ())
    return enis_may_come and bool(_ENI_NAME.fullmatch(piece.link))


def _try_values(due: Sequence[Sysctl]) -> None:
    """In a throwaway namespace, as far as that has copies of its own. Some of netfilter's are the host's even there."""
    lowest_port = sysctl.read(_LOWEST_PORT)
    left = [each for each in due if not _OF_CONNTRACK.match(each.path)]
    with netns.throwaway() as namespace, netns.entered(namespace):
        with suppress(KernelError):
            sysctl.write(_LOWEST_PORT, lowest_port)
        # Some sysctls bound each other, so those refused get a second turn.
        for setting in [each for each in left if _is_invalid(each)]:
            if _is_invalid(setting):
                raise InvalidInput(
                    f"cannot set the sysctl {setting.path} to {setting.value!r}: give a value that it takes"
                )


def _is_invalid(setting: Sysctl) -> bool:
    """A link's setting is tried on the defaults for links."""
    path = re.sub(r"/conf/[^/]+/", "/conf/default/", setting.path)
    try:
        if sysctl.is_readable(path):  # or it is an order, such as route/flush
            sysctl.write(path, setting.value)
    except KernelError as error:
        return error.errno == errno.EINVAL
    return False
