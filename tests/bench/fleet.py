"""A fleet of planners under one account's token buckets, on a virtual clock: at boot, and at rest."""

import heapq
import itertools
import math
from collections import Counter
from dataclasses import replace

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings, steps
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls import jobs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls.failures import Failure
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Identity, LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run, planner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning.waits import Wait
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import instance_types

from .figures import Figure

# The size of each action's bucket and its refill a second, from AWS's page on throttling.
READ, WRITE, OTHER_WRITE = (100, 20), (100, 5), (50, 5)
BUCKETS = {steps.Attach.action: OTHER_WRITE, steps.Detach.action: OTHER_WRITE}
SECONDS = {steps.AssignIpv4.action: 1, steps.Create.action: 3, steps.Attach.action: 3}
ROUND_TRIP = 0.1
BOOT = 1_000_000.0
THROTTLED = steps.Outcome(Failure("RequestLimitExceeded", "Request limit exceeded."))
LIMITS = replace(instance_types.limits_of("m5.4xlarge"), ena_express=False)


def bucket_of(action):
    return BUCKETS.get(action, READ if action.startswith("Describe") else WRITE)


class Account:
    def __init__(self):
        self.granted, self.throttled = Counter(), Counter()
        self._buckets = {}

    def admits(self, action, now):
        size, refill = bucket_of(action)
        tokens, then = self._buckets.get(action, (size, now))
        tokens = min(size, tokens + (now - then) * refill)
        admitted = tokens >= 1
        self._buckets[action] = (tokens - admitted, now)
        (self.granted if admitted else self.throttled)[action] += 1
        return admitted

    def least_seconds(self):
        """What the calls that were granted would take if none were ever late for a token."""
        return max((count - bucket_of(action)[0]) / bucket_of(action)[1] for action, count in self.granted.items())


class Node:
    """Plays the agent. Its containers ask again as soon as they are refused, so they always wait."""

    def __init__(self, number, account, containers, options=None):
        self.account, self.settings = account, settings.parse(options or {})
        pool = dry_run.new_node_pool(replace(LIMITS, ena_express=None))
        self.state = replace(
            pool, identity=Identity(f"i-{number}", "m5.4xlarge"), read_wanted=True, subnets_wanted=True
        )
        self.waiting = [LeaseRequest("container", Owner(str(each), "net")) for each in range(containers)]
        for wanted in self.waiting:
            self.state = leasing.wait(self.state, self.settings, wanted, BOOT, math.inf)
        self._ids = (f"{number} {count}" for count in itertools.count())
        self._answers = {}  # by job: when it comes, and whether the call was admitted

    def act(self, now):
        """Do all that is due, and return when to act again."""
        for job in self.state.jobs:
            if self._answers[job.id][0] <= now:
                self._record(job, self._answers.pop(job.id)[1], now)
        self._serve(now)
        while True:
            plan = planner.plan(self.state, self.settings, now)
            self.state, step = plan.node, plan.step
            if not self.state.jobs and (step is None or isinstance(step, Wait)):
                step = planner.routine_read(self.state, now) or step
            if step is None or isinstance(step, Wait):
                return min([step.until if step else now + 10, *(at for at, _ in self._answers.values())])
            self._call(step, now)

    def _call(self, step, now):
        actions = [step.action]
        if isinstance(step, steps.Describe):  # as ec2/calls.py makes them
            actions += [step.action] * any(self.state.enis[each].state != "attached" for each in step.ours)
            actions += ["DescribeInstanceTypes"] * bool(step.instance_type)
        admitted = all(self.account.admits(action, now) for action in actions)
        seconds = SECONDS.get(step.action, ROUND_TRIP * len(actions)) if admitted else ROUND_TRIP
        self.state = jobs.reserve(self.state, step, next(self._ids), now)
        self._answers[self.state.jobs[-1].id] = (now + seconds, admitted)

    def _record(self, job, admitted, now):
        outcome = replace(dry_run.predict_outcome(self.state, job.step), limits=LIMITS) if admitted else THROTTLED
        self.state = dry_run.assume_configured(jobs.record(self.state, self.settings, job.id, outcome, now))

    def _serve(self, now):
        try:
            while self.waiting and self.state.blocks:
                self.state = leasing.lease(self.state, self.settings, self.waiting[-1], now)[0]
                self.waiting.pop()
        except NoAddress:
            pass


def boot_storm(nodes, containers):
    """The seconds until every container has its address, and the account's calls until then."""
    account = Account()
    everyone = [Node(number, account, containers) for number in range(nodes)]
    due, unserved, now = [(BOOT, number) for number in range(nodes)], set(range(nodes)), BOOT
    while unserved:
        now, number = heapq.heappop(due)
        heapq.heappush(due, (everyone[number].act(now), number))
        if not everyone[number].waiting:
            unserved.discard(number)
    return now - BOOT, account


def reads_of_an_idle_node(hours, options=None):
    account = Account()
    node, now = Node(0, account, 0, options), BOOT
    while now < BOOT + 60:
        now = node.act(now)
    before = account.granted.total()
    while now < BOOT + 60 + 3600 * hours:
        now = node.act(now)
    return (account.granted.total() - before) / hours


def fleet(options):
    seconds, account = boot_storm(1000, 30)
    least = account.least_seconds()
    yield Figure("1,000 nodes start 30 containers each, s", seconds, "what the buckets allow", least, 1.5)
    yield Figure("The same: throttled calls", account.throttled.total(), "calls granted", account.granted.total(), 1)
    seconds, account = boot_storm(300, 30)
    yield Figure("300 nodes do the same, s", seconds, "what the buckets allow", account.least_seconds(), 1.3)
    yield Figure("EC2 reads of an idle node, an hour", reads_of_an_idle_node(48), at_most=2)
