"""Find the Nomad task that Docker is starting on a network of ours. Nomad labels each with its allocation's id."""

from __future__ import annotations

from ...errors import InvalidInput, VpcnetError
from ...node import pool_choice
from ...pool.settings import Settings
from ..nomad_tasks import REMEDY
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
            f"{REMEDY}"
        )
