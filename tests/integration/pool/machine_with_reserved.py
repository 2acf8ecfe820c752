"""Two nodes that share reserved addresses, as a state machine."""

import tempfile
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from integration.pool.fleet_rig import Fleet, Member
from integration.pool.machine import FAULTS
from integration.pool.rig import Clock

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import members
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Lease

# EC2 gives the lowest free address, so it would soon choose the first if that had no reservation.
ADDRESSES = ("10.0.0.9", "10.0.15.4", "10.0.15.5")
POLICIES = [
    {"warm_ip_target": 2},
    {"warm_ip_target": 9},
    {"warm_eni_target": 1},
    {"mode": "prefix", "warm_ip_target": 50},
    {"warm_ip_target": 1, "use_primary_eni": False},
    {"warm_ip_target": 1, "ip_families": ["ipv6", "ipv4"]},
    {"mode": "auto"},
    {},
]
ENTRY = st.fixed_dictionaries(
    {
        "allow_reassignment": st.booleans(),
        "public": st.booleans(),
        "pool": st.sampled_from(["default", "default", "db"]),
    }
)
EC2S = st.fixed_dictionaries(
    {
        "move_seconds": st.sampled_from([0.2, 3]),
        "held_code": st.sampled_from(["InvalidParameterValue", "InvalidIPAddress.InUse"]),
        "own_address": st.sampled_from(["accepted", "refused"]),
        "same_association": st.sampled_from(["accepted", "refused"]),
    }
)
ACTIONS = [
    None,
    "DescribeNetworkInterfaces",
    "DescribeAddresses",
    "AssignPrivateIpAddresses",
    "UnassignPrivateIpAddresses",
    "AssociateAddress",
]
NODE, ADDRESS = st.integers(0, 1), st.sampled_from(ADDRESSES)
A_MINUTE = 60


