"""What the node's end of a container's link is called.

Ours start with vpcn-, and every link so named is a container's. With the option link_prefix, and after a takeover,
pods' links have the names that aws-node and Calico give them. Those programs make such links too, so one is ours only
by its alias.
"""

from __future__ import annotations

import hashlib
import re

from .model import ANY_ETH, LINK_PREFIX, Lease, NodeState, Owner

POD_PREFIXES = ("eni", "cali")
HASH_DIGITS = 11
_POD_LINK = re.compile(f"({'|'.join(POD_PREFIXES)})[0-9a-f]{{{HASH_DIGITS}}}")


def of_pod(prefix: str, key: str) -> str:
    """For a pod, `key` is its namespace and its name with a dot between them."""
    return prefix + hashlib.sha1(key.encode(errors="replace"), usedforsecurity=False).hexdigest()[:HASH_DIGITS]


def prefix_of(name: str) -> str:
    """Empty unless a container's link can have this name."""
    if name.startswith(LINK_PREFIX):
        return LINK_PREFIX
    found = _POD_LINK.fullmatch(name)
    return found[1] if found else ""


def is_ours(name: str, alias: str) -> bool:
    """A finished link's alias is its network, its container and that one's interface."""
    return name.startswith(LINK_PREFIX) or (bool(prefix_of(name)) and alias.count("/") >= 2)


def lease_from_link(name: str, alias: str, addresses: tuple[str, ...], now: float) -> Lease:
    """For a lease that the store has lost. An alias says that the runtime moved the link by naming no interface."""
    network, _slash, rest = alias.partition("/")
    container, _slash, ifname = rest.partition("/")
    owner = Owner(container, network, ifname)
    return Lease("container", owner, addresses, now, link=name, runtime_moves_link=ifname == ANY_ETH)


def prefixes(node: NodeState | None) -> list[str]:
    """Of the links that the node's containers have or will get. Ours is always the first."""
    if node is None:
        return [LINK_PREFIX]
    others = {node.link_prefix}
    for lease in node.leases.values():
        if lease.is_container:
            others.add(prefix_of(lease.link))
    return [LINK_PREFIX, *sorted(others - {"", LINK_PREFIX})]
