"""aws-node hands out every secondary address of the instance, ours included, so the two never run together."""

from __future__ import annotations

import itertools
from contextlib import suppress
from pathlib import Path

from ..errors import VpcnetError

HOW_TO_STOP = (
    "Take the node out of its DaemonSet: run `kubectl -n kube-system edit daemonset aws-node` once, to add "
    "{key: vpcnet/takeover, operator: DoesNotExist} to the matchExpressions of each of its nodeSelectorTerms, and "
    "`kubectl label node NAME vpcnet/takeover=true` for this node."
)
_PROCESS = "aws-k8s-agent"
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


def conflict_message() -> str | None:
    if not is_running():
        return None
    return (
        f"aws-node ({_PROCESS}) is running on this node and would lease the same addresses: "
        "take the node out of its DaemonSet first"
    )


def refuse_if_running() -> None:
    if message := conflict_message():
        raise VpcnetError(message)
