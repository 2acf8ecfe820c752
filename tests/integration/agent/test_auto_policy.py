"""The auto policy under the real agent."""

import re

import pytest
from integration.settling import settle

from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import trace

pytestmark = pytest.mark.extended


def test_a_node_learns_from_a_batch_remembers_it_and_can_replay_it(boot):
    node = boot("m5.4xlarge", warm_ip_target=None, cooldown=None)
    settle(node)
    fresh = node.status()
    assert (fresh["counts"]["ready"], len(fresh["enis"])) == (8, 1)

    node.add_many(8)[0].stop()
    settle(node)
    assert node.status()["counts"]["ready"] >= 4
    node.sh("systemctl restart vpcnet-agent.service")
    unwrapped = " ".join(node.sh("vpcnet status").split())
    assert re.search(r"Aiming at: .*\(auto\).* up to [2-8] in one batch", unwrapped)

    (containers,) = trace.parse(node.sh("vpcnet history"), "history").values()
    assert sorted(each.end is None for each in containers) == [False] + [True] * 7
