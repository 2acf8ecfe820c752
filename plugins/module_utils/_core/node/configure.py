"""warm_pool's work: check settings against the instance, store them, and settle the pool or predict that."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Union

from .. import retry
from ..changes import Change, RunResult
from ..datapath import diversions, plan
from ..datapath.model import KernelState
from ..ec2 import metadata
from ..ec2.client import Connection
from ..errors import InvalidInput, KernelError, MissingLibrary, VpcnetError
from ..pool.calls import jobs
from ..pool.events import lifecycle
from ..pool.health import status_report
from ..pool.model import Identity, Job, NodeState
from ..pool.planning import dry_run, placement, planner, targets
from ..pool.settings import Settings, overridden, parse
from ..pool.snapshot import PoolSnapshot
from ..pool.snapshots import take_snapshots
from ..pool.steps import Describe, DescribeSubnets, Outcome, describe_step
from . import exchange, fit, host_firewall, repair
from .datapath import Datapath
from .reconciler import Perform, Reconciler, performer
from .session import Session

Read = Union[Describe, DescribeSubnets]
Answers = Sequence[tuple[Read, Outcome]]
_CONNECTION_OPTIONS = frozenset({"region", "profile", "endpoint_url", "refill"})


@dataclass(frozen=True)
class PoolRequest:
    settings: Settings
    stored: Settings | None
    drained: bool | None  # None leaves the drain as it is


def keeps_stored(given: Mapping[str, Any], state: str | None) -> bool:
    """Options replace the stored settings. But a drain only adds to them, and an undrain without any keeps them."""
    return state == "drained" or (state is not None and set(given) <= _CONNECTION_OPTIONS)


def parse_request(session: Session, options: Mapping[str, Any], state: str | None) -> PoolRequest:
    given = {name: value for name, value in options.items() if value is not None}
    keeps = keeps_stored(given, state)
    try:
        stored = session.stored_settings()
    except InvalidInput:
        if keeps:
            raise
        stored = None
    settings = parse({**stored.as_options(), **given} if stored and keeps else given)
    return PoolRequest(settings, stored, None if state is None else state == "drained")


def store_only(session: Session, wanted: PoolRequest, *, check: bool) -> RunResult:
    """Store the settings, without the metadata service, EC2 or the store."""
    result = RunResult(warnings=overridden(wanted.settings), before=_view(wanted.stored), after=_view(wanted.settings))
    if wanted.settings != wanted.stored:
        result.changes.append(Change("store the settings"))
        if not check:
            session.save_settings(wanted.settings)
    return result


def reconcile(
    session: Session, wanted: PoolRequest, connection: Connection, timeout: float, message: str | None, *, check: bool
) -> RunResult:
    """Store the settings and settle the pool.

    Under `refill: controller` this node makes no EC2 call. It stops at each one, and names it in the result under
    `_exchange`. The controller then calls this again, with the outcome in `message`.
    """
    session.refuse_beside_aws_node()  # in check mode too, which takes no lock
    deadline = time.monotonic() + timeout
    identity = metadata.identify()
    with nullcontext() if check else session.locked(deadline - time.monotonic()):
        if wanted.settings.refill == "controller":
            return _take_turn(session, wanted, identity, message, deadline, check=check)
        perform = performer(connection, wanted.settings, identity, deadline)
        try:
            answers = answer(_first_reads(session, wanted, identity), perform, deadline)
        except MissingLibrary as error:
            if not check:
                raise
            return _predict_without_ec2(session, wanted, error)
        if check:
            return _predict(session, wanted, identity, answers)
        result, firewall_warnings = _begin_run(session, wanted, identity, answers)
        # Over the connection that is open, EC2 would go on sending packets as large as the former MTU.
        if wanted.settings.mtu != (wanted.stored.mtu if wanted.stored else None):
            perform = performer(connection, wanted.settings, identity, deadline)
        datapath = Datapath(session.store)
        with datapath.explaining():
            Reconciler(session.store, wanted.settings, datapath, result.changes).settle(perform, deadline)
        _end_run(session, result, wanted.settings, datapath, firewall_warnings)
    if connection.access_key and not (wanted.settings.profile or metadata.has_instance_profile()):
        result.warnings.append("access_key is not stored, and the agent needs credentials: attach an instance profile")
    return result


def rehearse(
    session: Session, wanted: PoolRequest, connection: Connection, timeout: float, message: str | None
) -> RunResult:
    """Raise where reconcile() would after its first reads. This changes nothing, and needs nothing installed."""
    deadline, identity = time.monotonic() + timeout, metadata.identify()
    reads = _first_reads(session, wanted, identity)
    if wanted.settings.refill != "controller":
        answers = answer(reads, performer(connection, wanted.settings, identity, deadline), deadline)
    elif message:
        answers = exchange.CODEC.loads(message)
    else:
        return RunResult(values={"_exchange": exchange.CODEC.dumps(reads)})
    _begin(session, wanted, identity, answers, check=True)
    return RunResult(before={}, after={})


def answer(reads: Sequence[Read], perform: Perform, deadline: float) -> Answers:
    """Make the first reads."""
    return [(read, _read(read, perform, deadline)) for read in reads]


def _take_turn(
    session: Session, wanted: PoolRequest, identity: Identity, message: str | None, deadline: float, *, check: bool
) -> RunResult:
    """The controller brings nothing at first, then the answers to the first reads, and then one job's outcome."""
    if not message:
        return RunResult(values={"_exchange": exchange.CODEC.dumps(_first_reads(session, wanted, identity))})
    brought = exchange.CODEC.loads(message)
    if check:
        return _predict(session, wanted, identity, brought)
    is_outcome = isinstance(brought[0], Job)
    firewall_warnings: list[str] = []
    if is_outcome:
        result = RunResult(before={})
    else:
        result, firewall_warnings = _begin_run(session, wanted, identity, brought)
    datapath = Datapath(session.store)
    reconciler = Reconciler(session.store, wanted.settings, datapath, result.changes)
    if is_outcome:
        reconciler.record(*brought)
    with datapath.explaining():
        job = reconciler.next_job(deadline, remote=True)
    if job:
        result.values["_exchange"] = exchange.CODEC.dumps(job)
    _end_run(session, result, wanted.settings, datapath, firewall_warnings)
    return result


