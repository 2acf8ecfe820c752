"""Give leases the names of Docker's containers, which no call to a driver has."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ...errors import VpcnetError
from ...messages import label
from ...pool.model import Lease, NodeState
from ...store.database import Store
from . import engine


def is_nameless(lease: Lease) -> bool:
    return lease.runtime_moves_link and not lease.label


def learn_meanwhile(store: Store, network: str) -> None:
    """At a Join, since a container that crashes is gone a moment later. The watch names those that this misses."""

    def learn() -> None:
        with suppress(VpcnetError):
            _give(store, engine.names_on(network, prompt=True))

    threading.Thread(target=learn, daemon=True).start()


def learn_all(store: Store) -> None:
    names = {}
    for container in engine.containers():
        for endpoint in container.networks.values():
            names[endpoint["EndpointID"]] = container.name
    _give(store, names)


def _give(store: Store, names: Mapping[str, str]) -> None:
    def with_names(node: NodeState) -> NodeState:
        named = {}
        for address, lease in node.leases.items():
            if is_nameless(lease) and lease.owner.name in names:
                named[address] = replace(lease, label=label(names[lease.owner.name]))
        return replace(node, leases={**node.leases, **named}) if named else node

    store.update(with_names, synced=False)
