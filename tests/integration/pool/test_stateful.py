"""The three worst things, looked for under every order of leases, faults and crashes that hypothesis finds."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from integration.pool.rig import Clock, Rig

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import targets
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import members
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job

COOLDOWN = 30
POLICIES = [
    {"warm_ip_target": 2},
    {"warm_ip_target": 4, "max_deviation": 1, "release_delay": 20, "selection": "spread"},
    {"minimum_ip_target": 5, "warm_ip_target": 1, "max_eni": 2, "selection": "random"},
    {"warm_eni_target": 1},
    {"mode": "prefix", "warm_prefix_target": 1, "selection": "fullest"},
    {"mode": "prefix", "warm_ip_target": 50},
    {"warm_ip_target": 3, "use_primary_eni": False},
    {},
]
ACTIONS = [
    None,
    "AssignPrivateIpAddresses",
    "UnassignPrivateIpAddresses",
    "CreateNetworkInterface",
    "AttachNetworkInterface",
    "DetachNetworkInterface",
    "DeleteNetworkInterface",
]
FAULTS = [
    ("throttle", {}),
    ("lost-reply", {}),
    ("lost-reply", {"drop": True}),
    ("error", {"code": "InternalError"}),
    ("error", {"code": "UnauthorizedOperation"}),
]


class Node(RuleBasedStateMachine):
    """Jitter makes two runs of the same steps differ, so no draw and no choice of a rule may depend on the state."""

    def __init__(self, line):
        from vpclab.ec2 import Cloud

        super().__init__()
        self.line, self.clock = line, Clock()
        self.cloud = Cloud(clock=self.clock)
        self.directory = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.rig = self.job = None
        self.leases, self.released = {}, {}

    @initialize(policy=st.sampled_from(POLICIES), settled=st.booleans())
    def boot(self, policy, settled):
        self.rig = Rig(self.cloud, self.clock, self.line, Path(self.directory.name), "t3.small", **policy)
        answer = self.cloud.ec2.assign_private_ip_addresses(
            NetworkInterfaceId=self.rig.instance.eni_id, SecondaryPrivateIpAddressCount=1
        )
        self.failover = answer["AssignedPrivateIpAddresses"][0]["PrivateIpAddress"]
        self.rig.refresh()
        self.rig.step()
        if settled:
            self.rig.settle()

    @rule(count=st.integers(1, 4))
    def lease(self, count):
        for _ in range(count):
            with suppress(NoAddress):
                lease = self.rig.lease()
                assert lease.address not in self.leases
                assert lease.address in self.rig.assigned - {self.failover}
                assert self.clock.now >= self.released.get(lease.address, 0) + COOLDOWN
                self.leases[lease.address] = lease

    @rule(places=st.sets(st.integers(0, 15), min_size=1))
    def release(self, places):
        leased = sorted(self.leases)
        for address in sorted({leased[place % len(leased)] for place in places if leased}):
            self.rig.release(self.leases.pop(address))
            self.released[address] = self.clock.now

    @rule(seconds=st.sampled_from([1, 3, 10, 31, 70]))
    def time_passes(self, seconds):
        # A call is over within its timeout.
        self.clock.now += seconds if self.job is None else 1

    @rule(policy=st.sampled_from(POLICIES))
    def reconfigure(self, policy):
        if self.job is None:
            self.rig.configure(**policy)

    @rule(fault=st.sampled_from(FAULTS), action=st.sampled_from(ACTIONS), count=st.integers(1, 3))
    def fault(self, fault, action, count):
        self.cloud.fault(fault[0], action=action, count=count, **fault[1])

    @rule(seconds=st.sampled_from([3, 20, 120]), probability=st.sampled_from([0.5, 1.0]))
    def reads_go_stale(self, seconds, probability):
        self.cloud.fault("stale", duration=seconds, probability=probability, seed=1)

    @rule(seconds=st.sampled_from([0, 5, 40]))
    def reconcile(self, seconds):
        if self.job is None:
            self.rig.settle(seconds)

    @rule(after=st.integers(0, 3))
    def reserve(self, after):
        """Leave a call hanging, so that other rules run in the middle of it."""
        if self.job is not None:
            return
        for _ in range(after):
            self.rig.step()
        found = self.rig.advance()
        self.job = found if isinstance(found, Job) else None

    @rule(end=st.sampled_from(["recorded", "killed before the call", "killed after the call"]))
    def finish(self, end):
        job, self.job = self.job, None
        if job is None:
            return
        outcome = None if end == "killed before the call" else self.rig.call(job)
        if end == "recorded":
            self.rig.record(job, outcome)
        else:
            self.rig.restart()

    @rule()
    def restart(self):
        if self.job is None:
            self.rig.restart()

    @invariant()
    def safe(self):
        self.what_is_in_use_stays_on_the_node()
        self.what_is_ready_is_really_ours_and_unused()
        self.capacity_is_not_passed()

    def what_is_in_use_stays_on_the_node(self):
        cooling = {address for address, at in self.released.items() if self.clock.now < at + COOLDOWN}
        assert {*self.leases, *cooling, self.failover} <= self.rig.assigned
        assert self.rig.pool.leases == self.leases
        for eni in self.rig.truth:
            for address in self.leases.keys() & {each for cidr in eni.cidrs for each in members(cidr)}:
                assert self.rig.pool.block_of(address).eni == eni.id, f"{address} is routed through another ENI"

    def what_is_ready_is_really_ours_and_unused(self):
        assert self.rig.ready <= self.rig.assigned - {*self.leases, self.failover}

    def capacity_is_not_passed(self):
        counts = self.rig.snapshot.counts
        assert counts.leased + counts.cooling + counts.ready + counts.in_flight <= counts.capacity <= 3 * 3 * 16
        assert len(self.rig.truth) <= 3

    def teardown(self):
        try:
            if self.rig:
                self.settles_once_faults_stop()
        finally:
            self.cloud.close()
            self.directory.cleanup()

    def settles_once_faults_stop(self):
        rig = self.rig
        self.cloud.clear_faults()
        rig.run(1500, every=100)
        self.clock.now += 24 * 3600  # the auto policy forgets slowly
        rig.run(4000, every=1000)
        assert rig.settle()
        writes = rig.writes
        rig.run(1200, every=400)
        assert rig.writes == writes
        snapshot = rig.snapshot
        known = {address for block in snapshot.blocks for address in block.addresses}
        assert {*known, self.failover} == rig.assigned, f"an address leaked: {rig.log}"
        assert snapshot.counts.in_flight == 0
        assert not rig.unattached(), "an ENI leaked"
        assert all(eni.delete_on_termination for eni in rig.truth)
        assert targets.need(snapshot).blocks <= 0 or snapshot.room == 0
        assert rig.problems == []


def test_no_address_is_shared_cut_off_or_leaked(line):
    limits = settings(
        max_examples=int(os.environ.get("EXAMPLES", "40")),
        stateful_step_count=60,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],  # shrinking takes minutes; the failing run is printed as it is
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Node(line), settings=limits)
