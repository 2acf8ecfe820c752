"""Containers whose reserved addresses move among the nodes, judged by pings and by EC2's own record."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from vpclab.testing import CommandError, Lab

from . import answers
from .ec2_faults import never
from .entries import Entry, make_entry
from .ledger import DEFAULT, NOTICE_SECONDS, STARVED_SECONDS, say
from .workload import Workload


def make_entries(lab: Lab, pools: list[str]) -> list[Entry]:
    """In each pool, one with and one without an Elastic IP, each with and without allow_reassignment."""
    kinds = itertools.product(pools, (True, False), (True, False))
    return [
        make_entry(lab, number, has_elastic_ip, allow_reassignment, has_owner=number % 3 == 0, pool=pool)
        for number, (pool, has_elastic_ip, allow_reassignment) in enumerate(kinds)
    ]


@dataclass(frozen=True)
class Stay:
    workload: Workload
    name: str

    @property
    def is_live(self) -> bool:
        """A reboot ends it."""
        return self.name in self.workload.ledger.live(self.workload.node.name)


class Mover:
    """One address's containers, one after another. Now and then a rival starts while one of them runs."""

    def __init__(self, entry: Entry, workloads: list[Workload], seed: int) -> None:
        self.entry, self.counts, self.longest = entry, Counter(), Counter()
        self._workloads = [each for each in workloads if entry in each.entries]
        self._lab, self._ledger = workloads[0].node.lab, workloads[0].ledger
        self._chance = random.Random(f"{seed} {entry.address}")
        self._enough = workloads[0].enough

    def move(self) -> None:
        """The last container stays, for the checks at the end."""
        stay = None
        while not self._enough.wait(self._chance.uniform(1, 4)):
            others = [each for each in self._workloads if not stay or each is not stay.workload]
            if stay and others and self._chance.random() < 0.4:
                stay = self._contest(stay, self._chance.choice(others))
                continue
            if stay:
                self._stop(stay)
                if self._chance.random() < 0.5:  # otherwise the next start meets it on its way back
                    self._check_given_back()
            if stay := self._start(self._chance.choice(self._workloads)):
                self._check_arrived(stay)

    def _start(self, workload: Workload) -> Stay | None:
        stay = Stay(workload, workload.start_reserved(self.entry, self._chance))
        self.counts["starts" if stay.is_live else "refused_starts"] += 1
        return stay if stay.is_live else None

    def _stop(self, stay: Stay) -> None:
        stay.workload.stop_reserved(stay.name)

    def _contest(self, stay: Stay, challenger: Workload) -> Stay | None:
        """Returns the container that has the address afterwards. The ledger objects to a second one by itself."""
        self.counts["rivals"] += 1
        if self.entry.allow_reassignment:
            self._ledger.contested.add(stay.name)
        rival = self._start(challenger)
        if not rival and (not self.entry.allow_reassignment or self._stays_on(stay.workload)):
            self._ledger.contested.discard(stay.name)
            return stay
        self.counts["taken"] += 1
        began = time.monotonic()
        if rival:
            self._check_arrived(rival)
        node = stay.workload.node
        self._expect(
            "until_a_loser_stopped",
            lambda: not stay.is_live or self._answering(node) != node.name,
            f"{stay.name} has lost {self.entry.address}, and still answers its own node",
            NOTICE_SECONDS,
            began,
        )
        self._stop(stay)
        return rival

    def _stays_on(self, workload: Workload) -> bool:
        """A start may take the address and then fail."""
        return never(lambda: self._instance_with(self.entry.address) != workload.node.instance_id, 1)

    def _check_arrived(self, stay: Stay) -> None:
        """Traffic times every silence. Here it matters who answers."""
        entry, node = self.entry, stay.workload.node
        found = {"the VPC's pings end on": self._answering(self._lab)}
        if entry.elastic_ip and entry.pool == DEFAULT:  # the other pools' groups let nobody in
            public = entry.elastic_ip.address
            found["the outside host's pings end on"] = answers.answering(self._lab.outside, [public]).get(public)
        wrong = [f"{words} {name}" for words, name in found.items() if name not in (None, node.name)]
        place = self._lab.place_of(entry.address)
        if not place or place.instance_id != node.instance_id:
            wrong.append(f"EC2 has it at {place}")
        if entry.elastic_ip and (elastic := self._lab.place_of(entry.elastic_ip)) != place:
            wrong.append(f"its Elastic IP is at {elastic}")
        if wrong and stay.is_live:
            self._ledger.breach(f"{stay.name} has started with {entry.address}, but {', and '.join(wrong)}")

    def _check_given_back(self) -> None:
        entry = self.entry
        self._expect(
            "until_it_went_back",
            lambda: not any(map(self._lab.place_of, filter(None, (entry.address, entry.elastic_ip)))),
            f"{entry.address} has no container, and a node keeps it or its Elastic IP",
            STARVED_SECONDS,
            time.monotonic(),
        )

    def _expect(self, figure: str, condition: Callable[[], bool], breach: str, seconds: float, began: float) -> None:
        while not condition():
            if time.monotonic() > began + seconds:
                self._ledger.breach(f"after {seconds} s, {breach}")
                break
            time.sleep(1)
        waited = time.monotonic() - began
        self.longest[figure] = max(self.longest[figure], round(waited, 1))
        if waited > 20:
            say(f"{self.entry.address}: {waited:.0f} s {figure.replace('_', ' ')}")

    def _answering(self, place) -> str | None:
        with suppress(CommandError, ValueError):  # a node that reboots
            return answers.answering(place, [self.entry.address]).get(self.entry.address)
        return None

    def _instance_with(self, address: str) -> str | None:
        place = self._lab.place_of(address)
        return place and place.instance_id


def summary(movers: list[Mover]) -> dict:
    longest = Counter()
    for mover in movers:
        longest |= mover.longest
    counts = sum((mover.counts for mover in movers), Counter())
    return dict(counts) | {f"longest_seconds_{figure}": seconds for figure, seconds in longest.items()}
