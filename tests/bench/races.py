"""Two lab nodes start a container with the same reserved address at once, under lost replies and stale reads.

Every entry has an Elastic IP. Without allow_reassignment exactly one start must succeed, and the other's refusal must
name the instance. With it, exactly one container must have traffic within a minute. No node may take an address after
its start has ended, and nothing may be left. Pings and EC2's own records are the judges. Prints JSON, and exits with 1
on a breach.
"""

import argparse
import itertools
import json
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "lab"), str(TESTS / "bench")]

from faultrun import answers, ending  # noqa: E402
from faultrun.entries import Entry, make_entry  # noqa: E402
from faultrun.ledger import NOTICE_SECONDS, Ledger, say  # noqa: E402
from faultrun.program import run_in_lab  # noqa: E402
from vpclab.testing import CniCall, Lab, wait_until  # noqa: E402
from vpclab.testing.containers import CniResult, Container  # noqa: E402
from vpclab.testing.node import Node  # noqa: E402

MODES = ("secondary", "prefix")
# Seconds by which reads lag. The longest outlasts a start's wait for its address.
LAGS = (1, 3, 5, 15)
# Seconds from one race to the next. In a burst, two nodes would come to one address at different times.
STAGGER = 0.4
# Where AWS's documentation allows two readings.
READINGS = {
    "held_code": ("InvalidParameterValue", "InvalidIPAddress.InUse"),
    "own_address": ("accepted", "refused"),
    "losing_eni": ("unchecked", "checked"),
    "same_association": ("accepted", "refused"),
    "other_elastic_ip": ("replaced", "refused"),
}


@dataclass
class Race:
    """Its dictionaries are by node's name, and its times are on EC2's clock."""

    entry: Entry
    call: CniCall
    results: dict[str, CniResult] = field(default_factory=dict)
    ended_at: dict[str, float] = field(default_factory=dict)
    winner: Node | None = None
    agreed_at: float = 0.0

    @property
    def started(self) -> list[str]:
        return [name for name, result in self.results.items() if result.ok]

    def container_on(self, node: Node) -> Container:
        return Container(node, self.call.id, self.entry.address, f"/run/netns/{self.call.id}")

    def __str__(self) -> str:
        return f"{self.call.id} for {self.entry.address}"


