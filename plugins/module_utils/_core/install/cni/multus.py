"""Multus sits in front of a cluster's network: the runtime calls it, and it calls the network that it was given."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from .conflist import Conflist


def delegates_to(front: Conflist, network: Conflist, filename: str) -> bool:
    """Whether pods' first interface comes from this network, which is in the file of this name."""
    for plugin in _of_multus(front):
        delegates = plugin.get("delegates")
        copies = [Conflist(each) for each in delegates if isinstance(each, dict)] if isinstance(delegates, list) else []
        if any((copy.name, copy.types[:1]) == (network.name, network.types[:1]) for copy in copies[:1]):
            return True
    return names_file(front, filename) or any(each.get("clusterNetwork") == network.name for each in _of_multus(front))


def names_file(front: Conflist, filename: str) -> bool:
    """Its daemon sees the folder under another path, such as /host/etc/cni/net.d."""
    return any(PurePath(str(each.get("clusterNetwork"))).name == filename for each in _of_multus(front))


def _of_multus(front: Conflist) -> Iterator[dict[str, Any]]:
    return (plugin for plugin in front.plugins if plugin.get("type") in ("multus", "multus-shim"))
