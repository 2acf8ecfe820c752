"""Nodes with named pools, as the planner and an EC2 that grants everything leave them."""

from dataclasses import replace

from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings, steps
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.reserved import requests
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshots

NOW = 1_800_000_000.0
GROUPS = {"default": "sg-d", "front": "sg-f", "payments": "sg-a"}


class Simulated:
    def __init__(self, pools, enis=3, slots=9, **options):
        node = dry_run.new_node_pool(steps.Limits(enis, slots, (enis,), True, False), instance_type="m5.large")
        self.node = replace(node.with_eni("eni-primary", groups=("sg-d",)), read_at=NOW, subnets_read_at=NOW)
        self.now, self._started = NOW, 0
        self.declare(pools, **options)

    def declare(self, pools, **options):
        named = {name: {"security_groups": [GROUPS[name]], **own} for name, own in pools.items()}
        self.settings = settings.parse({"warm_ip_target": 2, "cooldown": 0, **options, "pools": named})
        self.settle()

    def settle(self):
        self.node = dry_run.predict_run(self.node, self.settings, self.now)[0]
        self.now = max(self.now, self.node.read_at)

    @property
    def snapshots(self):
        return list(take_snapshots(self.node, self.settings, self.now).values())

    def start(self, pool, label="", network=None, **asked):
        """The lease, or None if the start is refused."""
        self._started += 1
        owner = Owner(f"c{self._started}", network or ("vpcnet" if pool == "default" else pool), "eth0")
        wanted = LeaseRequest("container", owner, link=f"vpcn-{self._started}", label=label, pool=pool, **asked)
        wanted = requests.with_own_address(self.node, self.settings, wanted, self.now)
        for is_last in (False, False, True):
            try:
                self.node, lease = leasing.lease(self.node, self.settings, wanted, self.now)
            except NoAddress as refusal:
                lease = None
                if is_last:
                    self.node = leasing.note_refusal(self.node, wanted, refusal, self.now)
                else:
                    self.node = leasing.wait(self.node, self.settings, wanted, self.now, self.now + 600)
            self.settle()
            if lease:
                break
        return lease

    def stop(self, lease):
        self.node = leasing.release(self.node, lease.owner, self.now)
        self.settle()


@st.composite
def used_nodes(draw):
    """With three pools, of which `front` may have been removed since; and the pool of each running container."""
    own = st.fixed_dictionaries(
        {}, optional={"mode": st.sampled_from(["secondary", "prefix"]), "warm_ip_target": st.integers(1, 2)}
    )
    pools = {"front": draw(own), "payments": draw(own)}
    options = {"ip_families": draw(st.sampled_from([["ipv4"], ["ipv4", "ipv6"]]))}
    simulated = Simulated(pools, enis=draw(st.integers(3, 5)), slots=draw(st.integers(2, 4)), **options)
    running = {}
    for pool in draw(st.lists(st.sampled_from([*GROUPS, None]), max_size=12)):
        if pool and (lease := simulated.start(pool)):
            running[lease.address] = pool
        elif not pool and running:
            address = draw(st.sampled_from(sorted(running)))
            simulated.stop(simulated.node.leases[address])
            del running[address]
    simulated.node = simulated.node.with_every_pool(refusals={})
    if draw(st.booleans()):
        simulated.declare({"payments": pools["payments"]}, **options)
    return simulated, running
