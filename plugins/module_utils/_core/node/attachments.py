"""Give a container its address, link and ports, check them, and take them back.

Nothing here knows a container runtime. A front door in runtimes/ turns its runtime's protocol into an AttachRequest,
and the Attachment into a reply.
"""

from __future__ import annotations

import errno
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from .. import deadlines
from ..datapath.guards.program import Policy
from ..datapath.isolation import tables
from ..datapath.linux import multihoming, routing, veth
from ..datapath.model import alias_of, new_link_name
from ..errors import AlreadyAttached, InvalidInput, KernelError, NoAddress, NotAttached, StoreError, VpcnetError
from ..ip_addresses import IPV4
from ..kernel import conntrack, links, netns
from ..kernel.links import Link
from ..kernel.netlink import Netlink
from ..pool import link_names
from ..pool.addresses import members
from ..pool.leases import leasing
from ..pool.model import LINK_PREFIX, Lease, LeaseRequest, NodeState, Owner
from ..pool.reserved import custody
from ..pool.settings import Settings
from ..pool.tags import DEFAULT_POOL
from ..ports.mappings import PortMapping
from ..ports.published import PublishedPorts
from ..store.database import Store
from ..tuning.settings import Tuning
from . import container_link, leases
from .container_link import Attachment
from .departed import Departed
from .leases import Reservation
from .turns import Turns

log = logging.getLogger("vpcnet")

# A namespace is taken down some time after its last process, and its links with it.
_NAMESPACE_LINGERS = 2.0
# Docker asks for an address in one call, and for its link in the next.
_BETWEEN_TWO_STEPS = 10.0


@dataclass(frozen=True)
class AttachRequest:
    owner: Owner
    label: str = ""  # a name that people know the container by, such as its pod's
    tuning: Tuning = field(default_factory=Tuning)
    chosen: tuple[str, ...] = ()  # these very addresses, rather than any
    ports: tuple[PortMapping, ...] = ()
    predecessors: tuple[str, ...] = ()  # besides its label, the names of containers whose cooling address it may have
    pod_key: str = ""  # what aws-node would hash for the link's name; empty where it would make no such link
    only_reserved: bool = False
    runtime_moves_link: bool = False
    pool: str = DEFAULT_POOL
    port_binder: str = ""  # a runtime that may bind the ports itself
    workload: str = ""  # as in a LeaseRequest
    is_restored: bool = False
    guard_at_once: bool = True  # no plugin follows that wants the link without a qdisc

    def for_lease(self, node: NodeState | None) -> LeaseRequest:
        if node and self.pod_key and node.link_prefix:
            link = link_names.of_pod(node.link_prefix, self.pod_key)
        else:
            link = new_link_name(self.owner)
        return LeaseRequest(
            "container",
            self.owner,
            self.chosen,
            link,
            self.label,
            mtu=self.tuning.mtu or 0,
            only_reserved=self.only_reserved,
            runtime_moves_link=self.runtime_moves_link,
            pool=self.pool,
            workload=self.workload,
            is_restored=self.is_restored,
        )


@dataclass
class Attempt:
    """How far one request has got, and so what has to be undone if it fails."""

    request: AttachRequest
    waiting: bool = False
    reservation: Reservation | None = None
    connecting: bool = False


