"""Multus sits in front of a cluster's network: the runtime calls it, and it calls the network that it was given."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .conflist import MAIN, Conflist
from .desired_config import staged


def delegates_to(front: Conflist, network: Conflist, filename: str) -> bool:
    """Whether pods' first interface comes from this network, whose file has this name while it is active."""
    for plugin in _of_multus(front):
        delegates = plugin.get("delegates")
        if isinstance(delegates, list) and delegates and isinstance(delegates[0], dict):
            copy = Conflist(delegates[0])
            return copy.main_type == network.main_type and (copy.name == network.name or copy.main_type == MAIN)
    return cluster_network(front) in (network.name, filename, staged(Path(filename)).name)


def cluster_network(front: Conflist) -> str | None:
    """The name of a network or of its file. Multus's daemon sees the folder under another path, such as /host/etc."""
    named = (plugin.get("clusterNetwork") for plugin in _of_multus(front))
    return next((Path(each).name for each in named if isinstance(each, str)), None)


def _of_multus(front: Conflist) -> Iterator[dict[str, Any]]:
    return (plugin for plugin in front.plugins if plugin.get("type") in ("multus", "multus-shim"))
