"""Which pool of ours a user's own Docker network has, by `--opt pool` or `--ipam-opt pool`.

A request for an address has only the id that our IPAM driver gave at RequestPool, and that call has only the IPAM
options. So their pool goes into the id. `--opt` comes with the next call, CreateNetwork, which lacks the id but has the
gateway that we named with it. On a node with named pools, each network therefore gets an id and a gateway of its own,
and its pool is noted under that id. No container uses this gateway.
"""

from __future__ import annotations

import os
import random
from contextlib import suppress

from ... import paths
from ...errors import InvalidInput, NotReady, VpcnetError
from ...files import write_atomically
from ...node import pool_choice
from ...pool.tags import DEFAULT_POOL
from . import networks, protocol

_NOTES = paths.STATE_DIR / "docker-pools"
_GATEWAYS = [f"169.254.192.{last}" for last in range(1, 255)]


class UsersPools:
    """Shared by the agent's threads."""

    def __init__(self) -> None:
        self._unused = random.sample(_GATEWAYS, len(_GATEWAYS))  # a restarted agent does not repeat the last one's
        self._offered: dict[str, protocol.UsersId] = {}  # by gateway

    def offer(self, pool: str) -> tuple[protocol.UsersId, str]:
        """The id and the gateway for a new network, whose IPAM options name this pool or none."""
        gateway = self._unused.pop(0)
        self._unused.append(gateway)
        offered = self._offered[gateway] = protocol.UsersId(pool, "" if pool else os.urandom(8).hex())
        return offered, gateway

    def note(self, request: protocol.CreateNetwork) -> None:
        offered = self._offered.pop(request.gateway, None)
        if offered is None:
            if request.gateway and request.pool not in ("", DEFAULT_POOL):
                raise NotReady("the agent has lost sight of this network, and so of its pool: create it again")
        elif offered.key:
            _NOTES.mkdir(exist_ok=True)
            write_atomically(_NOTES / offered.key, f"{request.pool}\n".encode())
        elif request.pool not in ("", offered.pool):
            raise InvalidInput(f"the network has the pools {request.pool} and {offered.pool}: keep one")


def pool_for(given: protocol.UsersId) -> str:
    """Empty if the network names none. Where the note is lost, Docker may still leave no doubt."""
    if not given.key:
        return given.pool
    with suppress(OSError):
        if (noted := (_NOTES / given.key).read_text()).endswith("\n"):
            return noted.strip()
    lost = f"the pool of this network is no longer noted in {_NOTES}"
    try:
        possible = {pool_choice.named_in(each.options) for each in networks.of_users() if not each.ipam_options}
    except VpcnetError as error:
        raise NotReady(f"{lost}, and {error}") from None
    if len(possible) != 1:
        raise NotReady(f"{lost}: remove the network, and create it again")
    return possible.pop()


def forget(given: protocol.UsersId) -> None:
    if given.key:
        (_NOTES / given.key).unlink(missing_ok=True)
