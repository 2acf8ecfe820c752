"""Find out which container asks for an address, so that one which starts again can have its last.

No call says so. But Docker holds a container's lock while it starts or connects it, and answers questions about all the
others. So the one that asks is always among those that it is silent about.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence

from ...errors import VpcnetError
from ...pool.model import EndedLease
from . import engine
from .engine import Container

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
        served = set(engine.names_on(network, prompt=True).values())
        possible = [each for each in engine.containers(prompt=True) if each.name not in served]
        possible = [each for each in possible if not _is_elsewhere(each, network)]
        names = [each.name for each in engine.silent_about(possible, _PATIENCE + _FOR_EACH * len(possible), _GLANCE)]
        # Containers that crash in step cannot be told apart. None serves anybody, so they share their addresses.
        if names and (restarting & looping).issuperset(names):
            return *names, *sorted(looping & served)
        return tuple(names) if len(names) == 1 else ()


def _is_elsewhere(container: Container, network: str) -> bool:
    """A stopped container asks only on its own networks. Docker knows their names and ids once it has run."""
    ids = [endpoint.get("NetworkID") for endpoint in container.networks.values()]
    return container.is_stopped and all(ids) and network not in (*ids, *container.networks)
