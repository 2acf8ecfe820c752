"""The same node and faults, with named pools that come, change and go. EC2's record says whose an address is."""

from contextlib import nullcontext, suppress
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule
from integration.pool.machine import ENIS, FAMILIES, POLICIES, SLOTS, SUBNETS, Node
from integration.pool.rig import Rig

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import within
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import members

NAMED = ("back", "front", "payments")
POOLS = st.sampled_from(["default", *NAMED])
# Each pool has groups of its own, in two versions, so that an ENI's groups tell its pool as well as its tag does.
OF_A_POOL = st.fixed_dictionaries(
    {"security_groups": st.sampled_from([0, 0, 0, 1])},
    optional={
        "mode": st.sampled_from(["secondary", "prefix", "auto"]),
        "minimum_ip_target": st.integers(0, 5),
        "warm_ip_target": st.integers(0, 4),
        "max_eni": st.integers(1, 2),
        "subnets": st.sampled_from([[{"Name": name}] for name in SUBNETS]),
    },
)
DECLARED = st.one_of(
    st.fixed_dictionaries({"front": OF_A_POOL, "payments": OF_A_POOL}),
    st.dictionaries(st.sampled_from(NAMED), OF_A_POOL),
)


class NodeWithPools(Node):
    @initialize(policy=st.sampled_from(POLICIES), pools=DECLARED, families=FAMILIES, settled=st.booleans())
    def boot(self, policy, pools, families, settled):
        self.groups = {name: [self.new_group(f"{name}{version}") for version in (0, 1)] for name in NAMED}
        self.pool_of = {}  # by main address, the pool that each lease asked for
        self.retagged = set()
        self.rig = Rig(self.cloud, self.clock, self.line, Path(self.directory.name), "t3.small")
        answer = self.cloud.ec2.assign_private_ip_addresses(
            NetworkInterfaceId=self.rig.instance.eni_id, SecondaryPrivateIpAddressCount=1
        )
        self.failover, self.theirs = answer["AssignedPrivateIpAddresses"][0]["PrivateIpAddress"], set()
        self.rig.refresh()
        self.declare(policy | {"ip_families": families}, pools)
        self.rig.step()
        if settled:
            self.rig.settle()

    def new_group(self, name):
        made = self.cloud.ec2.create_security_group(GroupName=name, Description=name, VpcId=self.cloud.vpc_id)
        return made["GroupId"]

    def declare(self, options, pools):
        with_ids = {
            name: pool | {"security_groups": [self.groups[name][pool["security_groups"]]]}
            for name, pool in pools.items()
        }
        self.rig.configure(**options | {"pools": with_ids})

    @rule(policy=st.sampled_from(POLICIES))
    def reconfigure(self, policy):
        self.answer_all()
        kept = {name: self.rig.settings.as_options()[name] for name in ("pools", "ip_families")}
        self.rig.configure(**kept | policy)
        self.begin()

    @rule(pools=DECLARED)
    def change_pools(self, pools):
        self.answer_all()
        self.declare(self.rig.settings.as_options(), pools)
        self.begin()

    @rule(count=st.integers(1, 4), pool=POOLS)
    def lease(self, count, pool):
        for _ in range(count):
            with suppress(NoAddress), self.refused_unless_declared(pool):
                self.note(self.rig.lease(pool=pool), pool)

    @rule(count=st.integers(1, 4), patience=st.sampled_from([0, 5, 30, 30]), pool=POOLS)
    def callers_wait(self, count, patience, pool):
        self.answer_all()
        with self.refused_unless_declared(pool):
            for answer in self.rig.ask(count, patience, pool):
                if not isinstance(answer, NoAddress):
                    self.note(answer, pool)

    def refused_unless_declared(self, pool):
        return nullcontext() if pool in self.rig.settings.pools else suppress(InvalidInput)

    @rule(after=st.integers(0, 3), callers=st.lists(POOLS, max_size=9))
    def reserve(self, after, callers):
        for _ in range(0 if self.jobs else after):
            self.rig.step()
        for pool in callers:
            if pool in self.rig.settings.pools:
                self.rig.queue(1, pool=pool)
        self.begin()

    @rule(device=st.integers(1, 2), pool=POOLS)
    def somebody_changes_the_pools_tag(self, device, pool):
        """The node goes by what it knows, and sets the tag back."""
        for eni in self.rig.truth[device : device + 1]:
            if eni.id in self.rig.state.enis:
                self.cloud.ec2.create_tags(Resources=[eni.id], Tags=[{"Key": "vpcnet:pool", "Value": pool}])
                self.retagged.add(eni.id)
        self.rig.refresh()

    def pool_by_groups(self, eni):
        return next((name for name, own in self.groups.items() if set(eni.groups) <= set(own)), "default")

    def note(self, lease, pool):
        super().note(lease)
        self.pool_of[lease.address] = pool
        declared = self.rig.settings.pools[pool].security_groups or self.rig.truth[0].groups
        for eni in self.rig.truth:
            if within(lease.address, eni.blocks) and not self.is_regrouped_unheard(eni):
                assert eni.groups == declared

    def is_regrouped_unheard(self, eni):
        """EC2 has groups for it that an earlier declaration asked for, and no answer or read has said so yet."""
        return self.rig.state.enis[eni.id].groups != eni.groups

    @invariant()
    def no_container_has_another_pools_address(self):
        for eni in self.rig.truth:
            pool = self.pool_by_groups(eni)
            assert eni.id in self.retagged or eni.tags.get("vpcnet:pool", "default") == pool
            for lease in self.leases.values():
                if any(within(address, eni.blocks) for address in lease.addresses):
                    assert self.pool_of[lease.address] == pool == self.rig.state.pool_of(lease.address)

    def capacity_is_not_passed(self):
        assert len(self.rig.truth) <= ENIS
        for name, snapshot in self.rig.snapshots.items():
            assert snapshot.counts.leased == sum(self.pool_of[address] == name for address in self.leases)

    def serves_all_who_fit(self):
        """A pool with no container gets one, unless containers hold every place. So does one whose ENI has a slot."""
        for pool in [*self.rig.settings.pools][::-1]:
            self.rig.run(self.rig.settings.cooldown + 1)
            if self.fits(pool):
                (answer,) = self.rig.ask(pool=pool)
                assert not isinstance(answer, NoAddress), f"{answer}: {self.rig.log[-20:]}"
                self.note(answer, pool)

    def fits(self, pool):
        if any(map(self.is_moved, self.in_use)):  # such a lease pins its ENI, and EC2's record no longer shows which
            return False
        busy = [eni for eni in self.rig.truth[1:] if any(within(address, eni.blocks) for address in self.in_use)]
        own = [eni for eni in busy if self.pool_by_groups(eni) == pool]
        leased = sum(self.pool_of[address] == pool for address in self.leases)
        if pool == "default" and self.rig.settings.default_pool.may_use_primary_eni:
            return leased < SLOTS - 1
        return leased < SLOTS if own else len(busy) < ENIS - 1

    def settles(self):
        rig = self.rig
        rig.run(1500, every=100)
        self.clock.now += 24 * 3600
        rig.run(4000, every=1000)
        assert rig.settle()
        writes, reads = rig.writes, len(rig.log)
        rig.run(1200, every=100)
        assert rig.writes == writes
        # One routine read of each kind may fall due. A node keeps looking for a leased address that has gone.
        assert len(rig.log) <= reads + 2 or any(map(self.is_moved, self.in_use)), rig.log[reads:]
        pools = rig.snapshots
        known = {address for pool in pools.values() for block in pool.blocks for address in members(block.cidr)}
        assert {*known, self.failover} == rig.assigned, f"an address leaked: {rig.log}"
        prefixes = {block.cidr for pool in pools.values() for block in pool.ipv6.blocks}
        assert prefixes == {cidr for each in rig.prefixes for cidr in each}, f"a /80 leaked: {rig.log}"
        assert not rig.unattached(), "an ENI leaked"
        assert rig.pools == [self.pool_by_groups(eni) for eni in rig.truth]
        in_use = {self.pool_of[address] for address in self.leases}
        targeted = {name for name, pool in rig.settings.pools.items() if pool.targets}
        assert set(rig.pools) <= {"default", *in_use, *targeted}, "an unused pool costs an ENI"
        for eni, name in zip(rig.truth, rig.pools, strict=True):
            assert name not in rig.settings.named_pools or eni.groups == rig.settings.pools[name].security_groups
