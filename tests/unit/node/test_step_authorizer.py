"""With refill: controller, a node cannot direct the controller's credentials at anything but itself."""

from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.step_authorizer import StepAuthorizer
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import steps, tags
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import DescribedEni, Outcome, Subnet

OURS = tags.ownership("pool", "default", "i-1", 5)
CREATE = steps.Create("subnet-1", ("sg-1",), OURS, 1)


def seen(name, instance_id, device, eni_tags=None):
    eni = DescribedEni(name, "", "", "subnet-1", groups=("sg-1",), tags=eni_tags or {}, vpc_id="vpc-1", zone="a")
    return replace(eni, instance_id=instance_id, device=device, attachment=f"attach-{name}")


READ = (
    seen("primary", "i-1", 0),
    seen("pool", "i-1", 1, OURS),
    seen("operator", "i-1", 2, tags.ownership("operator", "default", "i-1", 5)),
    seen("neighbour", "i-2", 0),
    seen("moved", "i-2", 1, OURS),
    seen("spare", "", -1, tags.ownership("pool", "default", "i-2", 5)),
)


@pytest.fixture
def authorizer():
    made = StepAuthorizer("i-1", parse({"warm_ip_target": 1, "exclude_addresses": ["10.0.0.99"]}))
    subnets = (Subnet("subnet-1", "10.0.0.0/24", 9), Subnet("subnet-2", "10.0.1.0/24", 9))
    made.learn(steps.Describe("i-1"), Outcome(enis=READ, subnets=subnets))
    return made


@pytest.mark.parametrize(
    ("allowed", "twist"),
    [
        (steps.Describe("i-1"), {"instance_id": "i-2"}),
        (steps.DescribeSubnets("vpc-1", "a"), {"vpc_id": "vpc-2"}),
        (steps.AssignIpv4("primary", 1), {"eni": "neighbour"}),
        (steps.AssignIpv4("pool", 1), {"eni": "operator"}),
        (steps.UnassignIpv4("pool", ("10.0.0.9/32",)), {"eni": "moved"}),
        (steps.UnassignIpv4("primary", ("10.0.0.9/32",)), {"cidrs": ("10.0.0.99/32",)}),
        (CREATE, {"subnet": "subnet-2"}),
        (CREATE, {"groups": ("sg-admin",)}),
        (CREATE, {"tags": {**OURS, tags.INSTANCE: "i-2"}}),
        (steps.Attach("pool", "i-1", 0, 1), {"instance_id": "i-2"}),
        (steps.Attach("pool", "i-1", 0, 1), {"eni": "spare"}),
        (steps.DeleteOnTermination("pool", "attach-pool"), {"enabled": False}),
        (steps.Detach("pool", "attach-pool"), {"attachment": "attach-moved"}),
        (steps.Detach("pool", "attach-pool"), {"eni": "primary", "attachment": "attach-primary"}),
        (steps.Delete("pool"), {"eni": "spare"}),
    ],
)
def test_a_step_passes_until_it_is_aimed_elsewhere(authorizer, allowed, twist):
    authorizer.check(allowed)
    with pytest.raises(VpcnetError, match="not for i-1"):
        authorizer.check(replace(allowed, **twist))


def test_a_node_cannot_choose_its_security_groups(authorizer):
    with pytest.raises(VpcnetError):
        authorizer.check(steps.SetGroups("pool", ("sg-admin",)))


def test_a_node_learns_nothing_of_other_instances(authorizer):
    told = authorizer.learn(steps.Describe("i-1"), Outcome(enis=READ))
    assert [eni.id for eni in told.enis] == ["primary", "pool", "operator"]


def test_a_node_gets_the_timeouts_of_the_inventory_and_no_others(authorizer):
    step = steps.SetTimeouts("pool", steps.Timeouts(600))
    with pytest.raises(VpcnetError, match="timeouts"):
        authorizer.check(step)
    replace(authorizer, settings=parse({"tcp_established_timeout": 600})).check(step)


def test_a_named_pools_eni_is_made_only_as_the_inventory_declares_that_pool(authorizer):
    payments = {"warm_ip_target": 1, "security_groups": ["sg-pay"], "subnets": ["subnet-2"]}
    authorizer.settings = parse({"warm_ip_target": 1, "pools": {"payments": payments}})
    creation = steps.Create("subnet-2", ("sg-pay",), OURS | {tags.POOL: "payments"}, 1, pool="payments")
    authorizer.check(creation)
    authorizer.check(steps.SetTags("pool", {tags.POOL: "payments"}))
    twists = ({"pool": "default"}, {"pool": "other"}, {"subnet": "subnet-1"}, {"groups": ("sg-1",)}, {"tags": OURS})
    for step in (*(replace(creation, **twist) for twist in twists), steps.SetTags("pool", {tags.POOL: "other"})):
        with pytest.raises(VpcnetError):
            authorizer.check(step)
