"""A new node gets 110 containers at once, and later loses 100 of them."""

import time
from statistics import median

from .containers import nodes, timer
from .figures import Figure

PLAIN = {"cniVersion": "1.0.0", "name": "vpcnet", "plugins": [{"type": "vpcnet"}]}
STARTS, STOPS, RUNS = 110, 100, 3
# A node that is older than this reads its ENIs and its subnets before it grows, as most do.
AGE = 65


def cold_fill(options):
    with nodes(RUNS) as fleet:
        time.sleep(AGE)
        fills, enis, stopped_at = [], [], 0
        for node in fleet:
            fills.append(_fill(node))
            time.sleep(30)
            enis.append(len(node.enis()))
            timer(node, "stop", conflist=PLAIN, ids=fills[-1]["ids"][:STOPS])
            stopped_at = time.monotonic()
        yield Figure(
            "Cold fill: 110 starts at once on a new node, s", median(each["seconds"] for each in fills), at_most=12
        )
        yield Figure("Failed ADDs in those fills", sum(each["failed"] for each in fills), at_most=0)
        yield Figure("ENIs 30 s after a fill", max(enis), at_most=6)
        time.sleep(stopped_at + 240 - time.monotonic())
        ready = fleet[-1].status()["counts"]["ready"]
        yield Figure("Ready addresses 4 minutes after 100 of them stop", ready, at_most=35)
    with nodes(RUNS, mode="prefix") as fleet:
        time.sleep(AGE)
        yield Figure("Cold fill in prefix mode, s", median(_fill(node)["seconds"] for node in fleet), at_most=4)


def _fill(node):
    node.lab.use_cold_fill_delays(node)
    return timer(node, "fill", conflist=PLAIN, count=STARTS)
