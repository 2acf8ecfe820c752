"""The auto policy against aws-node's settings, on a small trace of each kind of workload."""

import pytest
from bench import fleet, workloads

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import AssignIpv4, Attach, Create
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import instance_types, trace
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import replay as simulator

pytestmark = pytest.mark.extended

AWS_NODE = {"selection": "aws_node", "warm_eni_target": 1}


def replay(text, **options):
    return simulator.simulate(trace.parse(text, "trace"), instance_types.limits_of("m5.4xlarge"), parse(options))


@pytest.mark.parametrize("mode", ["secondary", "auto"])
def test_auto_holds_a_fifth_of_the_default_with_a_tenth_of_the_calls_of_a_fixed_target(mode):
    text = workloads.daily_peak(nodes=1, days=0.6)
    ours, default, fixed = replay(text, mode=mode), replay(text, **AWS_NODE), replay(text, warm_ip_target=5)
    assert ours.idle_per_node <= 0.2 * default.idle_per_node
    assert ours.calls <= 0.1 * fixed.calls
    assert ours.waited == 0


def test_so_it_does_when_starts_are_slow_and_containers_live_for_hours():
    text = workloads.slow_starts(nodes=1)
    ours, default, fixed = replay(text), replay(text, **AWS_NODE), replay(text, warm_ip_target=5)
    assert ours.idle_per_node <= 0.2 * default.idle_per_node
    assert ours.calls <= 0.1 * fixed.calls


def test_a_fleet_that_boots_at_once_is_served_with_about_one_call_of_each_kind_a_node():
    _seconds, account = fleet.boot_storm(200, 30)
    assert account.throttled.total() > 0
    assert account.granted[AssignIpv4.action] == 200
    # A node that is served may add its spare ENI while others still wait.
    assert 200 <= account.granted[Attach.action] <= account.granted[Create.action] <= 205


def test_auto_serves_bursts_with_fewer_addresses_and_calls_than_the_default():
    text = workloads.ci_bursts(nodes=4)  # the goal is for a fleet: one node's day has too few large batches
    ours, default = replay(text), replay(text, **AWS_NODE)
    assert ours.idle_per_node <= 0.45 * default.idle_per_node
    assert ours.calls <= default.calls
    assert ours.waited_percent <= 1
    mixed = replay(text, mode="auto")
    assert mixed.idle_per_node <= 0.6 * default.idle_per_node
    assert mixed.waited_percent <= 0.15
