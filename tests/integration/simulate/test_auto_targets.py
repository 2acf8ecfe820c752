"""The auto policy against aws-node's settings, on one node of each kind of workload."""

from bench import workloads

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import instance_types, trace
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import replay as simulator

AWS_NODE = {"selection": "random", "warm_eni_target": 1}


def replay(text, **options):
    return simulator.simulate(trace.parse(text, "trace"), instance_types.limits_of("m5.4xlarge"), parse(options))


def test_auto_holds_a_quarter_of_the_default_with_a_tenth_of_the_calls_of_a_fixed_target():
    text = workloads.daily_peak(nodes=1, days=0.6)
    ours, default, fixed = replay(text), replay(text, **AWS_NODE), replay(text, warm_ip_target=5)
    assert ours.idle_per_node <= 0.25 * default.idle_per_node
    assert ours.calls <= 0.1 * fixed.calls
    assert ours.waited == 0


def test_auto_serves_bursts_with_fewer_addresses_and_calls_than_the_default():
    text = workloads.ci_bursts(nodes=1)
    ours, default = replay(text), replay(text, **AWS_NODE)
    assert ours.idle_per_node <= 0.65 * default.idle_per_node
    assert ours.calls <= default.calls
    assert ours.waited_percent <= 2
