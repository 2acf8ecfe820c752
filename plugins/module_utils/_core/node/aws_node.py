"""aws-node hands out every secondary address of the instance, ours included, so the two never run together."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..errors import NotReady, StoreDamaged, VpcnetError
from ..pool.events import lifecycle
from ..pool.model import Lease, NodeState
from ..store.database import Store
from . import aws_node_traces as traces

log = logging.getLogger("vpcnet")

HOW_TO_STOP = (
    "Take the node out of its DaemonSet: run `kubectl -n kube-system edit daemonset aws-node` once, to add "
    "{key: vpcnet/takeover, operator: DoesNotExist} to the matchExpressions of each of its nodeSelectorTerms, and "
    "`kubectl label node NAME vpcnet/takeover=true` for this node."
)
_PROCESS = "aws-k8s-agent"
_RUNNING = (
    f"aws-node ({_PROCESS}) is running on this node and would lease the same addresses: "
    "take the node out of its DaemonSet, and then run vpcnet.cni.takeover"
)
_INTROSPECTION_PORT = f":{61679:04X}"
_LISTENING = "0A"
_ABSENCE_HOLDS = 5  # seconds

# Lists leases where aws-node reads at its start which addresses are taken. aws_node/ knows that file's format.
WriteCheckpoint = Callable[[Iterable[Lease]], None]


class Guard:
    """Keeps the pool out of aws-node's way. It may come to a node, or come back, by accident at any moment.

    `reader` reads the same file as `store`, and waits for no writer. `adopts_pods` is as for a Session.
    """

    def __init__(self, store: Store, reader: Store, *, adopts_pods: bool) -> None:
        self.seen_conflict: str | None = None  # what watch() last found; the agent does no work while there is one
        self._store = store
        self._reader = reader
        self._adopts_pods = adopts_pods
        self._absent_until = 0.0
        self._watching = threading.Lock()
        self._writing = threading.Lock()
        self._written_at = 0.0
        self._written: Mapping[str, Lease] | None = None

    def conflict(self, node: NodeState | None) -> str | None:
        """aws-node is in the pool's way while it runs, and then for as long as it has left a pod behind."""
        if is_running():
            return _RUNNING
        return _stray_pod_message(node)

    def watch(self, node: NodeState | None) -> None:
        """The pool doubts what it knows as soon as aws-node is seen, in case of a reboot, and anew once it goes."""
        with self._watching:
            stamp, conflict = traces.new_checkpoint(), self.conflict(node)
            was_in_the_way = bool(self.seen_conflict)
            if conflict:
                self.seen_conflict = conflict
                if node and not was_in_the_way:
                    self._doubt()
                return
            if node and (stamp or was_in_the_way):
                self._doubt()
                log.warning("aws-node has run on this node, so read EC2, and let every idle address cool")
            if node and stamp:
                traces.note_accounted_for(stamp)
            self.seen_conflict = None

    def before_lease(self) -> None:
        """aws-node may have come and gone since the last look."""
        if not self._adopts_pods and traces.new_checkpoint():
            self.watch(self._store.read())
            if conflict := self.seen_conflict:
                raise NotReady(conflict)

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

    def _doubt(self) -> None:
        self._store.update(lambda node: lifecycle.after_another_allocator(node, time.time()))

    def _list_leases(self, write: WriteCheckpoint) -> None:
        began = time.monotonic()
        node = self._store.read()
        if node is None or not node.adopted_prefix:
            return
        if conflict := self.conflict(node):  # its entries for its own pods would be overwritten
            raise VpcnetError(conflict)
        if traces.new_checkpoint():  # the only sign of it would be overwritten
            self.watch(node)
            raise NotReady("aws-node has just run on this node, and the pool has yet to read EC2: try again")
        write(node.leases.values())
        refuse_if_running()
        self._written_at, self._written = began, node.leases


def processes() -> Iterator[Path]:
    """Their folders in /proc. Only root on the host's network counts, or any container could stop the pool."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_bytes().strip() == _PROCESS.encode() and _is_roots_on_our_network(name.parent):
                yield name.parent


def is_running() -> bool:
    if any(processes()):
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


def leftovers() -> str | None:
    """What only a takeover puts right, although the pool can work beside it."""
    if conflist := traces.conflist_in_front():
        return f"no pod can start, since aws-node has put {conflist} in front of ours: run vpcnet.cni.takeover"
    if traces.has_left_rules():
        return "aws-node has left its rules on this node, and perhaps ENIs and addresses: run vpcnet.cni.takeover"
    return None


def _stray_pod_message(node: NodeState | None) -> str | None:
    """The pool takes the address of a pod that it does not know for free, and would lease it or return it to EC2."""
    if node is None or not (link := traces.stray_link(node)):
        return None
    if node.adopted_prefix:
        return f"aws-node has started a pod on the link {link} since the takeover: run vpcnet.cni.takeover again"
    return f"aws-node has given one of the pool's addresses to the pod on the link {link}: run vpcnet.cni.takeover"
