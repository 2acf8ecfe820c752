"""The intended differences. The manual's table names each one, and this file says which probes it concerns."""

import re

from integration.differential.prober import METADATA
from vpclab import layout

PAGE = layout.CHECKOUT / "docs/reference/bridge-differences.md"

# What a difference asks of our network in the oracle's place.
AS_THE_PUBLISHED_PORT = "it answers whoever reaches the bridge's published port"
MAY_ANSWER = "it may answer"
MAY_FAIL = "it may fail"
MAY_FAIL_IF_THE_DOCTOR_DOES = "it may fail, and the doctor must not pass then"
CLOSED = "it is closed"


def _is_own_address(probe):
    return probe.target.at in ("main", "second")


def _own_address(_scenario, _moment, probe):
    """The node's containers and guests are in the VPC, or call it as the node."""
    if _is_own_address(probe) and probe.caller not in ("outside", "far end"):
        return AS_THE_PUBLISHED_PORT
    return None


def _no_ipv6_nat(scenario, _moment, probe):
    if probe.family != 6:
        return None
    if _is_own_address(probe) and probe.caller == "outside":
        return MAY_ANSWER
    through_the_tunnel = ("far end", *["outside"] * (scenario.tunnel in ("wg-quick", "tailscale")))
    if probe.caller in ("web", "peer") and probe.target.owner in through_the_tunnel:
        return MAY_FAIL if scenario.way_back == "no-route-back" else None
    return None


def _metadata(_scenario, _moment, probe):
    return CLOSED if probe.target.owner == METADATA else None


def _firewall(scenario, moment, _probe):
    return MAY_FAIL_IF_THE_DOCTOR_DOES if moment == "during lockdown" and scenario.firewall == "no-firewall" else None


def _held_ports(_scenario, _moment, _probe):
    """It concerns no probe: see `holds_more_ports`."""


MATCHERS = {
    "Own address": _own_address,
    "IPv6 is not translated": _no_ipv6_nat,
    "Metadata service": _metadata,
    "Your own firewall": _firewall,
    "Ports under CNI": _held_ports,
}


def rows():
    """The names in the first column of the manual's table."""
    return re.findall(r"^\| \*\*(.+?)\*\* \|", PAGE.read_text(), re.MULTILINE)


class Table:
    """Only what the manual lists is allowed for."""

    def __init__(self, scenario):
        self._scenario, self._rows = scenario, rows()
        assert sorted(self._rows) == sorted(MATCHERS), f"the rows of {PAGE.name} and the matchers differ"

    def allowances(self, moment, probe):
        return {MATCHERS[row](self._scenario, moment, probe) for row in self._rows}

    @property
    def holds_more_ports(self):
        return self._scenario.runtime == "cni"
