"""Builds a scenario on both nodes, takes them through its events, and compares them at each step."""

import contextlib
import functools
import time
from concurrent.futures import ThreadPoolExecutor

from integration.differential import events, probes, rivals
from integration.differential.differences import Table
from integration.differential.findings import Finding, Findings
from integration.differential.rounds import Round
from integration.differential.runtimes import Refused
from integration.differential.scenarios import RULESET_EVENTS
from integration.differential.twin import Twin
from integration.differential.verdicts import EXCUSED, FAILS, LEAKS, Oracle

# How long a difference may take to go away. It covers the agent's repair on a machine under load.
PATIENCE = 30
START = "at the start"
# These could make somebody forget who has a port.
_CONTESTED_AFTER = ("runtime-restart", "agent-restart", "reboot")


class _CannotGoOn(Exception):
    pass


def compare(shared, scenario, patience=PATIENCE):
    return _Comparison(shared, scenario, patience).run()


class _Comparison:
    def __init__(self, shared, scenario, patience):
        self._scenario, self._patience = scenario, patience
        self._twins = self._bridge, self._ours = Twin(shared, scenario, False), Twin(shared, scenario, True)
        self._table, self._probes = Table(scenario), probes.probes(scenario)
        self._findings = Findings(scenario)
        self._at_first = None
        self._reported = set()
        self._cleanup = contextlib.ExitStack()

    def run(self):
        with self._cleanup, contextlib.suppress(_CannotGoOn):
            for twin in self._twins:
                self._cleanup.callback(twin.close)
            self._on_both(START, Twin.build, self._twins)
            self._contest(START)
            latest = self._probe(START)
            for name in self._scenario.events:
                latest = self._go_through(name, latest)
            if not self._findings.found:
                self._expect_health()
        return self._findings

    def _go_through(self, name, before):
        during, after = f"during {name}", f"after {name}"
        halves = [events.EVENTS[name](twin) for twin in self._twins]
        self._on_both(during, next, halves)
        middle = self._probe(during, has_outage=name not in events.WITHOUT_OUTAGE)
        if name not in ("reboot", *RULESET_EVENTS):  # Docker may or may not have started its containers yet
            self._bind(during)
        self._on_both(after, lambda half: next(half, None), halves)
        if name in _CONTESTED_AFTER:
            self._contest(after)
        return self._probe(after, earlier=[("before", before), ("during", middle)])

    def _on_both(self, moment, action, subjects):
        """A failure on the bridge's node is the test's own."""
        with ThreadPoolExecutor() as threads:
            on_bridge, on_ours = [threads.submit(action, subject) for subject in subjects]
        result = on_bridge.result()
        try:
            return result, on_ours.result()
        except Refused as refusal:
            self._note(moment, FAILS, "a start", str(refusal))
            raise _CannotGoOn from refusal

    def _probe(self, moment, earlier=(), has_outage=False):
        probing = Round(self._twins, self._probes)
        self._cleanup.callback(probing.close)
        if moment == START:
            self._wait_for_the_bridge(probing)

        def verdicts():
            bridge, ours = probing.outcomes()
            oracle = Oracle(self._scenario, self._table, moment, has_outage, self._at_first or bridge, bridge)
            judged = ((probe, oracle.verdict(probe, ours[probe])) for probe in ours)
            return {probe: one for probe, one in judged if one and (probe.anew, one) not in self._reported}

        def doubts():
            return [probe for probe, one in verdicts().items() if one != EXCUSED]

        probing.insist(doubts, self._patience)
        # Only after the agent's repairs, since a packet that met no NAT would end its connection on any network.
        for begun, other in earlier:
            probing.take_over(begun, other)
        probing.insist(lambda: [probe for probe in doubts() if probe.begun != "now"], self._patience)
        self._record(moment, verdicts(), *probing.outcomes())
        if moment == START:
            self._at_first = probing.outcomes()[0]
        if not moment.startswith("during"):
            self._bind(moment)
        return probing

    def _wait_for_the_bridge(self, probing):
        """Two networks that carry nothing would agree."""

        def silent():
            bridge, _ours = probing.outcomes()
            basic = [one for one in bridge if one.caller in ("node", "peer") and one.target.at == "main"]
            return [one for one in basic if bridge[one].answerer != one.target.owner]

        probing.insist(lambda: self._probes if silent() else [], PATIENCE)
        assert not silent(), f"the bridge itself does not work: {silent()}"

    def _record(self, moment, verdicts, bridge, ours):
        if {FAILS, EXCUSED} & set(verdicts.values()):
            self._findings.doctor[moment] = self._ours.doctor()
        for probe, verdict in verdicts.items():
            if verdict != EXCUSED or self._findings.doctor[moment] is None:
                self._reported.add((probe.anew, verdict))
                detail = f"there {bridge[probe]}; here {ours[probe]}"
                if verdict == FAILS and not bridge[probe].answerer:
                    detail = f"there it did at first, or by the published port; here {ours[probe]}"
                self._note(moment, verdict, f"{probe.caller} -> {probe.target}", detail, probe)

    def _contest(self, moment):
        """The probes that follow show whether the port's owner has kept it."""
        for rival in rivals.containers(self._scenario):
            there, here = self._on_both(moment, functools.partial(rivals.refusal_of_container, rival), self._twins)
            (network,), (port,) = rival.networks, rival.ports
            subject = f"a further container on {network} asks for the port {port.host}/{port.protocol}"
            if (there or self._scenario.pool) and not here:
                self._note(moment, LEAKS, subject, "there it is refused; here it starts")
            elif here and not there and not self._table.may_refuse_port(4):
                self._note(moment, FAILS, subject, f"there it starts; here: {here}")
            elif here and str(port.host) not in here:
                self._note(moment, "is refused without its cause", subject, here)

    def _bind(self, moment):
        if self._scenario.pool:  # web has no port here
            return
        there, here = (rivals.refusals_of_host_program(twin) for twin in self._twins)
        held = {(protocol, family) for protocol, family in here if self._table.may_refuse_port(family)}
        allowed = there | held if "web" in self._ours.places else there
        for verdict, ways in ((LEAKS, there - here), (FAILS, here - allowed)):
            if ways and ("bind", verdict) not in self._reported:
                self._reported.add(("bind", verdict))
                listed = ", ".join(f"{protocol}{family}" for protocol, family in sorted(ways))
                self._note(moment, verdict, "a program of the node binds web's port", listed)

    def _expect_health(self):
        """A doctor that never passed would meet the third property too."""
        deadline = time.monotonic() + self._patience
        while (faults := self._ours.doctor()) is not None and time.monotonic() < deadline:
            time.sleep(1)
        if faults is not None:
            self._note("at the end", "is wrong although every probe agrees", "the doctor", ", ".join(faults))

    def _note(self, *details):
        self._findings.found.append(Finding(*details))
