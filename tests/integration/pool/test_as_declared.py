"""After any history of settings, choices and outside changes, a new lease is as the last settings declare."""

import os
import random
from contextlib import suppress

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import within
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import chosen, leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job, LeaseRequest, Owner

SEEDS = range(int(os.environ.get("EXAMPLES", "12")))
SLOTS = 3  # of each of a t3.small's three ENIs


class History:
    def __init__(self, cloud, rig, seed):
        self.cloud, self.draw = cloud, random.Random(seed)
        self.groups = [cloud.security_group_id, self.new_group("web"), self.new_group("db")]
        self.other_subnet = cloud.create_subnet("10.0.64.0/22")
        self.options = self.draw_options()
        self.node = rig("t3.small", **self.options)
        self.leases, self.choices = [], set()

    def new_group(self, name):
        return self.cloud.ec2.create_security_group(GroupName=name, Description=name, VpcId=self.cloud.vpc_id)[
            "GroupId"
        ]

    def draw_options(self):
        values = {
            "security_groups": [[each] for each in self.groups] + [self.groups[1:]],
            "subnets": [[self.other_subnet]],
            "tags": [{"team": "web"}, {"team": "db", "cost": "7"}],
            "fleet": ["blue"],
            "udp_timeout": [40, 50],
            "use_primary_eni": [True, False],
            "warm_ip_target": [1, 4],
        }
        return {name: self.draw.choice(each) for name, each in values.items() if self.draw.random() < 0.4}

    def reconfigure(self):
        self.options = self.draw_options()
        self.node.configure(**self.options)

    def regroup_the_instance(self):
        groups = [self.draw.choice(self.groups)]
        self.cloud.ec2.modify_network_interface_attribute(NetworkInterfaceId=self.node.instance.eni_id, Groups=groups)
        self.node.restart()  # which reads EC2, as the agent does when the metadata service shows other groups
        self.node.step()

    def start(self):
        """It need not wait until the pool has followed the last change."""
        answers = [answer for _ in range(self.draw.randint(1, 3)) for answer in map(self.checked, self.node.ask())]
        self.leases += filter(None, answers)

    def checked(self, answer):
        if isinstance(answer, NoAddress):
            return None
        assert answer.address not in self.choices
        assert self.eni_of(answer).groups == self.declared_groups()
        return answer

    def choose(self):
        self.node.settle()
        free = sorted((self.node.ready | self.choices) - {lease.address for lease in self.leases})
        if free and (lease := self.ask_for(self.draw.choice(free))):
            assert self.eni_of(lease).groups == self.declared_groups()
            self.leases.append(lease)

    def ask_for(self, address):
        node = self.node
        self.choices.add(address)
        wanted, until = (
            LeaseRequest("container", Owner(f"{self.draw.random()}", "net", "eth0"), (address,)),
            node.now() + 30,
        )
        node.store.update(lambda state: chosen.remember(state, [address], node.now()))
        with suppress(InvalidInput):
            while True:
                with node.store.edit() as draft:
                    draft.node, answer = leasing.serve(draft.node, node.settings, wanted, node.now(), until)
                if answer:
                    return None if isinstance(answer, NoAddress) else answer
                node.clock.now += 0.1 if isinstance(node.step(), Job) else 0.5
        return None

    def stop(self):
        self.draw.shuffle(self.leases)
        count = self.draw.randint(1, 4)
        self.node.release(*self.leases[:count])
        del self.leases[:count]

    def wait(self):
        self.node.run(self.draw.choice([5, 100]), every=20)

    def eni_of(self, lease):
        self.node.refresh()
        (eni,) = (each for each in self.node.truth if within(lease.address, each.cidrs))
        return eni

    def declared_groups(self):
        return tuple(sorted(self.options.get("security_groups", ()))) or self.node.truth[0].groups


@pytest.mark.parametrize("seed", SEEDS)
def test_new_leases_and_the_enis_are_as_declared_and_the_node_still_fills(timed_cloud, rig, seed):
    history = History(timed_cloud, rig, seed)
    node, draw = history.node, history.draw
    steps = [
        history.reconfigure,
        history.regroup_the_instance,
        history.start,
        history.choose,
        history.stop,
        history.wait,
    ]
    node.settle()
    for step in draw.choices(steps, weights=[3, 1, 3, 2, 2, 1], k=25):
        step()
        assert all(map(history.eni_of, history.leases))

    node.release(*history.leases)
    node.run(1500, every=100)
    options, primary = history.options, node.truth[0]
    subnet = options.get("subnets", [primary.subnet])[0]
    first = history.checked(node.ask()[0])
    eni = history.eni_of(first)
    if not (eni.is_primary and options.get("use_primary_eni")):
        assert (eni.subnet, eni.timeouts.udp or None) == (subnet, options.get("udp_timeout")), (
            options,
            node.truth,
            node.snapshot.kept,
        )
    for each in node.truth[1:]:
        own = {key: value for key, value in each.tags.items() if key in ("team", "cost")}
        assert (each.groups, own) == (history.declared_groups(), options.get("tags", {}))
        assert each.tags["vpcnet:fleet"] == options.get("fleet", "default")
    node.run(1500, every=100)
    writes = node.writes
    node.run(900, every=300)
    assert node.writes == writes
    has_primary = options.get("use_primary_eni") is not False and primary.groups == history.declared_groups()
    for _ in range((2 + has_primary) * SLOTS - 1):
        (answer,) = node.ask()
        assert history.checked(answer), f"{answer}: {options} {node.snapshot.kept} {node.held} {node.log[-10:]}"


def test_a_policy_that_forbids_retagging_holds_up_no_start(timed_cloud, rig):
    node = rig(use_primary_eni=False, warm_ip_target=1)
    node.settle()
    timed_cloud.fault("error", action="CreateTags", code="UnauthorizedOperation")
    node.configure(use_primary_eni=False, warm_ip_target=1, tags={"team": "web"})
    node.run(600, every=60)
    assert any("CreateTags" in problem for problem in node.problems)
    assert not any(isinstance(answer, NoAddress) for _ in range(18) for answer in node.ask())


@pytest.mark.parametrize("families", [["ipv4"], ["ipv4", "ipv6"]])
@pytest.mark.parametrize("mode", ["secondary", "prefix"])
def test_a_chosen_address_outlasts_every_shrinking_of_the_pool(timed_cloud, rig, mode, families):
    history = History(timed_cloud, rig, 0)
    node = history.node
    history.options = {"mode": mode, "ip_families": families, "warm_ip_target": 1, "use_primary_eni": False}
    node.configure(**history.options)
    *others, last = node.start(4 if mode == "secondary" else 20)
    node.release(*others, last)
    node.run(35, every=35)
    node.release(history.ask_for(last.address))
    node.run(24 * 3600, every=3 * 3600)
    assert last.address in node.assigned
    assert all(history.checked(node.ask()[0]) for _ in range(3 if mode == "secondary" else 40))
    assert history.ask_for(last.address).address == last.address