class Attachments:
    """Shared by the agent's threads. Calls for one owner run one after another.

    To attach a container, open an attempt(), call reserve() until it gives a lease, and then connect(). The two steps
    may also be in two attempts, for a runtime that asks for an address before it has a namespace.
    """

    def __init__(self, store: Store, guards: Callable[[], Policy] = Policy) -> None:
        self.ports = PublishedPorts()
        self.departed = Departed(store)
        self.on_release: list[Callable[[Lease], None]] = []  # each hears of a lease before its address is free
        self.turns = Turns()
        self._guards = guards
        self._store = store
        self._changed = threading.Condition()
        self._busy: set[Owner] = set()
        # Released addresses whose connections are still tracked, each with its last owner and the monotonic time.
        self._unflushed: dict[str, tuple[Owner | None, float]] = {}
        self._flushing = threading.Lock()

    @contextmanager
    def attempt(self, request: AttachRequest) -> Iterator[Attempt]:
        """All or nothing: if the body raises, even only in replying to the runtime, what it did here is undone."""
        attempt = Attempt(request)
        with self._working_on(request.owner):
            try:
                yield attempt
            except BaseException as error:
                self._undo(attempt, error)
                raise
        if attempt.reservation:
            log.info("lease %s to %s", attempt.reservation.lease.in_words, attempt.reservation.lease.holder)

    def refuse_duplicate(self, request: AttachRequest, namespace: int) -> None:
        owner = request.owner
        with netns.entered(namespace):
            if veth.exists(owner.ifname):
                raise AlreadyAttached(f"the namespace has an interface {owner.ifname} already")
        held = self._lease_of(owner)
        own = {new_link_name(owner)}
        if held:
            own.add(held.link)
        deadline = time.monotonic() + _NAMESPACE_LINGERS
        for name in own | {request.for_lease(self._store.read()).link}:
            while veth.exists(name):
                if time.monotonic() <= deadline:
                    time.sleep(0.02)
                elif name in own:
                    raise AlreadyAttached(f"{owner} is attached in another namespace")
                else:
                    namesake = f"another container of the name {request.label}, with the link {name},"
                    raise AlreadyAttached(f"{namesake} is attached in another namespace")

    def reserve(self, attempt: Attempt, settings: Settings, deadline: float) -> Lease | None:
        """Never waits. None means that no address is ready, and that one can come before the monotonic `deadline`."""
        until = deadlines.as_time_of_day(deadline)
        # connect() syncs the lease to the disk, while it makes the link.
        try:
            with self.turns.turn():
                wanted = self._lease_request(attempt.request)
                attempt.reservation = leases.reserve(self._store, settings, wanted, until, synced=False, last_try=False)
        except (NoAddress, InvalidInput):  # a container that has ended may hold what is needed
            self.collect(self.without_link())
            wanted = self._lease_request(attempt.request)
            attempt.reservation = leases.reserve(self._store, settings, wanted, until, synced=False)
        attempt.waiting = attempt.reservation is None
        return attempt.reservation.lease if attempt.reservation else None

    def take_over(self, attempt: Attempt, held: Lease) -> Lease:
        """In place of reserve(), for an address that was reserved before its owner was known."""
        with self._working_on(held.owner), self._store.edit(synced=False) as draft:
            if draft.node.leases.get(held.address) != held:
                raise NotAttached(f"{held.address} is no longer reserved for this container: start it again")
            draft.node, lease = leasing.hand_over(draft.node, held, attempt.request.for_lease(draft.node))
        attempt.reservation = Reservation(lease, is_new=True, was_cooling=True)  # it may have been
        return lease

    def connect(self, attempt: Attempt, lease: Lease, namespace: int | None) -> Attachment:
        """Without a namespace, the container's end stays on the node, and the runtime has to move and address it."""
        attempt.connecting = True
        with Netlink() as host, self._store.syncing():
            self._flush_for(lease)
            node = self._store.read()
            guards = self._guards() if attempt.request.guard_at_once else None
            mtu, table = node.mtu if node else 0, tables.for_start(node, lease, attempt.request.pool)
            with self.turns.turn():
                made = container_link.make(host, lease, namespace, attempt.request.tuning, mtu, guards, table)
            if made.has_other_links and node and namespace is not None:
                if custody.of(node, lease.address).elastic_ip:  # podman connects its networks in any order
                    container_link.send_by(made.container_end, namespace)
                _route_replies(namespace, node, lease)
            self.ports.publish(lease, attempt.request.ports, attempt.request.port_binder)
            links.change(host, made.host_end, alias=alias_of(lease.owner))
            # A rebuilt store finds only the links that had their alias at that moment.
            node = self._store.read()
            if node is None or lease.address not in node.leases or node.leases[lease.address].link != lease.link:
                raise StoreError(f"the pool's store is not ready: it lost the lease of {lease.holder}; try again")
        return made

    def detach(self, owner: Owner) -> None:
        """The lease ends only once the link is gone. An owner that is not attached is no error."""
        with self._working_on(owner):
            held = None
            with suppress(StoreError):
                held = self._lease_of(owner)
            link = held.link if held else _link_by_alias(owner)
            if link is None:
                return
            if _may_be_of(link, owner):
                self._remove(link)
            try:
                self._release(link, "release")
            except StoreError as error:
                holder = held.holder if held else owner
                log.error("%s has no link now, and its lease ends once the store works again: %s", holder, error)

    def check(
        self, request: AttachRequest, namespace: int, *, has_gateway_route: bool = False
    ) -> tuple[Lease, list[str]]:
        """The owner's lease, and in words each way in which the container differs from a new one.

        `has_gateway_route` says whether its start gave it a route to its gateway. A container can work without one.
        """
        with self._working_on(request.owner):
            node = self._store.read()
            lease = node.lease_of(request.owner) if node else None
            if node is None or lease is None:
                raise NotAttached(f"{request.owner} has no lease")
            drift = list(container_link.drift(lease, namespace, request.tuning, gateway_route=has_gateway_route))
        return lease, drift + _losses(node, lease)

    def losses(self, owner: Owner) -> list[str]:
        """In words, each address that EC2 has taken from it. Its link alone says whether it is attached."""
        node = None
        with self._working_on(owner):
            if _link_by_alias(owner) is None:
                raise NotAttached(f"{owner} has no link")
            with suppress(StoreError):
                node = self._store.read()
        lease = node.lease_of(owner) if node else None
        return _losses(node, lease) if node and lease else []

    def without_link(self) -> list[Lease]:
        """Container leases that have no link, and no call under way that might make one."""
        recent = time.time() - _BETWEEN_TWO_STEPS
        found = []
        for lease in _container_leases(self._store.read()):
            is_between_steps = lease.runtime_moves_link and lease.since >= recent
            if not (is_between_steps or lease.owner in self._busy or veth.exists(lease.link)):
                found.append(lease)
        return found

    def collect(self, dead: Collection[Lease]) -> None:
        for lease in dead:
            with self._working_on(lease.owner):
                if not veth.exists(lease.link):
                    self._remove(lease.link)
                    self._release(lease.link, "the link is gone, so release", lease.owner)

    def recover(self) -> None:
        """Before the first call: finish what an agent that was killed left undone."""
        node = None
        with suppress(StoreError):
            node = self._store.read()
            self.departed.recall()
            for ended in self.departed.cooling():
                if ended.lease:
                    self._announce(ended.lease)
        with Netlink() as host:
            for link in _half_made(node):
                links.delete(host, link)
        if node:  # a module's pass may have dropped the record of a release that was never flushed
            used_before = set(node.cooling)
            for block in node.blocks.values():
                if block.exists and block.family == IPV4:
                    used_before.update(members(block.cidr))
            self._unflushed.update(dict.fromkeys(used_before - node.holders.keys(), (None, 0.0)))

    def flush(self, age: float = 0.0) -> bool:
        """Forget the connections of addresses that were released at least `age` seconds ago, if there are any.

        It walks the kernel's table, so DEL does not wait.
        """
        with self._flushing:
            latest = time.monotonic() - age
            due = {address: entry for address, entry in self._unflushed.copy().items() if entry[1] <= latest}
            try:
                if due:
                    conntrack.flush(due)
            except KernelError as error:
                log.error("%s", error)
            for address, entry in due.items():
                if self._unflushed.get(address) is entry:
                    del self._unflushed[address]
        return bool(due)

    def _flush_for(self, lease: Lease) -> None:
        """A container that is back at once, as after `podman network reload`, keeps its connections."""
        if self._unflushed.keys().isdisjoint(lease.addresses):
            return
        with self._flushing:
            for address in lease.addresses:
                if address in self._unflushed and self._unflushed[address][0] == lease.owner:
                    del self._unflushed[address]
        if not self._unflushed.keys().isdisjoint(lease.addresses):
            self.flush()

    @contextmanager
    def _working_on(self, owner: Owner) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: owner not in self._busy)
            self._busy.add(owner)
        try:
            yield
        finally:
            with self._changed:
                self._busy.remove(owner)
                self._changed.notify_all()

    def _lease_request(self, request: AttachRequest) -> LeaseRequest:
        node = self._store.read() if request.chosen or request.pod_key else None
        wanted = request.for_lease(node)
        if not wanted.chosen:
            former = self.departed.addresses_for(wanted, request.predecessors)
            return replace(wanted, former=former) if former else wanted
        had_last, is_reload = [], False
        for address in wanted.chosen:
            if node and address in node.cooling:
                last = self._store.last_holder(address)
                if last and wanted.is_successor_of(last):
                    had_last.append(address)
                    is_reload = last.owner == wanted.owner
        return replace(wanted, had_last=tuple(had_last), is_reload=is_reload) if had_last else wanted

    def _remove(self, link: str) -> None:
        veth.remove(link)
        try:
            self.ports.withdraw(link)
        except VpcnetError as error:  # the agent's repair tries again
            log.error("the ports of %s are still published: %s", link, error)

    def _lease_of(self, owner: Owner) -> Lease | None:
        node = self._store.read()
        return node.lease_of(owner) if node else None

    def _undo(self, attempt: Attempt, cause: BaseException) -> None:
        if attempt.waiting:
            leases.stop_waiting(self._store, attempt.request.owner)
        if attempt.reservation is None:
            return
        lease = attempt.reservation.lease
        if attempt.connecting:
            self._remove(lease.link)
        if not attempt.reservation.is_new:
            return
        with suppress(StoreError):  # a lease without a link is collected later
            if isinstance(cause, KernelError) and cause.errno == errno.EEXIST:
                # Something else routes this address. While it cools, the next container gets another.
                self._release(lease.link, "its route is taken, so release")
            elif attempt.reservation.was_cooling:
                self._release(lease.link, "the start failed, so release")
            else:
                self._store.update(lambda node: leasing.revoke(node, lease))

    def _announce(self, lease: Lease) -> None:
        for listener in self.on_release:
            listener(lease)

    def _release(self, link: str, why: str, owner: Owner | None = None) -> None:
        """End the container's lease that has this link. With `owner`, only if it is that owner's."""
        if not self._store.path.exists():
            return
        # A release that a power cut loses leaves a lease of an earlier boot, which is free.
        with self._store.edit(synced=False) as draft:
            lease = _lease_on(draft.node, link, owner)
            if lease is None:
                return
            self._unflushed.update(dict.fromkeys(lease.addresses, (lease.owner, time.monotonic())))
            self._announce(lease)
            draft.node = leasing.release(draft.node, lease.owner, time.time())
        self.departed.note(lease)
        log.info("%s %s of %s", why, lease.in_words, lease.holder)


