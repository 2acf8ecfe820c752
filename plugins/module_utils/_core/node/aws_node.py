"""aws-node hands out every secondary address of the instance, ours included, so the two never run together."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..datapath.linux import routing
from ..errors import StoreDamaged, VpcnetError
from ..pool import link_names
from ..pool.model import Lease, NodeState
from ..store.database import Store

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
_LISTENING = "0A"
_ABSENCE_HOLDS = 5  # seconds

# Lists leases where aws-node reads at its start which addresses are taken. aws_node/ knows that file's format.
WriteCheckpoint = Callable[[Iterable[Lease]], None]


class Guard:
    """Keeps the pool out of aws-node's way. On a node that was taken over, it may come back by accident at any moment.

    `reader` reads the same file as `store`, and waits for no writer. `adopts_pods` is as for a Session.
    """

    def __init__(self, store: Store, reader: Store, *, adopts_pods: bool) -> None:
        self.seen_conflict: str | None = None  # what watch() last found; the agent does no work while there is one
        self._store = store
        self._reader = reader
        self._adopts_pods = adopts_pods
        self._absent_until = 0.0
        self._writing = threading.Lock()
        self._written_at = 0.0
        self._written: Mapping[str, Lease] | None = None

    def conflict(self, node: NodeState | None) -> str | None:
        """aws-node is in the pool's way while it runs, and then for as long as it has left a pod behind."""
        if is_running():
            return _RUNNING
        return _stray_pod_message(node)

    def watch(self, node: NodeState | None) -> None:
        self.seen_conflict = self.conflict(node)

    def before_write(self) -> None:
        """For a session. Looking for aws-node's process reads all of /proc, so that answer serves for a few seconds."""
        if time.monotonic() >= self._absent_until:
            refuse_if_running()
            self._absent_until = time.monotonic() + _ABSENCE_HOLDS
        if self._adopts_pods:
            return
        with suppress(StoreDamaged):
            if stray := _stray_pod_message(self._reader.read()):
                raise VpcnetError(stray)

    def before_use(self, write: WriteCheckpoint) -> None:
        """For a new container: either aws-node starts after this and finds its lease, or it is seen here."""
        asked_at = time.monotonic()
        with self._writing:
            if self._written_at < asked_at:  # starts that come together share one write
                self._list_leases(write)

    def follow(self, node: NodeState, write: WriteCheckpoint) -> None:
        if node.adopted_prefix and node.leases != self._written:
            self.before_use(write)

    def _list_leases(self, write: WriteCheckpoint) -> None:
        began = time.monotonic()
        node = self._store.read()
        if node is None or not node.adopted_prefix:
            return
        if conflict := self.conflict(node):  # its entries for its own pods would be overwritten
            raise VpcnetError(conflict)
        write(node.leases.values())
        refuse_if_running()
        self._written_at, self._written = began, node.leases


def is_running() -> bool:
    """Only root on the host's network counts, or any container could stop the pool by taking the name."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_bytes().strip() == _PROCESS.encode() and _is_roots_on_our_network(name.parent):
                return True
    with open("/proc/net/tcp") as table:
        table.readline()  # the headings
        for line in table:
            row = line.split()
            address, state, user = row[1], row[3], row[7]
            if state != _LISTENING:  # listeners come first, and the rest can be very long
                break
            if address.endswith(_INTROSPECTION_PORT) and user == "0":
                return True
    return False


def _is_roots_on_our_network(process: Path) -> bool:
    try:
        return process.stat().st_uid == 0 and (process / "ns/net").samefile("/proc/self/ns/net")
    except PermissionError:  # a security module hides its namespace
        return True


def refuse_if_running() -> None:
    if is_running():
        raise VpcnetError(_RUNNING)


def _stray_pod_message(node: NodeState | None) -> str | None:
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
