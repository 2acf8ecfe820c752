"""warm_pool's work: check settings against the instance, store them, and settle the pool or predict that."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Union

from .. import paths
from ..datapath import plan
from ..errors import InvalidInput, VpcnetError
from ..pool import dry_run, jobs, placement, planner, status_report, targets
from ..pool.model import Identity, Pool
from ..pool.settings import Settings, overridden, parse
from ..pool.steps import Describe, DescribeSubnets, Outcome, describe_step
from ..store import settings_file
from ..store.database import Store
from . import repair, session
from .reconciler import Perform

Read = Union[Describe, DescribeSubnets]
Answers = Sequence[tuple[Read, Outcome]]
_CONNECTION_OPTIONS = frozenset({"region", "profile", "endpoint_url", "refill"})


@dataclass(frozen=True)
class PoolRequest:
    settings: Settings
    stored: Settings | None
    drained: bool | None  # None leaves the drain as it is


@dataclass
class Account:
    """What a run changed, or would."""

    before: dict[str, Any]
    after: dict[str, Any]
    steps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pool: dict[str, Any] | None = None


def keeps_stored(given: Mapping[str, Any], state: str | None) -> bool:
    """Options replace the stored settings. But a drain only adds to them, and an undrain without any keeps them."""
    return state == "drained" or (state is not None and set(given) <= _CONNECTION_OPTIONS)


def declare(options: Mapping[str, Any], state: str | None) -> PoolRequest:
    given = {name: value for name, value in options.items() if value is not None}
    keeps = keeps_stored(given, state)
    try:
        stored = settings_file.load(paths.SETTINGS)
    except InvalidInput:
        if keeps:
            raise
        stored = None
    settings = parse({**stored.as_options(), **given} if stored and keeps else given)
    return PoolRequest(settings, stored, None if state is None else state == "drained")


def store_only(wanted: PoolRequest, *, check: bool) -> Account:
    """Without the metadata service, EC2 or the store."""
    account = Account(_view(wanted.stored), _view(wanted.settings), warnings=overridden(wanted.settings))
    if wanted.settings != wanted.stored:
        account.steps.append("store the settings")
        if not check:
            settings_file.save(paths.SETTINGS, wanted.settings)
    return account


def first_reads(wanted: PoolRequest, identity: Identity) -> list[Read]:
    """What must be read before anything is changed. The controller checks a new ENI's subnet against its own read."""
    pool = session.preview(Store(paths.STORE, read_only=True), identity)
    snapshot = placement.take_snapshot(pool, wanted.settings, time.time())
    subnets_matter = (
        wanted.settings.refill == "controller"
        or wanted.settings.subnets
        or pool.shortages
        or snapshot.fallback
        or placement.exhausted_subnets(snapshot)
    )
    return [
        planner.describe(pool),
        *([planner.describe_subnets(pool)] if pool.subnets_wanted or subnets_matter else []),
    ]


def answer(reads: Sequence[Read], perform: Perform, deadline: float) -> Answers:
    """Make the first reads. Only a throttled or unanswered one is worth repeating."""
    answers = []
    for read in reads:
        pause = 0.5
        while failure := (outcome := perform(read)).failure:
            if not (failure.unknown or failure.code in jobs.THROTTLED) or time.monotonic() + pause > deadline:
                raise VpcnetError(failure.message)
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(20, pause * 2)
        answers.append((read, outcome))
    return answers


def predict(wanted: PoolRequest, identity: Identity, answers: Answers) -> Account:
    now = time.time()
    found = session.preview(Store(paths.STORE, read_only=True), identity)
    pool, account = _begin(found, wanted, answers, check=True)
    kernel = repair.observe(pool)
    pool = repair.with_running(pool, kernel)
    account.steps += map(str, plan.fixes(pool, wanted.settings, kernel))
    settled, writes = dry_run.predict_run(pool, wanted.settings, now)
    account.steps += map(describe_step, writes)
    conclude(account, settled, wanted.settings)
    account.pool = status_report.report(pool, wanted.settings, now)
    return account


def begin(store: Store, wanted: PoolRequest, identity: Identity, answers: Answers) -> Account:
    """Under the pass lock: the first change of a run, made only if the settings suit the instance."""
    account = _begin(session.preview(store, identity), wanted, answers, check=False)[1]
    session.enrol(store, identity)
    store.update(lambda pool: _with_reads(pool, wanted, answers))
    return account


def conclude(account: Account, pool: Pool, settings: Settings) -> None:
    snapshot = placement.take_snapshot(pool, settings, time.time())
    account.after = _view(settings, pool)
    account.pool = status_report.report(pool, settings, snapshot.now)
    account.warnings = [*overridden(settings), *targets.beyond_capacity(snapshot), *status_report.problems(snapshot)]


def _begin(found: Pool, wanted: PoolRequest, answers: Answers, *, check: bool) -> tuple[Pool, Account]:
    pool = _with_reads(found, wanted, answers)
    _check_fit(pool, wanted.settings)
    account = store_only(wanted, check=check)
    account.before = _view(wanted.stored, replace(pool, drained=found.drained))
    if pool.drained != found.drained:
        account.steps.append("drain the node" if pool.drained else "undrain the node")
    return pool, account


def _with_reads(pool: Pool, wanted: PoolRequest, answers: Answers) -> Pool:
    now = time.time()
    if pool.job and not pool.job.remote:
        pool = jobs.abandon(pool, now)
    pool = jobs.clear_backoffs(pool)
    for read, outcome in answers:
        # A read made while the controller's job runs may show half of it.
        if not (pool.job and isinstance(read, Describe)):
            pool = jobs.record_read(pool, wanted.settings, read, outcome, now)
    return pool if wanted.drained is None else replace(pool, drained=wanted.drained)


def _check_fit(pool: Pool, settings: Settings) -> None:
    identity = pool.identity
    if pool.limits and settings.prefixes and not pool.limits.prefixes:
        raise InvalidInput(
            f"mode: prefix needs a Nitro or bare-metal instance, and {identity.instance_type} is neither: "
            "use mode: secondary"
        )
    by_id = [selector for selector in settings.subnets if isinstance(selector, str)]
    if by_id and len(by_id) == len(settings.subnets) and not set(by_id) & set(pool.subnets):
        raise InvalidInput(
            f"none of subnets ({', '.join(by_id)}) is in {identity.vpc_id} and {identity.zone}: "
            "list a subnet in this instance's VPC and zone"
        )


def _view(settings: Settings | None, pool: Pool | None = None) -> dict[str, Any]:
    """For the diff."""
    view: dict[str, Any] = {"settings": {}}
    if settings:
        view["settings"] = {name: value for name, value in settings.as_options().items() if value not in (None, [], {})}
    return {**view, "drained": pool.drained, "enis": status_report.blocks_by_device(pool)} if pool else view
