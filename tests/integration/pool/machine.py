"""A node with one pool as a state machine: what can happen to it, and what must hold throughout and at the end."""

import os
import tempfile
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
)
from integration.pool.rig import Clock, Rig

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import within
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import enclosing, members
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import targets

COOLDOWN = 30
RECOVERY = 60  # seconds from the last fault until every start that fits must succeed
POLICIES = [
    {"warm_ip_target": 2},
    {"warm_ip_target": 4, "max_deviation": 1, "release_delay": 20, "selection": "spread"},
    {"minimum_ip_target": 5, "warm_ip_target": 1, "max_eni": 2, "selection": "random"},
    {"warm_eni_target": 1},
    {"mode": "prefix", "warm_prefix_target": 1, "selection": "fullest"},
    {"mode": "prefix", "warm_ip_target": 50},
    {"warm_ip_target": 3, "use_primary_eni": False},
    {"mode": "auto"},
    {"mode": "auto", "warm_ip_target": 3, "selection": "spread"},
    {},
]
OF_MODE = {
    "secondary": {"warm_eni_target": st.integers(0, 2), "max_addresses": st.integers(1, 8)},
    "prefix": {"warm_prefix_target": st.integers(0, 2), "max_addresses": st.integers(16, 40)},
    "auto": {"max_idle_addresses": st.integers(0, 20), "max_addresses": st.integers(1, 40)},
}


@st.composite
def random_settings(draw):
    mode = draw(st.sampled_from(sorted(OF_MODE)))
    options = draw(
        st.fixed_dictionaries(
            {"mode": st.just(mode)},
            optional={
                "warm_ip_target": st.integers(0, 6),
                "minimum_ip_target": st.integers(0, 8),
                **OF_MODE[mode],
                "max_deviation": st.integers(0, 2),
                "release_delay": st.sampled_from([5, 60]),
                "max_eni": st.integers(2, 3),
                "use_primary_eni": st.booleans(),
                "selection": st.sampled_from(["fullest", "spread", "random"]),
                "subnets": st.lists(st.sampled_from(sorted(SUBNETS)), min_size=1, max_size=2, unique=True),
                "tcp_established_timeout": st.sampled_from([300, 3600]),
            },
        )
    )
    return options | {"subnets": [{"Name": name} for name in options.get("subnets", ())]}


SUBNETS = {"a": "10.0.64.0/22", "b": "10.0.68.0/22"}
FAMILIES = st.sampled_from([["ipv4"], ["ipv4"], ["ipv4", "ipv6"], ["ipv6", "ipv4"], ["ipv6"]])
SETTINGS = st.builds(
    lambda options, families: options | {"ip_families": families},
    st.sampled_from(POLICIES) | random_settings(),
    FAMILIES,
)
EC2S = st.fixed_dictionaries(
    {"prefix_slot": st.sampled_from(["ipv6", "ipv4"]), "assign_reply": st.sampled_from(["new", "all"])}
)
SLOTS = ENIS = 3  # of a t3.small
ACTIONS = [
    None,
    "DescribeNetworkInterfaces",
    "DescribeSubnets",
    "ModifyNetworkInterfaceAttribute",
    "AssignPrivateIpAddresses",
    "UnassignPrivateIpAddresses",
    "AssignIpv6Addresses",
    "UnassignIpv6Addresses",
    "CreateNetworkInterface",
    "AttachNetworkInterface",
    "DetachNetworkInterface",
    "DeleteNetworkInterface",
]
REFUSALS = ["UnauthorizedOperation", "InternalError", "InvalidParameterValue"]
FAULTS = [
    ("throttle", {}),
    ("lost-reply", {}),
    ("lost-reply", {"drop": True}),
    ("error", {"code": "InternalError"}),
    ("error", {"code": "UnauthorizedOperation"}),
]


