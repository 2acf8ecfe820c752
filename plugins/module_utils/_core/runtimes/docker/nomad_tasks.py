"""Keep Nomad's tasks from our Docker networks while namespaces choose pools.

A task of the driver `docker` may name any network as its `network_mode`. Docker then asks us as it does for the node's
root, and no label that a job cannot forge tells the namespace. But Nomad always sets the one with the allocation's id.
"""

from __future__ import annotations

from ...errors import InvalidInput, VpcnetError
from ...node import pool_choice
from ...pool.settings import Settings
from . import engine, networks

_OF_NOMAD = "com.hashicorp.nomad.alloc_id"
_PATIENCE = 0.25


def refuse_if_one_starts(settings: Settings) -> None:
    """Docker is silent about a container while it starts it, so one that Nomad has left behind stops no other."""
    if not pool_choice.has_namespaces(settings):
        return
    try:
        tasks = engine.stopped_with_label(_OF_NOMAD)
    except VpcnetError:
        if engine.has_answered():
            raise
        return  # a daemon that starts answers nothing, and restarts no task of Nomad's
    on_ours = [task for task in tasks if task.networks and networks.count_of_our_driver(task.networks)]
    for task in engine.silent_about(on_ours, _PATIENCE, _PATIENCE):
        raise InvalidInput(
            f"Nomad is starting {task.name} on a Docker network of ours, where its namespace cannot choose its pool: "
            'take network_mode out of that task, and give its group network { mode = "cni/vpcnet" }'
        )
