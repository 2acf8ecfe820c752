"""The simulator against an independent model of the same rules."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean

from ansible_collections.vpcnet.cni.plugins.module_utils._core.files import read_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import instance_types, replay, trace

from . import policies, pool_model, workloads
from .figures import Figure

POLICIES = {**policies.RIVALS, "`warm_eni_target: 1`": {"selection": "lowest_device", "warm_eni_target": 1}}
MEASURES = ("idle addresses", "writes per 1,000 starts", "% of starts that waited")
DRAWS = 9  # of aws-node's random choice, in the model


def model(options):
    for name, text in _traces(options).items():
        nodes = trace.parse(text, name)
        with ProcessPoolExecutor() as workers:
            simulated = list(workers.map(partial(_simulated, nodes), POLICIES.values()))
        for (policy, chosen), found in zip(POLICIES.items(), simulated, strict=True):
            for measure, ours, theirs in zip(MEASURES, found, _modelled(nodes, chosen), strict=True):
                goal = {"at_least": 0.85, "at_most": 1.15} if theirs else {"at_most": 0}
                if ours or theirs:
                    yield Figure(f"{name}, {policy}: {measure}", ours, "the model", theirs, **goal)


def _traces(options):
    if not options.traces:
        return {"generated daily peak": workloads.daily_peak(), "generated bursts": workloads.ci_bursts()}
    return {path.stem: read_text(path) for path in sorted(options.traces.glob("*.csv"))}


def _simulated(nodes, chosen):
    found = replay.simulate(nodes, instance_types.limits_of("m5.4xlarge"), settings.parse(chosen))
    return found.idle_per_node, found.calls_per_1000_starts, found.waited_percent


def _modelled(nodes, chosen):
    spans = [[(each.start, each.end) for each in containers] for containers in nodes.values()]
    draws = [pool_model.measures(spans, seed, **chosen) for seed in range(DRAWS)]
    return [fmean(values) for values in zip(*draws, strict=True)]
