"""Replay container starts and ends against the pool's own selection and planner, on a virtual clock."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import InvalidInput, NoAddress, VpcnetError
from ..pool.auto_mode import rule
from ..pool.calls import jobs
from ..pool.leases import leasing
from ..pool.model import Job, LeaseRequest, Owner
from ..pool.planning import auto_policy, dry_run, planner, targets
from ..pool.planning.waits import Wait
from ..pool.settings import Settings, in_pool
from ..pool.snapshot import LINGER
from ..pool.steps import READS, AssignIpv4, Attach, Create, Detach, Limits, UnassignIpv4
from ..pool.tags import DEFAULT_POOL
from .trace import Container

# How long EC2 takes, in seconds. Creating and attaching an ENI makes 6; other calls take no time.
_SECONDS: dict[type, float] = {AssignIpv4: 1, UnassignIpv4: 1, Create: 1, Attach: 5, Detach: 1}
# Where the virtual clock starts. The pool takes the time 0 to mean never.
_EPOCH = 1_000_000.0
_MAX_STEPS_AT_ONCE = 1000


@dataclass(frozen=True)
class Sample:
    """A node from `at` until its next sample. `held` counts the own addresses of extra ENIs too."""

    at: float
    held: int
    used: int


@dataclass(frozen=True)
class Replay:
    """The measures, each node from its first start to its last. A wait counts to its end."""

    starts: int
    calls: int  # EC2 writes
    waited: int  # starts that found nothing ready
    unserved: int  # of those, the ones that never got an address
    waits: Sequence[float]  # the seconds that each of the others waited
    idle_per_node: float
    samples: Sequence[Sequence[Sample]]  # for each node

    @property
    def calls_per_1000_starts(self) -> float:
        return 1000 * self.calls / self.starts

    @property
    def waited_percent(self) -> float:
        return 100 * self.waited / self.starts

    @property
    def mean_wait(self) -> float:
        return sum(self.waits) / len(self.waits) if self.waits else 0.0

    @property
    def longest_wait(self) -> float:
        return max(self.waits, default=0.0)


def simulate(
    trace: Mapping[str, Sequence[Container]], limits: Limits, settings: Settings, pool: str = DEFAULT_POOL
) -> Replay:
    """`trace` is what trace.parse() returns, and all its containers start in `pool`.

    The other pools only hold what their targets ask. Nodes do not affect each other: their subnet never runs out.
    """
    for name, each in settings.pools.items():
        if each.prefixes and not limits.prefixes:
            message = "this instance type cannot have prefixes: use mode: secondary, or a Nitro type"
            raise InvalidInput(in_pool(name, message))
    pools = {name: replace(each, subnets=()) for name, each in settings.pools.items()}
    settings = replace(settings, pools=pools, exclude_addresses=(), adopt_addresses=(), reserved_addresses=())
    nodes = [_Node(limits, settings, containers, pool).replay() for containers in trace.values()]
    seconds = sum(node.seconds for node in nodes)
    if seconds:
        idle = sum(node.idle_seconds for node in nodes) / seconds
    else:
        idle = sum(node.idle for node in nodes) / len(nodes)
    return Replay(
        starts=sum(map(len, trace.values())),
        calls=sum(node.calls for node in nodes),
        waited=sum(node.waited for node in nodes),
        unserved=sum(node.waited - len(node.waits) for node in nodes),
        waits=[seconds for node in nodes for seconds in node.waits],
        idle_per_node=idle,
        samples=[node.samples for node in nodes],
    )


class _Node:
    """Plays the agent, the container runtime and an EC2 that grants every request."""

    def __init__(self, limits: Limits, settings: Settings, containers: Sequence[Container], pool: str) -> None:
        self.settings = settings
        self.pool = pool
        self.events = _events(containers)
        self.now = _EPOCH + containers[0].start
        self.last_start = _EPOCH + containers[-1].start
        self.seconds = self.last_start - self.now
        self.state = dry_run.predict_run(dry_run.new_node_pool(limits), settings, self.now - _EPOCH / 2)[0]
        self.queue: dict[Owner, float] = {}  # who waits, in order, and since when
        self.waits: list[float] = []
        self.wake = math.inf
        self.calls = self.waited = self.idle = self.held = self.jobs = 0
        self.idle_seconds = 0.0
        self.samples: list[Sample] = []

    def replay(self) -> _Node:
        while True:
            self._take_moment()
            self._sample()
            if self.now >= self.last_start:
                break
            self.idle_seconds += self.idle * (self._next_moment() - self.now)
            self.now = self._next_moment()
        # Of what follows the last start, only the waits count.
        measured = self.calls, self.idle
        while self.queue and self._next_moment() < math.inf:
            self.now = self._next_moment()
            self._take_moment()
        self.calls, self.idle = measured
        return self

    def _next_moment(self) -> float:
        return min(self.wake, self.events[0][0] if self.events else math.inf)

    def _take_moment(self) -> None:
        # An address that begins to cool is still held and not yet ready, which changes no plan.
        news = self.now >= self.wake or bool(self.queue) or not self.settings.cooldown
        self._serve_queue()
        while self.events and self.events[0][0] <= self.now:
            _at, is_start, owner = self.events.popleft()
            if is_start:
                self._start(owner)
                news = True
            else:
                self._end(owner)
        # EC2's answer is too late for a start at the same moment.
        for job in self.state.jobs:
            if _end_of(job) <= self.now:
                self._finish(job)
                self._serve_queue()
        if news:
            self._plan()

    def _start(self, owner: Owner) -> None:
        if not self._lease(owner):
            self.waited += 1
            self.queue[owner] = self.now
            self.state = leasing.wait(self.state, self.settings, self._request(owner), self.now, math.inf)

    def _end(self, owner: Owner) -> None:
        if owner in self.queue:
            del self.queue[owner]
            self.state = leasing.give_up(self.state, owner)
        else:
            self.state = leasing.release(self.state, owner, self.now)
            if self.settings.cooldown:
                self.wake = min(self.wake, self.now + self.settings.cooldown)
            else:
                self._serve_queue()

    def _serve_queue(self) -> None:
        while self.queue:
            first = next(iter(self.queue))
            if not self._lease(first):
                return
            self.waits.append(self.now - self.queue.pop(first))

    def _request(self, owner: Owner) -> LeaseRequest:
        return LeaseRequest("container", owner, pool=self.pool)

    def _lease(self, owner: Owner) -> bool:
        try:
            self.state = leasing.lease(self.state, self.settings, self._request(owner), self.now)[0]
        except NoAddress:
            return False
        return True

    def _plan(self) -> None:
        """Take every step that is due now, and note when to look again."""
        for _round in range(_MAX_STEPS_AT_ONCE):
            plan = planner.plan(self.state, self.settings, self.now)
            self.state = plan.node
            step = plan.step if self.settings.refill == "node" else None
            if step is None or isinstance(step, Wait):
                self._observe(plan, step.until if step else math.inf)
                return
            self.jobs += 1
            if not isinstance(step, READS):
                self.calls += 1
            self.state = jobs.reserve(self.state, step, str(self.jobs), self.now)
            if type(step) not in _SECONDS:
                self._finish(self.state.jobs[-1])
        raise VpcnetError("the planner does not settle under these settings: please report them as a bug")

    def _finish(self, job: Job) -> None:
        outcome = dry_run.predict_outcome(self.state, job.step)
        self.state = dry_run.assume_configured(jobs.record(self.state, self.settings, job.id, outcome, self.now))

    def _sample(self) -> None:
        used = len(self.state.leases)
        if not self.samples or (self.samples[-1].held, self.samples[-1].used) != (self.held, used):
            self.samples.append(Sample(self.now - _EPOCH, self.held, used))

    def _observe(self, plan: planner.Plan, until: float) -> None:
        snapshot = plan.snapshots[self.pool]
        pool_state = snapshot.pool_state
        extra_enis = targets.extra_enis(snapshot)
        self.idle = snapshot.counts.ready + extra_enis
        self.held = sum(block.size for block in snapshot.blocks) + extra_enis
        first_cooled = min(self.state.cooling.values(), default=math.inf) + self.settings.cooldown
        moments = [until, first_cooled, *map(_end_of, self.state.jobs)]
        if pool_state.surplus_since is not None:
            moments.append(pool_state.surplus_since + plan.needs[self.pool].delay)
        if pool_state.idle_since is not None:
            moments.append(pool_state.idle_since + max(LINGER, snapshot.pool.release_delay))
        if snapshot.pool.auto:
            moments.append(auto_policy.next_change(pool_state.demand, self.now) or math.inf)
        if snapshot.may_mix:
            moments.append(rule.calm_at(snapshot))
        self.wake = min((moment for moment in moments if moment > self.now), default=math.inf)


def _events(containers: Sequence[Container]) -> deque[tuple[float, bool, Owner]]:
    """When, whether it is a start, and whose. At one moment, containers that started earlier come first."""
    events = []
    for number, container in enumerate(containers):
        owner = Owner(str(number), "trace")
        events.append((_EPOCH + container.start, True, owner))
        if container.end is not None:
            events.append((_EPOCH + container.end, False, owner))
    return deque(sorted(events, key=lambda event: event[0]))


def _end_of(job: Job) -> float:
    # Rounded as a trace's times are, so that no tie is decided by the last bit of a float.
    return _EPOCH + round(job.started - _EPOCH + _SECONDS[type(job.step)], 3)
