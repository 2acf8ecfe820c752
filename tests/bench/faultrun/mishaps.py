"""When and where the faults strike. Each kind comes once before any comes again; several are in force at once."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from . import ec2_faults, network_faults, node_faults
from .ledger import say

# A fault takes a workload and a source of chance. It returns true if it found nothing to strike.
KINDS = {kind.__name__: kind for kind in (*node_faults.KINDS, *network_faults.KINDS, *ec2_faults.KINDS)}

# On one node, the faults of a group take turns: a reboot would end the others half-way, and a full disk any play.
# A kill would end a hanging call, and so hide a repair that waits for it.
_GROUPS = (
    node_faults.ON_DISK,
    (node_faults.reboot, *network_faults.KINDS),
    (*node_faults.KILLS, *network_faults.DURING_A_HANG),
)


class Mishaps:
    def __init__(self, workloads, ledger, seed, kinds):
        self.struck = Counter()
        self._workloads, self._ledger = workloads, ledger
        self._kinds = [KINDS[name] for name in kinds]
        self._chance = random.Random(seed)
        self._turns = {(workload, group): threading.Lock() for workload in workloads for group in _GROUPS}

    def strike_until(self, starts, faults, aborted):
        """Spread the faults over the starts."""
        deck, running = [], []
        with ThreadPoolExecutor(4) as threads:
            while not aborted() and (self._ledger.starts < starts or len(running) < faults):
                due = self._ledger.starts >= starts * len(running) / faults
                if due and sum(not each.done() for each in running) < 4:
                    deck = deck or self._chance.sample(self._kinds, len(self._kinds))
                    targets = self._chance.sample(self._workloads, len(self._workloads))
                    running.append(
                        threads.submit(self._strike, deck.pop(), targets, random.Random(self._chance.random()))
                    )
                time.sleep(0.5)
        for each in running:
            each.result()

    def _strike(self, kind, targets, chance):
        time.sleep(chance.random())
        for workload in targets:
            with ExitStack() as turns:
                for group in (each for each in _GROUPS if kind in each):
                    turns.enter_context(self._turns[workload, group])
                say(f"{self._ledger.starts} starts: {kind.__name__} on {workload.node.name}")
                if not kind(workload, chance):
                    self.struck[kind.__name__] += 1
                    return
            say(f"{kind.__name__} on {workload.node.name} found nothing to strike")
        self._strike(node_faults.kill_agent, targets, chance)
