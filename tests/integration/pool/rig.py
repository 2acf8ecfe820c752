"""A node without a kernel: the real store, reconciler and EC2 adapter against the emulated EC2, on our own clock."""

from dataclasses import replace

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.client import Client, Connection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.reconciler import Reconciler
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import members
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.events import lifecycle
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.health import status_report
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import (
    Identity,
    Job,
    LeaseRequest,
    NodeState,
    Owner,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshot, take_snapshots
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.database import Store

WRITES = ("Assign", "Unassign", "Create", "Attach", "Detach", "Delete", "Modify")


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


class Line:
    """One product client for any number of clouds and nodes, since making a boto3 client takes 100 ms."""

    def __init__(self):
        self.client = Client(Connection(region="us-east-1"))
        self.cloud = None
        self.caller = ""

    def connect(self):
        from vpclab import clients

        clients.divert(
            self.client._connect("").meta.events, lambda headers, body: self.cloud.send(self.caller, headers, body)
        )
        return self


class Rig:
    def __init__(self, cloud, clock, line, directory, instance_type="m5.large", subnet_id=None, **options):
        self.cloud, self.clock, self.line = cloud, clock, line
        self.instance = cloud.launch(instance_type, subnet_id)
        self.name = self.instance.name
        self.settings = parse(options)
        self._path = directory / self.instance.instance_id / "pool.db"
        self.skew = 0  # of the node's clock against EC2's
        self.unlinked = set()  # the attached ENIs that have no link on the node
        self.links_to_lose = 0  # so many of the next ENIs get none
        self.store = self._open()
        self.refresh()
        zone = self.truth[0].zone
        self.store.create(NodeState(Identity(self.instance.instance_id, instance_type, zone=zone, vpc_id=cloud.vpc_id)))
        self._owners = 0

    def refresh(self):
        """Look at what EC2 really holds; the test's own calls meet no fault."""
        found = self.cloud.ec2.describe_network_interfaces(
            Filters=[{"Name": "attachment.instance-id", "Values": [self.instance.instance_id]}]
        )["NetworkInterfaces"]
        self.truth = sorted(map(calls.read_eni, found), key=lambda eni: (eni.card, eni.device))

    def now(self):
        return self.clock.now + self.skew

    def configure(self, **options):
        self.settings = parse(options)

    def restart(self):
        self.store.close()
        self.store = self._open()
        self.store.update(lambda pool: replace(pool, read_wanted=True))

    def drain(self):
        self.store.update(lambda pool: replace(pool, drained=True))

    def lose_store(self):
        """The kernel still shows the containers and the blocks."""
        old = self.state
        self.store.close()
        for path in self._path.parent.iterdir():
            path.unlink()
        self.store = self._open()
        routed = tuple(block.cidr for block in old.blocks.values() if block.exists)
        self.store.create(lifecycle.adopt_leases(NodeState(old.identity, remnants=routed), old.leases.values()))

    @property
    def state(self):
        return self.store.read()

    @property
    def snapshot(self):
        return take_snapshot(self.state, self.settings, self.now())

    @property
    def snapshots(self):
        return take_snapshots(self.state, self.settings, self.now())

    @property
    def problems(self):
        return status_report.report(self.state, self.settings, self.now())["problems"]

    @property
    def pools(self):
        """The pool of each attached ENI, as EC2's tags have it."""
        self.refresh()
        return [eni.tags.get("vpcnet:pool", "default") for eni in self.truth]

    @property
    def held(self):
        """The number of blocks on each attached ENI."""
        self.refresh()
        return [len(eni.cidrs) for eni in self.truth]

    @property
    def assigned(self):
        return {address for eni in self.truth for cidr in eni.cidrs for address in members(cidr)}

    @property
    def prefixes(self):
        """The /80s on each attached ENI."""
        self.refresh()
        return [list(eni.ipv6_prefixes) for eni in self.truth]

    @property
    def ready(self):
        pools = self.snapshots.values()
        return {address for pool in pools for block, _ in pool.ready for address in pool.unused_in(block)}

    @property
    def log(self):
        return [(call["action"], call["outcome"]) for call in self.cloud.call_log(self.name)]

    @property
    def writes(self):
        return sum(action.startswith(WRITES) for action, _ in self.log)

    def unattached(self):
        filters = [
            {"Name": "tag:vpcnet:instance", "Values": [self.instance.instance_id]},
            {"Name": "status", "Values": ["available"]},
        ]
        return self.cloud.ec2.describe_network_interfaces(Filters=filters)["NetworkInterfaces"]

    def lease(self, *chosen, pool="default"):
        self._owners += 1
        with self.store.edit() as draft:
            wanted = LeaseRequest("container", Owner(f"c{self._owners}", "net", "eth0"), chosen, pool=pool)
            draft.node, lease = leasing.lease(draft.node, self.settings, wanted, self.now())
        return lease

    def ask(self, count=1, patience=30, pool="default", chosen=()):
        """Starts that come at once and wait as ADD does. Each gets a lease or a NoAddress."""
        self._owners += count
        owners = [Owner(f"c{self._owners - number}", "net", "eth0") for number in range(count)]
        answers, until = {}, self.now() + patience
        while True:
            for owner in owners:
                answers[owner] = answers.get(owner) or self._serve(
                    LeaseRequest("container", owner, chosen, pool=pool), until
                )
            if all(answers.values()):
                return list(answers.values())
            self.clock.now += 0.1 if isinstance(self.step(), Job) else 0.5

    def queue(self, count, patience=30, pool="default"):
        """Starts that wait, and never come back for their address."""
        with self.store.edit() as draft:
            for _ in range(count):
                self._owners += 1
                wanted = LeaseRequest("container", Owner(f"c{self._owners}", "net", "eth0"), pool=pool)
                draft.node = leasing.wait(draft.node, self.settings, wanted, self.now(), self.now() + patience)

    def _serve(self, wanted, until):
        with self.store.edit() as draft:
            draft.node, answer = leasing.serve(draft.node, self.settings, wanted, self.now(), until)
            if isinstance(answer, NoAddress):
                draft.node = leasing.note_refusal(draft.node, wanted, answer, self.now())
        return answer

    def start(self, count):
        """Containers, one at a time, with the pool settled before each and after the last."""
        leases = []
        for _ in range(count):
            self.settle()
            leases.append(self.lease())
        self.settle()
        return leases

    def release(self, *leases):
        for lease in leases:
            self.store.update(lambda pool, lease=lease: leasing.release(pool, lease.owner, self.now()))

    def advance(self, own=()):
        """Any job but those in `own` counts as one whose runner has died."""
        return self._reconciler().advance(routine=True, own=[job.id for job in own])

    def begin_all(self, own=()):
        """Reserve every step that may run beside those jobs, and return them all."""
        own = list(own)
        while isinstance(found := self.advance(own), Job):
            own.append(found)
        return own

    def finish(self, *jobs):
        for job in jobs:
            self.record(job, self.call(job))

    def call(self, job):
        self.line.cloud, self.line.caller = self.cloud, self.name
        outcome = calls.perform(self.line.client, job.step)
        if job.step.action.startswith(WRITES):
            self.refresh()
        if outcome.attachment and self.links_to_lose:
            self.links_to_lose -= 1
            self.unlinked.add(job.step.eni)
        return outcome

    def record(self, job, outcome):
        self._reconciler().record(job, outcome)

    def step(self):
        found = self.advance()
        if isinstance(found, Job):
            self.record(found, self.call(found))
        return found

    def step_until(self, action):
        """The first job whose action starts so, reserved and not yet called."""
        for _ in range(100):
            found = self.advance()
            if not isinstance(found, Job):
                self.clock.now += 1
            elif found.step.action.startswith(action):
                return found
            else:
                self.record(found, self.call(found))
        raise AssertionError(f"the pool plans no {action}: {self.log[-10:]}")

    def settle(self, within=120):
        """Step until nothing is left to do, letting time pass where the pool waits. False if it takes longer."""
        end = self.clock.now + within
        for _ in range(2000):
            found = self.step()
            if found is None:
                return True
            if not isinstance(found, Job):
                if found.until - self.skew > end:
                    return False
                self.clock.now = max(found.until - self.skew, self.clock.now + 0.01)
        raise AssertionError(f"the pool spins: {self.log[-10:]}")

    def run(self, seconds, every=10):
        """As the agent would, for that long."""
        end = self.clock.now + seconds
        while self.clock.now < end:
            self.settle(end - self.clock.now)
            self.clock.now += every

    def _open(self):
        return Store(self._path, read_clock=lambda: ("boot", self.skew))

    def _reconciler(self):
        return Reconciler(self.store, self.settings, self._wire, clock=self.now)

    def _wire(self, settings):
        linked = {eni.id for eni in self.truth if eni.state == "attached"} - self.unlinked
        self.store.update(lambda pool: lifecycle.mark_configured(pool, linked, pool.blocks))
        return []
