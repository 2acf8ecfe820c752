"""A node on which the planner runs against an EC2 that grants every request at once."""

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import targets
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning.dry_run import new_node_pool, predict_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshot
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits

SMALL, LARGE = Limits(3, 9, (3,), True), Limits(8, 29, (8,), True)


class Node:
    def __init__(self, limits=LARGE, subnet_free=4000, **options):
        self.settings, self.now, self.owners = parse(options), 1_000_000.0, []
        self.state = new_node_pool(limits, subnet_free=subnet_free)
        self.writes = []
        self.wait(0)

    def wait(self, seconds, every=60):
        """Returns the writes of that time."""
        end, before = self.now + seconds, len(self.writes)
        while True:
            self.state, writes = predict_run(self.state, self.settings, self.now)
            self.writes += writes
            # A rehearsal runs ahead of its clock while an ENI detaches.
            self.now = max(self.now, self.state.read_at)
            if self.now >= end:
                return self.writes[before:]
            self.now = min(end, self.now + every)

    def start(self, count, gap):
        for _ in range(count):
            wanted = LeaseRequest("container", Owner(str(len(self.owners)), "net"))
            self.owners.append(wanted.owner)
            if not self.snapshot.ready:
                self.state = leasing.wait(self.state, self.settings, wanted, self.now, self.now + 30)
                self.wait(0)
            if self.snapshot.ready:
                self.state = leasing.lease(self.state, self.settings, wanted, self.now)[0]
            self.wait(gap)

    def stop(self, owners=None):
        for owner in self.owners if owners is None else owners:
            self.state = leasing.release(self.state, owner, self.now)

    @property
    def snapshot(self):
        return take_snapshot(self.state, self.settings, self.now)

    @property
    def ready(self):
        return self.snapshot.counts.ready

    @property
    def extra_enis(self):
        return targets.extra_enis(self.snapshot)

    @property
    def aim(self):
        return targets.need(self.snapshot).aim
