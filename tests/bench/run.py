"""Run benchmarks, each against its yardstick in the same run, and print the table of docs/performance.md."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:1] = [str(HERE.parent), str(HERE.parent / "lab"), str(HERE.parents[1] / "build")]

from bench import cold_fill, containers, figures, fleet, moves, plays, policies, reports, simulator, throughput  # noqa: E402

FAULTS = HERE / "faults.py"
BENCHMARKS = {
    "auto": policies.auto,
    "model": simulator.model,
    "cold-fill": cold_fill.cold_fill,
    "moves": moves.moves,
    "reserved": moves.ordinary_starts,
    "fleet": fleet.fleet,
    "cni": containers.cni,
    "tuning": containers.chained_tuning,
    "runtimes": containers.runtimes,
    "throughput": throughput.throughput,
    "slow-ec2": containers.slow_ec2,
    "leases": containers.many_leases,
    "ports": containers.many_ports,
    "memory": containers.memory,
    "dual-stack": containers.dual_stack,
    "pools": containers.named_pools,
    "plays": plays.playbooks,
    "reports": reports.scaling,
    "page": reports.page,
}


def main():
    known = [*BENCHMARKS, "faults"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--traces", type=Path, metavar="DIR", help="CSV traces to use in place of generated ones")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    if options.traces and not any(options.traces.glob("*.csv")):
        parser.error(f"{options.traces} holds no .csv file")
    chosen = options.names or known
    print(f"{machine()}\n\n{figures.HEADER}", flush=True)
    for name in (name for name in BENCHMARKS if name in chosen):
        for figure in BENCHMARKS[name](options):
            print(figure.row(), flush=True)
    return subprocess.run([sys.executable, FAULTS]).returncode if "faults" in chosen else 0


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    kernel = platform.release().partition("-")[0]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model}, Linux {kernel}, load {os.getloadavg()[0]:.1f} at the start."
    )


if __name__ == "__main__":
    sys.exit(main())