class Node(RuleBasedStateMachine):
    """Jitter makes two runs of the same steps differ, so no draw and no choice of a rule may depend on the state."""

    def __init__(self, line, overlaps, struck):
        from vpclab.ec2 import Cloud

        super().__init__()
        self.line, self.clock = line, Clock()
        self.cloud = Cloud(clock=self.clock)
        self.directory = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.rig = None
        self.jobs = []  # the calls that are under way
        self.outcomes = {}  # of those that EC2 has done, by id
        self.overlaps, self.struck = overlaps, struck
        self.leases, self.released = {}, {}
        self.moved = set()  # the addresses that somebody took from the node
        self.moved_prefixes = set()  # and its /80s
        for name, cidr in SUBNETS.items():
            self.cloud.create_subnet(cidr, tags={"Name": name}, ipv6_cidr=f"2001:db8:1:a0{name}::/64")

    @initialize(
        policy=SETTINGS,
        settled=st.booleans(),
        callers=st.sampled_from([0, 4, 9]),
        ec2=EC2S,
        answers=st.sampled_from([[0], [1, 1]]),
    )
    def boot(self, policy, settled, callers, ec2, answers):
        self.cloud.set_ipv6_behaviour(**ec2)
        self.shares_slots = ec2["prefix_slot"] == "ipv4"
        self.rig = Rig(self.cloud, self.clock, self.line, Path(self.directory.name), "t3.small", **policy)
        answer = self.cloud.ec2.assign_private_ip_addresses(
            NetworkInterfaceId=self.rig.instance.eni_id, SecondaryPrivateIpAddressCount=1
        )
        self.failover = answer["AssignedPrivateIpAddresses"][0]["PrivateIpAddress"]
        # Beside the failover address, it would leave an ENI whose slots are shared with one for both families.
        self.theirs = set() if self.shares_slots else set(self.assign_prefix(self.rig.instance.eni_id))
        self.rig.refresh()
        self.rig.step()
        if settled:
            self.rig.settle()
        if callers:
            self.reserve(1, callers)
            self.answers_come(answers, go_on=True)

    def assign_prefix(self, eni_id):
        self.cloud.ec2.assign_ipv6_addresses(NetworkInterfaceId=eni_id, Ipv6PrefixCount=1)
        return self.rig.prefixes[0]

    @property
    def in_use(self):
        return {address for lease in self.leases.values() for address in lease.addresses}

    def is_ours(self, address):
        """Or was, until somebody took it."""
        if ":" not in address:
            return address in self.rig.assigned | self.moved and address != self.failover
        prefixes = {cidr for eni in self.rig.truth for cidr in eni.ipv6_prefixes} | self.moved_prefixes
        return enclosing(address)[0] in prefixes - self.theirs

    def is_moved(self, address):
        return address in self.moved or enclosing(address)[0] in self.moved_prefixes

    @rule(count=st.integers(1, 4))
    def lease(self, count):
        for _ in range(count):
            with suppress(NoAddress):
                self.note(self.rig.lease())

    def note(self, lease):
        assert lease.families == self.rig.settings.ip_families
        for address in lease.addresses:
            assert address not in self.in_use and self.is_ours(address)
            assert self.clock.now >= self.released.get(address, 0) + COOLDOWN
        assert sum(any(within(each, eni.blocks) for each in lease.addresses) for eni in self.rig.truth) <= 1
        self.leases[lease.address] = lease

    @rule(count=st.integers(1, 4), patience=st.sampled_from([0, 5, 30]))
    def callers_wait(self, count, patience):
        self.answer_all()
        for answer in self.rig.ask(count, patience):
            if isinstance(answer, NoAddress):
                assert any(f"({answer.reason})" in problem for problem in self.rig.problems)
            else:
                self.note(answer)

    @rule(places=st.sets(st.integers(0, 15), min_size=1))
    def release(self, places):
        leased = sorted(self.leases)
        for address in sorted({leased[place % len(leased)] for place in places if leased}):
            self.released.update(dict.fromkeys(self.leases[address].addresses, self.clock.now))
            self.rig.release(self.leases.pop(address))

    @rule(seconds=st.sampled_from([1, 3, 10, 31, 70]))
    def time_passes(self, seconds):
        # A call is over within its timeout.
        self.clock.now += 1 if self.jobs else seconds

    @rule(policy=SETTINGS)
    def reconfigure(self, policy):
        self.answer_all()
        self.rig.configure(**policy)
        self.begin()

    @rule(fault=st.sampled_from(FAULTS), action=st.sampled_from(ACTIONS), count=st.integers(1, 3))
    def fault(self, fault, action, count):
        self.cloud.fault(fault[0], action=action, count=count, **fault[1])

    @rule(families=FAMILIES, drop=st.booleans())
    def change_families_and_lose_the_replies(self, families, drop):
        self.cloud.fault("lost-reply", action="AssignIpv6Addresses,UnassignIpv6Addresses", count=2, drop=drop)
        self.reconfigure(self.rig.settings.as_options() | {"ip_families": families})

    @rule(action=st.sampled_from(ACTIONS[1:]), device=st.none() | st.integers(0, 2), code=st.sampled_from(REFUSALS))
    def refuse_one_action(self, action, device, code):
        eni = None if device is None else self.rig.truth[device % len(self.rig.truth)].id
        self.cloud.fault("error", action=action, eni=eni, code=code, duration=200)

    @rule(seconds=st.sampled_from([-86400, -3600, -20, 20, 3600, 86400]))
    def clock_jumps(self, seconds):
        self.rig.skew += seconds

    @rule(device=st.integers(0, 2))
    def lose_link(self, device):
        """0 stands for the next ENI, since a node without its primary link is down."""
        if 0 < device < len(self.rig.truth):
            self.rig.unlinked.add(self.rig.truth[device].id)
        else:
            self.rig.links_to_lose += 1

    @rule(place=st.integers(0, 8))
    def move_block_away(self, place):
        blocks = [(eni, cidr) for eni in self.rig.truth for cidr in eni.cidrs if self.failover not in members(cidr)]
        if not blocks:
            return
        eni, cidr = blocks[place % len(blocks)]
        if eni.device == 0 and self.rig.state.pending_on(eni.id):
            return  # what is left of an unanswered assignment looks like somebody's failover address, and must stay
        named = {"Ipv4Prefixes": [cidr]} if len(members(cidr)) > 1 else {"PrivateIpAddresses": list(members(cidr))}
        taker = self.cloud.ec2.create_network_interface(SubnetId=eni.subnet)["NetworkInterface"]["NetworkInterfaceId"]
        self.cloud.ec2.unassign_private_ip_addresses(NetworkInterfaceId=eni.id, **named)
        self.cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=taker, **named)
        self.moved.update(members(cidr))
        self.rig.refresh()

    @rule(place=st.integers(0, 2))
    def move_prefix_away(self, place):
        eni = self.rig.truth[place % len(self.rig.truth)]
        for cidr in sorted(set(eni.ipv6_prefixes) - self.theirs)[:1]:
            taker = self.cloud.ec2.create_network_interface(SubnetId=eni.subnet)["NetworkInterface"]
            self.cloud.ec2.unassign_ipv6_addresses(NetworkInterfaceId=eni.id, Ipv6Prefixes=[cidr])
            self.cloud.ec2.assign_ipv6_addresses(NetworkInterfaceId=taker["NetworkInterfaceId"], Ipv6Prefixes=[cidr])
            self.moved_prefixes.add(cidr)
        self.rig.refresh()

    @rule(seconds=st.sampled_from([3, 20, 120]), probability=st.sampled_from([0.5, 1.0]))
    def reads_go_stale(self, seconds, probability):
        self.cloud.fault("stale", duration=seconds, probability=probability, seed=1)

    @rule(seconds=st.sampled_from([0, 5, 40]))
    def reconcile(self, seconds):
        self.answers_come([3, 2, 1] * 4, go_on=True)
        self.answer_all()
        self.rig.settle(seconds)

    @rule(after=st.integers(0, 3), callers=st.integers(0, 9))
    def reserve(self, after, callers):
        """Leave all the calls that can be made hanging, so that other rules run in the middle of them."""
        for _ in range(0 if self.jobs else after):
            self.rig.step()
        self.rig.queue(callers)
        self.begin()

    def begin(self):
        self.jobs = self.rig.begin_all(self.jobs)
        self.overlaps.update(combinations(sorted(type(job.step).__name__ for job in self.jobs), 2))

    @rule(which=st.integers(0, 7))
    def ec2_does_a_call(self, which):
        if self.jobs and (job := self.jobs[which % len(self.jobs)]).id not in self.outcomes:
            self.outcomes[job.id] = self.rig.call(job)

    @rule(order=st.lists(st.integers(0, 7), min_size=1, max_size=12), go_on=st.booleans())
    def answers_come(self, order, go_on):
        for which in order:
            self.ec2_does_a_call(which)
            if self.jobs:
                job = self.jobs.pop(which % len(self.jobs))
                self.rig.record(job, self.outcomes.pop(job.id))
                self.safe()
            if go_on:
                self.begin()

    def answer_all(self):
        self.answers_come([0] * len(self.jobs), go_on=False)

    @rule(done=st.sets(st.integers(0, 7), max_size=4))
    def killed(self, done):
        for which in done:
            self.ec2_does_a_call(which)
        self.jobs, self.outcomes = [], {}
        self.rig.restart()

    @invariant()
    def safe(self):
        self.what_is_in_use_stays_on_the_node()
        self.what_is_ready_is_really_ours_and_unused()
        self.capacity_is_not_passed()

    def what_is_in_use_stays_on_the_node(self):
        cooling = {address for address, at in self.released.items() if self.clock.now < at + COOLDOWN}
        assert all(map(self.is_ours, self.in_use | cooling))
        assert self.failover in self.rig.assigned and self.theirs <= set(self.rig.truth[0].ipv6_prefixes)
        assert self.rig.state.leases == self.leases
        routed = list(plan.routed(self.rig.state))
        for eni in self.rig.truth:
            for address in (each for each in self.in_use | self.rig.ready if within(each, eni.blocks)):
                assert [through for cidr, through in routed if within(address, (cidr,))] == [eni.id], address

    def what_is_ready_is_really_ours_and_unused(self):
        assert self.rig.ready <= (self.rig.assigned | self.moved) - {*self.in_use, self.failover}

    def capacity_is_not_passed(self):
        assert len(self.rig.truth) <= ENIS
        if self.rig.settings.ipv4:
            counts = self.rig.snapshot.counts
            without_ipv4 = sum(lease.families == ("ipv6",) for lease in self.leases.values())
            assert counts.capacity - without_ipv4 <= ENIS * SLOTS * 16 + len(self.moved)
            assert counts.leased - without_ipv4 + counts.cooling + counts.ready <= len(self.rig.assigned | self.moved)

    def teardown(self):
        try:
            if self.rig:
                self.stop_faults()
                self.serves_all_who_fit()
                self.settles()
                for call in self.cloud.call_log():
                    self.struck.update((kind, call["action"]) for kind in call["faults"])
        finally:
            self.cloud.close()
            self.directory.cleanup()

    def stop_faults(self):
        """The restart stands for the agent's read when the metadata service misses an address."""
        self.cloud.clear_faults()
        self.rig.unlinked.clear()
        self.rig.links_to_lose = 0
        self.rig.restart()
        self.rig.run(RECOVERY)

    def serves_all_who_fit(self):
        for _ in range(10):
            if not self.one_more_fits():
                break
            (answer,) = self.rig.ask()
            assert not isinstance(answer, NoAddress), f"{answer}: {self.rig.log[-20:]}"
            assert not any(map(self.is_moved, answer.addresses))
            self.note(answer)

    def one_more_fits(self):
        """By the instance's limits, the settings and what EC2 holds, without asking the planner."""
        options, pool, enis = self.rig.settings, self.rig.settings.default_pool, self.rig.truth
        size, most_enis = 16 if pool.prefixes else 1, pool.max_eni or ENIS
        used = {cidr for address in (*self.in_use, self.failover) for cidr in enclosing(address)}
        pinned = {eni.id: used.intersection(eni.cidrs) for eni in enis}
        held = {address for cidrs in pinned.values() for cidr in cidrs for address in members(cidr)}
        taken = len(self.leases) + len(held - {*self.in_use, self.failover}) * options.ipv4
        size = size if options.ipv4 else 1
        if pool.max_addresses and taken + size > pool.max_addresses // size * size:
            return False
        in_use = [eni for eni in enis[1:] if used.intersection(eni.blocks)]
        subnets = {subnet.id for subnet in self.rig.snapshot.permitted}
        open_enis = [eni for eni in in_use[: most_enis - 1] if eni.subnet in subnets] + enis[: pool.may_use_primary_eni]
        prefixes = {eni.id: max(options.ipv6, len(used.intersection(eni.ipv6_prefixes))) for eni in enis}
        needed = (len(pinned[eni.id]) + options.ipv4 + prefixes[eni.id] * self.shares_slots for eni in open_enis)
        return 1 + len(in_use) < most_enis or any(slots <= SLOTS for slots in needed)

    def settles(self):
        rig = self.rig
        rig.run(1500, every=100)
        self.clock.now += 24 * 3600  # the auto policy forgets slowly
        rig.run(4000, every=1000)
        assert rig.settle()
        writes = rig.writes
        rig.run(1200, every=400)
        assert rig.writes == writes
        snapshot = rig.snapshot
        known = {address for block in snapshot.blocks for address in members(block.cidr)}
        assert {*known, self.failover} == rig.assigned, f"an address leaked: {rig.log}"
        prefixes = {cidr for each in rig.prefixes for cidr in each} - self.theirs
        assert {block.cidr for block in snapshot.ipv6.blocks} == prefixes, f"a /80 leaked: {rig.log}"
        idle = prefixes - {enclosing(address)[0] for address in self.in_use}
        options = rig.settings
        assert len(idle) <= options.ipv6 * (len(rig.truth) if options.ipv4 else 1), f"an unwanted /80: {rig.log}"
        assert options.ipv4 or not snapshot.wholly_unused
        assert snapshot.counts.in_flight == 0
        assert not rig.unattached(), "an ENI leaked"
        assert all(eni.delete_on_termination for eni in rig.truth)
        assert targets.need(snapshot).blocks <= 0 or snapshot.room == 0
        lost = set(filter(self.is_moved, self.in_use))
        assert len(rig.problems) == len(lost)
        assert all(any(f"{address}," in problem for problem in rig.problems) for address in lost)


def limits(examples):
    return settings(
        max_examples=int(os.environ.get("EXAMPLES", examples)),
        stateful_step_count=60,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],  # shrinking takes minutes; the failing run is printed as it is
        suppress_health_check=list(HealthCheck),
    )
