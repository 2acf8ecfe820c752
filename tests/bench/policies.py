"""The auto policy against aws-node's settings, and the simulator against an independent model."""

from concurrent.futures import ProcessPoolExecutor

from ansible_collections.vpcnet.cni.plugins.module_utils._core.files import read_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate import instance_types, replay, trace

from . import workloads
from .figures import Figure

AUTO, DEFAULT, ORDERED, FIXED = "auto", "aws-node's default", "`warm_eni_target: 1`", "`warm_ip_target: 5`"
SETTINGS = {
    AUTO: {},
    DEFAULT: {"selection": "random", "warm_eni_target": 1},
    ORDERED: {"warm_eni_target": 1},
    FIXED: {"selection": "random", "warm_ip_target": 5},
}
# Idle, calls and waited, from a model of the policies' rules that shares no code with the simulator.
MODEL = {
    "alibaba-2023": {DEFAULT: (44.3, 62, 0), ORDERED: (41.3, 111, 0), FIXED: (5.4, 2045, 0)},
    "daily-peak": {DEFAULT: (76.3, 25, 0), ORDERED: (46.5, 130, 0), FIXED: (6.2, 2016, 0)},
    "ci-bursts": {DEFAULT: (47.8, 192, 0.16), ORDERED: (47.4, 195, 0.16), FIXED: (5.3, 1361, 56)},
}
_replays = {}


def auto(options):
    for name, text in _traces(options).items():
        found = _replay(text, (AUTO, DEFAULT, FIXED))
        idle, calls, waited = found[AUTO]
        bursts = "burst" in name
        yield Figure(f"{name}: idle addresses", idle, DEFAULT, found[DEFAULT][0], 0.65 if bursts else 0.25)
        rival = DEFAULT if bursts else FIXED
        yield Figure(f"{name}: writes per 1,000 starts", calls, rival, found[rival][1], 1 if bursts else 0.1)
        yield Figure(f"{name}: % of starts that waited", waited, at_most=2 if bursts else 0.5)


def model(options):
    """The model's figures hold for its own traces only, so there is nothing to show without them."""
    for name, text in _traces(options).items() if options.traces else ():
        for policy, found in _replay(text, MODEL.get(name, ())).items():
            for measure, ours, theirs in zip(("idle", "writes", "% waited"), found, MODEL[name][policy], strict=True):
                if ours or theirs:
                    yield Figure(f"{name}, {policy}: {measure}", ours, "the model", theirs, 1.15, 0.85)


def _traces(options):
    if not options.traces:
        return {"generated daily peak": workloads.daily_peak(nodes=3), "generated bursts": workloads.ci_bursts()}
    return {path.stem: read_text(path) for path in sorted(options.traces.glob("*.csv"))}


def _replay(text, policies):
    missing = [(text, policy) for policy in policies if (text, policy) not in _replays]
    with ProcessPoolExecutor() as workers:
        _replays.update(zip(missing, workers.map(_measures, missing), strict=True))
    return {policy: _replays[text, policy] for policy in policies}


def _measures(job):
    text, policy = job
    limits = instance_types.limits_of("m5.4xlarge")
    found = replay.simulate(trace.parse(text, "the trace"), limits, settings.parse(SETTINGS[policy]))
    return found.idle_per_node, found.calls_per_1000_starts, found.waited_percent
