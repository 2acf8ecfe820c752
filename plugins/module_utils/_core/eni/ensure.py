"""Make one operator-owned ENI as asked, from its node or from anywhere else."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from .. import paths
from ..changes import Change, RunResult
from ..ec2 import metadata, public_address
from ..ec2.client import Client, Connection
from ..errors import InvalidInput, StoreError, VpcnetError
from ..node.session import Session
from ..pool.model import Identity
from ..pool.settings import Settings
from ..pool.steps import Attach, DescribedEni
from . import calls, plan
from .executor import Executor
from .plan import EniObservation
from .request import Request


def ensure(
    request: Request, connection: Connection, timeout: int, before_writing: Callable[[], list[Change]], *, check: bool
) -> RunResult:
    """`before_writing` is called if this node's own pool will have to hear of a change. It gives changes of its own."""
    if timeout < 0:
        raise InvalidInput("wait_timeout is negative: use 0 or more")
    identity = _this_instance(request)
    if identity:
        request = replace(request, instance_id=identity.instance_id)
    session = Session()
    settings = None
    if identity:
        settings = session.stored_settings()
        connection = connection.on_node(settings or Settings(), identity)
    client = Client(connection, retrying=True)
    # The pool takes device indexes too, so it waits.
    with session.locked(timeout, allow_aws_node=True) if settings and not check else contextlib.nullcontext():
        view = _observe(client, request, identity, settings.fleet if settings else "default")
        planned, writes = plan.predict_run(request, view)
        attaches = any(isinstance(write, Attach) for write in writes)
        risk = public_address.risk(view.others, growing=True) if attaches else ""
        warnings = [f"{risk}. {public_address.ELASTIC_IP}."] if risk else []
        preparing = before_writing() if settings and writes else []
        if check or not writes:
            result = _result(view.eni, planned.eni, planned.eni, [plan.describe_step(write) for write in writes])
            return replace(result, changes=preparing + result.changes, warnings=warnings)
        run = Executor(client, request, view, time.monotonic() + timeout)
        try:
            run.converge()
        finally:
            if settings:
                _have_the_pool_read(session)
    return replace(_result(view.eni, planned.eni, run.view.eni, run.changes), warnings=warnings + run.warnings)


def _result(
    before: DescribedEni | None, planned: DescribedEni | None, eni: DescribedEni | None, steps: list[str]
) -> RunResult:
    """The diff shows what was planned, so that it is the same in check mode and in a run."""
    result = RunResult(list(map(Change, steps)), values={"interface": plan.report(eni)} if eni else {})
    if steps:
        result.before = plan.report(before) if before else {}
        result.after = plan.report(planned) if planned else {}
    return result


def _this_instance(request: Request) -> Identity | None:
    """None if the ENI is for another host. One without a pool has no reason to ask its metadata service."""
    if request.instance_id and not paths.CONFIG_DIR.is_dir():
        return None
    try:
        identity = metadata.identify()
    except VpcnetError as error:
        if request.instance_id:
            return None
        raise VpcnetError(f"give instance_id, or run this task on the instance, since {error}") from None
    return identity if request.instance_id in ("", identity.instance_id) else None


def _observe(client: Client, request: Request, identity: Identity | None, fleet: str) -> EniObservation:
    view = EniObservation(*plan.select(request, calls.read(client, request.instance_id)), default_fleet=fleet)
    if not request.present or plan.next_write(request, view) is None or view.primary is None:
        return view
    subnet_id = view.eni.subnet if view.eni else request.subnet or view.primary.subnet
    instance_type = identity.instance_type if identity else ""
    return replace(view, constraints=calls.read_constraints(client, request, subnet_id, view.primary, instance_type))


def _have_the_pool_read(session: Session) -> None:
    """A store that is missing or damaged is started anew, with a read, anyway."""
    with contextlib.closing(session.store) as store, contextlib.suppress(StoreError):
        if store.read():
            store.update(lambda node: replace(node, read_wanted=True))
