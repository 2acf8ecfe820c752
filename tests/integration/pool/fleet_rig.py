"""Several nodes without kernels on one emulated EC2, each with the agent's watch over its reserved addresses."""

from integration.pool.rig import Rig

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.events import lifecycle
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import chosen, leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job, Lease, LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import planner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.reserved.losses import Losses, watched

PATIENCE = 30


class Member(Rig):
    """`starts` are those that wait, and `answers` has a lease or a refusal for each that has ended."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.starts, self.answers = {}, {}
        self.metadata_lag = 0
        self.is_down = False
        self._losses, self._shown = Losses(), []

    def begin_start(self, address=None, pool="default", **more):
        self._owners += 1
        owner = Owner(f"c{self._owners}", "net", "eth0")
        wanted = LeaseRequest("container", owner, (address,) if address else (), pool=pool, **more)
        self.store.update(lambda node: chosen.remember(node, wanted.chosen, self.now()))
        self.starts[owner] = wanted, self.now() + PATIENCE
        self.serve_starts()
        return owner

    def serve_starts(self):
        for owner, (wanted, until) in list(self.starts.items()):
            try:
                answer = self._serve(wanted, until)
            except InvalidInput as refusal:
                answer = refusal
                self.store.update(lambda node, owner=owner: leasing.give_up(node, owner))
            if answer is not None:
                self.answers[owner] = answer
                del self.starts[owner]

    def work(self):
        """All that the agent and its reconcile process would do at this moment."""
        for _ in range(200):
            self.serve_starts()
            if not isinstance(self.step(), Job):
                return self.serve_starts()
        raise AssertionError(f"the pool spins: {self.log[-10:]}")

    def watch(self):
        """The metadata service shows what EC2 had `metadata_lag` seconds ago."""
        self.refresh()
        self._shown.append((self.clock.now, {(eni.id, cidr) for eni in self.truth for cidr in eni.cidrs}))
        self._shown = [each for each in self._shown if each[0] > self.clock.now - 120] or self._shown[-1:]
        old = [shown for at, shown in self._shown if at <= self.clock.now - self.metadata_lag]
        shown = old[-1] if old else self._shown[0][1]
        with self.store.edit() as draft:
            node = planner.tick(draft.node, self.settings, self.now())
            listed = {each for each in watched(node) if (node.custody[each].eni, f"{each}/32") in shown}
            draft.node = self._losses.judge(node, listed, self.clock.now, self.now())

    def restart(self):
        super().restart()
        self._losses = Losses()

    def reboot(self):
        self.starts, self.is_down = {}, False
        self.restart()
        self.store.update(lambda node: lifecycle.begin_boot(node, node.identity, f"boot {self.now()}", self.now()))

    def runs(self, address):
        """Whether a container here has the address, and the node routes it."""
        node = self.state
        return not self.is_down and address in node.holders and not node.has_lost(address)

    def calls_with(self, key, value=True):
        return [call for call in self.cloud.call_log(self.name) if call["params"].get(key) == value]


class Fleet:
    def __init__(self, members):
        self.members = list(members)
        self.clock, self.cloud = self.members[0].clock, self.members[0].cloud
        for member in self.members:
            member.settle()
            member.watch()

    def run(self, seconds, until=lambda: False, every=1.0):
        end = self.clock.now + seconds
        while self.clock.now < end and not until():
            for member in self.members:
                if not member.is_down:
                    member.watch()
                    member.work()
            self.clock.now += every

    def ask(self, member, address=None, **more):
        """A lease, or the refusal."""
        owner = member.begin_start(address, **more)
        self.run(PATIENCE + 2, lambda: owner in member.answers, every=0.25)
        return member.answers[owner]

    def start(self, member, address=None, **more):
        answer = self.ask(member, address, **more)
        assert isinstance(answer, Lease), f"{answer}: {member.log[-10:]}"
        return answer

    def refusal(self, member, address=None, **more):
        answer = self.ask(member, address, **more)
        assert isinstance(answer, (InvalidInput, NoAddress)), answer
        return str(answer)

    def member_with(self, address):
        """By EC2. An Elastic IP will do too."""
        place = self.cloud.place_of(address)
        return next((each for each in self.members if place and each.instance.instance_id == place.instance_id), None)

    def places(self):
        """The same for every single address, with one call."""
        by_instance = {each.instance.instance_id: each for each in self.members}
        return {
            each["PrivateIpAddress"]: by_instance.get(eni.get("Attachment", {}).get("InstanceId"))
            for eni in self.cloud.ec2.describe_network_interfaces()["NetworkInterfaces"]
            for each in eni["PrivateIpAddresses"]
        }
