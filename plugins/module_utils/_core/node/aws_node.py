"""aws-node hands out every secondary address of the instance, ours included, so the two never run together."""

from __future__ import annotations

import itertools
from contextlib import suppress
from pathlib import Path

from ..datapath.linux import routing
from ..errors import VpcnetError
from ..pool import link_names
from ..pool.model import NodeState

HOW_TO_STOP = (
    "Take the node out of its DaemonSet: run `kubectl -n kube-system edit daemonset aws-node` once, to add "
    "{key: vpcnet/takeover, operator: DoesNotExist} to the matchExpressions of each of its nodeSelectorTerms, and "
    "`kubectl label node NAME vpcnet/takeover=true` for this node."
)
_PROCESS = "aws-k8s-agent"
_RUNNING = (
    f"aws-node ({_PROCESS}) is running on this node and would lease the same addresses: "
    "take the node out of its DaemonSet first"
)
_INTROSPECTION_PORT = f":{61679:04X}"


def is_running() -> bool:
    """Only root on the host's network counts, or any container could stop the pool by taking the name."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_bytes().strip() == _PROCESS.encode() and _is_roots_on_our_network(name.parent):
                return True
    with open("/proc/net/tcp") as table:
        # Listeners come first, and the rest can be very long.
        rows = (line.split() for line in itertools.islice(table, 1, None))
        listeners = itertools.takewhile(lambda row: row[3] == "0A", rows)
        return any(row[1].endswith(_INTROSPECTION_PORT) and row[7] == "0" for row in listeners)


def _is_roots_on_our_network(process: Path) -> bool:
    try:
        return process.stat().st_uid == 0 and (process / "ns/net").samefile("/proc/self/ns/net")
    except PermissionError:  # a security module hides its namespace
        return True


def refuse_if_running() -> None:
    if is_running():
        raise VpcnetError(_RUNNING)


def conflict_message(node: NodeState | None) -> str | None:
    """aws-node is in the pool's way while it runs, and then for as long as it has left a pod behind."""
    return _RUNNING if is_running() else stray_pod_message(node)


def stray_pod_message(node: NodeState | None) -> str | None:
    """The pool takes the address of a pod that it does not know for free, and would lease it or return it to EC2."""
    if node and node.adopted_prefix and (link := stray_link(node.adopted_prefix)):
        return f"aws-node has started a pod on the link {link} since the takeover: run vpcnet.cni.takeover again"
    return None


def stray_link(prefix: str) -> str | None:
    """A pod's link that the pool neither made nor adopted. Ours have the gateway before they are up, then an alias."""
    links = routing.node_links()
    ours = routing.with_gateway(links)
    for name, link in links.items():
        if link_names.prefix_of(name) == prefix and link.up and not (link.alias or name in ours):
            again = routing.node_links().get(name)  # one of ours may have just gone, or been made anew
            if again and again.index == link.index:
                return name
    return None
