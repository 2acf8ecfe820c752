"""A new node gets 110 containers at once, and later loses 100 of them."""

import random
import time
from statistics import median

from .containers import nodes, timer
from .figures import Figure

PLAIN = {"cniVersion": "1.0.0", "name": "vpcnet", "plugins": [{"type": "vpcnet"}]}
STARTS, STOPS, RUNS, DRAWS = 110, 100, 3, 7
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
            "Cold fill: 110 starts at once on a new node, s", median(each["seconds"] for each in fills), at_most=7.5
        )
        yield Figure("Failed ADDs in those fills", sum(each["failed"] for each in fills), at_most=0)
        yield Figure("ENIs 30 s after a fill", max(enis), at_most=6)
        time.sleep(stopped_at + 240 - time.monotonic())
        ready = fleet[-1].status()["counts"]["ready"]
        yield Figure("Ready addresses 4 minutes after 100 of them stop", ready, at_most=35)
    with nodes(RUNS, mode="prefix") as fleet:
        time.sleep(AGE)
        yield Figure("Cold fill in prefix mode, s", median(_fill(node)["seconds"] for node in fleet), at_most=2.5)
    yield from _in_auto_mode()


def _in_auto_mode():
    """Each node is one draw of the containers that stop."""
    with nodes(DRAWS, mode="auto") as fleet:
        time.sleep(AGE)
        fills = [_fill(node) for node in fleet]
        yield Figure("Cold fill in auto mode, s", median(each["seconds"] for each in fills), at_most=2.5)
        yield Figure("Failed ADDs in those fills", sum(each["failed"] for each in fills), at_most=0)
        due = []
        for seed, (node, fill) in enumerate(zip(fleet, fills, strict=True)):
            timer(node, "stop", conflist=PLAIN, ids=random.Random(seed).sample(fill["ids"], STOPS))
            due.append(time.monotonic() + 240)
        idle = []
        for node, moment in zip(fleet, due, strict=True):
            time.sleep(max(0, moment - time.monotonic()))
            idle.append(node.status()["counts"]["ready"] + len(node.enis()) - 1)
        yield Figure("Auto mode: idle addresses 4 minutes after a random 100 stop", median(idle), at_most=80)
    with nodes(instance_type="m5.large", mode="auto") as (node,):
        for _ in range(STARTS):  # too slowly for a burst, so that the ENIs fill with single addresses first
            node.add()
            time.sleep(1.1)
        yield Figure("Auto mode: containers on an m5.large", node.status()["counts"]["leased"], at_least=STARTS)


def _fill(node):
    node.lab.use_cold_fill_delays(node)
    return timer(node, "fill", conflist=PLAIN, count=STARTS)
