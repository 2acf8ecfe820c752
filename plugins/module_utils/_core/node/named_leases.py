"""ip_lease's work: an address for an owner that is not a container."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

from .. import paths
from ..cni.protocol import is_interface_name
from ..datapath import plan
from ..datapath.linux import routing
from ..errors import InvalidInput, NoAddress
from ..kernel import conntrack
from ..pool import dry_run, leasing, placement, status_report
from ..pool.model import LINK_PREFIX, Lease, Owner, Pool
from ..pool.settings import Settings, parse_address
from ..store.database import Store
from . import aws_node, leases, repair, session
from .reconciler import Perform, Reconciler


@dataclass(frozen=True)
class Change:
    """`before` and `after` are the diff. An address that EC2 has yet to choose is in neither."""

    changed: bool
    before: dict[str, Any]
    after: dict[str, Any]
    lease: dict[str, Any] | None = None


def request(name: str, address: str | None, interface: str | None) -> Lease:
    name = name.strip()
    if not 0 < len(name) <= 128 or not name.isprintable() or "/" in name:
        raise InvalidInput(f"name is {name!r}: use 1 to 128 printable characters without '/'")
    if interface and (not is_interface_name(interface) or interface.startswith(LINK_PREFIX)):
        raise InvalidInput(f"interface is {interface!r}: name a link of this node, not a container's {LINK_PREFIX}*")
    return Lease(parse_address("address", address) if address else "", Owner(name), time.time(), interface or "")


def grant(wanted: Lease, settings: Settings, perform: Perform, timeout: float, *, check: bool) -> Change:
    aws_node.refuse_if_running()
    if check:
        return _foresee(session.preview(Store(paths.STORE, read_only=True)), settings, wanted, timeout)
    store = Store(paths.STORE)
    with session.reconcile_lock():
        foreseen = _foresee(session.enrol(store), settings, wanted, timeout)
        datapath = repair.Datapath(store)
        reconciler = Reconciler(store, settings, datapath)
        deadline = time.monotonic() + timeout

        def refill() -> None:
            if settings.refill == "node":
                reconciler.settle(perform, deadline)
            time.sleep(0.05)

        datapath(settings)
        lease = leases.obtain(store, lambda: settings, wanted, time.time() + timeout, refill)[0]
        datapath(settings)
        pool = store.update(lambda pool: pool)
    after = _view(lease) if "address" in foreseen.after else foreseen.after
    return replace(foreseen, after=after, lease=_entry(pool, settings, lease))


def release_named(owner: Owner, settings: Settings, *, check: bool) -> Change:
    held = session.preview(Store(paths.STORE, read_only=True)).lease_of(owner)
    if held and not check:
        store = Store(paths.STORE)
        with session.reconcile_lock():
            session.enrol(store)
            # The address starts to cool only when nothing leads to its old owner.
            repair.Datapath(store)(settings, leaving=held)
            conntrack.flush([held.address])
            store.update(lambda pool: leasing.release(pool, owner, time.time()))
    return Change(held is not None, _view(held), {})


def _foresee(pool: Pool, settings: Settings, wanted: Lease, timeout: float) -> Change:
    _check_interface(pool, wanted)
    held = pool.lease_of(wanted.owner)
    try:
        after, lease = leasing.lease(pool, settings, wanted)
    except NoAddress:
        until = wanted.since + timeout
        snapshot = placement.take_snapshot(pool, settings, wanted.since)
        if wanted.address in snapshot.cooling or not leasing.worth_waiting(snapshot, until):
            raise
        return Change(True, {}, _view(wanted))
    fixes = plan.fixes(dry_run.assume_configured(after), settings, repair.observe(pool)) if held == lease else []
    unrouted = any(lease.address in str(fix).replace("/32", " ").split() for fix in fixes)
    return Change(held != lease or unrouted, _view(held), _view(lease), _entry(after, settings, lease))


def _check_interface(pool: Pool, wanted: Lease) -> None:
    if not wanted.interface:
        return
    link = routing.node_links().get(wanted.interface)
    held = pool.lease_of(wanted.owner)
    if link is None and not (held and held.interface == wanted.interface):
        raise InvalidInput(f"this node has no interface {wanted.interface}: create it first")
    if link and any(link.mac == eni.mac for eni in pool.enis.values()):
        raise InvalidInput(
            f"{wanted.interface} is an ENI: give the link that leads to the owner, or lo for the node itself"
        )


def _view(lease: Lease | None) -> dict[str, Any]:
    fields = {"name": lease.owner.name, "address": lease.address, "interface": lease.interface} if lease else {}
    return {key: value for key, value in fields.items() if value}


def _entry(pool: Pool, settings: Settings, lease: Lease) -> dict[str, Any]:
    entries: list[dict[str, Any]] = status_report.report(pool, settings, time.time())["leases"]
    return next(entry for entry in entries if entry["address"] == lease.address)
