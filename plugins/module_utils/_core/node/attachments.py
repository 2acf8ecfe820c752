"""Give a container its link and address, check them, and take them back."""

from __future__ import annotations

import errno
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ..cni import results
from ..cni.protocol import CniError, Code, Request
from ..datapath import plan
from ..datapath.linux import veth
from ..errors import KernelError, NoAddress, StoreError
from ..kernel import conntrack, links, netns
from ..kernel.links import Link
from ..kernel.netlink import Netlink
from ..pool import leasing
from ..pool.model import LINK_PREFIX, Lease, Owner
from ..pool.settings import Settings
from ..store.database import Store
from ..tuning.settings import Tuning
from . import container_tuning, leases

log = logging.getLogger("vpcnet")

# A namespace is taken down some time after its last process, and its links with it.
_NAMESPACE_LINGERS = 2.0


class Attachments:
    """Shared by the agent's threads. Calls for one owner run one after another."""

    def __init__(self, store: Store, settings: Callable[[], Settings]) -> None:
        self._store = store
        self._settings = settings
        self._changed = threading.Condition()
        self._busy: set[str] = set()  # links that a call is working on
        self._unflushed: set[str] = set()  # released addresses whose connections are still tracked
        self._flushing = threading.Lock()

    def add(
        self,
        request: Request,
        namespace: int,
        until: float,
        pause: Callable[[], None],
        reply: Callable[[dict[str, Any]], None],
    ) -> None:
        """All or nothing: what this call made is undone even if only `reply` fails."""
        tuning = container_tuning.prepare(request)
        results.previous(request)
        owner = owner_of(request)
        wanted = Lease("", owner, 0, owner.link, _pod_name(request), tuning.mtu or 0)
        with self._working_on(wanted.interface), Netlink() as host:
            with netns.entered(namespace):
                inside = Netlink()
            with inside:
                self._refuse_repeat(request, wanted, host, inside)
                lease, is_new = self._obtain(wanted, until, pause)
                try:
                    with self._store.syncing():
                        result = self._connect(request, namespace, host, inside, lease, tuning)
                    reply(result)
                except BaseException as error:
                    self._undo(lease, is_new, error)
                    raise
        log.info("lease %s to %s", lease.address, owner)

    def delete(self, request: Request) -> None:
        owner = owner_of(request)
        link = owner.link
        with self._working_on(link):
            veth.remove(link)
            try:
                self._release(link, "release")
            except StoreError as error:
                log.error("%s has no link now, and its lease ends once the store works again: %s", owner, error)

    def check(self, request: Request, namespace: int) -> None:
        tuning = container_tuning.prepare(request)
        owner = owner_of(request)
        with self._working_on(owner.link):
            pool = self._store.read()
            lease = pool.lease_of(owner) if pool else None
            if pool is None or lease is None:
                raise CniError(Code.UNKNOWN_CONTAINER, f"{owner} has no lease: ADD it first")
            drift = list(_drift(request, namespace, lease, tuning))
        block = pool.block_of(lease.address)
        if block is not None and not block.exists:
            drift.append(f"EC2 no longer assigns {lease.address} to this node")
        if drift:
            raise CniError(Code.DRIFTED, f"{owner} is not as ADD left it: {'; '.join(drift)}")

    def without_link(self) -> list[Lease]:
        """Container leases that have none, and no call under way that might make one."""
        pool = self._store.read()
        candidates = (lease for lease in pool.leases.values() if lease.of_container) if pool else ()
        return [lease for lease in candidates if lease.interface not in self._busy and not veth.exists(lease.interface)]

    def collect(self, dead: Collection[Lease]) -> None:
        for lease in dead:
            with self._working_on(lease.interface):
                if not veth.exists(lease.interface):
                    self._release(lease.interface, "the link is gone, so release")

    def recover(self) -> None:
        """Before the first call: finish what an agent that was killed left undone."""
        with Netlink() as host:
            for link in links.every(host):
                if link.name.startswith(LINK_PREFIX) and not link.alias:
                    links.delete(host, link)
        with suppress(StoreError):
            pool = self._store.read()
            if pool:  # a module's pass may have dropped the record of a release that was never flushed
                held = {address for block in pool.blocks.values() if block.exists for address in block.addresses}
                self._unflushed.update({*held, *pool.cooling} - pool.leases.keys())

    def flush(self) -> bool:
        """Forget the connections of released addresses, if any. It walks the kernel's table, so DEL does not wait."""
        with self._flushing:
            addresses = set(self._unflushed)
            try:
                if addresses:
                    conntrack.flush(addresses)
            except KernelError as error:
                log.error("%s", error)
            self._unflushed -= addresses
        return bool(addresses)

    @contextmanager
    def _working_on(self, link: str) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: link not in self._busy)
            self._busy.add(link)
        try:
            yield
        finally:
            with self._changed:
                self._busy.remove(link)
                self._changed.notify_all()

    def _refuse_repeat(self, request: Request, wanted: Lease, host: Netlink, inside: Netlink) -> None:
        if links.find(inside, request.ifname):
            message = f"{request.netns} has an interface {request.ifname} already: DEL it first, or use another name"
            raise CniError(Code.INTERFACE_EXISTS, message)
        deadline = time.monotonic() + _NAMESPACE_LINGERS
        while links.find(host, wanted.interface):
            if time.monotonic() > deadline:
                raise CniError(Code.INTERFACE_EXISTS, f"{wanted.owner} is attached in another namespace: DEL it first")
            time.sleep(0.02)

    def _obtain(self, wanted: Lease, until: float, pause: Callable[[], None]) -> tuple[Lease, bool]:
        obtain = partial(leases.obtain, self._store, self._settings, wanted, until, pause, synced=False)
        try:
            return obtain()
        except NoAddress:
            dead = self.without_link()
            if not dead:
                raise
        self.collect(dead)
        return obtain()

    def _connect(
        self, request: Request, namespace: int, host: Netlink, inside: Netlink, lease: Lease, tuning: Tuning
    ) -> dict[str, Any]:
        if lease.address in self._unflushed:
            self.flush()
        pool = self._store.read()
        mtu = tuning.mtu or (pool and pool.mtu) or 1500
        outer = veth.create(host, lease.interface, namespace, request.ifname, mtu)
        veth.configure_host_end(host, outer, lease.address)
        inner = veth.existing(inside, request.ifname)
        veth.configure_container_end(inside, inner, lease.address)
        if rest := replace(tuning, mtu=None):  # the link was made with its MTU
            with netns.entered(namespace):
                container_tuning.apply(rest, request.ifname)
            if rest.attributes:
                inner = veth.existing(inside, request.ifname)
        links.change(host, outer, alias=plan.alias_of(lease.owner))
        return results.added(request, _end(outer), _end(inner), lease.address, plan.GATEWAY)

    def _undo(self, lease: Lease, is_new: bool, cause: BaseException) -> None:
        veth.remove(lease.interface)
        if not is_new:
            return
        with suppress(StoreError):  # a lease without a link is collected later
            if isinstance(cause, KernelError) and cause.errno == errno.EEXIST:
                # Something else routes this address. While it cools, the next ADD gets another.
                self._release(lease.interface, "its route is taken, so release")
            else:
                self._store.update(lambda pool: leasing.revoke(pool, lease))

    def _release(self, link: str, why: str) -> None:
        if not self._store.path.exists():
            return
        # A release that a power cut loses leaves a lease of an earlier boot, which is free.
        with self._store.edit(synced=False) as draft:
            ours = (each for each in draft.pool.leases.values() if each.interface == link and each.of_container)
            lease = next(ours, None)
            if lease is None:
                return
            self._unflushed.add(lease.address)
            draft.pool = leasing.release(draft.pool, lease.owner, time.time())
        log.info("%s %s of %s", why, lease.address, lease.owner)