def _begin_run(
    session: Session, wanted: PoolRequest, identity: Identity, answers: Answers
) -> tuple[RunResult, list[str]]:
    """Returns the result so far, and the warnings about the host's firewall."""
    with host_firewall.locked():  # or the agent would act on the new settings first, and no change be reported
        node, result = _begin(session, wanted, identity, answers, check=False)
        return result, _open_firewalls(result, node, wanted.settings, check=False)


def _end_run(
    session: Session, result: RunResult, settings: Settings, datapath: Datapath, firewall_warnings: list[str]
) -> None:
    node = session.store.current()
    _conclude(result, node, settings, repair.observe_routing(node))
    result.warnings += firewall_warnings
    if datapath.failed and "_exchange" not in result.values:
        if not node.drained:
            raise KernelError(repair.failures_in_words(datapath.failed))
        result.warnings.append(repair.failures_in_words(datapath.failed))


def _predict_without_ec2(session: Session, wanted: PoolRequest, error: MissingLibrary) -> RunResult:
    result = store_only(session, wanted, check=True)
    unknown = f"what it would ask of EC2 is not known until the role runtime has installed {error.library}"
    if wanted.stored is None:  # as on every new node
        result.changes.append(Change(f"fill the pool; {unknown}"))
    else:
        result.warnings.append(f"the pool may change: {unknown}")
    return result


def _read(read: Read, perform: Perform, deadline: float) -> Outcome:
    for _attempt in retry.attempts(0.5, 20, deadline=deadline):
        outcome = perform(read)
        if outcome.failure is None:
            return outcome
        failure = outcome.failure
        if not (failure.unknown or failure.throttled):
            break
    raise VpcnetError(failure.message)


def _first_reads(session: Session, wanted: PoolRequest, identity: Identity) -> list[Read]:
    """What must be read before anything is changed. The controller checks a new ENI's subnet against its own read."""
    node = session.preview(identity)
    snapshots = take_snapshots(node, wanted.settings, time.time()).values()
    reads: list[Read] = [planner.describe(node)]
    untried: set[str] = set()
    for snapshot in () if node.drained else snapshots:
        if not any(eni.groups == snapshot.pool.security_groups for eni in snapshot.enis):
            untried.update(snapshot.pool.security_groups)
    if node.subnets_wanted or node.shortages or untried or any(map(_subnets_matter, snapshots)):
        reads.append(replace(planner.describe_subnets(node, wanted.settings), groups=tuple(sorted(untried))))
    return reads


