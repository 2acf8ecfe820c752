"""Undo a prune. Docker deletes any network without a running container, and a driver cannot refuse.

A network that is made again has a new id, and a stopped container looks for the old one. Connecting it again makes it
look for the name.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress

from ...errors import VpcnetError
from .. import record
from . import engine, networks
from .engine import Container
from .protocol import MAC_OPTION

log = logging.getLogger("vpcnet")

_HOLD_SECONDS = 10.0
_CHOSEN_BY_USERS = ("IPAMConfig", "Aliases", "Links", "DriverOpts", "GwPriority")

_restoring = threading.Lock()


def hold_up(deleted: str) -> None:
    """While Docker waits for our answer to a deletion, so that all is back when the prune ends.

    A container that starts at this moment waits for the deletion, and we would wait for that container. So the wait
    has a limit, and the agent's watch finishes the rest.
    """

    def work() -> None:
        with suppress(VpcnetError):
            restore(deleted)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(_HOLD_SECONDS)


def restore(deleted: str = "") -> None:
    with _restoring:
        present = {each.name for each in networks.networks() if each.id != deleted}
        if not present.issuperset(record.read().docker):  # a play that deletes a network holds the lock meanwhile
            for name in networks.create_missing(lambda: record.read().docker):
                log.info("create Docker's network %s", name)
        for container, name in list(stranded()):
            _connect_again(container, name)
            log.info("connect Docker's container %s to the new network %s", container.name, name)


def stranded() -> Iterator[tuple[Container, str]]:
    """The stopped containers that name an earlier network of ours, each with the network's name."""
    wanted = record.read().docker
    present = networks.networks() if wanted else []
    ids = {each.id for each in present}
    names = [each.name for each in present if each.is_ours and each.name in wanted]
    for container in engine.containers(stopped=True) if names else ():
        for name in names:
            known_as = container.networks.get(name, {}).get("NetworkID")
            if known_as and known_as not in ids:
                yield container, name


def _connect_again(container: Container, name: str) -> None:
    """That replaces a stopped container's settings for the network, so we pass on what its user chose."""
    details = engine.call("GET", f"/containers/{container.id}/json")
    before = details["NetworkSettings"]["Networks"].get(name)
    if before is None:  # its user has just disconnected it
        return
    settings = {key: before[key] for key in _CHOSEN_BY_USERS if before.get(key)}
    if details["HostConfig"]["NetworkMode"] == name and details["Config"].get("MacAddress"):
        mac = settings["MacAddress"] = details["Config"]["MacAddress"]
        settings["DriverOpts"] = {**settings.get("DriverOpts", {}), MAC_OPTION: mac}
    engine.call("POST", f"/networks/{name}/connect", {"Container": container.id, "EndpointConfig": settings})
