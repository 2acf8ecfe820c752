"""One round of probes on both nodes at once."""

import time

from integration.differential.verdicts import Outcome


class Round:
    def __init__(self, twins, probes):
        self._twins, self._prober = twins, twins[0].shared.prober
        # For each probe, each node's attempts. They all stay open, so a slow answer still counts.
        self._flows = {
            probe: [[twin.send(probe)] for twin in twins]
            for probe in probes
            if all(twin.can_send(probe) for twin in twins)
        }
        self._prober.run()

    def take_over(self, begun, other):
        """Use an earlier round's flows again, and end that round."""
        for probe, sides in list(other._flows.items()):
            flows = [_best(attempts) for attempts in sides]
            if probe.begun == "now" and self._can_go_on(probe, flows):
                self._flows[probe._replace(begun=begun)] = [[flow] for flow in flows]
                for flow, attempts in zip(flows, sides, strict=True):
                    attempts.remove(flow)
                    flow.forget()
                    flow.ask()
        other.close()
        self._prober.run()

    def _can_go_on(self, probe, flows):
        """A connection must have been made, whereas a sender of datagrams just keeps sending."""
        return all(
            not flow.place.is_closed
            and flow.destination == twin.destination(probe)
            and (flow.answerer or probe.protocol == "udp")
            for twin, flow in zip(self._twins, flows, strict=True)
        )

    def outcomes(self):
        """The bridge's and ours, each by probe."""
        best = {probe: [_best(attempts) for attempts in sides] for probe, sides in self._flows.items()}
        return [
            {probe: Outcome(flows[side].receiver, flows[side].answerer) for probe, flows in best.items()}
            for side in range(len(self._twins))
        ]

    def insist(self, doubts, seconds):
        """Repeat the probes that `doubts` returns, until it returns none. So only a difference costs time."""
        deadline, pause = time.monotonic() + seconds, 0.1
        while (probes := doubts()) and time.monotonic() < deadline:
            for probe in probes:
                for twin, attempts in zip(self._twins, self._flows[probe], strict=True):
                    if probe.begun != "now":
                        attempts[0].ask()
                        continue
                    if len(attempts) > 2:
                        spare = min(attempts[:-1], key=_rank)
                        attempts.remove(spare)
                        spare.close()
                    attempts.append(twin.send(probe))
            self._prober.run(pause)
            pause = min(pause * 1.5, 2)

    def close(self):
        for sides in self._flows.values():
            for attempts in sides:
                for flow in attempts:
                    flow.close()
        self._flows = {}


def _rank(flow):
    return bool(flow.answerer), bool(flow.receiver)


def _best(attempts):
    """The latest of those that got furthest."""
    return max(reversed(attempts), key=_rank)