class Track:
    """Two nodes, a caller on each, and the record of their races."""

    def __init__(self, lab: Lab, entries: list[Entry], chance: random.Random) -> None:
        self.lab, self.entries, self.chance = lab, entries, chance
        self.ledger = Ledger()
        self.outcomes = {"exclusive": Counter(), "reassignable": Counter()}
        self.lags = itertools.cycle(chance.sample(LAGS, len(LAGS)))
        self.behaviour: dict = {}
        self.gaps: list[float] = []
        self.longest_doubt = 0.0
        self.nodes = [lab.launch("m5.4xlarge", name=f"node{number}") for number in (1, 2)]
        with ThreadPoolExecutor() as threads:
            self.callers = list(threads.map(self._install, self.nodes, MODES))

    def _install(self, node: Node, mode: str) -> Container:
        node.add_policies("elastic-ip")
        declared = [entry.declared for entry in self.entries]
        node.play("vpcnet.cni.site", vars={"vpcnet_mode": mode, "vpcnet_reserved_addresses": declared})
        return node.add()

    def wave(self, number: int, entries: list[Entry]) -> None:
        """One race for each entry, side by side. The faults last until the addresses have gone back."""
        lag = self._draw_faults()
        races = [Race(entry, entry.call(f"race{number}-{place}", self.chance)) for place, entry in enumerate(entries)]
        for node in self.nodes:
            answers.make_namespaces(node, [race.call.id for race in races])
        began = time.time()
        self._start_all(races)
        self._await_one_holder(races)
        for race in races:
            self._check_starts(race, lag)
            if race.agreed_at:
                self._check_sending(race)
        still_agreed = self._agreed(races)
        for race in (each for each in races if each.agreed_at and each not in still_agreed):
            self.ledger.breach(f"{race} has lost its one holder again")
        self._stop(races)
        log = [call for call in self.lab.call_log() if call["time"] >= began]
        for race in races:
            self._check_calls(race, log)
        self.lab.clear_faults()

    def _draw_faults(self) -> float:
        """Returns how far reads lag."""
        chance = self.chance
        self.behaviour = {name: chance.choice(readings) for name, readings in READINGS.items()}
        self.behaviour["move_seconds"] = chance.choice([0.2, 1, 3])
        lag = next(self.lags)
        say(f"reads lag by {lag} s, and EC2 has {self.behaviour}")
        self.lab.set_address_behaviour(**self.behaviour)
        for node in self.nodes:
            node.fault("stale", seconds=lag)
            node.fault("lost-reply", probability=0.2, seed=chance.randrange(1000), drop=chance.random() < 0.5)
        return lag

    def _start_all(self, races: list[Race]) -> None:
        def start(race: Race, node: Node, gate: threading.Barrier) -> None:
            gate.wait()
            (race.results[node.name],) = node.cni_many([race.call])
            race.ended_at[node.name] = time.time()

        starts = []
        with ThreadPoolExecutor(len(races) * len(self.nodes)) as threads:
            for race in races:
                gate = threading.Barrier(len(self.nodes))
                starts += [threads.submit(start, race, node, gate) for node in self.nodes]
                time.sleep(STAGGER)
        for each in starts:
            each.result()

    def _agreed(self, races: list[Race]) -> list[Race]:
        """Those in which EC2, the VPC, the outside host and both callers have the same container."""
        private, public = [race.entry.address for race in races], [race.entry.elastic_ip.address for race in races]
        inside = [answers.answering(place, private) for place in (self.lab, *self.callers)]
        outside = answers.answering(self.lab.outside, public)
        held = {each["PrivateIpAddress"]: node for node in self.nodes for each in _addresses_of(node)}
        for race in races:
            race.winner = held.get(race.entry.address)
        return [
            race
            for race in races
            if race.winner
            and {outside.get(race.entry.elastic_ip.address), *(seen.get(race.entry.address) for seen in inside)}
            == {race.winner.name}
        ]

    def _await_one_holder(self, races: list[Race]) -> None:
        deadline = time.time() + NOTICE_SECONDS
        while (
            open_races := [race for race in races if race.started and not race.agreed_at]
        ) and time.time() < deadline:
            for race in self._agreed(open_races):
                race.agreed_at = time.time()
            time.sleep(0.5)
        for race in open_races:
            self.ledger.breach(f"{race} started on {race.started}, EC2 has it on {race.winner}, and callers disagree")

    def _check_starts(self, race: Race, lag: float) -> None:
        count = self.outcomes["reassignable" if race.entry.allow_reassignment else "exclusive"]
        count.update(["rounds", f"{len(race.started)} started", f"won by {race.winner and race.winner.name}"])
        said = {name: result.stdout.strip() for name, result in race.results.items() if not result.ok}
        if not race.started or not (said or race.entry.allow_reassignment):
            self.ledger.breach(f"{race} started on {len(race.started)} nodes: {said}")
        if any(race.results[name].address != race.entry.address for name in race.started):
            self.ledger.breach(f"{race} got another address")
        for name, refusal in said.items() if race.winner else ():
            if race.winner.instance_id in refusal:
                count["refusals that name the instance"] += 1
            elif self.behaviour["losing_eni"] == "checked" and "UnauthorizedOperation" in refusal:
                count["refusals since IAM judged the losing ENI"] += 1
            elif race.ended_at[name] < race.ended_at[race.winner.name] + lag:
                count["refusals before any read could show the instance"] += 1
            else:
                self.ledger.breach(f"the refusal of {race} on {name} does not name the instance: {refusal}")

    def _check_sending(self, race: Race) -> None:
        for node, caller in zip(self.nodes, self.callers, strict=True):
            container = race.container_on(node)
            if node is race.winner and (seen := container.fetch(self.lab.outside)) != race.entry.elastic_ip.address:
                self.ledger.breach(f"the outside host sees {race} as {seen!r}")
            if node is not race.winner and node.name in race.started and container.ping(caller, wait=1):
                self.ledger.breach(f"{race} still has traffic on {node.name}, which lost it")

    def _check_calls(self, race: Race, log: list[dict]) -> None:
        own = [
            call
            for call in log
            if call["action"] == "AssignPrivateIpAddresses" and f'"{race.entry.address}"' in json.dumps(call["params"])
        ]
        firsts = {call["caller"]: call["time"] for call in reversed(own)}
        if len(firsts) == len(self.nodes):
            self.gaps.append(max(firsts.values()) - min(firsts.values()))
        for call in own:
            if call["time"] > race.ended_at[call["caller"]] and call["applied"]:
                self.ledger.breach(f"{call['caller']} took the address of {race} after its start had ended")
        takes = [call for call in own if call["applied"] and _is_reassignment(call)]
        if takes and not race.entry.allow_reassignment:
            self.ledger.breach(f"{takes[0]['caller']} reassigned the address of {race}")
        if len(race.started) > 1 and takes and race.agreed_at:
            doubt = race.agreed_at - takes[-1]["time"]
            self.longest_doubt = max(self.longest_doubt, doubt)
            if doubt > NOTICE_SECONDS:
                self.ledger.breach(f"the loser of {race} kept its callers for {doubt:.0f} s")

    def _stop(self, races: list[Race]) -> None:
        for node in self.nodes:
            node.stop(*(replace(race.container_on(node), call=race.call) for race in races))

        def all_are_back() -> bool:
            left = {each["PrivateIpAddress"] for node in self.nodes for each in _addresses_of(node)}
            left |= {each.get("PrivateIpAddress") for each in self.lab.ec2.describe_addresses()["Addresses"]}
            for node in self.nodes:
                left.update(node.sh("ip -4 rule; ip -4 route show table all").split())
            left &= {race.entry.address for race in races}
            assert not left, f"EC2 or a node's routes still have {sorted(left)}"
            return True

        try:
            wait_until(all_are_back, ending.PATIENCE, 1, "the addresses to go back")
        except AssertionError as error:
            self.ledger.breach(str(error))

    def drain(self) -> None:
        for node, caller in zip(self.nodes, self.callers, strict=True):
            caller.stop()
            node.sh(f"vpcnet drain --wait --timeout {ending.PATIENCE}", timeout=ending.PATIENCE + 30)
            ending.check_no_traceback(node, self.ledger)
        ending.check_nothing_is_left(self.lab, self.ledger)


