"""ip_lease's work: an address for an owner that is not a container."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .. import deadlines
from ..changes import Change, RunResult
from ..datapath import plan
from ..datapath.linux import routing
from ..datapath.model import Fix
from ..ec2.client import Connection
from ..errors import InvalidInput, KernelError, NoAddress, VpcnetError
from ..interface_names import is_interface_name
from ..ip_addresses import short
from ..kernel import conntrack
from ..pool import link_names, pool_names
from ..pool.calls import jobs
from ..pool.health import status_report
from ..pool.leases import leasing
from ..pool.model import LINK_PREFIX, Lease, LeaseRequest, NodeState, Owner
from ..pool.option_types import parse_address
from ..pool.planning import dry_run
from ..pool.settings import Settings
from ..pool.tags import DEFAULT_POOL
from . import assignment_check, leases, pool_choice, remnants, repair
from .datapath import Datapath
from .reconciler import Perform, Reconciler, performer
from .session import Session

_NO_POOL_YET = "this node has no pool yet, so the lease is predicted only if an earlier task of the play makes one"


def request(name: str, address: str | None, interface: str | None, pool: str | None = None) -> LeaseRequest:
    name = name.strip()
    if not 0 < len(name) <= 128 or not name.isprintable() or "/" in name:
        raise InvalidInput(f"name is {name!r}: use 1 to 128 printable characters without '/'")
    if interface and (not is_interface_name(interface) or link_names.prefix_of(interface)):
        raise InvalidInput(f"interface is {interface!r}: name a link of this node, not a container's {LINK_PREFIX}*")
    chosen = (parse_address("address", address),) if address else ()
    pool = DEFAULT_POOL if pool is None else pool_names.parse("pool", pool)
    return LeaseRequest("named", Owner(name), chosen, link=interface or "", pool=pool)


def grant(session: Session, wanted: LeaseRequest, connection: Connection, timeout: float, *, check: bool) -> RunResult:
    """An address that EC2 has yet to choose is left out of the diff, which is then the same as in check mode."""
    if check and not session.has_pool:
        return RunResult(
            [Change(f"lease an address to {wanted.owner}")], [_NO_POOL_YET], before={}, after=_view(wanted)
        )
    settings, store = session.settings(), session.store
    session.refuse_beside_aws_node()  # in check mode too, which takes no lock
    if check and wanted.pool not in settings.pools:
        warning = _NO_POOL_YET.replace("no pool", f"no pool {wanted.pool}")
        return RunResult([Change(f"lease an address to {wanted.owner}")], [warning], before={}, after=_view(wanted))
    pool_choice.choose(settings, wanted.pool)
    if check:
        node = remnants.given_a_name(session.preview(), wanted)
        return _predict(_by_metadata(node, wanted), settings, wanted, timeout)
    deadline = time.monotonic() + timeout
    datapath = Datapath(store)
    reconciler = Reconciler(store, settings, datapath)
    with session.writing(timeout) as node:
        _check_interface(node, wanted)
        node = store.update(lambda stored: remnants.given_a_name(stored, wanted))
        warnings = []
        counted_on = [each for each in _addresses(node, wanted) if assignment_check.is_counted_on(node, each)]
        if counted_on:
            # Half of the time is left for the metadata service, should EC2 not answer.
            read = performer(connection, settings, node.identity, deadline - timeout / 2)
            warnings = assignment_check.refresh(reconciler, read, counted_on, deadline)
        result = _predict(store.current(), settings, wanted, timeout)
        result.warnings += warnings
        datapath(settings)
        perform = performer(connection, settings, node.identity, deadline)
        with datapath.explaining():
            lease = _wait_for_lease(reconciler, perform, wanted, deadline)
        datapath(settings)
        _refuse_if_unmade(datapath, lease)
        result.values = _values(store.current(), settings, lease)
    if result.after and "address" in result.after:
        result.after = _view(lease)
    return result


def release(session: Session, owner: Owner, timeout: float, *, check: bool) -> RunResult:
    if check and not session.has_pool:
        return RunResult(before={}, after={})
    settings = session.settings()
    held = session.preview().lease_of(owner)
    if held and not check:
        with session.writing(timeout, allow_aws_node=True):
            # The address starts to cool only when nothing leads to its old owner. The store hears of that first, or
            # the agent would put the routes back.
            session.store.update(lambda node: _without_link(node, owner))
            datapath = Datapath(session.store)
            datapath(settings)
            _refuse_if_unmade(datapath, held)
            conntrack.flush(held.addresses)
            session.store.update(lambda node: leasing.release(node, owner, time.time()))
    return RunResult([Change(f"end the lease of {owner}")] if held else [], before=_view(held), after={})


def _wait_for_lease(reconciler: Reconciler, perform: Perform, wanted: LeaseRequest, deadline: float) -> Lease:
    """The lock keeps the agent from refilling the pool meanwhile, so that is done here."""
    store, settings = reconciler.store, reconciler.settings
    try:
        if not _is_ready(store.current(), settings, wanted):
            store.update(jobs.clear_backoffs)
        while not (reservation := leases.reserve(store, settings, wanted, deadlines.as_time_of_day(deadline))):
            if settings.refill == "node":
                reconciler.take_due_steps(perform, deadline)
            time.sleep(0.05)
    except BaseException:
        leases.stop_waiting(store, wanted.owner)
        raise
    return reservation.lease


def _addresses(node: NodeState, wanted: LeaseRequest) -> tuple[str, ...]:
    """Those that the task is about, as far as they are known yet."""
    held = node.lease_of(wanted.owner)
    return held.addresses if held else wanted.chosen


def _by_metadata(node: NodeState, wanted: LeaseRequest) -> NodeState:
    """Check mode makes no call to EC2, so the metadata service says what a read would show."""
    for address in _addresses(node, wanted):
        block = node.block_of(address) if assignment_check.is_counted_on(node, address) else None
        with suppress(VpcnetError):  # a run does not depend on that service
            if block and not assignment_check.is_listed(node, address):
                node = node.with_blocks([replace(block, state="missing")])
    return node


def _is_ready(node: NodeState, settings: Settings, wanted: LeaseRequest) -> bool:
    try:
        leasing.lease(node, settings, wanted, time.time())
    except NoAddress:
        return False
    return True


def _predict(node: NodeState, settings: Settings, wanted: LeaseRequest, timeout: float) -> RunResult:
    _check_interface(node, wanted)
    now = time.time()
    held = node.lease_of(wanted.owner)
    change = Change(f"lease an address to {wanted.owner}")
    after, lease = leasing.serve(jobs.clear_backoffs(node), settings, wanted, now, now + timeout)
    if isinstance(lease, NoAddress):
        raise lease
    if lease is None:
        return RunResult([change], before=_view(held), after=_view(replace(wanted, chosen=_addresses(node, wanted))))
    changes = [change]
    if held == lease:
        fixes = plan.fixes(dry_run.assume_configured(after), settings, repair.observe(node))
        if not any(_is_about(fix, lease) for fix in fixes):
            changes = []
    return RunResult(changes, values=_values(after, settings, lease), before=_view(held), after=_view(lease))


def _is_about(fix: Fix, lease: Lease) -> bool:
    return not set(lease.addresses).isdisjoint(map(short, str(fix).split()))


def _refuse_if_unmade(datapath: Datapath, lease: Lease) -> None:
    if failed := {fix: cause for fix, cause in datapath.failed.items() if _is_about(fix, lease)}:
        raise KernelError(repair.failures_in_words(failed))


def _without_link(node: NodeState, owner: Owner) -> NodeState:
    held = node.lease_of(owner)
    return replace(node, leases={**node.leases, held.address: replace(held, link="")}) if held else node


def _check_interface(node: NodeState, wanted: LeaseRequest) -> None:
    if not wanted.link:
        return
    link = routing.node_links().get(wanted.link)
    held = node.lease_of(wanted.owner)
    if link is None and not (held and held.link == wanted.link):
        raise InvalidInput(f"this node has no interface {wanted.link}: create it first")
    if link and any(link.mac == eni.mac for eni in node.enis.values()):
        raise InvalidInput(f"{wanted.link} is an ENI: give the link that leads to the owner, or lo for the node itself")


def _view(lease: Lease | LeaseRequest | None) -> dict[str, Any]:
    if lease is None:
        return {}
    addresses = lease.addresses if isinstance(lease, Lease) else lease.chosen
    view = {"name": lease.owner.name}
    view.update(zip(("address", "second_address"), addresses))
    if lease.link:
        view["interface"] = lease.link
    return view


def _values(node: NodeState, settings: Settings, lease: Lease) -> dict[str, Any]:
    entries: list[dict[str, Any]] = status_report.report(node, settings, time.time())["leases"]
    entry = next(each for each in entries if each["address"] == lease.address)
    pool = node.pool_of(lease.address)
    return {"address": lease.address, "addresses": entry["addresses"], "pool": pool, "lease": entry}
