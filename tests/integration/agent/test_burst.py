"""A burst of starts on a new node, and a play that fills one: calls to EC2 overlap, and no start waits for all."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from integration.nodes import leases
from integration.settling import settle
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended

CREATE = "CreateNetworkInterface"


def creations_under_way(lab, node):
    return [call["action"] for call in lab.call_log(node.name) if call["outcome"] == "pending"].count(CREATE)


def test_enis_are_made_side_by_side_while_the_primarys_addresses_are_handed_out(lab, boot):
    node = boot()
    node.fault("hang", action=CREATE)
    with ThreadPoolExecutor() as threads:
        starts = threads.submit(node.add_many, 24)
        wait_until(lambda: (creations_under_way(lab, node), len(leases(node))) == (2, 9), 25)
        lab.clear_faults()
        containers = starts.result()
    assert len({each.address for each in containers}) == 24
    assert all(lab.ping(each) for each in containers[::4])
    settle(node)
    assert node.status()["problems"] == []


def test_a_play_makes_its_calls_side_by_side_and_ends_as_check_mode_says(lab, boot):
    node, wanted = boot(), {"warm_ip_target": 22, "cooldown": 0}
    settle(node)
    predicted = node.call("warm_pool", wanted, check=True, diff=True)
    node.fault("hang", action=CREATE)
    with ThreadPoolExecutor() as threads:
        play = threads.submit(node.call, "warm_pool", wanted, diff=True)
        wait_until(lambda: creations_under_way(lab, node) == 2)
        lab.clear_faults()
        assert play.result()["diff"] == predicted["diff"]
    assert [len(eni["PrivateIpAddresses"]) - 1 for eni in node.enis()] == [9, 9, 4]