class TwoNodes(RuleBasedStateMachine):
    """No draw and no choice of a rule may depend on the state."""

    def __init__(self, line, seen):
        from vpclab.ec2 import Cloud

        super().__init__()
        self.line, self.clock, self.seen = line, Clock(), seen
        self.cloud = Cloud(clock=self.clock)
        self.directory = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.fleet = None
        self.away_since = {}  # by node and address: it has a lease there, and EC2 has it elsewhere
        self.taken = set()  # the leases whose address EC2 has had elsewhere
        self.noted = set()

    @initialize(
        policies=st.tuples(st.sampled_from(POLICIES), st.sampled_from(POLICIES)),
        entries=st.tuples(ENTRY, ENTRY, ENTRY),
        ec2=EC2S,
        is_first_reserved=st.booleans(),
    )
    def boot(self, policies, entries, ec2, is_first_reserved):
        self.cloud.set_address_behaviour(**ec2)
        self.move_seconds = ec2["move_seconds"]
        self.entries, self.public = {}, {}
        for address, drawn in zip(ADDRESSES, entries):
            self.entries[address] = {"address": address, **{key: drawn[key] for key in ("allow_reassignment", "pool")}}
            if drawn["public"]:
                self.public[address] = self.cloud.allocate_elastic_ip()
                self.entries[address]["elastic_ip"] = self.public[address].allocation_id
        self.reservations = ADDRESSES[not is_first_reserved :]
        for address in self.reservations:
            self.cloud.reserve(address)
        shared = {"reserved_addresses": list(self.entries.values()), "pools": {"db": {"warm_ip_target": 1}}}
        folder = Path(self.directory.name)
        self.nodes = [
            Member(self.cloud, self.clock, self.line, folder, "m5.large", **shared, **each) for each in policies
        ]
        self.fleet = Fleet(self.nodes)

    @rule(
        node=NODE,
        address=ADDRESS,
        workload=st.sampled_from(["", "", "pod-a", "pod-b"]),
        seconds=st.sampled_from([0, 2]),
    )
    def start(self, node, address, workload, seconds):
        if not self.nodes[node].is_down:
            self.nodes[node].begin_start(address, self.entries[address]["pool"], workload=workload)
        self.time_passes(seconds)

    @rule(address=ADDRESS, order=st.lists(NODE, max_size=8))
    def both_start(self, address, order):
        for node in (0, 1):
            self.start(node, address, "", 0)
        for node in order:
            if not self.nodes[node].is_down:
                self.nodes[node].step()
                self.nodes[node].serve_starts()
                self.safe()

    @rule(node=NODE, count=st.integers(1, 3))
    def others_start(self, node, count):
        member = self.nodes[node]
        for _ in range(0 if member.is_down or len(member.state.leases) > 6 else count):
            member.begin_start()

    @rule(node=NODE, address=ADDRESS)
    def stop(self, node, address):
        member = self.nodes[node]
        if not member.is_down and (lease := member.state.holders.get(address)):
            member.release(lease)

    @rule(seconds=st.sampled_from([1, 3, 12, 45]))
    def time_passes(self, seconds):
        for _ in range(seconds):
            self.fleet.run(1)
            self.safe()

    @rule(fault=st.sampled_from(FAULTS), action=st.sampled_from(ACTIONS), count=st.integers(1, 3))
    def fault(self, fault, action, count):
        self.cloud.fault(fault[0], action=action, count=count, **fault[1])

    @rule(drop=st.booleans())
    def replies_are_lost(self, drop):
        self.cloud.fault("lost-reply", duration=20, probability=0.5, seed=1, drop=drop)

    @rule(seconds=st.sampled_from([3, 20, 120]), probability=st.sampled_from([0.5, 1.0]))
    def reads_go_stale(self, seconds, probability):
        self.cloud.fault("stale", duration=seconds, probability=probability, seed=1)

    @rule(node=NODE, seconds=st.sampled_from([0, 4, 15]))
    def metadata_lags(self, node, seconds):
        """It never goes back in time."""
        self.nodes[node].metadata_lag = min(self.nodes[node].metadata_lag or seconds, seconds)

    @rule(node=NODE)
    def cut_off_from_ec2(self, node):
        self.cloud.fault("error", node=self.nodes[node].name, code="InternalError", duration=90)

    @rule(node=NODE, is_done=st.booleans())
    def agent_is_killed_in_a_call(self, node, is_done):
        member = self.nodes[node]
        if not member.is_down:
            for job in member.begin_all()[:is_done]:
                member.call(job)
            member.restart()

    @rule(node=NODE)
    def agent_keeps_restarting(self, node):
        for _ in range(3):
            self.agent_is_killed_in_a_call(node, False)
            self.time_passes(12)

    @rule(node=NODE)
    def power_goes_or_comes(self, node):
        member = self.nodes[node]
        if member.is_down:
            member.reboot()
        else:
            member.is_down = True

    @rule(node=NODE, seconds=st.sampled_from([-3600, 20, 3600]))
    def clock_jumps(self, node, seconds):
        member = self.nodes[node]
        member.skew += seconds
        member.starts = {owner: (wanted, until + seconds) for owner, (wanted, until) in member.starts.items()}

    @invariant()
    def safe(self):
        for member in self.nodes:
            self.only_who_asks_gets_one(member)
        places = self.fleet.places()
        for address in ADDRESSES:
            place = places.get(address)
            for member in self.nodes:
                self.routes_it_only_while_it_has_it(member, address, place)

    def only_who_asks_gets_one(self, member):
        assert member.ready.isdisjoint(ADDRESSES)
        for lease in member.answers.values():
            if isinstance(lease, Lease) and (member.name, lease) not in self.noted:
                self.noted.add((member.name, lease))
                for address in set(lease.addresses) & set(ADDRESSES):
                    assert member.state.pool_of(address) == self.entries[address]["pool"]
                    self.seen.add("granted")

    def routes_it_only_while_it_has_it(self, member, address, place):
        key = member.name, address
        lease = None if member.is_down else member.state.holders.get(address)
        if lease is None or place is member:
            self.away_since.pop(key, None)
        if lease is None:
            return
        if place is not member:
            assert self.entries[address]["allow_reassignment"], f"{member.name} has {address} without EC2"
            self.taken.add((member.name, lease))
            since = self.away_since.setdefault(key, self.clock.now)
            assert not member.runs(address) or self.clock.now < since + A_MINUTE, (
                f"{member.name} still routes {address}"
            )
        is_routed = f"{address}/32" in dict(plan.routed(member.state))
        assert is_routed == member.runs(address)
        if not is_routed:
            assert (member.name, lease) in self.taken, f"{member.name} has cut {address} off: {member.log[-10:]}"
            self.seen.add("lost")

    def teardown(self):
        try:
            if self.fleet:
                self.stop_faults()
                self.nobody_fights()
                self.all_goes_back()
                self.each_moves_there_and_back()
                self.nothing_leaks()
        finally:
            self.cloud.close()
            self.directory.cleanup()

    def stop_faults(self):
        self.cloud.clear_faults()
        for member in self.nodes:
            if member.is_down:
                member.reboot()
        self.time_passes(A_MINUTE + 15)

    def nobody_fights(self):
        """No start is left, so nothing is assigned any more. Whoever runs has the address and its Elastic IP."""
        before = [len(member.calls_with("AllowReassignment")) for member in self.nodes]
        self.seen.update(["taken"] * any(before))
        for member in self.nodes:
            member.restart()
        self.fleet.run(20, every=2)
        assert [len(member.calls_with("AllowReassignment")) for member in self.nodes] == before
        for address in self.reservations:
            running = [member for member in self.nodes if member.runs(address)]
            assert running == [member for member in self.nodes if member is self.fleet.member_with(address)]
            if running and address in self.public:
                assert self.cloud.place_of(self.public[address]) == self.cloud.place_of(address)

    def all_goes_back(self):
        for member in self.nodes:
            member.release(*member.state.leases.values())
        self.fleet.run(40, every=2)
        assert [address for address in self.reservations if self.cloud.place_of(address)] == []

    def each_moves_there_and_back(self):
        for address in self.reservations:
            for member in (*self.nodes, self.nodes[0]):
                lease = self.fleet.start(member, address, pool=self.entries[address]["pool"])
                assert self.fleet.member_with(self.public.get(address, address)) is member
                member.release(lease)

    def nothing_leaks(self):
        self.fleet.run(1500, every=100)
        writes = [member.writes for member in self.nodes]
        self.fleet.run(1200, every=400)
        assert [member.writes for member in self.nodes] == writes
        for member in self.nodes:
            known = {
                each for pool in member.snapshots.values() for block in pool.blocks for each in members(block.cidr)
            }
            assert known == member.assigned, f"an address leaked: {member.log}"
            assert known.isdisjoint(ADDRESSES) and not member.unattached() and member.problems == []
