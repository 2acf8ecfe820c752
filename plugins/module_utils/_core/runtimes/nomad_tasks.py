"""A Nomad task can name an engine's network as its `network_mode`. The engine then asks us as it does for root.

Nothing that a job cannot forge tells the task's namespace. So it is refused while namespaces choose pools.
"""

from __future__ import annotations

import re

from ..errors import InvalidInput
from ..node import pool_choice
from ..pool.settings import Settings

ALLOCATION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# The driver `podman` names a container after its task and its allocation, and a job cannot change that.
_OF_THE_DRIVER_PODMAN = re.compile(rf".+-{ALLOCATION_ID.pattern}")
REMEDY = 'take network_mode out of that task, and give its group network { mode = "cni/vpcnet" }'


def refuse_podmans(settings: Settings, container_name: str) -> None:
    if pool_choice.has_namespaces(settings) and _OF_THE_DRIVER_PODMAN.fullmatch(container_name):
        raise InvalidInput(
            f"{container_name!r:.200} is named as Nomad's tasks are, and their namespace cannot choose their pool on a "
            f"podman network: {REMEDY}. If it is no task, give it a name that does not end in a UUID"
        )
