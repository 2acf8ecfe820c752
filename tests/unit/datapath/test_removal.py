"""At a handback our rules go one by one, while aws-node's carry the pods."""

from dataclasses import replace

import pytest
from unit.datapath.fake_kernel import repaired
from unit.datapath.lookup import MAIN, way
from unit.datapath.nodes import PRIMARY, SECOND, THIRD, block, node

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import marks, plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Route, Rule

ENIS = [PRIMARY, SECOND, THIRD]


@pytest.mark.parametrize("count", [3, 70], ids=["plain", "indexed"])
def test_a_pod_sends_into_the_vpc_by_its_own_eni_after_each_step(count):
    pods = {f"10.0.4.{number + 1}": ENIS[number % 3] for number in range(count)}
    kernel = repaired(node(ENIS, [block(f"{address}/32", eni) for address, eni in pods.items()])).observed
    theirs = [Rule(eni.device + 1, 1536, source=f"{address}/32") for address, eni in pods.items() if eni.device]
    theirs.append(Rule(MAIN, 1024, mark=0x80, mask=0x80))
    removals = [fix.item for fix in plan.removals(None, kernel) if isinstance(fix.item, Rule)]
    assert set(removals) == kernel.rules
    routes = kernel.routes | {Route(MAIN, "10.0.0.0/20", "eth0")}
    kernel = replace(kernel, routes=routes, others=replace(kernel.others, rules=tuple(theirs)))

    for rule in removals:
        kernel = replace(kernel, rules=kernel.rules - {rule})
        for address, eni in list(pods.items())[-3:]:
            for peer in ("10.0.0.15", "10.0.200.1"):
                for mark in (0, marks.in_bits(marks.OWN_ENI)):
                    assert way(kernel, "eni1", address, peer, mark) == f"eth{eni.device}", (rule, address, peer, mark)