def owner_of(request: Request) -> Owner:
    return Owner(request.container_id, request.network, request.ifname)


def _pod_name(request: Request) -> str:
    arguments = dict(pair.partition("=")[::2] for pair in request.args.split(";"))
    name = "/".join(filter(None, (arguments.get("K8S_POD_NAMESPACE"), arguments.get("K8S_POD_NAME"))))
    return name[:320] if name.isprintable() else ""


def _end(link: Link) -> dict[str, Any]:
    return {"name": link.name, "mac": link.mac, "mtu": link.mtu}


def _drift(request: Request, namespace: int, lease: Lease, tuning: Tuning) -> Iterator[str]:
    reported = [ip.get("address") for ip in results.previous(request)["ips"]]
    if reported and f"{lease.address}/32" not in reported:
        yield f"prevResult lacks its address {lease.address}"
    with Netlink() as host:
        outer = links.find(host, lease.interface)
        if outer is None or not outer.up or not veth.is_routed(host, outer, lease.address):
            yield f"the node does not route {lease.address} to {lease.interface}"
    with netns.entered(namespace), Netlink() as inside:
        inner = links.find(inside, request.ifname)
        if inner is None or not inner.up:
            yield f"{request.ifname} is missing or down"
            return
        if not veth.has_address(inside, inner, lease.address):
            yield f"{request.ifname} lacks {lease.address}"
        if not veth.has_gateway(inside, inner):
            yield f"there is no default route through {request.ifname}"
        yield from container_tuning.verify(tuning, request.ifname)
