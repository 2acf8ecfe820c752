"""Find out which container asks for an address, so that one which starts again can have its last.

No call says so. But Docker holds a container's lock while it starts or connects it, and answers questions about all the
others. So the one that asks is always among those that it is silent about.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence

from ...errors import VpcnetError
from ...pool.model import EndedLease
from . import engine, networks
from .engine import Container
from .protocol import USERS_POOL

log = logging.getLogger("vpcnet")

_GLANCE = 0.02
_PATIENCE, _FOR_EACH = 0.25, 0.002
_CRASHED_WITHIN = 10.0  # Docker, too, takes a container for started only after so long


class Askers:
    def __init__(self) -> None:
        self._looping: set[str] = set()  # the names of containers that have crashed at their start

    def predecessors(self, network: str, cooling: Sequence[EndedLease]) -> tuple[str, ...]:
        """The names of the containers whose cooling address this request may have, the best first."""
        lifetimes = {}
        for each in cooling:
            if each.lease and each.lease.runtime_moves_link and each.lease.label:
                lifetimes[each.lease.label] = each.ended - each.started
        if not lifetimes:
            self._looping = set()
            return ()
        try:
            return self._among(network, lifetimes)
        except VpcnetError as error:
            log.debug("%s", error)
            return ()

    def _among(self, network: str, lifetimes: dict[str, float]) -> tuple[str, ...]:
        stopped = engine.containers(stopped=True, prompt=True)
        restarting = {each.name for each in stopped if each.state == "restarting"}
        lasted = {name for name, seconds in lifetimes.items() if seconds >= _CRASHED_WITHIN}
        self._looping = looping = (restarting | (self._looping & lifetimes.keys())) - lasted
        suspects = [each for each in stopped if each.name in lifetimes or each.name in restarting]
        if not engine.silent_about(suspects, _GLANCE, _GLANCE):
            return ()
        keys = _of_suspects(suspects) if network == USERS_POOL else [network]
        on_network = {key: set(engine.names_on(key, prompt=True).values()) for key in keys}
        served = set().union(*on_network.values())
        possible = [each for each in engine.containers(prompt=True) if _may_ask(each, on_network, network)]
        names = [each.name for each in engine.silent_about(possible, _PATIENCE + _FOR_EACH * len(possible), _GLANCE)]
        # Containers that crash in step cannot be told apart. None serves anybody, so they share their addresses.
        if names and (restarting & looping).issuperset(names):
            return *names, *sorted(looping & served)
        return tuple(names) if len(names) == 1 else ()


def _of_suspects(suspects: Sequence[Container]) -> list[str]:
    """The request may be for any network of a user's. Only those matter on which a suspect could be asking."""
    keys = {key for each in suspects for key in each.networks}
    return [each.name for each in networks.of_users() if any(map(each.is_known_as, keys))]


def _may_ask(container: Container, on_network: Mapping[str, Collection[str]], pool: str) -> bool:
    """A stopped container asks only on its own networks. Docker knows their names and ids once it has run."""
    waiting_on = [key for key, names in on_network.items() if container.name not in names]
    ids = [endpoint.get("NetworkID") for endpoint in container.networks.values()]
    if container.is_stopped and all(ids):
        is_suspect = not on_network.keys().isdisjoint({*ids, *container.networks})
        if is_suspect or pool != USERS_POOL:
            return any(key in ids or key in container.networks for key in waiting_on)
    return len(waiting_on) == len(on_network)
