"""A second opinion on the simulator: the documented rules of two fixed targets, as arithmetic on counts.

It must import nothing of the collection. The rules are those of docs/explanation/pool.md and
docs/reference/simulator.md, for an m5.4xlarge in secondary mode.
"""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass

ENIS, SLOTS = 8, 29
# The clock counts milliseconds, so that equal moments are equal.
COOLDOWN, CALL, NEW_ENI = 30_000, 1_000, 6_000
# What happens at one moment happens in this order.
COOLED, CONTAINER, ANSWER = range(3)


def measures(nodes, seed, **options):
    """Idle addresses, writes per 1,000 starts, and the % of starts that waited. A node is a list of (start, end)."""
    chance, totals = random.Random(seed), Counter()
    for containers in nodes:
        totals.update(Node(chance, **options).replay(containers))
    starts = sum(map(len, nodes))
    idle = totals["idle"] / totals["time"] if totals["time"] else totals["idle at the end"] / len(nodes)
    return idle, 1000 * totals["writes"] / starts, 100 * totals["waited"] / starts


@dataclass
class Eni:
    device: int
    ready: int = 0
    taken: int = 0  # leased or cooling
    coming: int = 0
    busy: bool = False
    attached: bool = True

    @property
    def room(self):
        return SLOTS - self.ready - self.taken - self.coming


class Node:
    def __init__(self, chance, selection, warm_ip_target=0, warm_eni_target=0):
        self.chance, self.like_aws_node = chance, selection == "aws_node"
        self.whole_enis = bool(warm_eni_target)
        self.target = warm_ip_target or warm_eni_target * SLOTS
        self.enis = [
            Eni(device, min(SLOTS, self.target - held)) for device, held in enumerate(range(0, self.target, SLOTS))
        ]
        self.waiting, self.homes = [], {}
        self.agenda, self.serial = [], itertools.count()
        self.now, self.totals = 0, Counter()

    def replay(self, containers):
        for number, (start, end) in enumerate(containers):
            self.at(round(1000 * start), CONTAINER, self.start, number)
            if end is not None:
                self.at(round(1000 * end), CONTAINER, self.end, number)
        first, last = (round(1000 * pick(start for start, _ in containers)) for pick in (min, max))
        self.now = first
        while self.agenda and (moment := self.agenda[0][0]) <= last:
            self.totals["idle"] += self.idle() * (moment - self.now)
            self.now = moment
            while self.agenda and self.agenda[0][0] == moment:
                *_, event, subject = heapq.heappop(self.agenda)
                event(subject)
                self.serve()
            self.grow()
            self.shrink()
        return {**self.totals, "time": last - first, "idle at the end": self.idle()}

    def at(self, moment, rank, event, subject):
        heapq.heappush(self.agenda, (moment, rank, next(self.serial), event, subject))

    def idle(self):
        return sum(eni.ready + (eni.device > 0) for eni in self.enis if eni.attached)

    def lacking(self):
        return self.target + len(self.waiting) - sum(eni.ready + eni.coming for eni in self.enis)

    def start(self, container):
        self.totals["waited"] += not any(eni.ready for eni in self.enis)
        self.waiting.append(container)

    def serve(self):
        while self.waiting and (able := [eni for eni in self.enis if eni.ready]):
            place = self.chance.randrange(ENIS) if self.like_aws_node else 0
            eni = next((each for each in able if each.device >= place), able[0])
            eni.ready -= 1
            eni.taken += 1
            self.homes[self.waiting.pop(0)] = eni

    def end(self, container):
        if container in self.homes:
            self.at(self.now + COOLDOWN, COOLED, self.cooled, self.homes.pop(container))
        else:
            self.waiting.remove(container)

    def cooled(self, eni):
        eni.taken -= 1
        eni.ready += 1

    def grow(self):
        """An ENI has one call at a time, and a new one is made only for what the others have no room for."""
        lacking = self.lacking()
        for eni in self.enis:
            if lacking > 0 and eni.room:
                count = eni.room if self.whole_enis else min(lacking, eni.room)
                lacking -= count
                if not eni.busy:
                    eni.coming = count
                    self.call(eni, 1, CALL)
        for device in sorted(set(range(ENIS)) - {eni.device for eni in self.enis}):
            if lacking > 0:
                eni = Eni(device, coming=SLOTS if self.whole_enis else min(lacking, SLOTS), attached=False)
                lacking -= eni.coming
                self.enis.insert(device, eni)
                self.call(eni, 3, NEW_ENI)

    def shrink(self):
        """From the highest device, and never while the pool grows."""
        if any(eni.coming for eni in self.enis):
            return
        for eni in [each for each in reversed(self.enis) if not each.busy]:
            surplus = -self.lacking()
            if eni.device and not eni.taken and eni.ready <= surplus:
                self.enis.remove(eni)
                self.totals["writes"] += 2
            elif surplus > 0 and eni.ready and not self.whole_enis:
                eni.ready -= min(surplus, eni.ready)
                self.call(eni, 1, CALL)

    def call(self, eni, writes, duration):
        eni.busy = True
        self.totals["writes"] += writes
        self.at(self.now + duration, ANSWER, self.answered, eni)

    def answered(self, eni):
        eni.ready += eni.coming
        eni.coming, eni.busy, eni.attached = 0, False, True
