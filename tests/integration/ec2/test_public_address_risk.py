"""Which instances a second ENI would cost their public address."""

import pytest
from integration.in_process import client, clock, cloud  # noqa: F401

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import public_address
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Create, Limits

M5 = Limits(3, 9, (3,), True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_eni": 1},
        {"max_eni": 2},
        {"max_eni": 1, "pools": {"payments": {"warm_ip_target": 1}}},
        {"max_addresses": 9},
        {"max_addresses": 10},
        {"max_addresses": 5, "use_primary_eni": False},
        {"mode": "prefix", "max_addresses": 159},
        {"mode": "prefix", "max_addresses": 160},
    ],
)
def test_a_pool_may_add_an_eni_exactly_if_the_planner_does_so_to_fill_it(options):
    target = options.get("max_addresses", 27)
    end = dry_run.predict_run(dry_run.new_node_pool(M5), settings.parse({**options, "minimum_ip_target": target}), 1e9)
    assert public_address.may_add_eni(settings.parse(options), M5) == any(isinstance(step, Create) for step in end[1])


@pytest.mark.parametrize(
    ("public", "enis", "refill", "drained", "cause"),
    [
        (True, 1, "node", False, None),
        (True, 1, "controller", False, "with refill: controller"),
        (True, 1, "controller", True, None),
        (True, 2, "node", True, "is not the pool's"),
        (False, 2, "controller", False, None),
    ],
)
def test_only_an_instance_that_would_keep_a_second_eni_is_warned(cloud, client, public, enis, refill, drained, cause):  # noqa: F811
    instance = cloud.launch(subnet_id=cloud.create_subnet("10.0.32.0/24", public=public), enis=enis)
    options = settings.parse({"refill": refill, "minimum_ip_target": 1})
    found = public_address.warnings(client, instance.instance_id, "m5.large", options, drained=drained)
    assert [cause in warning for warning in found] == [True] * bool(cause)
    assert any("vpcnet_max_eni" in warning for warning in found) == (cause == "with refill: controller")
