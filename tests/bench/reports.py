"""What the audit's reports cost on the controller, as the fleet grows."""

import gc
import tempfile
import time
import tracemalloc
from statistics import median

from tools import sample_report

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import FirstPass
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.symptoms import Symptom
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

from .figures import Figure

EVERYWHERE = [Symptom("cooldown_short", "", "120 s or more", "30 s")]


def packed(count):
    """As the step that reads EC2 hands it on."""
    subnets = [sample_report.subnet(number) for number in range(count // 250)]
    return records.pack(FirstPass(list(sample_report.observations(count, EVERYWHERE)), subnets=subnets))


def build(state, folder):
    first_pass = FirstPass()
    first_pass.extend(records.unpack(state))
    _audit_files.write(
        audit_json.build(first_pass.observations, first_pass.subnets, {}, "warning", sample_report.NOW), folder
    )


def seconds(state, folder):
    """Of this process's processor time, so that a neighbour's load counts little."""
    gc.collect()
    started = time.process_time()
    build(state, folder)
    return time.process_time() - started


def peak_megabytes(state, folder):
    tracemalloc.start()
    try:
        build(state, folder)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def scaling(options):
    states = packed(10000), packed(1000)
    gc.freeze()  # or the collector also walks all that has been imported
    with tempfile.TemporaryDirectory() as folder:
        large, small = map(median, zip(*([seconds(state, folder) for state in states] for _ in range(5))))
        yield Figure("Reports for 10,000 nodes, s of CPU", large, "1,000 nodes", small, 12)
        large, small = (peak_megabytes(state, folder) for state in states)
        yield Figure("Reports for 10,000 nodes, peak MB", large, "1,000 nodes", small, 12)
