"""Learn which addresses Docker's containers have chosen before they ask, so that no other container gets one first."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...errors import VpcnetError
from ...pool.leases import chosen
from ...store.database import Store
from . import engine, networks
from .engine import Container


def learn_of_new(store: Store) -> None:
    """Compose creates all of a project's containers, and then starts them in any order."""
    with suppress(VpcnetError):  # a daemon that starts answers nothing, and starts only containers that have run
        learn_from(store, engine.never_started())


def learn_from(store: Store, containers: Iterable[Container]) -> None:
    asked = [choice for container in containers for choice in chosen_by(container)]
    if not asked:
        return
    ours = [each for each in networks.networks(prompt=True) if each.has_our_addresses]
    addresses = [address for network, address in asked if any(each.is_known_as(network) for each in ours)]
    store.update(lambda node: chosen.remember(node, addresses, time.time()), synced=False)


def chosen_by(container: Container) -> Iterator[tuple[str, str]]:
    """Each network on which it has chosen an address, with that address."""
    for network, endpoint in container.networks.items():
        if address := (endpoint.get("IPAMConfig") or {}).get("IPv4Address"):
            yield network, address
