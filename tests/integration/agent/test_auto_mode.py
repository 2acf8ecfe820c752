"""Auto mode under the real agent."""

import pytest
from integration.settling import settle
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended


def test_an_m5_large_runs_110_containers_of_both_sizes_of_block_and_is_healthy_after_a_reboot(lab, boot):
    node = boot(mode="auto", warm_ip_target=None, cooldown=0)
    settle(node)
    assert node.sh("vpcnet max-pods") == "134"
    containers = node.add_many(55) + node.add_many(55)
    assert len({each.address for each in containers}) == 110
    assert all(lab.ping(each) for each in containers[::6])
    settle(node)
    status = node.status()
    assert {block["cidr"].partition("/")[2] for block in status["blocks"]} == {"32", "28"}
    assert (status["mode"], status["problems"], node.sh("vpcnet max-pods")) == ("auto", [], "134")
    node.sh("vpcnet doctor")

    node.reboot()
    node.sh("vpcnet wait-ready --timeout 120")
    assert lab.ping(node.add())


def test_boto3_is_loaded_with_the_second_start_of_a_batch_before_any_call_is_due(lab, boot):
    node = boot(mode="auto", warm_ip_target=None)
    settle(node)
    workers = "pgrep --full 'vpcnet reconcil[e]'"
    wait_until(lambda: not node.run(workers).stdout, 60)
    writes = lab.writes(node.name)
    node.add_many(2)
    wait_until(lambda: node.run(f"grep -l /_ssl /proc/$({workers})/maps").stdout)
    assert lab.writes(node.name) == writes
