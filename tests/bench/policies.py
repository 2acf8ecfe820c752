"""The auto policy, in secondary and auto mode, against aws-node's settings, in the simulator."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

from ansible_collections.vpcnet.cni.plugins.module_utils._core.files import read_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import instance_types, replay, trace

from . import workloads
from .figures import Figure

DEFAULT, FIXED = "aws-node's default", "`warm_ip_target: 5`"
RIVALS = {
    DEFAULT: {"selection": "aws_node", "warm_eni_target": 1},
    FIXED: {"selection": "aws_node", "warm_ip_target": 5},
}


def auto(options):
    for name, text in _traces(options).items():
        bursts = "burst" in name
        rivals = [DEFAULT] if bursts else [DEFAULT, FIXED]
        with ProcessPoolExecutor() as workers:
            contenders = [{}, {"mode": "auto"}, *(RIVALS[each] for each in rivals)]
            ours, mixed, *theirs = workers.map(partial(_replay, text), contenders)
        idle, writes = theirs[0].idle_per_node, theirs[-1].calls_per_1000_starts
        yield Figure(f"{name}: idle addresses", ours.idle_per_node, DEFAULT, idle, 0.45 if bursts else 0.2)
        yield Figure(
            f"{name}: writes per 1,000 starts", ours.calls_per_1000_starts, rivals[-1], writes, 1 if bursts else 0.1
        )
        if bursts or ours.waited:
            yield Figure(f"{name}: % of starts that waited", ours.waited_percent, at_most=0.4)
            yield Figure(f"{name}: their mean wait, s", ours.mean_wait)
        yield Figure(f"{name}, auto mode: idle addresses", mixed.idle_per_node, DEFAULT, idle, 0.6 if bursts else 0.2)
        yield Figure(f"{name}, auto mode: writes per 1,000 starts", mixed.calls_per_1000_starts, rivals[-1], writes)
        if bursts or mixed.waited:
            yield Figure(f"{name}, auto mode: % of starts that waited", mixed.waited_percent, at_most=0.15)


def _traces(options):
    slow = {"slow-starts": workloads.slow_starts()}
    if not options.traces:
        return {"generated daily peak": workloads.daily_peak(nodes=3), "generated bursts": workloads.ci_bursts()} | slow
    return {path.stem: read_text(path) for path in sorted(options.traces.glob("*.csv"))} | slow


def _replay(text, options):
    return replay.simulate(
        trace.parse(text, "the trace"), instance_types.limits_of("m5.4xlarge"), settings.parse(options)
    )