def _route_replies(namespace: int, node: NodeState, lease: Lease) -> None:
    """Most traffic works without some of this. The agent tries again, and the doctor reports what is missing."""
    try:
        multihoming.mend(namespace, node)
    except KernelError as error:
        log.error("%s has several networks, and may answer by the wrong one: %s", lease.holder, error)


def _losses(node: NodeState, lease: Lease) -> list[str]:
    lost = [address for address in lease.addresses if (block := node.block_of(address)) and not block.exists]
    return [f"EC2 no longer assigns {address} to this node" for address in lost]


def _container_leases(node: NodeState | None) -> list[Lease]:
    if node is None:
        return []
    return [lease for lease in node.leases.values() if lease.is_container]


def _lease_on(node: NodeState, link: str, owner: Owner | None) -> Lease | None:
    for lease in node.leases.values():
        if lease.link == link and lease.is_container and owner in (None, lease.owner):
            return lease
    return None


def _link_by_alias(owner: Owner) -> str | None:
    """Finds the link of an owner that the store has lost, or cannot be asked about."""
    found = [name for name, link in routing.node_links().items() if link.alias == alias_of(owner)]
    if alias_of(owner) != str(owner):
        # The alias was cut short, so it may also be that of the container's other interface.
        found = [name for name in found if name == new_link_name(owner)]
    for name in found:
        if link_names.prefix_of(name):
            return name
    return None


def _may_be_of(name: str, owner: Owner) -> bool:
    """A pod's name comes back when it is made anew, and so does its link's."""
    if name.startswith(LINK_PREFIX):
        return True
    with Netlink() as host:
        link = links.find(host, name)
    return link is None or link.alias == alias_of(owner)


def _half_made(node: NodeState | None) -> Iterator[Link]:
    """aws-node's links have no alias either. Ours have a lease, and get the gateway before they come up."""
    found = routing.node_links()
    leased = {lease.link for lease in _container_leases(node)}
    with_gateway = routing.with_gateway(found)
    for name, link in found.items():
        is_ours = name.startswith(LINK_PREFIX) or (name in leased and (name in with_gateway or not link.up))
        if is_ours and not link.alias:
            yield link
