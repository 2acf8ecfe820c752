"""What our network must do with a probe, given what the bridge did with it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from integration.differential import differences
from integration.differential.firewalls import BLOCKED_PORT
from integration.differential.probes import PROTOCOLS, TO_BLOCKED, published_port
from integration.differential.scenarios import RULESET_EVENTS

FAILS, LEAKS = "works on the bridge, and not on ours", "is closed on the bridge, and not on ours"
EXCUSED = "fails, which the doctor must notice"


class Outcome(NamedTuple):
    receiver: str | None = None
    answerer: str | None = None

    def __str__(self):
        if self.answerer:
            return f"{self.answerer} answers"
        return f"{self.receiver} gets it, but no answer arrives" if self.receiver else "nobody gets it"


@dataclass(frozen=True)
class Oracle:
    """The bridge's outcomes, by probe. Where an event has changed one, the bridge is no measure of it any more."""

    scenario: object
    table: differences.Table
    moment: str
    has_outage: bool
    at_first: dict
    now: dict

    def verdict(self, probe, ours):
        """None if ours is right."""
        if probe.target.port in (BLOCKED_PORT, TO_BLOCKED) and (self.moment.endswith("flush") or probe.begun != "now"):
            return None  # a flush takes the firewall too, and that lets established flows go on when it is back
        allowed = self.table.allowances(self.moment, probe)
        if differences.CLOSED in allowed:
            return LEAKS if ours.receiver else None
        if differences.BY_THE_VPC in allowed and self.at_first[probe.anew].receiver != probe.target.owner:
            return self._by_the_vpc(probe, ours, allowed)
        is_itself = ours.receiver == probe.caller
        may_answer = is_itself or allowed & {differences.MAY_ANSWER, differences.AS_THE_PUBLISHED_PORT}
        may_answer = may_answer or self._began_without_rules(probe)
        if ours.receiver and not may_answer and ours.receiver not in self._receivers(probe):
            return LEAKS
        wanted = self._answerer(probe)
        if not wanted and differences.AS_THE_PUBLISHED_PORT in allowed and probe.begun == "now":
            # Over TCP, since Docker's proxy answers datagrams from an address that its caller may not have called.
            by_port = probe._replace(target=published_port(probe.caller), protocol="tcp")
            wanted = self._answerer(by_port) and probe.target.owner
        if not wanted or ours.answerer == wanted or self.has_outage or differences.MAY_FAIL in allowed:
            return None
        return EXCUSED if differences.MAY_FAIL_IF_THE_DOCTOR_DOES in allowed else FAILS

    def _began_without_rules(self, probe):
        """Such a flow was compared when it began. It outlives the rules' return only where somebody tracked it."""
        afterwards = [f"after {later}" for one, later in pairwise(self.scenario.events) if one == "flush"]
        return probe.begun == "before" and self.moment in afterwards

    def _by_the_vpc(self, probe, ours, allowed):
        """The bridge's packet went into a tunnel, so it is no measure."""
        if ours.receiver not in (None, probe.target.owner) and not self.scenario.is_beside_a_bridge:
            return LEAKS
        may_fail = self.has_outage or probe.begun != "now" or differences.MAY_FAIL in allowed
        if ours.answerer or may_fail:
            return None
        return EXCUSED if differences.MAY_FAIL_IF_THE_DOCTOR_DOES in allowed else FAILS

    @cached_property
    def _has_lost_rules(self):
        return any(self.now.get(probe) != outcome for probe, outcome in self.at_first.items() if outcome.answerer)

    def _receivers(self, probe):
        """TCP shows no receiver unless the way back works too, so a way that UDP finds open is not closed."""
        yield self.now[probe].receiver
        alike = [one._replace(protocol=protocol) for one in (probe, probe.anew) for protocol in PROTOCOLS]
        yield from (seen[one].receiver for seen in (self.at_first, self.now) for one in alike if one in seen)

    def _answerer(self, probe):
        at_first = self.at_first[probe.anew].answerer
        is_bridged = probe.ends & {"neighbour", *["web"] * self.scenario.is_beside_a_bridge}
        if is_bridged and probe.ends == {"web"} and self.scenario.runtime == "podman5":
            return None  # netavark's bridge has no hairpin, and of two bridges it takes either by chance
        if not is_bridged and (probe.begun == "now" or probe.protocol == "udp"):
            # A bridge stays broken after a flush, but our network mends itself.
            return at_first
        # What becomes of a bridge's traffic while it has no rules depends on whether anybody else tracks connections.
        if is_bridged and probe.begun != "now" and self.moment.endswith(("reboot", *RULESET_EVENTS)):
            return None
        # Nor can a connection that was made with no NAT outlive a repair, which the bridge has not had.
        if (is_bridged or probe.begun == "during") and self.moment.endswith(RULESET_EVENTS) and self._has_lost_rules:
            return None
        return at_first if probe in self.now and self.now[probe].answerer == at_first else None