def _addresses_of(node: Node) -> list[dict]:
    return [each for eni in node.enis() for each in eni["PrivateIpAddresses"]]


def _is_reassignment(call: dict) -> bool:
    return str(call["params"].get("AllowReassignment")).lower() == "true"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=100, help="so many with allow_reassignment, and as many without")
    parser.add_argument("--abreast", type=int, default=25, help="so many of each kind run side by side")
    parser.add_argument("--journals", type=Path, help="keep the nodes' journals and the EC2 calls in this folder")
    options = parser.parse_args()
    if options.rounds < 1 or not 1 <= options.abreast <= 50:
        parser.error("--rounds must be at least 1, and --abreast from 1 to 50")
    return options


def run(lab: Lab, options: argparse.Namespace) -> dict:
    began = time.monotonic()
    entries = [
        make_entry(lab, number, has_elastic_ip=True, allow_reassignment=number % 2 == 1, has_owner=number % 4 > 1)
        for number in range(2 * min(options.abreast, options.rounds))
    ]
    track = Track(lab, entries, random.Random(options.seed))
    for done in range(0, options.rounds, options.abreast):
        track.wave(done // options.abreast, entries[: 2 * (options.rounds - done)])
    track.drain()
    return {
        "seed": options.seed,
        "seconds": round(time.monotonic() - began),
        **{kind: dict(sorted(count.items())) for kind, count in track.outcomes.items()},
        "median_seconds_between_the_nodes_first_calls": round(median(track.gaps), 2) if track.gaps else None,
        "longest_seconds_until_a_loser_stopped": round(track.longest_doubt, 1),
        "lost_replies": dict(Counter(call["action"] for call in lab.call_log() if call["outcome"] == "lost")),
        "breaches": track.ledger.breaches,
    }


if __name__ == "__main__":
    sys.exit(run_in_lab(run, arguments()))
