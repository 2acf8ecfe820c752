"""Give leases the names and ids of Docker's containers, which no call to a driver has."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from ...errors import VpcnetError
from ...messages import label
from ...pool.model import Lease, NodeState
from ...store.database import Store
from . import engine
from .engine import Container


def is_nameless(lease: Lease) -> bool:
    return lease.runtime_moves_link and not lease.container


def learn_meanwhile(store: Store, network: str, endpoint: str) -> None:
    """At a Join, since a container that crashes is gone a moment later. The watch names those that this misses."""

    def learn() -> None:
        with suppress(VpcnetError):
            if name := engine.names_on(network, prompt=True).get(endpoint):
                for container in engine.named(name):
                    _give(store, {endpoint: container})

    threading.Thread(target=learn, daemon=True).start()


def learn_from(store: Store, containers: Iterable[Container]) -> None:
    _give(store, {endpoint["EndpointID"]: each for each in containers for endpoint in each.networks.values()})


def _give(store: Store, by_endpoint: Mapping[str, Container]) -> None:
    def with_names(node: NodeState) -> NodeState:
        named = {}
        for address, lease in node.leases.items():
            if is_nameless(lease) and (container := by_endpoint.get(lease.owner.name)):
                named[address] = replace(lease, label=label(container.name), container=container.id)
        return replace(node, leases={**node.leases, **named}) if named else node

    store.update(with_names, synced=False)