def _subnets_matter(snapshot: PoolSnapshot) -> bool:
    settings = snapshot.settings
    if settings.refill == "controller" or snapshot.pool.subnets or snapshot.fallback:
        return True
    return (settings.ipv6 and not snapshot.permitted) or bool(placement.exhausted_subnets(snapshot))


def _predict(session: Session, wanted: PoolRequest, identity: Identity, answers: Answers) -> RunResult:
    now = time.time()
    node, result = _begin(session, wanted, identity, answers, check=True)
    firewall_warnings = _open_firewalls(result, node, wanted.settings, check=True)
    kernel = repair.observe(node)
    node = repair.with_running(node, kernel)
    settled, writes = dry_run.predict_run(node, wanted.settings, now)
    result.changes += [Change(str(fix)) for fix in plan.fixes(node, wanted.settings, kernel)]
    result.changes += [Change(describe_step(write)) for write in writes]
    _conclude(result, settled, wanted.settings, kernel)
    result.warnings += firewall_warnings
    result.values["pool"] = status_report.report(node, wanted.settings, now)
    return result


def _begin(
    session: Session, wanted: PoolRequest, identity: Identity, answers: Answers, *, check: bool
) -> tuple[NodeState, RunResult]:
    """The first changes of a run, which are made only if the settings suit the instance."""
    found = session.preview(identity)
    node = _with_reads(found, wanted, answers)
    fit.check(node, wanted.settings, [group for _read, outcome in answers for group in outcome.missing_groups])
    result = store_only(session, wanted, check=check)
    result.before = _view(wanted.stored, replace(node, drained=found.drained))
    if node.drained != found.drained:
        result.changes.append(Change("drain the node" if node.drained else "undrain the node"))
    if not check:
        session.initialise(identity)
        session.store.update(lambda stored: _with_reads(stored, wanted, answers))
    return node, result


def _open_firewalls(result: RunResult, node: NodeState, settings: Settings, *, check: bool) -> list[str]:
    """Returns warnings. A failure is an error only where the opening was asked for, and never holds up a drain."""
    try:
        for change in host_firewall.changes(node, open_firewall=settings.open_firewall):
            if not check:
                host_firewall.apply(change)
            result.changes.append(replace(change, apply=None))
    except KernelError as error:
        if settings.open_firewall and not node.drained:
            raise
        return [f"the host's firewall may block containers' traffic: {error}"]
    return []


def _conclude(result: RunResult, node: NodeState, settings: Settings, kernel: KernelState) -> None:
    now = time.time()
    snapshots = take_snapshots(node, settings, now).values()
    result.after = _view(settings, node)
    result.values["pool"] = status_report.report(node, settings, now)
    result.warnings = overridden(settings)
    result.warnings += [warning for snapshot in snapshots for warning in targets.beyond_capacity(snapshot)]
    result.warnings += result.values["pool"]["problems"]
    result.warnings += [f"{found}. {diversions.REMEDY}" for found in diversions.find(node, kernel)]


def _with_reads(node: NodeState, wanted: PoolRequest, answers: Answers) -> NodeState:
    now = time.time()
    node = lifecycle.follow_settings(node, wanted.settings)
    node = jobs.clear_backoffs(jobs.abandon(node, now, [job for job in node.jobs if not job.remote]))
    for read, outcome in answers:
        # A read made while the controller's job runs may show half of it.
        if not (node.jobs and isinstance(read, Describe)):
            node = jobs.record_read(node, wanted.settings, read, outcome, now)
    return node if wanted.drained is None else replace(node, drained=wanted.drained)


def _view(settings: Settings | None, node: NodeState | None = None) -> dict[str, Any]:
    """For the diff."""
    view: dict[str, Any] = {"settings": {}}
    if settings:
        view["settings"] = {name: value for name, value in settings.as_options().items() if value not in (None, [], {})}
    if node:
        view["drained"] = node.drained
        view["enis"] = status_report.blocks_by_device(node)
    return view
