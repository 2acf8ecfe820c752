"""What the audit's reports cost on the controller as the fleet grows, and in the browser."""

import gc
import json
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

from tools import browser, sample_report

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records, rules
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import FirstPass
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.symptoms import Symptom
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

from .figures import Figure

EVERYWHERE = [Symptom(rules.COOLDOWN_SHORT, "", "120 s or more", "30 s")]
SLICES = 4
BROWSER_START = 3  # seconds for which a new Chromium is busy with itself
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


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


def write_slices(count, folder):
    fleet = list(sample_report.observations(count, EVERYWHERE))
    subnets = [sample_report.subnet(number) for number in range(count // 250)]
    for number in range(SLICES):
        document = audit_json.build(fleet[number::SLICES], subnets, {}, "warning", sample_report.NOW)
        _audit_files.write(document, f"{folder}/{number}")
    return folder


def merge_seconds(source, folder):
    """Reading and checking the slices, merging them, and writing the reports."""
    gc.collect()
    started = time.process_time()
    _audit_files.write(audit_json.merge(_audit_files.read([source], folder), "warning"), folder)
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
        sources = [write_slices(count, f"{folder}/slices-{count}") for count in (10000, 1000)]
        large, small = (median(merge_seconds(source, folder) for _ in range(3)) for source in sources)
        yield Figure("Merging the slices of 10,000 nodes, s of CPU", large, "1,000 nodes", small, 12)


def page(options):
    """Every 50th node of the made-up fleet cannot be reached and has no leases, so those are passed over."""
    fleet = [each for each in sample_report.observations(2041, EVERYWHERE, leases=50) if each.node.leases]
    document = audit_json.build(fleet, map(sample_report.subnet, range(8)), {}, "warning", sample_report.NOW)
    assert (len(document["nodes"]), document["totals"]["addresses"]["leased"]) == (2000, 100_000)
    last = document["nodes"][-1]["leases"][-1]
    with tempfile.TemporaryDirectory() as folder:
        _audit_files.write(document, folder)
        path = Path(folder, "audit.html")
        opening, address, name = map(median, zip(*(visit(path, last) for _ in range(3))))
        size = path.stat().st_size
    yield Figure("Page of 2,000 nodes and 100,000 leases: opening, s", opening, at_most=3)
    yield Figure("The same page: finding an address, s", address, at_most=3)
    yield Figure("The same page: finding a container by name, s", name, at_most=3)
    yield Figure("The same page, MB", size / 1e6)
    for label, published in (("", document), (" without leases", audit_json.without_leases(document))):
        artifact = records.compress(json.dumps(published, separators=(",", ":")))
        yield Figure(f"The same report as a job artifact{label}, MB", len(artifact) / 1e6)


def visit(path, lease):
    """Seconds until the page is painted, and until each of two searches is, typed a key at a time."""
    with browser.started() as chromium:
        time.sleep(BROWSER_START)
        started = time.monotonic()
        chromium.open(path)
        chromium.evaluate(PAINTED)
        times = [time.monotonic() - started]
        for typed in (lease["address"], lease["name"]):
            chromium.enter("#leases input", "")
            chromium.evaluate("document.querySelector('#leases input').focus()")
            started = time.monotonic()
            chromium.type(typed)
            chromium.evaluate(PAINTED)
            times.append(time.monotonic() - started)
            assert chromium.texts("#leases td.of-address") == [lease["address"]]
    return times
