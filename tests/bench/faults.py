"""Start and stop containers on lab nodes while faults strike, and check what must never happen.

Throughout: no address is in two live containers, no container has another pool's address, no pool is starved, and no
live container is silent for longer than --outage, unless a fault itself took its address or its ENI's link. A reserved
address goes only to who asks, has one holder and its Elastic IP, and goes back when its container ends. At the end:
each pool holds what EC2 says, the audit is clean, and a drain leaves nothing in EC2. The seed fixes the order of the
faults and of each node's batches; where a fault meets the agent depends on timing. Prints JSON, and exits with 1 on a
breach.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "lab"), str(TESTS / "bench")]

from faultrun import ending, reserved  # noqa: E402
from faultrun.ledger import DEFAULT, Ledger  # noqa: E402
from faultrun.mishaps import KINDS, Mishaps  # noqa: E402
from faultrun.pools import Pools  # noqa: E402
from faultrun.program import run_in_lab  # noqa: E402
from faultrun.traffic import Traffic  # noqa: E402
from faultrun.workload import PROFILES, Workload  # noqa: E402


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--starts", type=int, default=10_000, help="at least so many containers start")
    parser.add_argument("--faults", type=int, default=200, help="at least so many faults strike")
    parser.add_argument("--nodes", type=int, default=len(PROFILES))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, metavar="KIND", help="any of %(choices)s")
    parser.add_argument("--outage", type=float, default=3, help="the seconds that a container may be without traffic")
    parser.add_argument("--collections", type=Path, help="test the collection that is installed there")
    parser.add_argument("--no-pools", action="store_true", help="declare no named pools, as an older release needs")
    parser.add_argument("--no-reserved", action="store_true", help="the same for reserved addresses")
    parser.add_argument("--journals", type=Path, help="keep the nodes' journals and the EC2 calls in this folder")
    return parser.parse_args()


def run(lab, options):
    began = time.monotonic()
    ledger = Ledger()
    traffic = Traffic(ledger, options.outage)
    subnets = [lab.subnet_id, lab.create_subnet("10.0.16.0/20", ipv6_cidr="2001:db8:1:a01::/64")]
    environment = {"ANSIBLE_COLLECTIONS_PATH": options.collections.resolve()} if options.collections else {}
    pools = Pools(lab, subnets)
    entries = [] if options.no_reserved else reserved.make_entries(lab, [DEFAULT, *["front"] * (not options.no_pools)])
    ledger.reserved.update(entry.address for entry in entries)

    def launch(number):
        profile = PROFILES[number % len(PROFILES)]
        profile = replace(profile, pools={}) if options.no_pools else profile
        node = lab.launch(profile.instance_type, name=f"node{number + 1}")
        return Workload(node, profile, ledger, traffic, subnets, pools, entries, options.seed, environment)

    with ThreadPoolExecutor(options.nodes) as threads:
        workloads = list(threads.map(launch, range(options.nodes)))
    mishaps = Mishaps(workloads, ledger, options.seed, options.kinds)
    movers = [reserved.Mover(entry, workloads, options.seed) for entry in entries]
    with ThreadPoolExecutor(len(workloads) + len(movers) + 1) as threads:
        list(threads.map(Workload.install, workloads))
        # On the first node payments has no ENI yet.
        list(threads.map(lambda each: ending.check_not_starved(each, "payments"), workloads))
        watch = threads.submit(traffic.watch)
        try:
            churn = [threads.submit(workload.churn) for workload in workloads]
            churn += [threads.submit(mover.move) for mover in movers]
            mishaps.strike_until(options.starts, options.faults, lambda: any(each.done() for each in [watch, *churn]))
            lab.clear_faults()
            for workload in workloads:
                workload.enough.set()
            for running in churn:
                running.result()
            victim = random.Random(options.seed).choice(workloads[0].served)
            list(threads.map(lambda each: ending.check_not_starved(each, victim), workloads))
            list(threads.map(ending.check_settled, workloads))
            list(threads.map(ending.check_audit, workloads))
        finally:
            traffic.closed.set()
            for workload in workloads:
                workload.enough.set()
        watch.result()
        list(threads.map(ending.drain, workloads))
    ending.check_nothing_is_left(lab, ledger)
    return {
        "seed": options.seed,
        "seconds": round(time.monotonic() - began),
        "starts": ledger.starts,
        "starts_by_pool": dict(ledger.starts_by_pool),
        "longest_wait_of_an_empty_pool": round(ledger.longest_wait_of_an_empty_pool, 1),
        "refused_starts": dict(ledger.refusals),
        "reserved_addresses": reserved.summary(movers),
        "probes": traffic.probes,
        "longest_outage": round(traffic.longest, 2),
        "cut_off_by_the_faults": {cause: len(holders) for cause, holders in sorted(traffic.excused.items())},
        "faults": dict(sorted(mishaps.struck.items())),
        "ec2_calls": dict(lab.calls()),
        "lost_replies": dict(Counter(call["action"] for call in lab.call_log() if "lost-reply" in call["faults"])),
        "breaches": ledger.breaches,
    }


if __name__ == "__main__":
    sys.exit(run_in_lab(run, arguments()))
