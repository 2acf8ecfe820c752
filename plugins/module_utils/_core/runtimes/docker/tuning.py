"""Set a Docker container's sysctls. Its namespace appears only after Docker's last call, so a thread waits for it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from ... import retry
from ...datapath.linux import container_end, veth
from ...datapath.model import loose_end_of
from ...errors import VpcnetError
from ...interface_names import FIRST_INTERFACE
from ...kernel import netns
from ...kernel.netlink import Netlink
from ...pool.model import Lease
from ...tuning.apply import tune
from ...tuning.settings import Tuning

log = logging.getLogger("vpcnet")

_PAUSE, _TRIES = 0.002, 60_000  # Docker needs some tens of milliseconds more before it starts the first process


def follow(lease: Lease, namespace: str, tuning_for: Callable[[str], Tuning]) -> None:
    """`tuning_for` takes the interface's name."""
    if tuning_for(FIRST_INTERFACE).sysctls:
        threading.Thread(target=_tune, args=(lease, namespace, tuning_for), daemon=True).start()


def _tune(lease: Lease, namespace: str, tuning_for: Callable[[str], Tuning]) -> None:
    try:
        for _attempt in retry.attempts(_PAUSE, _PAUSE, tries=_TRIES):
            if not veth.exists(lease.link):
                return
            is_taken = not veth.exists(loose_end_of(lease.link))
            if is_taken and _tuned(lease, namespace, tuning_for):
                return
    except VpcnetError as error:
        if veth.exists(lease.link):
            log.error("%s runs without its sysctls: %s", lease.holder, error)


def _tuned(lease: Lease, namespace: str, tuning_for: Callable[[str], Tuning]) -> bool:
    """False until Docker has named and addressed the link."""
    with netns.entered_by_path(namespace) as is_host, Netlink() as inside:
        link = None if is_host else container_end.holder_of(inside, lease.address)
        if link:
            tune.apply(Tuning(sysctls=tuning_for(link.name).sysctls), link.name)
    return link is not None
